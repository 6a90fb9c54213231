"""`gcmpc table`, and the options of every command that reads a table."""
