"""What is public about totals over two tables. `join` and `query` each make such a plan."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, TypeAlias

from gcmpc.disclosure.bounds import DIGITS, Bound
from gcmpc.disclosure.limits import checked_epsilon
from gcmpc.disclosure.noise import Release
from gcmpc.joining.forms import COUNT, LIMB_BITS, MILLIONTH, Form
from gcmpc.joining.settings import TotalsSettings
from gcmpc.mpc import SharingCircuit
from gcmpc.roles import ROLES, Role, other

#: How the owner's rows meet the helper's. `semi` and `anti` keep the rows that have a partner, or
#: that have none. `mark` keeps all, and leaves it to the conditions to ask.
Kind: TypeAlias = Literal["inner", "left", "semi", "anti", "mark"]


@dataclass(frozen=True)
class Figure:
    """A sum over the joined rows of each group."""

    #: The party whose rows have the values, or None if they are worked out across the parties.
    source: Role | None
    form: Form = COUNT
    #: Count the identifiers that have a row whose value is true, in place of adding values up.
    distinct: bool = False
    #: For noise, in the form's units: what an identifier adds to a group, or else each row.
    bound: tuple[int, int] = (0, 1)
    per_row: bool = False
    #: Figures with the same name here take one part of ε, since a row adds to only one of them.
    part: str = ""
    #: In a query, the expression that a joined row adds. None counts rows, or identifiers.
    value: Any = None
    shown: Literal["whole", "nonzero", "never"] = field(default="whole", compare=False)
    #: Its name in notices.
    title: str = field(default="", compare=False)

    @classmethod
    def bounded(cls, source: Role | None, bound: Bound, *, per_row: bool = False) -> "Figure":
        """The unit follows from the bound alone, so that no width tells of the amounts."""
        unit = Fraction(10) ** (math.ceil(math.log10(max(map(abs, bound)))) - DIGITS)
        low, high = (round(Fraction(end) / unit) for end in bound)
        ends = min(low, 0), max(high, 0)  # a person who does not match adds 0
        return cls(source, Form(unit=unit), bound=ends, per_row=per_row)


@dataclass(frozen=True)
class Quantile:
    """An exact one, of an expression that the owner works out."""

    value: Any
    #: The figure that counts the values.
    count: int
    share: Fraction
    discrete: bool

    @property
    def form(self) -> Form:
        return Form((1, 1 << LIMB_BITS), MILLIONTH / self.share.denominator)


@dataclass(frozen=True)
class TableSide:
    role: Role
    #: The table's rows, which hide how many identifiers it has.
    rows: int
    #: With the padding, or 0 for a party that has no groups.
    groups: int = 0
    groups_per_id: int = 1
    #: None where an identifier's rows are added up, and may be any number.
    rows_per_id: int | None = None
    #: Whether each row has a slot of its own. Otherwise each of an identifier's groups has one.
    apart: bool = False
    #: Whether a slot can stand for several rows, each of which pairs with the peer's.
    weighted: bool = False
    #: Whether the party may have more groups than places for them, and so takes the largest.
    chooses: bool = False
    #: By name, the widths of the words that a row brings to the plan's `crossing`.
    terms: Mapping[str, int] = field(default_factory=dict)
    #: Whether its first row stands in for a missing partner, as the helper's does in a left join.
    has_stand_in: bool = False


@dataclass
class TotalsPlan:
    #: The owner has a cuckoo bin for each identifier, and so knows each bin's rows and groups.
    owner: TableSide
    helper: TableSide
    #: The first counts the identifiers, and decides which groups are shown.
    figures: Sequence[Figure]
    settings: TotalsSettings
    kind: Kind = "inner"
    #: Where conditions or figures read both parties' rows, their circuit for so many bins.
    crossing: Callable[["TotalsPlan", int], SharingCircuit] | None = None
    quantiles: Sequence[Quantile] = ()
    #: Whether one person may have several identifiers, and counts once all the same.
    has_persons: bool = False
    #: Whether the names of all groups are told beforehand, and not only those that are shown.
    open_names: bool = False

    def __post_init__(self) -> None:
        owner, helper, settings = self.owner, self.helper, self.settings
        self.sides = {owner.role: owner, helper.role: helper}
        self.receivers = ROLES if settings.to == "both" else (settings.to,)
        self.forms = [f.form for f in self.figures] + [each.form for each in self.quantiles]
        self.words = sum(len(figure.form.radix) for figure in self.figures)
        self.cells = max(owner.groups, 1), max(helper.groups, 1)
        self.has_groups = bool(owner.groups or helper.groups)
        #: Whether the helper's rows are part of the joined rows.
        self.pairs = self.kind in ("inner", "left")
        #: Whether the helper's flags say to which of its groups a pair's value goes, if to any.
        self.flags_values = helper.groups > (0 if self.kind == "left" else 1)
        self.release = None if settings.exact else self._release()

    def slots(self, side: TableSide) -> tuple[int, int]:
        """The slots of an identifier, and the lines of each: the helper has one for each group."""
        rows = side.rows_per_id or side.groups_per_id
        if side is self.owner:
            return rows if side.apart else min(rows, side.groups_per_id), 1
        return rows if side.apart else 1, self.cells[1]

    def is_clipped_on_shares(self, figure: Figure) -> bool:
        """Whether no party knows all that an identifier adds to a group, if it adds anything."""
        if not self.release or figure.distinct or figure.per_row:
            return False
        if figure.source is None or self.sides[figure.source].apart:
            return True
        peer = self.sides[other(figure.source)]
        return self.pairs and (peer.weighted or (peer.apart and peer.rows_per_id != 1))

    def _release(self) -> Release:
        owner, helper, (count, *others) = self.owner, self.helper, self.figures
        needs_count = self.has_groups or self.settings.min_count or count.shown != "never"
        parts = bool(needs_count) + len({f.part or at for at, f in enumerate(others)})
        # A name is given away by any group that it is part of.
        exposures = owner.groups_per_id * self.cells[1] * self.has_groups
        exposures += helper.groups_per_id * self.cells[0] * bool(helper.groups)
        of_count, *of_others = map(self._sensitivity, self.figures)
        if helper.groups and self.kind == "inner":  # elsewhere choosing groups is paid for already
            of_count += max(side.groups_per_id * side.chooses for side in (owner, helper))
        epsilon, draws = checked_epsilon(self.settings.epsilon), len(self.receivers)
        return Release(epsilon, (of_count, *of_others), max(parts, 1), draws, exposures)

    @property
    def threshold(self) -> int | None:
        """The count of people from which a group is shown. None shows the one total in any case."""
        least = self.settings.min_count or 0
        if self.open_names:
            return least
        if self.has_groups:
            return max(self.release.threshold if self.release else 1, least)
        # SQL gives a total over no rows too, and that one is about nobody.
        return least if least > self.settings.exact else None

    def margin(self, figure: int) -> Fraction:
        assert self.release
        return self.release.margin(figure) * self.figures[figure].form.unit

    def _sensitivity(self, figure: Figure) -> int:
        """By how much one identifier's rows, in either table, can change the figure's groups."""
        low, high = figure.bound
        # Then the helper's rows do not only add to the result: they also take the place of others.
        replaces = self.kind not in ("inner", "semi")
        moves = replaces and self.helper.groups > 0
        if figure.per_row:
            assert self.owner.rows_per_id
            rows = self.owner.rows_per_id * (self.helper.rows_per_id or 1 if self.pairs else 1)
            return rows * max(-low, high) * (1 + replaces)
        groups = self.owner.groups_per_id * (self.helper.groups_per_id + moves)
        return groups * (high - low if replaces and not moves else max(-low, high) * (1 + moves))
