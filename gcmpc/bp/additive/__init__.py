"""The scheme `additive`: a network on the shared arrays of `gcmpc.sharing`."""

from gcmpc.bp.additive import twin
from gcmpc.bp.additive.model import State, Trained, Weights, check_inputs, check_weights
from gcmpc.bp.additive.prediction import predict, read_answers, read_probabilities
from gcmpc.bp.additive.settings import MAX_INPUT, Schedule, Settings, Sizes
from gcmpc.bp.additive.training import OnPause, train
from gcmpc.sharing import Party, combine, split

__all__ = [
    "MAX_INPUT",
    "OnPause",
    "Party",
    "Schedule",
    "Settings",
    "Sizes",
    "State",
    "Trained",
    "Weights",
    "check_inputs",
    "check_weights",
    "combine",
    "predict",
    "read_answers",
    "read_probabilities",
    "split",
    "train",
    "twin",
]
