"""`query`: one party's side, from the text to the result."""

import hashlib
from dataclasses import replace
from math import isqrt
from typing import Annotated, Any

import msgspec
import numpy as np
from sqlglot import exp

from gcmpc.disclosure.bounds import as_given, checked_bounds, needs_bounds, suggest
from gcmpc.disclosure.limits import peer_row_limit
from gcmpc.errors import ProtocolError, check_limit, past_limit
from gcmpc.joining.plan import TableSide, TotalsPlan
from gcmpc.joining.rows import OwnRows
from gcmpc.joining.settings import DEFAULT_ROWS_PER_ID, MAX_GROUPS, TotalsSettings
from gcmpc.joining.sql.aggregates import Aggregates, OpenedTotals
from gcmpc.joining.sql.crossing import Crossing
from gcmpc.joining.sql.own_rows import OwnPart, Type
from gcmpc.joining.sql.sources import check_noisy, columns_of, is_unique
from gcmpc.joining.sql.statement import Statement, make_plain_subquery, owner_of, sources_of
from gcmpc.joining.sql.syntax import Node, refusal, text
from gcmpc.joining.totals import QueryResult, total_up
from gcmpc.roles import ROLES, Role, other
from gcmpc.session import Session
from gcmpc.settings import checked, named, values_of
from gcmpc.table import Table
from gcmpc.table.identifiers import IdMatch
from gcmpc.table.limits import MAX_ROWS
from gcmpc.vertical.site import Site

MAX_ROWS_PER_ID = 256
#: Of the helper, whose every group takes words in each of its items.
MAX_SECOND_GROUPS = 1024
#: An exact quantile searches the owner's rows once for each group.
MAX_SEARCHED = 1 << 27


class KnownColumns(msgspec.Struct):
    """Which of the names in the query are columns of this party's source."""

    columns: set[str]


class QueryShape(msgspec.Struct):
    """All that the peer is told of a party's table."""

    rows: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)]
    rows_per_id: Annotated[int, msgspec.Meta(ge=1, le=MAX_ROWS_PER_ID)]
    #: Only for exact totals.
    groups: Annotated[int, msgspec.Meta(ge=0, le=MAX_GROUPS)] = 0
    #: Those of its groups' expressions, and then of its terms.
    types: list[Type] = []


