from . import model as model, open_model as open_model, training as training
from .estimators import BoostClassifier as BoostClassifier, BoostRegressor as BoostRegressor
from .open_model import OpenModel as OpenModel
