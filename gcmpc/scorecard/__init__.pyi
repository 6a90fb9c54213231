from .card import Scorecard as Scorecard
from .classifier import ScorecardClassifier as ScorecardClassifier
