"""Which lanes of a node an array's elements come from."""

import hashlib
from collections.abc import Hashable
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.signedinteger[Any]]

_PIECE = 1 << 16


class Selection:
    """A list of lanes. Most are evenly spaced, and those are kept and taken without a copy."""

    __slots__ = ("_key", "count", "indices", "start", "step")

    def __init__(self, count: int, start: int = 0, step: int = 1, indices: Indices | None = None):
        self.count = count
        self.start = start if count else 0
        self.step = step if count > 1 else 1
        self.indices = indices
        self._key: Hashable = (count, self.start, self.step) if indices is None else None

    @property
    def key(self) -> Hashable:
        if self._key is None:
            self._key = hashlib.sha256(self.array().astype("<i8").tobytes()).hexdigest()
        return self._key

    @classmethod
    def of(cls, lanes: Indices) -> "Selection":
        if lanes.size < 2:
            return cls(1, lanes.item()) if lanes.size else cls(0)
        flat = lanes.reshape(-1)
        start, step = flat.item(0), flat.item(1) - flat.item(0)
        if flat.item(-1) == start + step * (len(flat) - 1) and _is_evenly_spaced(flat, step):
            return cls(len(flat), start, step)
        return cls(len(flat), indices=np.ascontiguousarray(flat, np.intp))  # as the kernel needs

    def is_all_of(self, lanes: int) -> bool:
        return self._key == (lanes, 0, 1)

    def array(self) -> Indices:
        if self.indices is None:
            return self.start + self.step * np.arange(self.count)
        return self.indices

    def index(self) -> slice | Indices:
        """What takes these lanes from an array's axis."""
        if self.indices is None and self.step == 1:
            return slice(self.start, self.start + self.count)
        return self.array()

    def part(self, places: "Selection") -> "Selection":
        """The lanes at these places in this list."""
        if self.indices is not None:
            return Selection(places.count, indices=self.indices[places.index()])
        if places.indices is not None:
            return Selection(places.count, indices=self.start + self.step * places.indices)
        start = self.start + self.step * places.start
        return Selection(places.count, start, self.step * places.step)


def _is_evenly_spaced(lanes: Indices, step: int) -> bool:
    pieces = (lanes[start : start + _PIECE + 1] for start in range(0, len(lanes), _PIECE))
    return all((piece[1:] - piece[:-1] == step).all() for piece in pieces)


@lru_cache(maxsize=16)
def all_lanes(shape: tuple[int, ...]) -> Indices:
    """0, 1, 2 and so on. Arrays of one shape share it, so a long program's memory stays small."""
    lanes = np.arange(prod(shape), dtype=np.int32).reshape(shape)
    lanes.flags.writeable = False
    return lanes
