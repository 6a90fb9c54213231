"""`join`: counts and sums over the common identifiers, by one party's groups."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.bounds import checked_bounds, needs_bounds, suggest, with_margin
from gcmpc.disclosure.limits import peer_row_limit
from gcmpc.errors import InputError, ProtocolError, check_limit, parties_disagree, quoted
from gcmpc.joining.forms import NARROW, WIDE, Form, as_decimal, as_words
from gcmpc.joining.plan import Figure, TableSide, TotalsPlan
from gcmpc.joining.rows import OwnRows, factorize
from gcmpc.joining.settings import MAX_GROUPS, TotalsSettings
from gcmpc.joining.totals import QueryResult, Total, total_up
from gcmpc.roles import ROLES, Role, other
from gcmpc.session import Session
from gcmpc.settings import named, values_of
from gcmpc.table import Table
from gcmpc.table.identifiers import Key, identifiers, persons, written
from gcmpc.table.limits import MAX_ROWS
from gcmpc.table.table import name_key
from gcmpc.table.values.cells import normalise
from gcmpc.vertical.site import Site

MAX_SUMS = 32
#: If neither table has more rows, all exact amounts take the wide form, which then costs little.
ALWAYS_WIDE_ROWS = 100_000


@dataclass(frozen=True)
class Group:
    """One line of a join's result. With `exact`, a small group has None for its count and sums."""

    #: The value in the column `by`, as text. None where nobody gives that column.
    group: str | None
    #: The number of common identifiers, or with noise the number of people.
    count: int | None
    #: By column, an `int` or a `Decimal`.
    sums: dict[str, int | Decimal | None]
    #: With noise, the 95% margins of "count" and of each column.
    margins: dict[str, int | Decimal] | None = field(default=None, repr=False)


def as_groups(result: QueryResult) -> list[Group]:
    labels = result.columns[1:]
    margins = [dict(zip(labels, row[1:], strict=True)) for row in result.margins or ()]
    return [
        Group(name, count, dict(zip(labels[1:], sums, strict=True)), *margins[at : at + 1])
        for at, (name, count, *sums) in enumerate(result.rows)
    ]


def agreed(key: Key) -> dict[str, object]:
    """What both parties' keys must have in common."""
    return {"the number of ⟦id⟧ columns": len(key.columns)} | named({"id_match": key.match})


class JoinShape(msgspec.Struct):
    """What a party tells whether or not the peer gets the result."""

    #: 0 for a party without groups. With noise it counts their padding.
    groups: Annotated[int, msgspec.Meta(ge=0, le=MAX_GROUPS)]
    rows: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)]
    #: For each summed column, its bound or nothing.
    bounds: Annotated[list[str], msgspec.Meta(max_length=MAX_SUMS)]
    asks_wide: bool
    #: For the bounds that are missing. They are sent only where one user runs both parties.
    offers: list[str]

    def form(self, peer_rows: int) -> Form:
        return WIDE if self.asks_wide or max(self.rows, peer_rows) <= ALWAYS_WIDE_ROWS else NARROW


class JoinNames(msgspec.Struct):
    """What only a party that gets the result is told. With noise, no group is named here."""

    groups: Annotated[list[str], msgspec.Meta(max_length=MAX_GROUPS)]
    columns: Annotated[list[str], msgspec.Meta(max_length=MAX_SUMS)]


