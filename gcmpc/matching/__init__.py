"""Finding the rows that two parties have in common."""
