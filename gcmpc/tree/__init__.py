"""A decision tree over two parties' columns (Kikuchi, Ito, Ushida, Tsuda and Yamaoka)."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
