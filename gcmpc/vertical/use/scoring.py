"""A scoring with the peers, perhaps by the label holder's own segments and with its weights.

Both travel in the line of its private mask, so the peer learns only how many segments there are.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import UInt
from gcmpc.errors import InputError, printable, quoted
from gcmpc.forest.routing import Forest
from gcmpc.mpc.link import Report
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Loader, Runner, held
from gcmpc.table import Table
from gcmpc.vertical.consent import Floors, needs_matches, require_exact, to_agree
from gcmpc.vertical.inputs import labels
from gcmpc.vertical.metrics import clear
from gcmpc.vertical.metrics.clear import Metrics
from gcmpc.vertical.metrics.secure import Rated, measure
from gcmpc.vertical.model_share import Model, ModelShare
from gcmpc.vertical.settings import check_size
from gcmpc.vertical.truth import Truth
from gcmpc.vertical.use.answers import LABEL, MASK, Label
from gcmpc.vertical.use.job import Use
from gcmpc.vertical.use.prediction import Predictions

MAX_SEGMENTS, WEIGHT_BITS = 32, 14


class ScoringWish(msgspec.Struct):
    segments: Annotated[int, msgspec.Meta(ge=0, le=MAX_SEGMENTS)]
    weighted: bool
    #: Any party may ask for one. Its points go to whoever gets the metrics.
    curve: bool


def most_weight(rows: int) -> int:
    """So that the weights add up to less than 2^31."""
    return max(min((1 << WEIGHT_BITS) - 1, (1 << 31) // (rows + 1)), 1)


class Segments:
    """Of the common rows. A small one is refused: the total less the others would give it away."""

    def __init__(self, table: Table, by: str | None, weight: str | None) -> None:
        self._weighted = weight is not None
        self.names: list[str] = []
        self.codes, self.weights = np.zeros(table.rows, np.intp), np.ones(table.rows)
        if (given := labels.read_weights(table, weight)) is not None:
            self.weights = np.rint(given / given.max() * most_weight(table.rows))
        if by is not None:
            column = table.categories(by)
            used, self.codes = np.unique(column.codes, return_inverse=True)
            self.names = [column.spellings[code] for code in used]
            check_size("segments", len(used), MAX_SEGMENTS, "Give ⟦by⟧ a column of fewer values.")

    def check(self, floors: Floors, firsts: NDArray[np.intp] | None = None) -> None:
        """One customer's rows count as one, and `firsts` has where each customer's begin."""
        what = "effective rows, (Σw)²/Σw²," if self._weighted else "rows"
        for code, name in enumerate(self.names or [None]):
            own = self.weights * (self.codes == code)
            own = own if firsts is None else np.add.reduceat(own, firsts)
            where = "in all" if name is None else f"in the segment {quoted(name)}"
            floors.check_metrics(int(own.sum() ** 2 / (own @ own or 1) + 1e-6), f"{what} {where}")


@dataclass(frozen=True)
class _Rating:
    """A `Rate` for one `segment` of the label holder's, or with None for all the rows."""

    model: ModelShare
    forest: Forest
    full: bool
    wish: ScoringWish
    segment: int | None

    def __call__(self, batch: Batch, report: Report) -> Rated:
        runtime, values, holder = batch.runtime, batch.values, self.model.holder or "a"
        if not (rated := batch.kept.get("whole")):
            sums = self.forest.sums(runtime, values, report)
            own, counted = values[LABEL].view(np.int32), values[MASK] != 0
            truth = Truth(runtime, self.model.target, own, counted)
            rated = self.model.rated(sums, truth, full=self.full, curve=self.wish.curve)
            batch.kept["whole"] = rated
        if self.segment is not None and runtime.me == holder:
            rated = replace(rated, counted=values[MASK] >> WEIGHT_BITS == self.segment + 1)
        weights = runtime.private(values[MASK] % (1 << WEIGHT_BITS), holder, UInt(WEIGHT_BITS))
        return replace(rated, weights=weights if self.wish.weighted else None)


def _label_counts(classes: int, batch: Batch, report: Report) -> NDArray[Any]:
    """This party's own rows with each label, the unknown one last. Nothing is sent."""
    return np.bincount(batch.values[LABEL].view(np.int32), minlength=classes + 1)


