"""`gcmpc keygen` and `gcmpc ping`."""
