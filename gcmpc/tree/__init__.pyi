from . import model as model, open_tree as open_tree, training as training
from .classifier import TreeClassifier as TreeClassifier