class Join:
    """One party's side. What is wrong with its table alone is refused before the peer is met."""

    #: Once the parties have met.
    plan: TotalsPlan

    def __init__(
        self,
        table: Table,
        key: Key,
        settings: TotalsSettings,
        by: str | None = None,
        sums: Sequence[str] = (),
        bound: Any = None,
        wide: bool = False,
        max_peer_rows: int | None = None,
        is_local: bool = False,
    ) -> None:
        self._table, self._key, self._settings, exact = table, key, settings, settings.exact
        self._limit = peer_row_limit(table.rows, max_peer_rows)
        self._columns = columns = list(dict.fromkeys(map(table.find, sums)))
        hint = "Sum some of them in another run."
        check_limit(len(columns), MAX_SUMS, f"⟦sum⟧ names {len(columns)} columns", hint)
        names, ids = factorize(identifiers(table, key, repeats=by is None))
        groups, codes = ([], np.zeros_like(ids)) if by is None else _groups(table, by, settings)
        bounds = {table.find(name): str(ends) for name, ends in checked_bounds(bound).items()}
        for name in bounds.keys() - columns:
            problem = f"⟦bound⟧ names {quoted(name)}, which this party does not add up"
            raise InputError(problem, "The column's owner gives its bound, and ⟦sum⟧ for it too.")
        self._rows, people = OwnRows(names, ids, codes, groups), None
        if key.person and len(key.person_places()) < len(key.columns):
            self._rows.columns["person"] = of_row = factorize(persons(table, key))[1]
            people = of_row[np.unique(ids, return_index=True)[1]]
        unbounded = [name for name in columns if not (exact or name in bounds)]
        offers = [suggest(name, table.amounts(name).values, ids, people) for name in unbounded]
        count = len(groups) if exact else settings.max_groups * (by is not None)
        ends = ["" if exact else bounds.get(name, "") for name in columns]
        self._shape = JoinShape(count, table.rows, ends, exact and bool(wide), offers)
        self._amounts = self._read(peer_rows=0)
        try:
            self._person_places = key.person_places()
        except InputError as error:
            error.hint += f" Give {' and '.join(offers)} too." * bool(offers)
            raise
        if not is_local:  # one user hears of both parties' bounds at once
            self._refuse(offers)

    def run(self, session: Session, site: Site) -> QueryResult | None:
        """The columns are the group, the count and the sums. None if only the peer gets them."""
        role, peer = session.role, other(session.role)
        person = {"which ⟦id⟧ columns are ⟦person⟧": self._person_places}
        session.require_two("join")
        session.agree("join", agreed(self._key) | person | named(values_of(self._settings)))
        own = JoinNames(self._rows.names * self._settings.exact, self._columns)
        with session.meter.phase("settings"):
            shape = session.channel.exchange(self._shape)
            if session.is_local:
                self._refuse(list(dict.fromkeys(self._shape.offers + shape.offers)))
            self.plan = plan = self._plan(role, {role: self._shape, peer: shape})
            theirs = session.channel.exchange(own if peer in plan.receivers else JoinNames([], []))
        columns = {len(theirs.columns), len(set(theirs.columns)), len(shape.bounds)}
        fits = len(theirs.groups) == shape.groups * plan.open_names and len(columns) == 1
        if role in plan.receivers and not fits:
            raise ProtocolError("the peer named other groups or columns than it announced")
        places = [at for at, figure in enumerate(plan.figures) if at and figure.source == role]
        if self._shape.form(shape.rows) != self._shape.form(peer_rows=0):
            self._amounts = self._read(shape.rows)
        values = self._rows.columns | dict(zip(places, self._amounts, strict=True))
        found = total_up(session, site, plan, replace(self._rows, columns=values), self._limit)
        return None if found is None else _result(plan, {role: own, peer: theirs}, found)

    def _refuse(self, offers: list[str]) -> None:
        if offers:
            who = "The column's owner gives one, which the peer sees:"
            raise needs_bounds("a sum", who, offers, self._shape.rows)

    def _read(self, peer_rows: int) -> list[NDArray[Any]]:
        if not self._settings.exact:
            return [self._table.amounts(name).values for name in self._columns]
        return [as_words(self._table, name, self._shape.form(peer_rows)) for name in self._columns]

    def _plan(self, role: Role, shapes: dict[Role, JoinShape]) -> TotalsPlan:
        settings, exact, a, b = self._settings, self._settings.exact, shapes["a"], shapes["b"]
        if a.groups and b.groups:
            hint = "The groups are one party's. Leave it out at the other, or use `gcmpc query`."
            raise parties_disagree("both parties give ⟦by⟧", hint)
        owner: Role = "a" if a.groups or (not b.groups and a.rows <= b.rows) else "b"
        figures, titles = [Figure(owner, distinct=True)], iter(self._columns)
        for source in ROLES:
            for ends in shapes[source].bounds:
                figure = Figure(source, shapes[source].form(shapes[other(source)].rows))
                if not exact:
                    try:
                        figure = Figure.bounded(source, checked_bounds({"peer": ends})["peer"])
                    except InputError:
                        raise ProtocolError("the peer gave a bound that is none") from None
                figures.append(replace(figure, title=next(titles) if source == role else ""))
        has_persons, groups = "person" in self._rows.columns, shapes[owner].groups
        reach = settings.max_groups_per_id if has_persons and groups else None
        own = TableSide(owner, shapes[owner].rows, groups, reach or 1, 1 if groups else None)
        sides = own, TableSide(other(owner), shapes[other(owner)].rows)
        return TotalsPlan(*sides, figures, settings, has_persons=has_persons, open_names=exact)


