"""Back-propagation on shares: owners split their rows among servers, which train a network."""

from lazy_loader import attach_stub

__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
