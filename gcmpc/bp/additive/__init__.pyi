from . import reference as reference, twin as twin
from .network import (
    predict as predict,
    read_answers as read_answers,
    read_probabilities as read_probabilities,
)
from .recipe import (
    Schedule as Schedule,
    Settings as Settings,
    Sizes as Sizes,
    Weights as Weights,
    check_weights as check_weights,
)
from .training import State as State, Trained as Trained, train as train
