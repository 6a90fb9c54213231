"""Yao's protocol: garbling and evaluating a circuit."""

from gcmpc.yao.detached import GarbledCopy, evaluate_copy, garble_copy
from gcmpc.yao.engine import Engine
from gcmpc.yao.schemes import DEFAULT_SCHEME, SCHEMES

__all__ = ["DEFAULT_SCHEME", "SCHEMES", "Engine", "GarbledCopy", "evaluate_copy", "garble_copy"]
