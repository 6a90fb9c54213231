"""The training of boosted trees."""

import dataclasses
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from gcmpc.boost import alone, estimate
from gcmpc.boost.arithmetic import Penalties
from gcmpc.boost.examples import Examples, check_private
from gcmpc.boost.growing.batch_work import RatingHeldOut, training_scores
from gcmpc.boost.growing.checkpoint import RESUMABLE, State, restored
from gcmpc.boost.growing.learner import Learner
from gcmpc.boost.growing.plan import Plan, agree_on_plan
from gcmpc.boost.model import MODEL_FILE, BoostShare, CompleteTree
from gcmpc.boost.settings import BoostSettings, Private
from gcmpc.errors import Failure, InputError
from gcmpc.roles import Role
from gcmpc.settings import values_of
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical import truth
from gcmpc.vertical.consent import needs_matches
from gcmpc.vertical.inputs.features import Cutting, splits_of
from gcmpc.vertical.inputs.labels import Classes, second_is_positive
from gcmpc.vertical.metrics.clear import Metrics
from gcmpc.vertical.metrics.secure import Receiver, compared, measure
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.training.job import Run, Training, baseline


@dataclass(frozen=True)
class Outcome:
    model: BoostShare
    #: For the label's holder: on the held-out rows, with the peer and from its own columns.
    holdout: Metrics | None = None
    alone: Metrics | None = None


