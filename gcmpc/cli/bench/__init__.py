"""`gcmpc bench`."""
