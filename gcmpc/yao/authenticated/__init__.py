"""Authenticated garbling: circuits that stay right and private when the other party cheats.

`docs/internals/authenticated-garbling.md` has the protocol, its sources and the argument for it.
"""

from gcmpc.yao.authenticated.engine import AuthenticatedEngine

__all__ = ["AuthenticatedEngine"]
