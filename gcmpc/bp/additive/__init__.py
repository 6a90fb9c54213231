"""The scheme `additive`: a network on the shared arrays of `gcmpc.sharing`."""

from gcmpc.bp.additive import reference, twin
from gcmpc.bp.additive.model import State, Trained, Weights, check_weights
from gcmpc.bp.additive.network import predict, read_answers, read_probabilities
from gcmpc.bp.additive.settings import Schedule, Settings, Sizes
from gcmpc.bp.additive.training import train

__all__ = [
    "Schedule",
    "Settings",
    "Sizes",
    "State",
    "Trained",
    "Weights",
    "check_weights",
    "predict",
    "read_answers",
    "read_probabilities",
    "reference",
    "train",
    "twin",
]
