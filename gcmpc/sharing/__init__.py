"""Fixed-point arrays in additive shares among servers, with a dealer or between two alone."""

from gcmpc.sharing.array import Shared, concatenate, garbled
from gcmpc.sharing.functions import argmax, outside, relu, sigmoid
from gcmpc.sharing.party import Party
from gcmpc.sharing.ring import combine, split

__all__ = [
    "Party",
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
