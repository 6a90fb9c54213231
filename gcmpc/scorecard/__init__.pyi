from . import card as card, model as model, training as training
from .card import Scorecard as Scorecard
from .classifier import ScorecardClassifier as ScorecardClassifier
