"""Work that adds over rows, written once: on one batch in this process, or on many by workers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol, TypeAlias, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.mpc import Runtime

Result = TypeVar("Result")

#: Gives the rows of a batch as (values of a row, rows), or as a record of arrays, on the worker.
Load: TypeAlias = Callable[[], Any]
Loader: TypeAlias = Callable[[range], Load]
#: Like `map`: the results in order. The function can be pickled, and may hold a secret.
Spread: TypeAlias = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


@dataclass
class Batch:
    """A run of rows, and a runtime with whatever has the peer's side of the same rows.

    With all the rows, it is the `Runner` of parties that have no workers.
    """

    runtime: Runtime
    values: Any
    #: The work's own, from one order to the next.
    kept: dict[str, Any] = field(default_factory=dict)

    def run(self, work: "Work[Result]", report: Callable[[float], None]) -> list[Result]:
        return [work(self, report)]


#: It reports the fraction of the batch that it has done.
Work: TypeAlias = Callable[[Batch, Callable[[float], None]], Result]


class Workforce(msgspec.Struct):
    """What each party says before any work on rows."""

    has_workers: bool
    has_address: bool


class Runner(Protocol):
    def run(self, work: Work[Result], report: Callable[[float], None]) -> list[Result]:
        """Do `work` on every row exactly once. The results are in the order of their rows."""


def held(values: NDArray[Any], rows: range) -> Load:
    """A batch of the (height, rows) that the coordinator has in memory."""
    return partial(np.asarray, values[:, rows.start : rows.stop])