class Query:
    """All that can be refused without the peer is refused at once.

    Until they meet, the peer is taken to have each column that this party lacks.
    """

    def __init__(
        self,
        table: Table,
        tree: exp.Select,
        role: Role,
        settings: TotalsSettings,
        bound: Any = None,
        max_rows_per_id: int = DEFAULT_ROWS_PER_ID,
        id_match: IdMatch | None = None,
        max_peer_rows: int | None = None,
        is_local: bool = False,
    ) -> None:
        self._table, self.role, self._settings, self._id_match = table, role, settings, id_match
        limit = checked("max_rows_per_id", max_rows_per_id, range(1, MAX_ROWS_PER_ID + 1))
        self.shape = QueryShape(table.rows, limit)
        self._limit = peer_row_limit(table.rows, max_peer_rows)
        self._tree, self._bounds = tree, checked_bounds(bound)
        make_plain_subquery(tree)
        used = {column.name.lower() for column in tree.find_all(exp.Column, exp.Identifier)}
        self._known = columns_of(sources_of(tree)[role], table.names) & used
        self._take_apart(None)
        owners = {owner_of(argument) for _, argument, _ in self.aggregates.missing}
        if not (is_local and owners == {other(role)}):  # or the one user hears the owner's offer
            self._refuse_missing_bounds()

    def run(self, session: Session, site: Site) -> QueryResult | None:
        """The result, or None for a party that does not get it."""
        role, peer = self.role, other(self.role)
        bounds = {name.lower(): str(bound) for name, bound in self._bounds.items()}
        given = named({"sql": text(self._tree), "id_match": self._id_match or "folded"})
        session.agree("query", given | {"⟦bound⟧": bounds} | named(values_of(self._settings)))
        with session.meter.phase("settings"):
            self._take_apart(session.channel.exchange(KnownColumns(self._known)).columns)
            self._refuse_missing_bounds()
            shapes = {role: self.shape, peer: session.channel.exchange(self.shape)}
            session.agree("query", {"the plan that sqlglot gives": self._digest()})
        if len(shapes[peer].types) != len(self._typed(peer)):
            raise ProtocolError("the peer described other columns than the query has")
        types = {n: t for r in ROLES for n, t in zip(self._typed(r), shapes[r].types, strict=True)}
        self.crossing.compile(types)
        plan = self.plan(shapes)
        OpenedTotals(self.aggregates, plan, []).result(types)
        found = total_up(session, site, plan, self._with_values(plan), self._limit)
        return None if found is None else OpenedTotals(self.aggregates, plan, found).result(types)

    def plan(self, shapes: dict[Role, QueryShape]) -> TotalsPlan:
        statement, settings, crossing = self.statement, self._settings, self.crossing
        quantiles, pair_up = self.aggregates.quantiles, statement.kind in ("inner", "left")
        grouped = {role for role in ROLES if statement.sources[role].groups}
        owner = max(ROLES, key=lambda r: (r in grouped, shapes[r].groups, -shapes[r].rows))
        if statement.kind != "inner":
            owner = statement.outer
        elif quantiles:
            owner = owner_of(quantiles[0].value) or statement.outer
        helper, figures = other(owner), list(self.aggregates.figures)
        for at, figure in enumerate(figures):
            if figure.value is None:  # rows are counted where that takes the fewest products
                by_helper = pair_up and not figure.distinct
                figures[at] = replace(figure, source=helper if by_helper else owner)
            elif at in crossing.sizes:
                figures[at] = crossing.in_its_form(at, figure, noisy=not settings.exact)
        summing = {figure.source for figure in figures if not figure.distinct}
        sides: list[TableSide] = []
        groups_left, reach_left = settings.max_groups, settings.max_groups_per_id
        for role in helper, owner:
            shape, source = shapes[role], statement.sources[role]
            apart = bool(crossing.terms[role] or (role == owner and quantiles))
            limit = 1 if is_unique(source.rows, source.key) else shape.rows_per_id
            is_cut = apart or limit < shape.rows_per_id or any(f.per_row for f in figures)
            is_cut &= role == owner or pair_up or apart
            groups, reach = 0, 1
            if role in grouped:  # the helper takes the root of a limit that the two share
                padded = isqrt(groups_left) if role == helper else groups_left
                groups = max(shape.groups, 1) if settings.exact else padded
                reach = reach_left or limit
                if reach_left and role == helper and owner in grouped:
                    reach = isqrt(reach)
                reach = min(reach, groups, limit if is_cut else reach)
                groups_left, reach_left = groups_left // groups, reach_left and reach_left // reach
            weighted = pair_up and other(role) in summing and not (apart or (is_cut and limit == 1))
            chooses = not settings.exact and 0 < groups < shape.rows + source.has_stand_in
            limits, terms = (groups, reach, limit if is_cut else None), crossing.widths(role)
            side = TableSide(role, shape.rows, *limits, apart, weighted, chooses, terms)
            sides.insert(0, replace(side, has_stand_in=source.has_stand_in))
        circuit = crossing.circuit if crossing.is_needed else None
        plan = TotalsPlan(sides[0], sides[1], figures, settings, statement.kind, circuit, quantiles)
        _check_sizes(plan)
        return plan

    def _take_apart(self, peers_columns: set[str] | None) -> None:
        """This party's part is read again only if the peer's columns have changed it."""
        role, noisy = self.role, not self._settings.exact
        statement = Statement(self._tree, {role: self._known, other(role): peers_columns})
        aggregates = Aggregates(statement, self._bounds if noisy else None)
        for source in statement.sources.values() if noisy else ():
            check_noisy(self._tree, source.rows, source.key)
        self.statement, self.aggregates = statement, aggregates
        self.crossing = Crossing(statement, aggregates.figures)
        values = [f.value for f in aggregates.figures] + [q.value for q in aggregates.quantiles]
        values += [argument for _, argument, _ in aggregates.missing]
        numbers = [node for node in values if node and owner_of(node, statement.outer) == role]
        source = replace(statement.sources[role], values=self._typed(role) + numbers)
        if peers_columns is None or source != self._own.source:
            self._own: OwnPart = OwnPart(self._table, source, self._id_match, noisy)
        for node in numbers:
            if (type := self._own.columns[node].type) not in ("number", "truth"):
                raise refusal(node, f"is a {type}, and no number", "Take a difference, or cast it.")
        rows, groups = len(self._own.rows.ids) - source.has_stand_in, len(self._own.rows.names)
        self.shape.types = [self._own.columns[node].type for node in self._typed(role)]
        self.shape.groups = 0 if noisy else groups
        if self.shape.groups > MAX_GROUPS or rows > self.shape.rows:
            problem = f"your part has {rows:,} rows in {groups:,} groups"
            hint = f"It may have as many rows as your table, in {MAX_GROUPS:,} groups."
            raise past_limit(problem, hint)

    def _typed(self, role: Role) -> list[Node]:
        return self.statement.sources[role].groups + self.crossing.terms[role]

    def _digest(self) -> str:
        """Each party has its own version of the library that reads SQL."""
        statement, values = self.statement, [figure.value for figure in self.aggregates.figures]
        parts = [*statement.on, *statement.where, *statement.groups, *filter(None, values)]
        parts += [term for role in ROLES for term in self.crossing.terms[role]]
        return hashlib.sha256("\n".join([statement.kind, *map(text, parts)]).encode()).hexdigest()

    def _refuse_missing_bounds(self) -> None:
        own = self._own
        offers = [
            suggest(name, own.columns[node].numbers(), None if is_of_one else own.rows.ids)
            if node in own.columns
            else f"{as_given(name, (0, 100))} with ends that suit it"
            for name, node, is_of_one in self.aggregates.missing
        ]
        if offers:
            what = "a sum, an average or a quantile"
            raise needs_bounds(what, "Both give", offers, self._table.rows)

    def _with_values(self, plan: TotalsPlan) -> OwnRows:
        own, columns = self._own, dict(self._own.rows.columns)
        columns.update(self.crossing.encode(own, noisy=bool(plan.release)))
        for at, figure in enumerate(plan.figures):
            if figure.value is not None and figure.source == self.role:
                _, values, nulls = own.columns[figure.value]
                columns[at] = ~nulls if figure.distinct else np.where(nulls, 0, values)
        for quantile in plan.quantiles if self.role == plan.owner.role else ():
            columns[f"quantile {quantile.count}"] = own.columns[quantile.value].numbers()
        return replace(own.rows, columns=columns)


def _check_sizes(plan: TotalsPlan) -> None:
    rows, (first, second) = plan.owner.rows, plan.cells
    hint = "Make fewer groups, or ask for some of them at a time with WHERE."
    groups = f"the query has {first:,} × {second:,} groups"
    check_limit(first * second, MAX_GROUPS, groups, hint)
    check_limit(second, MAX_SECOND_GROUPS, f"{groups}, {second:,} at the second party", hint)
    if plan.quantiles:
        problem = f"the query's exact quantiles search {rows:,} rows × {first * second:,} groups"
        check_limit(rows * first * second, MAX_SEARCHED, problem, hint)
