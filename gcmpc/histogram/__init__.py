"""Shares of sums by secret bin: each party knows its own columns' bins, and nobody a value."""

from gcmpc.histogram.histograms import Histograms, Tally
from gcmpc.histogram.pieces import Bins

__all__ = ["Bins", "Histograms", "Tally"]
