"""`gcmpc match` and `gcmpc join`."""
