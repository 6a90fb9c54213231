"""A prediction with the peers, and the columns of the file that holds it."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc import mpc
from gcmpc.errors import InputError, ProtocolError
from gcmpc.forest.splits import PackedSplit
from gcmpc.forest.trees import FRACTION_SCALE
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.link import Report
from gcmpc.roles import receivers
from gcmpc.session import Session
from gcmpc.session.batches import Batch
from gcmpc.settings import Values
from gcmpc.table import Table
from gcmpc.table.identifiers import written
from gcmpc.table.limits import check_held
from gcmpc.vertical.metrics.clear import for_each_class
from gcmpc.vertical.model_share import Model, ModelShare
from gcmpc.vertical.pairing import Places
from gcmpc.vertical.use import answers
from gcmpc.vertical.use.job import Use
from gcmpc.vertical.use.reasons import Asked, Rank, largest

#: The class of a row that a peer lacks.
ABSENT = -1

#: For a receiver: each row's `class`, and perhaps its `scores`, `fractions` and `why`.
Opened: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Predictions:
    """In the order of the party's own table. A row that a peer lacks has `ABSENT` and NaN."""

    classes: tuple[str, ...]
    #: Each row's class, or for a regression, which has no classes, its value.
    indices: NDArray[Any]
    fractions: NDArray[np.float64] | None = None  # (rows, classes)
    #: The columns of an explanation, by name.
    reasons: dict[str, NDArray[Any]] | None = None
    #: Of a scorecard.
    points: NDArray[np.float64] | None = None
    #: Which rows the peer has, where the holder's own model answers for the others.
    matched: NDArray[np.bool_] | None = None

    @classmethod
    def of_scores(
        cls, classes: tuple[str, ...], scores: NDArray[np.float64], proba: bool, points: Any = None
    ) -> "Predictions":
        """From (outputs, rows). A scorecard's `points` come only with the probabilities."""
        if not classes:
            return cls((), scores[0])
        scores = for_each_class(scores)
        chances = np.exp(scores - np.logaddexp.reduce(scores)).T if proba else None
        return cls(classes, scores.argmax(axis=0), chances, None, points if proba else None)

    def placed(self, places: Places, rows: int, others: Self | None = None) -> "Predictions":
        """From those of the common rows, and of any `others` for the rest in their order."""
        matched = np.zeros(rows, np.bool_)
        matched[places] = True

        def spread(values: Any, rest: Any) -> Any:
            if values is None:
                return None
            if isinstance(values, dict):
                return {name: spread(values[name], rest and rest[name]) for name in values}
            blank = {"f": np.nan, "O": None}.get(values.dtype.kind, ABSENT)
            whole = np.full((rows, *values.shape[1:]), blank)
            whole[places], whole[~matched] = values, blank if rest is None else rest
            return whole

        names = "indices", "fractions", "reasons", "points"
        parts = {name: spread(getattr(self, name), getattr(others, name, None)) for name in names}
        return Predictions(self.classes, **parts, matched=matched if others else None)

    def labels(self, typed: NDArray[Any]) -> NDArray[Any]:
        """Each row's class, or None. `typed` is `classes` in the user's own type."""
        absent = self.indices == ABSENT
        labels: NDArray[Any] = typed[self.indices]
        return np.where(absent, np.array(None), labels) if absent.any() else labels

    def sorted_fractions(self, typed: NDArray[Any]) -> NDArray[np.float64] | None:
        """With the columns in the order of the sorted `typed`, as scikit-learn assumes."""
        return None if self.fractions is None else self.fractions[:, np.argsort(typed)]

    def columns(self, table: Table, identifiers: tuple[str, ...]) -> dict[str, list[Any]]:
        """The columns of the prediction file."""
        numbers = ({} if self.points is None else {"points": self.points}) | (self.reasons or {})
        if self.fractions is not None:
            names = (f"proba_{name}" for name in self.classes)
            numbers = dict(zip(names, self.fractions.T, strict=True)) | numbers
        columns: dict[str, list[Any]] = {}
        if self.classes:
            columns["prediction"] = np.array([*self.classes, None], object)[self.indices].tolist()
        else:
            numbers = {"prediction": self.indices} | numbers
        for name, values in numbers.items():
            columns[name] = [None if value != value else value for value in values.tolist()]
        if self.matched is not None:
            columns["matched"] = self.matched.tolist()
        own = map(table.find, identifiers)
        return {f"{n}_id" if n in columns else n: written(table, n) for n in own} | columns


def unmatched(
    model: ModelShare, holds: NDArray[np.bool_], proba: bool, asked: Asked
) -> Predictions:
    """`holds` are the answers of the splits of `model.alone`, as (splits, rows)."""
    assert model.alone
    amounts, rows = model.alone.amounts(holds, model.tested), np.arange(holds.shape[1])
    scores = amounts.sum(axis=1)
    why = asked.in_the_clear(model, amounts[scores.argmax(axis=0), :, rows].T) if asked else None
    found = Predictions.of_scores(model.classes, scores, proba, model.points_of(scores[0]))
    return replace(found, reasons=why)


