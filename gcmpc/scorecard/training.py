"""The training of a scorecard."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import msgspec
import numpy as np

from gcmpc.errors import Failure, InputError
from gcmpc.progress import notices
from gcmpc.scorecard import plain, statistics
from gcmpc.scorecard.learner import Learner
from gcmpc.scorecard.model import MODEL_FILE, ScorecardShare, Share
from gcmpc.scorecard.rows import (
    Examples,
    RatingHeldOut,
    ScorecardPlan,
    own_weights,
    training_scores,
)
from gcmpc.scorecard.settings import LEAST_SHARE, MAX_COLUMNS, ScorecardSettings
from gcmpc.session.checkpoint import Saved
from gcmpc.settings import values_of
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical import truth
from gcmpc.vertical.consent import Floors, needs_matches, require_exact
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import check_weight, read_weights, second_is_positive
from gcmpc.vertical.metrics.clear import Metrics, Rival, of_classes
from gcmpc.vertical.metrics.secure import compared, measure
from gcmpc.vertical.model_share import Alone, OwnTree
from gcmpc.vertical.settings import OwnColumns, check_size
from gcmpc.vertical.training.job import Run, Training, baseline
from gcmpc.vertical.training.outline import sizes_of
from gcmpc.vertical.training.resuming import CheckpointKind
from gcmpc.vertical.use import reasons

CHECKPOINT_FILE = Format("scorecard-checkpoint", 1, Saved)
MAX_ROWS = (1 << 24) - 1


class Weighing(msgspec.Struct):
    has_weights: bool


@dataclass(frozen=True)
class Outcome:
    model: ScorecardShare
    #: For the label's holder: on the held-out rows, with the peer and from its own columns.
    holdout: Metrics | None = None
    alone: Metrics | None = None


class ScorecardTraining(Training[Examples, Outcome]):
    """`weight` names a column, and `codes` are the names that the peer may see for columns."""

    learner, opens_splits = "scorecard", False
    resumable = CheckpointKind(CHECKPOINT_FILE, "step", "the digest of the rows and their weights")
    takes_several = True

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: ScorecardSettings,
        weight: str | None = None,
        codes: Mapping[str, str] | None = None,
        **job: Any,
    ) -> None:
        self.settings, self._weight = settings, check_weight(table, columns, weight)
        self._codes = reasons.codes_of(columns.inputs(table), codes or {})
        self.holdout = settings if settings.holdout else None
        columns = replace(columns, ignore=(*columns.ignore, *filter(None, [self._weight])))
        super().__init__(table, columns, settings, **job)
        if settings.compare_alone and self.pairing.hidden:
            raise needs_matches("⟦compare_alone⟧", "Leave out one of the two.")
        require_exact(self.consent, "the columns' statistics")

    def read(self, table: Table, cutting: Cutting) -> Examples:
        every = np.ones(table.rows)
        weights = (
            every if (given := read_weights(table, self._weight, cutting.few)) is None else given
        )
        if not cutting.few and weights.sum() < min(np.count_nonzero(weights) / 10, 1000):
            raise InputError(
                f"the weights add up to {weights.sum():.3g}, and a scorecard counts them as rows",
                "Multiply them, so that they add up to about the number of rows.",
                kind=Failure.LABEL,
            )
        counted = None if weights.all() or not weights.any() else np.flatnonzero(weights)
        cutting = replace(cutting, least=LEAST_SHARE, counted=counted)
        rows = self.site.rows(table, self.columns, self.settings, cutting)
        if len(rows.classes) > 2:
            raise InputError(
                f"a scorecard needs two classes, and the label has {len(rows.classes)}",
                "Only binary classification is supported. Name one class with ⟦positive⟧.",
                kind=Failure.LABEL,
            )
        return Examples(
            rows, row_hashes(table, self.columns.key, self.settings), weights, every > 0
        )

    def encode(self, outcome: Outcome) -> bytes:
        return MODEL_FILE.encode(outcome.model)

    def learn(self, run: Run[Examples]) -> Outcome:
        session, settings, done = run.session, self.settings, run.steps.stamp.count
        with session.meter.phase("settings"):
            plan = self._plan(run)
            own = [feature.name for feature in run.data.rows.features]
            codes = reasons.exchange_codes(session, own, {} if self.columns.label else self._codes)
        runner = self.site.runner(session, plan.rows, run.data.loader(plan))
        learner = Learner(session, runner, plan, run.data.unit(plan))
        if saved := run.steps.restored(list[Share], lambda s: len(s) == 1 + len(plan.widths)):
            learner.coefficients = session.runtime.arithmetic(np.array(saved, np.uint64), 64)
        for step in range(done + 1, settings.steps + 1):
            session.progress("Training", step / (settings.steps + 2))
            learner.step(step)
            if step < settings.steps:
                run.steps.save(step, learner.coefficients.share.tolist())
        table, held = learner.table(), None
        with session.meter.phase("baseline"):
            sample = baseline(runner, partial(training_scores, plan, table), plan.rows)
        with session.meter.phase("statistics"):
            weights = np.sum(runner.run(own_weights, lambda done: None), axis=0)
            is_few = Floors.of(session, self.consent).apply and statistics.are_few(*weights)
            model = self._model(run, plan, learner, codes, is_few)
        session.progress("Training", 1.0)
        alone, own_metrics, rival = None, None, None
        if settings.compare_alone and model.label:
            alone, own_metrics, rival = _alone(run.data, plan, model)
        if settings.holdout:
            with session.meter.phase("holdout"):
                job = session, runner, RatingHeldOut(plan, table), run.common, plan.holder
                held = compared(*job, rival) if settings.compare_alone else measure(*job)
        model = msgspec.structs.replace(model, baseline=sample, alone=alone)
        model = self.recorded(model, held, own_metrics, weight=self._weight)
        return Outcome(model, held and replace(held, curve=()), own_metrics)

    def _check_sizes(self, floors: Floors, intents: Any, table: Table, common: int) -> None:
        super()._check_sizes(floors, intents, table, common)
        held = round(common * (self.settings.holdout or 0))
        if held and not self.pairing.hidden:
            held = held_out(row_hashes(table, self.columns.key, self.settings), self.settings).sum()
        floors.check_metrics(common - held, "rows to train on")

    def _plan(self, run: Run[Examples]) -> ScorecardPlan:
        session, data, settings = run.session, run.data, self.settings
        told = session.gather(Weighing(self._weight is not None))
        sizes, _ = sizes_of(data.rows.count, run.outlines, settings)
        holder = truth.holder(sizes.target) or "a"
        weighted, hidden = told[holder].has_weights, self.pairing.hidden
        plan = ScorecardPlan(
            settings, data.rows.count, sizes.bins, sizes.target, holder, weighted, hidden
        )
        if not plan.widths:
            raise InputError(
                "no column of either party has two different values",
                "There is nothing to learn from. Check ⟦ignore⟧, and the tables.",
                kind=Failure.TABLE,
            )
        check_size("rows", plan.rows, MAX_ROWS, "Train on a part of them.")
        check_size("columns", len(plan.widths), MAX_COLUMNS, "Give some as ⟦ignore⟧.")
        check_size("bins in a column", max(plan.widths), 52, "Give fewer ⟦bins⟧.")
        return plan

    def _model(
        self,
        run: Run[Examples],
        plan: ScorecardPlan,
        learner: Learner,
        codes: dict[str, list[str | None]],
        is_few: bool,
    ) -> ScorecardShare:
        role, features = run.session.role, run.data.rows.features
        splits = [f.split(role, at) for f in features for at in range(len(f.values))]
        (base, values), found = learner.values(), learner.report()
        names = codes | {role: list[str | None](f.name for f in features)}
        columns = statistics.of_columns(found, names, plan, is_few) if found else ()
        if found and not second_is_positive(classes := run.data.rows.classes):
            notices.warning(
                f"More points mean a lower chance of {quoted(classes[1])}. If the risk is "
                f"{quoted(classes[0])}, give that as ⟦positive⟧."
            )
        settings = values_of(self.settings)
        del settings["compare_alone"]  # it does not bear on the model
        return ScorecardShare(
            **self.facts(run, settings, plan.target),
            columns=tuple(n for n in self.columns.inputs(self.table) if n != self._weight),
            splits=tuple(splits),
            bins=dict(plan.bins),
            base=int(base.share),
            values=tuple(values.share.tolist()),
            woe=tuple(learner.woe.share.tolist()),
            coefficients=tuple(learner.coefficients.share[1:].tolist()),
            statistics=columns,
            evidence=statistics.of_bins(found, splits, columns, plan)
            if found and not plan.hidden
            else {},
        )


def _alone(
    data: Examples, plan: ScorecardPlan, model: ScorecardShare
) -> tuple[Alone, Metrics, Rival]:
    """The reference implementation on this party's own columns, with the same rows held out."""
    values, settings = data.loader(plan)(range(plan.rows))(), plan.settings
    bins, labels, held = values[:-4], values[-4].astype(np.intp), values[-1] != 0
    widths, weights = plan.bins[plan.holder], data.weights * ~held
    card = plain.fit(widths, bins, labels, weights, settings.min_iv, settings.l2)
    stumps: list[OwnTree] = []
    for beta, woe, feature in zip(card.coefficients[1:], card.woe, data.rows.features, strict=True):
        # A number passes all the later splits too, and a text only its own.
        steps = beta * (woe[:-1] - (woe[1:] if feature.ordered else woe[-1]))
        for at, step in enumerate(steps.tolist()):
            rest = 0.0 if at else float(beta * woe[-1])
            stumps.append(OwnTree((len(stumps),), (0.0, step + rest, rest)))
    scores, labels = card.scores(bins[:, held]), labels[held]
    alone = Alone((float(card.coefficients[0]),), model.splits, tuple(stumps))
    return alone, of_classes(scores[None], labels), Rival(scores, labels == 1)
