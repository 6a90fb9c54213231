"""`gcmpc serve`."""
