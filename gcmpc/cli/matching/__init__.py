"""`gcmpc match`, `gcmpc join` and `gcmpc query`."""
