"""A party's paired rows on their way down a tree, in this process or in batches on workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Generic, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import Randomness
from gcmpc.learning.site import Site
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Load, held
from gcmpc.table import Table
from gcmpc.tree.model import Model
from gcmpc.tree.prediction.multiplexers import Answers, Report, Words, read_labels
from gcmpc.yao import DEFAULT_SCHEME, Engine, Garbling

Result = TypeVar("Result")

#: The circuits for any run of paired rows, given their tests' results and their labels. It goes
#: to the workers, so it must pickle.
Step: TypeAlias = Callable[[Garbling, Words, NDArray[np.uint8], Report], Result]


class PairedRows:
    """A party's rows on their way down a tree. Those in memory are checked at once."""

    def __init__(self, model: Model, table: Table, site: Site, *, labelled: bool) -> None:
        self.count, self._site = table.rows, site
        self._load: Callable[[range], Load]
        if not table.in_memory:
            from gcmpc.tree.prediction.on_workers import loader

            self._load = loader(model, table, site.spread, labelled)
        else:
            self._answers = Answers(model, table.rows, table.column)
            self._answers.note_misfits()
            self._labels = read_labels(model, table, labelled)
            values = cache(partial(self._answers.stacked, self._labels))
            self._load = lambda rows: held(values(), rows)

    def run(self, session: Session, step: Step[Result], report: Report) -> list[Result]:
        """The results for runs of rows, in order."""
        if crew := self._site.crew(session, self.count, self._load):
            scheme = session.garbling or DEFAULT_SCHEME
            return crew.run(_Descending(session.role, scheme, step), report)
        return [step(session.engine, self._answers, self._labels, report)]


@dataclass(frozen=True)
class _Descending(Generic[Result]):
    """The work on one batch, whose last line of values is the label."""

    role: Role
    scheme: str
    step: Step[Result]

    def __call__(self, batch: Batch, report: Report) -> Result:
        engine = Engine(batch.channel, self.role, Randomness(), self.scheme)
        labels = batch.values[-1].astype(np.uint8)
        return self.step(engine, _Answered(batch.values[:-1]), labels, report)


class _Answered:
    def __init__(self, words: NDArray[np.uint32]) -> None:
        self.rows, self._words = words.shape[1], words

    def words(self, block: slice) -> Iterator[NDArray[np.uint32]]:
        return iter(self._words[:, block])
