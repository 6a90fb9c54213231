from .estimators import BoostClassifier as BoostClassifier, BoostRegressor as BoostRegressor
from .open_model import OpenModel as OpenModel
