"""`gcmpc bp`."""
