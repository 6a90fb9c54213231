"""A scoring with the peer, perhaps by the label holder's own segments and with its weights.

Both travel in the line of its private mask, so the peer learns only how many segments there are.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import UInt
from gcmpc.errors import InputError
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Load
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical.consent import (
    Consent,
    Floors,
    checked_consent,
    needs_matches,
    require_exact,
    to_agree,
)
from gcmpc.vertical.inputs.labels import (
    known_labels,
    known_truth,
    numbers,
    only_known,
    read_weights,
)
from gcmpc.vertical.metrics.clear import Metrics, Rival, around, of_classes
from gcmpc.vertical.metrics.secure import (
    Rate,
    Rated,
    Receiver,
    Report,
    agree_on_curve,
    check_curve,
    measure,
)
from gcmpc.vertical.pairing import Ids, Places
from gcmpc.vertical.settings import check_size
from gcmpc.vertical.site import Site
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.answers import Label, Loader
from gcmpc.vertical.use.job import Model, Paired, Use
from gcmpc.vertical.use.prediction import Predictions

MAX_SEGMENTS, WEIGHT_BITS = 32, 14


class Division(msgspec.Struct):
    segments: Annotated[int, msgspec.Meta(ge=0, le=MAX_SEGMENTS)]
    weighted: bool


def most_weight(rows: int) -> int:
    """So that the weights add up to less than 2^31."""
    return max(min((1 << WEIGHT_BITS) - 1, (1 << 31) // (rows + 1)), 1)


class Segments:
    """Of the common rows. A small one is refused: the total less the others would give it away."""

    def __init__(
        self,
        table: Table,
        by: str | None,
        weight: str | None,
        floors: Floors,
        firsts: NDArray[np.intp] | None = None,
    ) -> None:
        """One customer's rows count as one, and `firsts` has where each customer's begin."""
        self.names: list[str] = []
        self.codes, self.weights = np.zeros(table.rows, np.intp), np.ones(table.rows)
        if (given := read_weights(table, weight)) is not None:
            self.weights = np.rint(given / given.max() * most_weight(table.rows))
        if by is not None:
            column = table.categories(by)
            used, self.codes = np.unique(column.codes, return_inverse=True)
            self.names = [column.spellings[code] for code in used]
            check_size("segments", len(used), MAX_SEGMENTS, "Give ⟦by⟧ a column of fewer values.")
        what = "rows" if given is None else "effective rows, (Σw)²/Σw²,"
        for code, name in enumerate(self.names or [None]):
            own = self.weights * (self.codes == code)
            own = own if firsts is None else np.add.reduceat(own, firsts)
            where = "in all" if name is None else f"in the segment {quoted(name)}"
            floors.check_metrics(int(own.sum() ** 2 / (own @ own or 1) + 1e-6), f"{what} {where}")

    def marking(self, load: Loader) -> Loader:
        marks = (self.codes + 1 << WEIGHT_BITS | self.weights.astype(np.intp)).astype(np.uint32)
        return lambda rows: partial(_marked, load(rows), marks[rows.start : rows.stop])


def _marked(load: Load, marks: NDArray[np.uint32]) -> NDArray[Any]:
    return np.concatenate([load()[:-1], marks[None]])


@dataclass(frozen=True)
class Restricted:
    """A `Rate` for one segment of the `holder`'s, or with None for all the rows."""

    rate: Rate
    holder: Role
    segment: int | None
    weighted: bool

    def __call__(self, batch: Batch, report: Report) -> Rated:
        runtime, marks = batch.runtime, batch.values[-1]
        rated = batch.kept["whole"] = batch.kept.get("whole") or self.rate(batch, report)
        if self.segment is not None and runtime.me == self.holder:
            rated = replace(rated, counted=marks >> WEIGHT_BITS == self.segment + 1)
        weights = runtime.private(marks % (1 << WEIGHT_BITS), self.holder, UInt(WEIGHT_BITS))
        return replace(rated, weights=weights if self.weighted else None)


