"""Finding the rows that two parties have in common."""

from gcmpc.matching.curve import match_rows

__all__ = ["match_rows"]
