"""Boosted trees over parties' columns: XGBoost's model, with each test known to its owner."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
