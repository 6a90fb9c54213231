"""What every command that reads a table shares."""
