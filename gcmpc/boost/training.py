"""The training of boosted trees."""

from functools import partial

import numpy as np

from gcmpc.boost import alone, estimate
from gcmpc.boost.arithmetic import Penalties
from gcmpc.boost.examples import BoostExamples
from gcmpc.boost.growing.batch_work import RatingHeldOut, training_scores
from gcmpc.boost.growing.checkpoint import RESUMABLE, BoostState, restored
from gcmpc.boost.growing.learner import Booster
from gcmpc.boost.growing.plan import BoostPlan, plan_of
from gcmpc.boost.model import MODEL_FILE, BoostShare, CompleteTree
from gcmpc.boost.settings import DIRECTIONS, MAX_TREES, OBJECTIVES, BoostSettings
from gcmpc.errors import Failure, InputError, printable
from gcmpc.roles import Role
from gcmpc.settings import checked
from gcmpc.table import Table
from gcmpc.table.limits import quoted
from gcmpc.vertical import truth
from gcmpc.vertical.inputs.features import Cutting, splits_of
from gcmpc.vertical.inputs.labels import Classes, second_is_positive
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.training.binned import BinnedTraining, Outcome, Run


class BoostTraining(BinnedTraining[BoostSettings, BoostExamples, BoostShare]):
    learner, file, resumable = "boost", MODEL_FILE, RESUMABLE
    takes_several = True

    def check(self, table: Table, columns: OwnColumns) -> None:
        settings = self.settings
        if settings.early_stop is not None:
            settings.early_stop = checked(
                "early_stop", settings.early_stop, range(1, MAX_TREES + 1)
            )
        if settings.objective is not None:
            settings.objective = checked("objective", str(settings.objective).lower(), OBJECTIVES)
        self.opens_splits, self.has_classes = settings.open_splits, settings.objective != "squared"
        if settings.target is not None and (settings.compare_alone or not self.has_classes):
            what = "⟦compare_alone⟧" if settings.compare_alone else "⟦objective squared⟧"
            problem = f"{what} needs one party's label, and ⟦target⟧ joins two"
            raise InputError(problem, "Leave out one of the two.", kind=Failure.LABEL)
        if columns.positive is not None and not self.has_classes:
            problem = "⟦positive⟧ names a class, and a regression has none"
            raise InputError(problem, "Leave it out.", kind=Failure.LABEL)
        for name, way in columns.monotone.items():
            if way not in DIRECTIONS:
                problem = f"⟦monotone⟧ cannot be '{printable(way, 40)}' for {quoted(name)}"
                raise InputError(problem, "Give up or down.")
            if table.find(name) not in columns.tested(table):
                raise InputError(
                    f"⟦monotone⟧ names {quoted(name)}, which has no splits",
                    "Name a numeric column that is not ignored, the label, a weight or an id.",
                )

    def read(self, table: Table, cutting: Cutting) -> BoostExamples:
        return BoostExamples.read(table, self.columns, self.settings, self.site, cutting)

    def learn(self, run: Run[BoostExamples]) -> Outcome[BoostShare]:
        session, examples, settings = run.session, run.data, self.settings
        plan = plan_of(session.role, examples, run.public, settings)
        if any(intent.monotone for intent in run.intents.values()) and not run.steps.stamp.count:
            _check_monotone(run.public.classes, plan)
        state = restored(run.steps, plan)
        estimate.announce(session, plan, settings.trees - run.steps.stamp.count)
        weights, penalties = examples.weighing(settings, plan.scale, notify=True)
        with session.meter.phase("set-up"):
            runner = self.site.runner(session, plan.rows, examples.loader(weights, examples.scaled))
            own = penalties if session.role == (plan.weigher or "a") else Penalties()
            learner = Booster(session, runner, plan, own, examples.directions)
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
        scores = partial(training_scores, learner.model) if plan.scale.outputs == 1 else None
        by_itself = partial(alone.train, examples, settings, session.role)
        rate, unit = RatingHeldOut(learner.model), model.units.unit if model.units else 1
        return self.validated(run, model, runner, rate, scores, by_itself, unit)

    def _model(self, run: Run[BoostExamples], plan: BoostPlan, learner: Booster) -> BoostShare:
        features = run.data.rows.features
        own = [
            splits_of(plan.role, features, learner.by_node(tree.splits)) for tree in learner.trees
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
        summed = learner.trees if all(tree.covers for tree in learner.trees) else []
        return BoostShare(
            **self.facts(run),
            scale=plan.scale,
            gains=tuple(tree.gains for tree in summed),
            covers=tuple(tree.covers for tree in summed),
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

    def _sees_importance(self, plan: BoostPlan) -> list[Role]:
        """It speaks of the labels, and of which rows are common."""
        if self.settings.open_splits:
            return list(plan.shapes)
        holder = truth.holder(plan.target)
        return [holder] if holder and (self.consent.exact or not self.pairing.hidden) else []


def _check_monotone(classes: Classes, plan: BoostPlan) -> None:
    """All parties know the classes, so all refuse."""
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


def _watched(learner: Booster, state: BoostState, settings: BoostSettings) -> BoostState:
    """The state after one more round. Without early stopping, the newest is the best."""
    if settings.early_stop is None:
        return BoostState(learner.trees, learner.rounds)
    loss = learner.held_out_loss()
    if not state.best or learner.is_less(loss, np.array(state.least, np.uint64)):
        return BoostState(learner.trees, learner.rounds, loss.tolist())
    return BoostState(learner.trees, state.best, state.least)
