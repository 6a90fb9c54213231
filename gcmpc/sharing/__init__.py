"""Fixed-point arrays in additive shares among servers, with a dealer or between two alone."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
