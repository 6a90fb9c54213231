"""Shares of sums by secret bin: each party knows its own columns' bins, and nobody a value."""

from typing import Protocol

from gcmpc.mpc.histogram.pieces import Bins, Columns
from gcmpc.mpc.link import Report
from gcmpc.mpc.ring import Values

__all__ = ["Bins", "Columns", "Histogram"]


class Histogram(Protocol):
    """One party's side. All make the same calls, in the same order."""

    def prepare(self, count: int, report: Report) -> None:
        """Do now what can be done ahead for the next `count` vectors. It need not be called."""

    def sums(self, values: Values) -> Values:
        """Shares of (vectors, all parties' bins), from shares of (vectors, rows)."""
