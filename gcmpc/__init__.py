"""Secure computation with garbled circuits.

`__init__.pyi` lists the public names. Each loads on first use, so the command line starts at once.
"""

from lazy_loader import attach_stub

from gcmpc.version import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = attach_stub(__name__, __file__)