class Predictor:
    """What the receivers learn of the sums of each row's leaves. It goes to the workers."""

    def __init__(
        self, session: Session, model: ModelShare, to: str, proba: bool, asked: Asked
    ) -> None:
        self._model, self._to, self._proba, self._bits = model, to, proba, model.forest.bits
        self._groups = groups = asked.settle(session, model, to) if asked else {}
        self._centre, self._unit = model.units_for(session, to)
        members = {
            role: np.hstack([each.members(role) for each in groups.values()])
            for role in (model.parties if groups else ())
        }
        self.forest = model.for_predictions(session.runtime, proba, members)

    def __call__(self, batch: Batch, report: Report) -> list[Opened]:
        """With many outputs, the rows go in parts that fit in memory."""
        runtime, rows, found = batch.runtime, batch.values.shape[1], []
        for part in (parts := mpc.chunks(rows, self.forest.base[:, 1:].size)):
            within = report if len(parts) == 1 else lambda done: None
            sums = self.forest.sums(runtime, batch.values[:, part], within)
            found.append(self.open(runtime, sums, partial(largest, runtime)))
            report(part.stop / rows)
        return found

    def open(self, runtime: Runtime, sums: Arithmetic, rank: Rank) -> Opened:
        """From (lines, outputs, rows). A service finds those in its own way, and ranks so too."""
        if not self._model.has_scores:
            leaves = runtime.reveal(sums[:, 0], self._to)
            return {} if leaves is None else {"class": leaves[0], "fractions": leaves[1:]}
        # The first receiver's reasons add up to the scores.
        counts, found = [each.count for each in self._groups.values()], Opened()
        scores = sums[: 1 + sum(counts[:1])].sum(axis=0).narrow(self._bits)
        # Probabilities show the differences of the classes' scores, and no more.
        shown = scores - scores[0] if len(scores) > 1 else scores
        if self._proba or not self._model.classes:
            if (opened := runtime.reveal(shown, self._to, signed=True)) is not None:
                found = {"scores": opened, "class": for_each_class(opened).argmax(axis=0)}
        elif (winners := rank(shown.map(for_each_class), 1, self._to)) is not None:
            found = {"class": winners[0]}
        for at, each in enumerate(self._groups.values()):
            why = mpc.concatenate([sums[:1], sums[1 + sum(counts[:at]) :][: each.count]])
            if len(scores) > 1:  # the reasons are those of each row's class
                is_class = found.get("class", np.zeros(why.shape[2])) == np.c_[: len(scores)]
                why *= runtime.private(is_class, each.to)
            if (opened := each.open(runtime, why.sum(axis=1), rank)) is not None:
                found["why"] = opened
        return found

    def predictions(self, found: Opened) -> Predictions | None:
        if not found:
            return None
        model, groups = self._model, self._groups.get(self._model.role)
        why = groups.columns(found["why"], self._unit, self._centre) if groups else None
        if "scores" in found:
            scores = self._centre + found["scores"] * self._unit
            points = model.points_of(scores[0])
            scored = Predictions.of_scores(model.classes, scores, self._proba, points)
            return replace(scored, reasons=why)
        if found["class"].min() < 0 or found["class"].max() >= len(model.classes):
            raise ProtocolError("a peer's model share gave a class that does not exist")
        fractions = found["fractions"].T / FRACTION_SCALE if self._proba else None
        return Predictions(model.classes, found["class"].astype(np.intp), fractions, why)


class Prediction(Use[Model]):
    def __init__(
        self, *given: Any, proba: bool = False, asked: Asked | None = None, **job: Any
    ) -> None:
        model, table, *_ = given
        self.proba = proba
        self.asked = Asked() if asked is None else asked
        self.asked.check(model, proba)
        check_held(table.source, table.rows, "a prediction", "Predict the rows in parts.")
        super().__init__(*given, **job)
        for split in model.alone.splits if model.alone else ():
            table.find(split.column)
        if self._pairing.shared["max_rows_per_id"] and self.to != model.holder:
            hint = "Only its table has a row for each. Leave out ⟦to⟧."
            raise InputError("with ⟦max_rows_per_id⟧, predictions go to the label's holder", hint)

    def run(self, session: Session) -> Predictions | None:
        """None for the party that is not to see them."""
        proba, asked = self.proba, self.asked
        shared: Values = {"proba": proba, "explain": asked.explain}
        shared["reasons"] = asked.reasons or None
        with self._meeting(session, "predict", shared) as runner, session.meter.phase("predicting"):
            work = Predictor(session, self.model, self.to, proba, asked)
            parts = [*chain(*runner.run(work, partial(session.progress, "Predicting")))]
            opened = {name: np.concatenate([p[name] for p in parts], axis=-1) for name in parts[0]}
            found = work.predictions(opened)
        assert self.places is not None
        return found and found.placed(self.places, self.table.rows, self._others(self.places))

    def _others(self, places: Places) -> Predictions | None:
        """For the rows that a peer lacks, from the holder's own model if it has one."""
        if not (self.model.alone and self._pairing.key):
            return None
        rest, splits = np.delete(np.arange(self.table.rows), places), self.model.alone.splits
        holds = np.zeros((len(splits), len(rest)), np.bool_)
        if len(rest):
            # A peer chooses which rows are left, so a stop for their drift would tell it of them.
            load = answers.loader(self.model, splits, self.table.take(rest), None, True)
            values = load(range(len(rest)))()
            for place, line in enumerate(holds):
                line[:] = PackedSplit(place).holds(values)
        return unmatched(self.model, holds, self.proba, self.asked)

    def _admit(self, session: Session, rows: int) -> None:
        for role, account in session.accounts.items():
            if role in receivers(self.to, session.parties):
                account.charge(predicted=rows)
