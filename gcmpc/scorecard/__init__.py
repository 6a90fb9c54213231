"""Scorecards over parties' columns: a logistic regression on weights of evidence."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