class BoostTraining(Training[Examples, Outcome]):
    learner, resumable = "boost", RESUMABLE
    takes_several = True

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: BoostSettings,
        private: Private | None = None,
        **job: Any,
    ) -> None:
        self.settings, self._private = settings, private or Private()
        self.opens_splits = settings.open_splits
        self.has_classes = settings.objective != "squared"
        self.has_monotone = bool(self._private.monotone)
        self.holdout = settings if settings.holdout else None
        if settings.compare_alone and job.get("consent") and job["consent"].hide_matches:
            raise needs_matches("⟦compare_alone⟧", "Leave out one of the two.")
        check_private(table, columns, self._private, settings)
        super().__init__(table, columns, settings, **job)

    def read(self, table: Table, cutting: Cutting) -> Examples:
        return Examples.read(table, self.columns, self._private, self.settings, self.site, cutting)

    def encode(self, outcome: Outcome) -> bytes:
        return MODEL_FILE.encode(outcome.model)

    def learn(self, run: Run[Examples]) -> Outcome:
        session, examples, settings = run.session, run.data, self.settings
        with session.meter.phase("settings"):
            plan = agree_on_plan(session, examples, run.outlines, settings)
        if any(intent.monotone for intent in run.intents.values()) and not run.steps.stamp.count:
            _check_monotone(run.outlines[truth.holder(plan.target) or "a"].classes, plan)
        state = restored(run.steps, plan)
        estimate.announce(session, plan, settings.trees - run.steps.stamp.count)
        weights, penalties = examples.weighing(settings, plan.scale, notify=True)
        with session.meter.phase("set-up"):
            runner = self.site.runner(session, plan.rows, examples.loader(weights))
            own = penalties if session.role == (plan.weigher or "a") else Penalties()
            learner = Learner(session, runner, plan, own, examples.directions)
        learner.adopt(state.trees)
        patience = settings.early_stop or 1
        while learner.rounds < min(settings.trees, state.best + patience):
            learner.grow()
            with session.meter.phase("holdout"):
                state = _watched(learner, state, settings)
            run.steps.save(learner.rounds, state)
        learner.cut_back(state.best)
        session.progress("Training", 1.0)
        with session.meter.phase("importance"):
            model = self._model(run, plan, learner)
        if plan.scale.outputs == 1:
            with session.meter.phase("baseline"):
                sample = baseline(runner, partial(training_scores, learner.model), plan.rows)
            model = replace(model, baseline=sample)
        by_itself, held = None, None
        if settings.compare_alone and model.label is not None:
            with session.meter.phase("alone"):
                by_itself = alone.train(examples, settings, session.role)
        if settings.holdout is not None:
            rate = RatingHeldOut(learner.model)
            to: Receiver = model.holder or "both"
            with session.meter.phase("holdout"):
                if settings.compare_alone and model.scale.objective == "logistic":
                    held = compared(
                        session,
                        runner,
                        rate,
                        run.common,
                        to,
                        by_itself.rival if by_itself else None,
                    )
                else:
                    unit = model.units.unit if model.units else 1
                    held = measure(session, runner, rate, run.common, to, unit)
        own_metrics = by_itself.metrics if by_itself else None
        parts = {"weight": self._private.weight, "monotone": dict(self._private.monotone)}
        model = self.recorded(
            replace(model, alone=by_itself.model if by_itself else None), held, own_metrics, **parts
        )
        return Outcome(model, held and dataclasses.replace(held, curve=()), own_metrics)

    def _model(self, run: Run[Examples], plan: Plan, learner: Learner) -> BoostShare:
        features = run.data.rows.features
        own = [
            splits_of(plan.role, features, learner.by_node(tree.tests)) for tree in learner.trees
        ]
        splits = list(dict.fromkeys(split for tree in own for split in tree.values()))
        if plan.role in plan.blind.shapes:
            splits = [split for feature in features for split in feature.splits(plan.role)]
        places = {split: place for place, split in enumerate(splits)}
        inner = range(1, 1 << plan.settings.max_depth)
        nodes = [tuple(places[tree[n]] if n in tree else None for n in inner) for tree in own]
        found = learner.importance(self._sees_importance(plan))
        partners = dict(zip(run.session.peers, (found or [])[len(features) :], strict=False))
        counts = [f.profile.counts if f.never_missing else () for f in features]
        weight = self._private.weight and self.table.find(self._private.weight)
        settings = values_of(plan.settings)
        del settings["compare_alone"]  # it does not bear on the model
        summed = learner.trees if all(tree.covers for tree in learner.trees) else []
        return BoostShare(
            **self.facts(run, settings, plan.target),
            scale=plan.scale,
            gains=tuple(tree.gains for tree in summed),
            covers=tuple(tree.covers for tree in summed),
            columns=tuple(name for name in self.columns.inputs(self.table) if name != weight),
            units=run.data.units,
            splits=tuple(splits),
            base=tuple(learner.base.tolist()),
            trees=tuple(map(CompleteTree, nodes, (tree.values for tree in learner.trees))),
            importance={f.name: found[at] if found else None for at, f in enumerate(features)},
            peer_importance=sum(partners.values()) if found else None,
            partner_importance=partners,
            peer_columns=len(plan.columns) - len(plan.shapes[plan.role]),
            blind={role: tuple(shapes) for role, shapes in plan.blind.shapes.items()},
            choices=tuple(learner.choices(counts)),
        )

    def _sees_importance(self, plan: Plan) -> list[Role]:
        """It speaks of the labels, and of which rows are common."""
        if self.settings.open_splits:
            return list(plan.shapes)
        holder = truth.holder(plan.target)
        return [holder] if holder and (self.consent.exact or not self.pairing.hidden) else []


def _check_monotone(classes: Classes, plan: Plan) -> None:
    """Both parties know the classes, so both refuse."""
    if plan.scale.outputs > 1:
        problem = "needs one score, and softmax has one for each class"
    elif classes and not second_is_positive(classes):
        problem = f"can mean the chance of {quoted(classes[0])} or of {quoted(classes[1])}"
    else:
        return
    raise InputError(
        f"⟦monotone⟧ {problem}",
        "The label's holder gives ⟦positive⟧, with the class whose chance goes up or down.",
        kind=Failure.LABEL,
    )


def _watched(learner: Learner, state: State, settings: BoostSettings) -> State:
    """The state after one more round. Without early stopping, the newest is the best."""
    if settings.early_stop is None:
        return State(learner.trees, learner.rounds)
    loss = learner.held_out_loss()
    if not state.best or learner.is_less(loss, np.array(state.least, np.uint64)):
        return State(learner.trees, learner.rounds, loss.tolist())
    return State(learner.trees, state.best, state.least)
