"""The jobs on two tables' common identifiers: finding them, and totals over them."""

from gcmpc.joining.api import join, match
from gcmpc.joining.totals import Group

__all__ = ["Group", "join", "match"]