class Scoring(Use[Model], ABC):
    """Unless `full`, a classifier has its accuracy alone. `curve` adds the points of a plot."""

    #: Whether `measure` ends with `measured`.
    has_segments: ClassVar[bool] = True

    def __init__(
        self,
        model: Model,
        table: Table,
        ids: Ids | None = None,
        to: Receiver | None = None,
        *,
        full: bool = True,
        curve: bool = False,
        by: str | None = None,
        weight: str | None = None,
        consent: Consent | None = None,
        site: Site | None = None,
    ) -> None:
        if curve:
            check_curve(model.classes)
        self.full, self._curve, self._consent = full or curve, curve, checked_consent(consent)
        super().__init__(model, table, ids, to, site, self._consent, self.label(model))
        require_exact(self._consent, "metrics")
        self._by, self._weight, self._division = by, weight, Division(0, weighted=False)
        self._segments: Segments | None = None
        for option, name in ("⟦by⟧", by), ("⟦weight⟧", weight):
            if name is not None and not self.has_segments:
                raise InputError(f"a {self.learner} is scored without {option}", "Leave it out.")
            if name is not None and not model.role == model.holder == self.to:
                hint = "The label's holder gives it, and gets the metrics alone."
                raise InputError(f"{option} needs the only label, and no other receiver", hint)
            if name is not None and self._consent.hide_matches:
                raise needs_matches(option, "Score each segment's rows as a table of their own.")
            if name is not None and not table.in_memory:
                raise InputError(f"{option} needs the table in this process", "Use no workers.")
            if name is not None:
                table.find(name)
        #: After the run: where the rows that were scored are in the table.
        self.places: Places | None = None

    def label(self, model: Model) -> Label | None:
        """As in training. For the accuracy alone, a class that training never saw comes last."""
        if model.label is None:
            return None
        if model.label_is_truth:
            read = partial(known_truth, label=model.label, positive=model.positive)
            return Label(model.label, read)
        known = only_known if self.full else known_labels
        return Label(model.label, partial(known, label=model.label, classes=model.classes))

    @abstractmethod
    def measure(self, session: Session, paired: Paired, curve: bool) -> Metrics | None: ...

    def run(self, session: Session) -> Metrics | None:
        """None for the party that is not to see them. Nobody learns a row's result."""
        meeting = self._meeting(session, "score", {"metrics": self.full} | to_agree(self._consent))
        with meeting as paired, session.meter.phase("scoring"):
            self.places = paired.places
            curve = agree_on_curve(session, self._curve)
            names = self._segments.names if self._segments else []
            own = Division(len(names), self._weight is not None)
            self._division = session.gather(own)[self.model.holder or next(iter(session.peers))]
            if curve and self._division.weighted:
                raise InputError("⟦plot⟧ draws no weighted curves", "Leave out it or ⟦weight⟧.")
            return self.measure(session, paired, curve)

    def measured(
        self, session: Session, paired: Paired, rate: Rate, unit: float = 1.0
    ) -> Metrics | None:
        """What `measure` ends with: the metrics of all the rows, and of each segment."""
        division, own = self._division, self._segments
        most = most_weight(paired.rows) if division.weighted else 1
        found = [
            measure(
                session,
                paired.runner,
                Restricted(rate, self.model.holder or "a", segment, division.weighted),
                paired.rows,
                self.to,
                unit,
                most_weight=most,
            )
            for segment in (None, *range(division.segments))
        ]
        if not (own and found[0]):
            return found[0]
        parts = zip(own.names, found[1:], np.bincount(own.codes).tolist(), strict=False)
        segments = {name: replace(part, rows=rows) for name, part, rows in parts if part}
        return replace(found[0], rows=paired.rows, segments=segments or None)

    def _marked(self, session: Session, common: Table, load: answers.Loader) -> answers.Loader:
        if self._by is None and self._weight is None:
            return load
        floors, firsts = Floors.of(session, self._consent), self._pairing.firsts
        self._segments = Segments(common, self._by, self._weight, floors, firsts)
        return self._segments.marking(load)

    def _admit(self, session: Session, rows: int) -> None:
        Floors.of(session, self._consent).check_metrics(
            self._pairing.customers(rows), "common rows"
        )


def of_predictions(found: Predictions, table: Table, label: str, positive: str | None) -> Metrics:
    """Of an exported model. With classes, `found` has their probabilities."""
    if found.fractions is None:
        errors = found.indices - numbers(table, label, "label")
        rmse = float(np.hypot.reduce(errors) / len(errors) ** 0.5)
        return Metrics(len(errors), rmse=abs(rmse), mae=float(abs(errors).mean()))
    if found.classes == ("0", "1"):
        labels = table.truth(label, positive).astype(np.intp)
    else:
        labels = only_known(table, label, found.classes)
    scores = np.log(found.fractions.T.clip(1e-300))
    result = of_classes(scores, labels)
    if result.auc is None:
        return result
    variance = Rival(scores[1] - scores[0], labels == 1).variance
    return replace(result, auc_interval=around(result.auc, variance))
