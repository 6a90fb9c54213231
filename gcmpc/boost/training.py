"""The training of boosted trees."""

from functools import partial
from typing import Any

from gcmpc.boost import plain
from gcmpc.boost.examples import read_examples, units_of
from gcmpc.boost.learner import Booster, BoostState
from gcmpc.boost.model import MODEL_FILE, BoostShare
from gcmpc.boost.plan import BoostPlan
from gcmpc.boost.settings import DIRECTIONS, MAX_TREES, OBJECTIVES, BoostSettings
from gcmpc.errors import InputError, bad_label, quoted
from gcmpc.roles import Role
from gcmpc.session.saving import Saved
from gcmpc.settings import checked
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.vertical import truth
from gcmpc.vertical.inputs.features import Cutting, splits_of
from gcmpc.vertical.inputs.labels import second_is_positive
from gcmpc.vertical.model_share import CompleteTree
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.training.binned import BinnedTraining
from gcmpc.vertical.training.examples import Examples


def _from_version_1(old: Any) -> Any:
    return old | {"job": old["job"] | {"open_splits": "True"}}


class BoostTraining(BinnedTraining[BoostSettings, BoostPlan, BoostShare]):
    learner, file, plan_type, step = "boost", MODEL_FILE, BoostPlan, "tree"
    checkpoint_file = Format("boost-checkpoint", 2, Saved, [_from_version_1])
    digest_name = "the digest of the rows, the columns in use, the label and the weights"
    takes_several = tells_missing = True

    def check(self, table: Table, columns: OwnColumns) -> None:
        settings, self.opens_splits = self.settings, self.settings.open_splits
        if (patience := settings.early_stop) is not None:
            settings.early_stop = checked("early_stop", patience, range(1, MAX_TREES + 1))
        if settings.objective is not None:
            settings.objective = checked("objective", str(settings.objective).lower(), OBJECTIVES)
        if settings.target is not None and (settings.compare_alone or not settings.has_classes):
            what = "⟦compare_alone⟧" if settings.compare_alone else "⟦objective squared⟧"
            problem = f"{what} needs one party's label, and ⟦target⟧ joins two"
            raise bad_label(problem, "Leave out one of the two.")
        if columns.positive is not None and not settings.has_classes:
            raise bad_label("⟦positive⟧ names a class, and a regression has none", "Leave it out.")
        for name, way in columns.monotone.items():
            if way not in DIRECTIONS:
                problem = f"⟦monotone⟧ cannot be {quoted(way, 40)} for {quoted(name)}"
                raise InputError(problem, "Give up or down.")
            if table.find(name) not in columns.tested(table):
                hint = "Name a numeric column that is not ignored, the label, a weight or an id."
                raise InputError(f"⟦monotone⟧ names {quoted(name)}, which has no splits", hint)

    def read(self, table: Table, cutting: Cutting) -> Examples:
        return read_examples(table, self.columns, self.settings, self.site, cutting)

    def learn(self, plan: BoostPlan, data: Examples) -> BoostShare:
        session, settings, done = self.session, self.settings, self.stamp.count
        plan.check_limits()
        if any(intent.monotone for intent in self.intents.values()) and not done:
            _check_monotone(plan)
        state = self.restored(BoostState, lambda saved: saved.is_possible(plan, session.role, done))
        if done < settings.trees:
            self.announce(partial(plan.on_link, settings.trees - done))
        with session.meter.phase("set-up"):
            learner = Booster(session, self.site, plan, data)
        learner.train(state or BoostState(), self.save)
        session.progress("Training", 1.0)
        with session.meter.phase("importance"):
            model = self._model(plan, data, learner)
        by_itself = partial(plain.alone, data, settings, session.role)
        return self.validated(model, learner.runner, learner.model.scored, by_itself)

    def _model(self, plan: BoostPlan, data: Examples, learner: Booster) -> BoostShare:
        role, features = self.session.role, data.rows.features
        own = [splits_of(role, features, learner.by_node(tree.splits)) for tree in learner.trees]
        splits = list(dict.fromkeys(split for tree in own for split in tree.values()))
        if role in plan.blind.shapes:
            splits = [split for feature in features for split in feature.splits(role)]
        places = {split: place for place, split in enumerate(splits)}
        inner = range(1, 1 << plan.settings.max_depth)
        nodes = [tuple(places[tree[n]] if n in tree else None for n in inner) for tree in own]
        found = learner.importance(self._sees_importance(plan))
        partners = dict(zip(self.session.peers, found[len(features) :], strict=False))
        summed = learner.trees if all(tree.covers for tree in learner.trees) else []
        return BoostShare(
            **self.facts(plan, data),
            scale=plan.scale,
            gains=tuple(tree.gains for tree in summed),
            covers=tuple(tree.covers for tree in summed),
            units=units_of(data),
            splits=tuple(splits),
            base=tuple(learner.base.tolist()),
            trees=tuple(map(CompleteTree, nodes, (tree.values for tree in learner.trees))),
            importance={f.name: found[at] if found else None for at, f in enumerate(features)},
            peer_importance=sum(partners.values()) if found else None,
            partner_importance=partners,
            peer_columns=len(plan.columns) - len(features),
            blind={party: tuple(shapes) for party, shapes in plan.blind.shapes.items()},
            choices=tuple(learner.choices()),
        )

    def _sees_importance(self, plan: BoostPlan) -> list[Role]:
        """It speaks of the labels, and of which rows are common."""
        if self.settings.open_splits:
            return list(plan.shapes)
        holder = truth.holder(plan.target)
        return [holder] if holder and (self.consent.exact or not self.pairing.hidden) else []


def _check_monotone(plan: BoostPlan) -> None:
    """All parties know the classes, so all refuse."""
    hint = "The label's holder gives ⟦positive⟧, with the class whose chance goes up or down."
    if plan.scale.outputs > 1:
        raise bad_label("⟦monotone⟧ needs one score, and softmax has one for each class", hint)
    if plan.classes and not second_is_positive(plan.classes):
        either = " or of ".join(map(quoted, plan.classes))
        raise bad_label(f"⟦monotone⟧ can mean the chance of {either}", hint)
