"""One party's side of a prediction and of a scoring."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import ProtocolError
from gcmpc.learning.halves import check_halves
from gcmpc.learning.pairing import Ids, Pairing, Places
from gcmpc.learning.site import Site
from gcmpc.session import Session
from gcmpc.settings import Values, checked, named
from gcmpc.table import Table
from gcmpc.table.limits import check_held
from gcmpc.tree.model import Model
from gcmpc.tree.nodes import FRACTION_SCALE
from gcmpc.tree.prediction import multiplexers
from gcmpc.tree.prediction.multiplexers import TALLY_BITS, Receiver, Report, Words
from gcmpc.tree.prediction.paired_rows import PairedRows
from gcmpc.tree.prediction.predictions import ABSENT, Predictions
from gcmpc.yao import Garbling


class Tally(msgspec.Struct):
    share: int


@dataclass(frozen=True)
class Score:
    right: int
    rows: int
    #: For the party that holds the only label: the rows of its most frequent class.
    majority: int | None = field(default=None, compare=False)

    @property
    def accuracy(self) -> float:
        return self.right / self.rows


class _Job:
    """A use of a model on a table, checked as far as it can be without the peer."""

    _labelled: ClassVar[bool] = False

    def __init__(
        self,
        model: Model,
        table: Table,
        ids: Ids | None = None,
        *,
        site: Site | None = None,
    ) -> None:
        self._model, self._table, self._site = model, table, site or Site()
        for rule in model.rules:
            table.find(rule.column)
        if self._labelled and model.label is not None:
            table.find(model.label)
        self._pairing = Pairing.for_model(table, model.key, ids or Ids())
        self._rows = self._read(table) if self._pairing.is_ready else None

    def _meet(self, session: Session, command: str, shared: Values) -> tuple[PairedRows, Places]:
        session.agree(command, named(shared | self._pairing.shared()))
        check_halves(session, self._model)
        common, places = self._pairing.pair(session, self._site)
        return self._rows or self._read(common), places

    def _read(self, table: Table) -> PairedRows:
        return PairedRows(self._model, table, self._site, labelled=self._labelled)


class Prediction(_Job):
    def __init__(
        self,
        model: Model,
        table: Table,
        ids: Ids | None = None,
        to: Receiver = "both",
        proba: bool = False,
        *,
        site: Site | None = None,
    ) -> None:
        checked("to", to, get_args(Receiver))
        check_held(table.source, table.rows, "a prediction", "Predict the rows in parts.")
        super().__init__(model, table, ids, site=site)
        self._to: Receiver = to
        self._proba = proba

    def run(self, session: Session) -> Predictions | None:
        """None for the party that is not to see them."""
        model, rows = self._model, self._table.rows
        shared: Values = {"to": self._to, "proba": self._proba}
        with self._site.working(session):
            paired, places = self._meet(session, "tree predict", shared)
            step = partial(_predict, model, self._to, self._proba)
            with session.meter.phase("predicting"):
                parts = paired.run(session, step, partial(session.progress, "Predicting"))
        if not parts[0]:
            return None
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        indices, fractions = np.full(rows, ABSENT), None
        indices[places] = outputs["class"]
        if self._proba:
            fractions = np.full((rows, len(model.classes)), np.nan)
            fractions[places] = outputs["fractions"] / FRACTION_SCALE
        return Predictions(model.classes, indices, fractions)


class Scoring(_Job):
    _labelled = True

    def run(self, session: Session) -> Score:
        """Both parties learn the number of right predictions, and no row's result."""
        with self._site.working(session):
            paired, _ = self._meet(session, "tree score", {})
            step, report = partial(_tally, self._model), partial(session.progress, "Scoring")
            with session.meter.phase("scoring"):
                shares, counts = zip(*paired.run(session, step, report), strict=True)
                score = open_score(session, sum(shares) % (1 << TALLY_BITS), paired.count)
        if self._model.label is None or 1 not in np.shape(self._model.target):
            return score
        return replace(score, majority=int(np.sum(counts, axis=0)[:-1].max()))


def _predict(
    model: Model,
    to: Receiver,
    proba: bool,
    engine: Garbling,
    words: Words,
    _: object,
    report: Report,
) -> dict[str, NDArray[Any]]:
    return multiplexers.predict(engine, model, words, to, proba, report)


def _tally(
    model: Model, engine: Garbling, words: Words, labels: NDArray[np.uint8], report: Report
) -> tuple[int, NDArray[np.intp]]:
    """A share of the right predictions, and the rows with each label, the unknown one last."""
    counts = np.bincount(labels, minlength=len(model.classes) + 1)
    return multiplexers.tally(engine, model, words, labels, report), counts


def open_score(session: Session, share: int, rows: int) -> Score:
    right = (share + session.channel.exchange(Tally(share)).share) % (1 << TALLY_BITS)
    if right > rows:
        raise ProtocolError("the peer's share gives more right predictions than rows")
    return Score(right, rows)
