"""Fixed-point arrays in additive shares among servers, with a dealer or between two alone."""

from gcmpc.sharing.array import Shared, concatenate
from gcmpc.sharing.circuits import garbled
from gcmpc.sharing.functions import argmax, outside, relu, sigmoid
from gcmpc.sharing.party import Party
from gcmpc.sharing.ring import Ring, combine, split

__all__ = [
    "Party",
    "Ring",
    "Shared",
    "argmax",
    "combine",
    "concatenate",
    "garbled",
    "outside",
    "relu",
    "sigmoid",
    "split",
]
