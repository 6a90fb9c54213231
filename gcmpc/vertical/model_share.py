"""What any learner's model share holds, and the check that they belong together."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Generic, TypeAlias, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError, parties_disagree
from gcmpc.forest.routing import Forest
from gcmpc.forest.splits import Split, by_column
from gcmpc.forest.trees import Leaf, Tree, View, view_of
from gcmpc.mpc import Arithmetic, Runtime
from gcmpc.mpc.ring import Bits
from gcmpc.roles import OWNERS, ROLES, Role, other
from gcmpc.session import Session
from gcmpc.settings import Values
from gcmpc.table import Table
from gcmpc.table.drift import Profile
from gcmpc.table.identifiers import Key
from gcmpc.vertical.audit import Audit
from gcmpc.vertical.inputs.labels import Classes, ClassType, known_labels, known_truth
from gcmpc.vertical.metrics.secure import Rated
from gcmpc.vertical.truth import Target, Truth, holder

#: For each party, as (columns, groups): the groups of reasons that each of its columns is in.
Members: TypeAlias = Mapping[Role, Bits]
Share = Annotated[int, msgspec.Meta(ge=0)]
Value = TypeVar("Value", bound=float)
Model = TypeVar("Model", bound="ModelShare")


class CompleteTree(msgspec.Struct, Generic[Value], frozen=True, array_like=True):
    """As a file holds it, with the nodes in their order."""

    #: For each inner node, the place of its split. None is one unknown here, or in an export none.
    places: tuple[Annotated[int, msgspec.Meta(ge=0)] | None, ...]
    #: Of every node, and the leaves last. An export has the leaves alone.
    values: tuple[Value, ...]


class Alone(msgspec.Struct, frozen=True):
    """Score k is `base[k]` plus the leaves of the trees k, k + outputs, and so on."""

    base: tuple[float, ...]
    splits: tuple[Split, ...]
    trees: tuple[CompleteTree[float], ...]

    def __post_init__(self) -> None:
        if not self.base or any(
            len(tree.values) != 2 * len(tree.places) + 1
            or len(tree.places) & len(tree.places) + 1
            or not all(place in range(len(self.splits)) for place in tree.places)
            for tree in self.trees
        ):
            raise ValueError("the holder's own trees are not complete")

    def amounts(self, holds: NDArray[np.bool_], columns: tuple[str, ...]) -> NDArray[Any]:
        """From (splits, rows), the base and what each column adds: (outputs, 1 + columns, rows)."""
        rows = np.arange(holds.shape[1])
        lines = np.array([1 + columns.index(split.column) for split in self.splits], np.intp)
        found = np.zeros((len(self.base), 1 + len(columns), len(rows)))
        found[:, 0] = np.array(self.base)[:, None]
        for index, tree in enumerate(self.trees):
            own, nodes = found[index % len(found)], np.zeros_like(rows)
            places, values = np.array(tree.places, np.intp), np.array(tree.values)
            own[0] += values[0]
            for _ in range(len(places).bit_length()):
                children = 2 * nodes + 2 - holds[places[nodes], rows]
                own[lines[places[nodes]], rows] += values[children] - values[nodes]
                nodes = children
        return found


class Baseline(msgspec.Struct, frozen=True):
    """A sample of the training's scores, against which `stability` measures."""

    bits: Annotated[int, msgspec.Meta(ge=3, le=64)]
    #: For each row, eight bytes of a share, and one of this party's private mask.
    scores: bytes
    counted: bytes

    def __post_init__(self) -> None:
        if not 0 < len(self.scores) == 8 * len(self.counted):
            raise ValueError("the sample of scores does not fit its mask")


