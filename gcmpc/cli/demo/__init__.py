"""`gcmpc demo`."""
