"""`gcmpc boost`."""
