"""`gcmpc run` and `gcmpc circuit`."""
