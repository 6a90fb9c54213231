"""The training of a scorecard."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gcmpc.errors import Failure, InputError
from gcmpc.scorecard import plain, rows, statistics
from gcmpc.scorecard.learner import NewtonFit
from gcmpc.scorecard.model import MODEL_FILE, ScorecardShare, Share
from gcmpc.scorecard.rows import ScorecardPlan
from gcmpc.scorecard.settings import LEAST_SHARE, MAX_COLUMNS, ScorecardSettings
from gcmpc.session.saving import Saved
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical import truth
from gcmpc.vertical.consent import Floors, require_exact
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import Classes, class_order, read_weights, second_is_positive
from gcmpc.vertical.model_share import Alone, OwnTree
from gcmpc.vertical.settings import OwnColumns, check_size
from gcmpc.vertical.training.binned import BinnedTraining, ByItself, Outcome, Run
from gcmpc.vertical.training.examples import Examples, Shard
from gcmpc.vertical.training.resuming import CheckpointKind
from gcmpc.vertical.use.reasons import Codes, codes_of, exchange_codes

CHECKPOINT_FILE = Format("scorecard-checkpoint", 1, Saved)
MAX_ROWS = (1 << 24) - 1


class ScorecardTraining(BinnedTraining[ScorecardSettings, Examples, ScorecardShare]):
    learner, file = "scorecard", MODEL_FILE
    resumable = CheckpointKind(CHECKPOINT_FILE, "step", "the digest of the rows and their weights")
    takes_several = True

    def __init__(self, *given: Any, **job: Any) -> None:
        super().__init__(*given, **job)
        require_exact(self.consent, "the columns' statistics")

    def check(self, table: Table, columns: OwnColumns) -> None:
        self._codes = codes_of(columns.inputs(table), columns.codes)
        # Two words would be refused on any common rows, so the matching need not reveal them.
        label = columns.label if columns.positive is None and table.in_memory else None
        if label and len(names := table.text(label).spellings) == 2:
            _check_classes(tuple(names[at] for at in class_order(names)))

    def check_rows(self, floors: Floors, common: int, held: int) -> None:
        floors.check_metrics(common - held, "rows to train on")

    def read(self, table: Table, cutting: Cutting) -> Examples:
        weights = read_weights(table, self.columns.weight, cutting.few)
        least = 0 if weights is None or cutting.few else min(np.count_nonzero(weights) / 10, 1000)
        if weights is not None and weights.sum() < least:
            raise InputError(
                f"the weights add up to {weights.sum():.3g}, and a scorecard counts them as rows",
                "Multiply them, so that they add up to about the number of rows.",
                kind=Failure.LABEL,
            )
        cutting = replace(cutting.weighed(weights), least=LEAST_SHARE)
        own = self.site.rows(table, self.columns, self.settings, cutting)
        _check_classes(own.classes)
        return Examples(own, row_hashes(table, self.columns.key, self.settings), weights)

    def learn(self, run: Run[Examples]) -> Outcome[ScorecardShare]:
        session, settings, done = run.session, self.settings, run.steps.stamp.count
        public, count, hidden = run.public, run.data.rows.count, self.pairing.hidden
        label = public.target, truth.holder(public.target) or "a", public.weigher is not None
        plan = ScorecardPlan(settings, count, public.bins, *label, hidden)
        check_size("rows", plan.rows, MAX_ROWS, "Train on a part of them.")
        check_size("columns", len(plan.widths), MAX_COLUMNS, "Give some as ⟦ignore⟧.")
        check_size("bins in a column", max(plan.widths), 52, "Give fewer ⟦bins⟧.")
        with session.meter.phase("settings"):
            told = [self._codes.get(feature.name) for feature in run.data.rows.features]
            own = Codes([None] * len(told) if self.columns.label else told, [*range(len(told))])
            counts = {role: len(widths) for role, widths in plan.bins.items()}
            codes = exchange_codes(session, own, plan.holder, counts)
        runner = self.site.runner(session, plan.rows, run.data.loader(plan.whole(run.data.weights)))
        learner = NewtonFit(session, runner, plan, plan.unit(run.data.weights))
        if saved := run.steps.restored(list[Share], lambda s: len(s) == 1 + len(plan.widths)):
            learner.coefficients = session.runtime.arithmetic(np.array(saved, np.uint64), 64)
        for step in range(done + 1, settings.steps + 1):
            session.progress("Training", step / (settings.steps + 2))
            learner.step(step)
            if step < settings.steps:
                run.steps.save(step, learner.coefficients.share.tolist())
        with session.meter.phase("statistics"):
            weights = np.sum(runner.run(partial(rows.own_weights, plan), lambda done: None), axis=0)
            is_few = Floors.of(session, self.consent).apply and statistics.are_few(*weights)
            model = self._model(run, plan, learner, codes, is_few)
        session.progress("Training", 1.0)
        table, alone = learner.table(), partial(_alone, run.data, plan, model)
        rate, scores = partial(rows.rated, plan, table), partial(rows.training_scores, plan, table)
        return self.validated(run, model, runner, rate, scores, alone)

    def _model(
        self,
        run: Run[Examples],
        plan: ScorecardPlan,
        learner: NewtonFit,
        codes: dict[str, Codes],
        is_few: bool,
    ) -> ScorecardShare:
        role, features = run.session.role, run.data.rows.features
        splits = [f.split(role, at) for f in features for at in range(len(f.values))]
        (base, values), found = learner.values(), learner.report()
        names = {party: told.given for party, told in codes.items()}
        names[role] = [feature.name for feature in features]
        columns = statistics.of_columns(found, names, plan, is_few) if found else ()
        sees_bins = found and not plan.hidden
        return ScorecardShare(
            **self.facts(run),
            splits=tuple(splits),
            bins=dict(plan.bins),
            base=int(base.share),
            values=tuple(values.share.tolist()),
            woe=tuple(learner.woe.share.tolist()),
            coefficients=tuple(learner.coefficients.share[1:].tolist()),
            statistics=columns,
            evidence=statistics.of_bins(found, splits, columns, plan) if sees_bins else {},
        )


def _check_classes(classes: Classes) -> None:
    if len(classes) > 2:
        raise InputError(
            f"a scorecard needs two classes, and the label has {len(classes)}",
            "Only binary classification is supported. Name one class with ⟦positive⟧.",
            kind=Failure.LABEL,
        )
    if classes and not second_is_positive(classes):
        raise InputError(
            f"a scorecard cannot tell whether {' or '.join(map(quoted, classes))} is the risk",
            "Name it with ⟦positive⟧. More points then mean a lower chance of that class.",
            kind=Failure.LABEL,
        )


def _alone(data: Examples, plan: ScorecardPlan, model: ScorecardShare) -> ByItself:
    """The reference implementation on this party's own columns, with the same rows held out."""
    shard, settings = Shard.of(data.loader(None)(range(plan.rows))()), plan.settings
    bins, labels, held = shard.bins, shard.labels, held_out(shard.hashes, settings)
    weights = np.where(held, 0.0, 1.0 if data.weights is None else data.weights)
    card = plain.fit(plan.bins[plan.holder], bins, labels, weights, settings.min_iv, settings.l2)
    stumps: list[OwnTree] = []
    for beta, woe, feature in zip(card.coefficients[1:], card.woe, data.rows.features, strict=True):
        # A number passes all the later splits too, and a text only its own.
        steps = beta * (woe[:-1] - (woe[1:] if feature.ordered else woe[-1]))
        for at, step in enumerate(steps.tolist()):
            rest = 0.0 if at else float(beta * woe[-1])
            stumps.append(OwnTree((len(stumps),), (0.0, step + rest, rest)))
    alone = Alone((float(card.coefficients[0]),), model.splits, tuple(stumps))
    return ByItself.of_classes(alone, card.scores(bins[:, held])[None], labels[held])
