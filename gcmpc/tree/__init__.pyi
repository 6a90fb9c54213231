from .classifier import TreeClassifier as TreeClassifier