class ModelShare(msgspec.Struct, frozen=True, kw_only=True):
    """A learner gives its `forest`. Prediction, scoring, stability and serving all run on that."""

    #: As on the command line.
    learner: ClassVar[str]
    #: Whether the leaves add up to scores. Else a leaf has a class, and the classes' fractions.
    has_scores: ClassVar[bool] = True

    #: Random, and the same in all the shares of one training.
    training: bytes
    role: Role
    rows: int
    settings: Values
    #: Empty for regression, where `target` only says whose the label is.
    classes: Classes
    class_type: ClassType
    target: Target
    #: This party's own columns.
    label: str | None
    label_is_truth: bool
    positive: str | None
    key: Key | None
    columns: tuple[str, ...]
    profiles: dict[str, Profile]
    #: A tree of gcmpc 0.1.0 has none.
    audit: Audit | None
    #: This party's distinct splits.
    splits: tuple[Split, ...]
    baseline: Baseline | None = None
    #: Only at the label's holder, after `compare_alone`.
    alone: Alone | None = None

    def __post_init__(self) -> None:
        classes = max(len(self.classes), 2)
        target: NDArray[Any] = np.array(self.target)
        shapes = [[*[1] * (target.ndim - 1), classes], *[[2, 2]] * (classes == 2)]
        if target.dtype != int or sorted(target.shape) not in shapes or target.ndim > len(OWNERS):
            raise ValueError("the target does not fit the classes")
        if self.role not in self.parties:
            raise ValueError("the role is not among the parties")
        if (self.holder in (None, self.role)) != (self.label is not None):
            raise ValueError("the target does not fit the label")
        if any(owner != self.role for owner, _ in by_column(self.splits)):
            raise ValueError("a split is not this party's")
        if self.alone and any(split.column not in self.tested for split in self.alone.splits):
            raise ValueError("a split of the holder's own model has no column")

    @property
    def identifier(self) -> str:
        """The same in all shares. Answers and logs carry it."""
        return self.training.hex()[:16]

    @property
    def validation(self) -> dict[str, dict[str, Any] | None]:
        """For the label's holder: the held-out rows' metrics, with the peers and without."""
        found = {name: getattr(self.audit, name) for name in ("holdout", "alone")}
        return {name: each and replace(each, curve=()).as_dict() for name, each in found.items()}

    @property
    def forest(self) -> Forest:
        """Its leaves add up to the scores. A network has none."""
        raise NotImplementedError

    def for_predictions(self, runtime: Runtime, proba: bool, members: Members) -> Forest:
        """With `members`, a score is split into its base and what each group adds."""
        raise NotImplementedError

    def for_metrics(self, runtime: Runtime, full: bool) -> Forest:
        return self.forest

    def rated(self, sums: Arithmetic, truth: Truth, *, full: bool, curve: bool) -> Rated:
        """From the sums of `for_metrics`. Unless `full`, a classifier has its accuracy alone."""
        raise NotImplementedError

    def read_label(self, name: str, strict: bool, table: Table) -> NDArray[Any]:
        """As in training. Unless `strict`, a class that the training never saw comes last."""
        if self.label_is_truth:
            return known_truth(name, self.positive, table)
        return known_labels(name, self.classes, strict, table)

    def units_for(self, session: Session, to: str) -> tuple[float, float]:
        """The centre and the unit that turn a whole score into a real one."""
        return 0.0, 1.0

    def points_of(self, odds: NDArray[np.float64]) -> NDArray[np.float64] | None:
        """Only a scorecard has points."""
        return None

    def seen(self, tree: Tree[Any, Any]) -> View:
        """What this party knows of one of its trees."""
        peer = other(self.role) if self.parties == ROLES else "?"
        splits: dict[int, Split | Role] = dict.fromkeys(tree.inner, peer)
        splits |= {node: self.splits[split.place] for node, split in tree.splits.items()}
        return view_of(splits, dict.fromkeys(tree.leaves, Leaf()))

    @property
    def tested(self) -> tuple[str, ...]:
        """This party's columns that the training could use, in its order."""
        return tuple(self.profiles)

    @property
    def column_counts(self) -> dict[Role, int]:
        """How many `tested` columns each party has, where this share depends on it."""
        return {}

    @property
    def peer_columns(self) -> int:
        return sum(count for role, count in self.column_counts.items() if role != self.role)

    @property
    def parties(self) -> tuple[Role, ...]:
        """All that hold a share."""
        return OWNERS[: np.ndim(self.target)]

    @property
    def holder(self) -> Role | None:
        """Whose the label is, or None where both have one."""
        return holder(self.target)


def from_release_2(old: Any, splits: list[Any]) -> Any:
    """A share of gcmpc 0.2.0, which kept only its text columns' values as their profiles."""
    profiles = {name: {"values": kept["values"]} for name, kept in old.get("familiar", {}).items()}
    return old | {"profiles": profiles, "splits": [s | {"owner": old["role"]} for s in splits]}


class ShareOrigin(msgspec.Struct):
    """Which share of which training a party holds."""

    training: bytes
    role: Role


def check_parties(model: ModelShare, count: int) -> None:
    """Only all the shares together mean anything."""
    if count != (needed := len(model.parties)):
        raise InputError(
            f"the model is shared among {needed} parties, and there are {count}",
            "Just those who trained it take part. Each gives ⟦peer⟧ for each of the others.",
            kind=Failure.DISAGREEMENT,
        )


def check_shares(session: Session, model: ModelShare) -> None:
    """Make sure that the models are the shares of one training, each in its own role."""
    check_parties(model, len(session.parties))
    with session.meter.phase("settings"):
        origins = session.gather(ShareOrigin(model.training, model.role))
    roles = [origin.role for origin in origins.values()]
    strangers = [c.peer for p, c in session.peers.items() if origins[p].training != model.training]
    if strangers:
        problem = f"the models here and at {strangers[0]} come from different trainings"
        hint = "Use the files that one training wrote, or train again."
    elif roles.count(twice := max(roles, key=roles.count)) > 1:
        names = [name for name, role in session.roles.items() if origins[role].role == twice]
        problem = f"{' and '.join(names)} have the model of role {twice}"
        hint = "Each party uses the file that its own training wrote."
    elif model.role != session.role:
        problem = f"this model is of role {model.role}, and this party has role {session.role}"
        hint = f"Give ⟦role {model.role}⟧, as in the training."
    else:
        return
    raise parties_disagree(problem, hint)
