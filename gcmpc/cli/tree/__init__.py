"""`gcmpc tree`."""