def _groups(table: Table, by: str, settings: TotalsSettings) -> tuple[list[str], NDArray[np.intp]]:
    """The names in order, and each row's place."""
    text, limit = table.categories(by), MAX_GROUPS if settings.exact else settings.max_groups
    count = len(text.values)
    more = f"Both give ⟦max_groups {count}⟧, which hides the true number, or put"
    remedy = f"{more if count <= MAX_GROUPS else 'Put'} amounts or dates into ranges first."
    problem = f"{table.source}: column {quoted(text.name)} has {count:,} values for ⟦by⟧"
    check_limit(count, limit, problem, f"Check that it is the right column. {remedy}")
    names = text.spellings
    if not settings.exact:  # the first spelling would be that of one person's row
        spellings, of_row = factorize(written(table, by))
        groups, uses = np.zeros(len(spellings), np.intp), np.bincount(of_row)
        groups[of_row] = text.codes
        usual = {groups[at]: spellings[at] for at in np.lexsort((np.array(spellings), uses))}
        names = [usual[at] for at in range(count)]
    names = [name if value else "" for name, value in zip(names, text.values, strict=True)]
    order = _in_order(names)
    return [names[at] for at in order], np.argsort(order)[text.codes]


def _in_order(names: Sequence[str]) -> list[int]:
    """The order of names, which for whole numbers is that of their values."""
    are_whole = all(name.isdecimal() or not name for name in names)
    keys = [(len(name) * are_whole, normalise(name)) for name in names]
    return sorted(range(len(names)), key=keys.__getitem__)


def _result(plan: TotalsPlan, names: dict[Role, JoinNames], found: list[Total]) -> QueryResult:
    """The sums are a's first, and a name that both parties have is marked with its party."""
    a, b = ({name_key(name) for name in names[role].columns} for role in ROLES)
    shared = a & b | {"count"}
    labels = [f"{r}:" * (name_key(n) in shared) + n for r in ROLES for n in names[r].columns]
    if len(set(labels)) < len(labels):  # one is called a:x
        labels = [f"{role}:{name}" for role in ROLES for name in names[role].columns]
    columns, owner = ["group", "count", *labels], plan.owner.role
    if not plan.release:
        shown = {total.cell[0]: [*map(as_decimal, total.values)] for total in found}
        groups: Sequence[str | None] = names[owner].groups
        hidden = [None] * len(plan.figures)
        rows = [[name, *shown.get(at, hidden)] for at, name in enumerate(groups or [None])]
        return QueryResult(columns, rows)
    rows, margins = [], []
    for at in _in_order([total.names.get(owner, "") for total in found]):
        count, *sums = found[at].values
        pairs = [with_margin(count * (count > 0), plan.margin(0), whole=True)]
        pairs += [with_margin(value, plan.margin(place)) for place, value in enumerate(sums, 1)]
        rows.append([found[at].names.get(owner), *(value for value, _ in pairs)])
        margins.append([None, *(margin for _, margin in pairs)])
    return QueryResult(columns, rows, margins, tuple(range(1, len(columns))))