class Scoring(Use[Model]):
    """Unless `full`, a classifier has its accuracy alone. `curve` adds the points of a plot."""

    _segments: Segments | None = None

    def __init__(
        self,
        model: Model,
        *given: Any,
        full: bool = True,
        curve: bool = False,
        by: str | None = None,
        weight: str | None = None,
        **job: Any,
    ) -> None:
        if curve and len(model.classes) != 2:
            problem = f"⟦plot⟧ needs two classes, and the model has {len(model.classes) or 'none'}"
            raise InputError(problem, "Leave it out.")
        self.full, self._curve, self._by, self._weight = full or curve, curve, by, weight
        if model.label is not None:
            read = partial(model.read_label, model.label, self.full)
            job["label"] = Label(model.label, read)
        super().__init__(model, *given, **job)
        require_exact(self._consent, "metrics")
        for option, name in ("⟦by⟧", by), ("⟦weight⟧", weight):
            if name is None:
                continue
            if not model.has_scores:
                raise InputError(f"a {model.learner} is scored without {option}", "Leave it out.")
            if not model.role == model.holder == self.to:
                hint = "The label's holder gives it, and gets the metrics alone."
                raise InputError(f"{option} needs the only label, and no other receiver", hint)
            if self._consent.hide_matches:
                raise needs_matches(option, "Score each segment's rows as a table of their own.")
            if not self.table.in_memory:
                raise InputError(f"{option} needs the table in this process", "Use no workers.")
            self.table.find(name)

    def run(self, session: Session) -> Metrics | None:
        """None for the party that is not to see them. Nobody learns a row's result."""
        meeting = self._meeting(session, "score", {"metrics": self.full} | to_agree(self._consent))
        with meeting as runner, session.meter.phase("scoring"):
            names = self._segments.names if self._segments else []
            wishes = session.gather(ScoringWish(len(names), self._weight is not None, self._curve))
            asking = [name for name, role in session.roles.items() if wishes[role].curve]
            if asking and not self._curve:
                points = f"up to {clear.CURVE_POINTS} points of a curve"
                notices.warning(f"{printable(asking[0])} gives ⟦plot⟧, so {points} are opened.")
            wish = msgspec.structs.replace(wishes[self.model.holder or "a"], curve=bool(asking))
            if wish.curve and wish.weighted:
                raise InputError("⟦plot⟧ draws no weighted curves", "Leave out it or ⟦weight⟧.")
            return self._measured(session, runner, wish)

    def _measured(self, session: Session, runner: Runner, wish: ScoringWish) -> Metrics | None:
        model, rows, found = self.model, self.rows, []
        _, unit = model.units_for(session, self.to)
        forest = model.for_metrics(session.runtime, self.full)
        most = most_weight(rows) if wish.weighted else 1
        for segment in None, *range(wish.segments):
            rate = _Rating(model, forest, self.full, wish, segment)
            found.append(measure(session, runner, rate, rows, self.to, unit, most_weight=most))
        whole, *parts = found
        if not model.has_scores and self.places is not None:  # else the labels are hidden too
            counts = runner.run(partial(_label_counts, len(model.classes)), lambda done: None)
            if whole and model.holder == model.role:
                return replace(whole, majority=int(np.sum(counts, axis=0)[:-1].max()))
        if not (whole and self._segments):
            return whole
        named = zip(self._segments.names, parts, np.bincount(self._segments.codes), strict=False)
        segments = {name: replace(part, rows=int(count)) for name, part, count in named if part}
        return replace(whole, rows=rows, segments=segments or None)

    def _marked(self, session: Session, common: Table, load: Loader) -> Loader:
        if self._by is None and self._weight is None:
            return load
        self._segments = own = Segments(common, self._by, self._weight)
        own.check(Floors(self._consent, session.is_local), self._pairing.firsts)
        marks = (own.codes + 1 << WEIGHT_BITS | own.weights.astype(np.intp)).astype(np.uint32)
        return partial(held, np.vstack([load(range(common.rows))()[:MASK], marks]))


def of_predictions(found: Predictions, table: Table, label: str, positive: str | None) -> Metrics:
    """Of an exported model. With classes, `found` has their probabilities."""
    if found.fractions is None:
        return clear.of_errors(found.indices - labels.numbers(table, label, "label"))
    if found.classes == labels.TRUTH_CLASSES:
        truth = table.truth(label, positive).astype(np.uint8)
    else:
        truth = labels.known_labels(label, found.classes, True, table)
    scores = np.log(found.fractions.T.clip(1e-300))
    if (result := clear.of_classes(scores, truth)).auc is None:
        return result
    variance = clear.Rival(scores[1] - scores[0], truth == 1).variance
    return replace(result, auc_interval=clear.around(result.auc or 0, variance))
