"""The training of a scorecard."""

from dataclasses import replace
from functools import partial

import numpy as np

from gcmpc.errors import bad_label, quoted
from gcmpc.scorecard import plain, rows, statistics
from gcmpc.scorecard.learner import NewtonFit
from gcmpc.scorecard.model import MODEL_FILE, ScorecardShare
from gcmpc.scorecard.rows import ScorecardPlan
from gcmpc.scorecard.settings import LEAST_SHARE, MAX_COLUMNS, ScorecardSettings
from gcmpc.session.saving import Saved
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import class_order, read_weights, second_is_positive
from gcmpc.vertical.model_share import Alone, CompleteTree, Share
from gcmpc.vertical.settings import OwnColumns, check_size
from gcmpc.vertical.training.binned import BinnedTraining, ByItself
from gcmpc.vertical.training.examples import Examples
from gcmpc.vertical.use.reasons import Codes, codes_of, exchange_codes

MAX_ROWS = (1 << 24) - 1


class ScorecardTraining(BinnedTraining[ScorecardSettings, ScorecardPlan, ScorecardShare]):
    learner, file, plan_type = "scorecard", MODEL_FILE, ScorecardPlan
    checkpoint_file = Format("scorecard-checkpoint", 1, Saved)
    step, digest_name = "step", "the digest of the rows and their weights"
    takes_several = opens_statistics = True

    def check(self, table: Table, columns: OwnColumns) -> None:
        self._codes = codes_of(columns.inputs(table), columns.codes)
        # Two words would be refused on any common rows, so the matching need not reveal them.
        label = columns.label if columns.positive is None and table.in_memory else None
        if label and len(names := table.text(label).spellings) == 2:
            _check_classes(tuple(names[at] for at in class_order(names)))

    def read(self, table: Table, cutting: Cutting) -> Examples:
        weights = read_weights(table, self.columns.weight, cutting.few)
        least = 0 if weights is None or cutting.few else min(np.count_nonzero(weights) / 10, 1000)
        if weights is not None and weights.sum() < least:
            raise bad_label(
                f"the weights add up to {weights.sum():.3g}, and a scorecard counts them as rows",
                "Multiply them, so that they add up to about the number of rows.",
            )
        cutting = replace(cutting.weighed(weights), least=LEAST_SHARE)
        own = self.site.rows(table, self.columns, self.settings, cutting)
        _check_classes(own.classes)
        return Examples(own, row_hashes(table, self.columns.key, self.settings), weights)

    def learn(self, plan: ScorecardPlan, data: Examples) -> ScorecardShare:
        session, settings, features = self.session, self.settings, data.rows.features
        check_size("rows", plan.rows, MAX_ROWS, "Train on a part of them.")
        check_size("columns", len(plan.widths), MAX_COLUMNS, "Give some as ⟦ignore⟧.")
        check_size("bins in a column", max(plan.widths), 52, "Give fewer ⟦bins⟧.")
        with session.meter.phase("settings"):
            told = [self._codes.get(feature.name) for feature in features]
            own = Codes([None] * len(told) if self.columns.label else told, [*range(len(told))])
            counts = {role: len(widths) for role, widths in plan.bins.items()}
            codes = exchange_codes(session, own, plan.holder, counts)
        weights, unit = data.whole_weights(plan.weight_bits, max(settings.l2, 1) / plan.room)
        runner = self.site.runner(session, plan.rows, data.loader(weights=weights))
        learner = NewtonFit(session, runner, plan, unit)
        if saved := self.restored(list[Share], lambda s: len(s) == 1 + len(plan.widths)):
            learner.coefficients = session.runtime.arithmetic(np.array(saved, np.uint64), 64)
        for step in range(self.stamp.count + 1, settings.steps + 1):
            session.progress("Training", step / (settings.steps + 2))
            learner.step(step)
            if step < settings.steps:
                self.save(step, learner.coefficients.share.tolist())
        with session.meter.phase("statistics"):
            sums = np.sum(runner.run(partial(rows.own_weights, plan), lambda done: None), axis=0)
            is_few = self.floors.apply and statistics.are_few(*sums)
            (base, values), found = learner.values(), learner.report()
        splits = [f.split(session.role, at) for f in features for at in range(len(f.values))]
        names = {party: told.given for party, told in codes.items()}
        names[session.role] = [feature.name for feature in features]
        columns = statistics.of_columns(found, names, plan, is_few) if found else ()
        sees_bins = found and not plan.hidden
        model = ScorecardShare(
            **self.facts(plan, data),
            splits=tuple(splits),
            bins=dict(plan.bins),
            base=int(base.share),
            values=tuple(values.share.tolist()),
            woe=tuple(learner.woe.share.tolist()),
            coefficients=tuple(learner.coefficients.share[1:].tolist()),
            statistics=columns,
            evidence=statistics.of_bins(found, splits, columns, plan) if sees_bins else {},
        )
        session.progress("Training", 1.0)
        scored = partial(rows.scored, plan, learner.table())
        return self.validated(model, runner, scored, partial(_alone, data, plan, model))


def _check_classes(classes: tuple[str, ...]) -> None:
    if len(classes) > 2:
        hint = "Only binary classification is supported. Name one class with ⟦positive⟧."
        raise bad_label(f"a scorecard needs two classes, and the label has {len(classes)}", hint)
    if classes and not second_is_positive(classes):
        raise bad_label(
            f"a scorecard cannot tell whether {' or '.join(map(quoted, classes))} is the risk",
            "Name it with ⟦positive⟧. More points then mean a lower chance of that class.",
        )


def _alone(data: Examples, plan: ScorecardPlan, model: ScorecardShare) -> ByItself:
    """The reference implementation on this party's own columns, with the same rows held out."""
    values, settings = data.rows.loader()(range(plan.rows))(), plan.settings
    bins, labels, held = values[:-1], values[-1], held_out(data.hashes, settings)
    weights = np.where(held, 0.0, 1.0 if data.weights is None else data.weights)
    woes, betas = plain.fit(plan.bins[plan.holder], bins, labels, weights, settings)
    stumps: list[CompleteTree[float]] = []
    for beta, woe, feature in zip(betas[1:], woes, data.rows.features, strict=True):
        # A number passes all the later splits too, and a text only its own.
        steps = beta * (woe[:-1] - (woe[1:] if feature.ordered else woe[-1]))
        for at, step in enumerate(steps.tolist()):
            rest = 0.0 if at else float(beta * woe[-1])
            stumps.append(CompleteTree((len(stumps),), (0.0, step + rest, rest)))
    alone = Alone((float(betas[0]),), model.splits, tuple(stumps))
    return alone, (betas @ plain.design(woes, bins[:, held]))[None], labels[held]
