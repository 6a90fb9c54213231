"""Yao's protocol: garbling and evaluating a circuit."""

from gcmpc.yao.detached import GarbledCopy, evaluate_copy, garble_copy
from gcmpc.yao.engine import Engine, estimate_bytes
from gcmpc.yao.interface import Garbling
from gcmpc.yao.schemes import DEFAULT_SCHEME, SCHEMES

__all__ = [
    "DEFAULT_SCHEME",
    "SCHEMES",
    "Engine",
    "GarbledCopy",
    "Garbling",
    "estimate_bytes",
    "evaluate_copy",
    "garble_copy",
]
