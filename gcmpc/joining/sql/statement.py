"""A query taken apart: each party's rows, what reads both, the groups, and the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import duckdb
from sqlglot import exp

from gcmpc.errors import Failure, InputError
from gcmpc.joining.plan import Kind
from gcmpc.joining.sql.sources import role_of
from gcmpc.joining.sql.syntax import (
    Node,
    check_plain,
    conjuncts,
    grouping,
    is_aggregate,
    lifted,
    refusal,
    text,
)
from gcmpc.roles import ROLES, Role, other

#: Stands for the truth of the query's EXISTS or IN. Only the two parties together know it.
FOUND = exp.column("found", table="both")


@dataclass
class OwnSource:
    rows: Node
    key: Node
    #: What its owner checks by itself. A row that fails `kept` is still a partner in a left join.
    filters: list[Node] = field(default_factory=list)
    kept: list[Node] = field(default_factory=list)


@dataclass
class Statement:
    """Each column has its party's role for its table."""

    kind: Kind
    #: The party whose rows are kept by a left join, or are outside the EXISTS.
    outer: Role
    sources: dict[Role, OwnSource]
    on: list[Node]
    where: list[Node]
    groups: list[Node]
    aggregates: list[Node]
    #: Over a table `totals` with the columns "group 0" and on, and "aggregate 0" and on.
    result: exp.Select
    names: list[str]

    def by(self, role: Role) -> list[Node]:
        """The groups' expressions that this party works out."""
        return [node for node in self.groups if owner_of(node, self.outer) == role]

    def has_stand_in(self, role: Role) -> bool:
        return self.kind == "left" and role != self.outer


def roles_in(node: Node) -> set[str]:
    return {column.table for column in node.find_all(exp.Column)}


def owner_of(node: Node, default: Role | None = None) -> Role | None:
    """The one party that can work it out, or `default` for a constant."""
    roles = roles_in(node)
    return next((role for role in ROLES if roles == {role}), None) if roles else default


def sources_of(tree: exp.Select) -> dict[Role, Node]:
    """The outer party's first."""
    outer = [tree.args.get("from_"), *tree.args.get("joins", [])]
    inner = [select.args.get("from_") for select in _correlated(tree)]
    found = [part.this for part in outer + inner if part]
    if len(found) != 2 or role_of(found[0]) == role_of(found[1]):
        for source in found:
            role_of(source)
        raise refusal(
            found[-1] if found else tree,
            "is not one of two sources, one on each party's table",
            "Join a and b once, with JOIN, EXISTS or IN. Put all else on one table in a sub-query.",
        )
    if any(join.side == "RIGHT" for join in tree.args.get("joins", [])):
        found.reverse()
    return {role_of(source): source for source in found}


def _correlated(tree: exp.Select) -> list[exp.Select]:
    """The sub-queries of EXISTS and IN, where the FROM has one table and they read the other."""
    if tree.args.get("joins") or "from_" not in tree.args:
        return []
    outer = role_of(tree.args["from_"].this)
    return [
        select
        for select in tree.find_all(exp.Select)
        if select.parent_select is tree
        and select.find_ancestor(exp.From, exp.Select) is tree
        and any(table.name.lower() != outer for table in select.find_all(exp.Table))
    ]


def take_apart(tree: exp.Select, columns: Mapping[Role, set[str] | None]) -> Statement:
    """`columns` are those of each party's source. With None it has whatever the other lacks."""
    tree = tree.copy()
    check_plain(tree, "group", "having", "order", "limit", "offset")
    names = [_name(node) for node in tree.expressions]
    rows = sources_of(tree)
    scope = _Scope(tree, rows, columns)
    kind, on = _joining(tree, scope)
    where = [scope.resolved(node) for node in conjuncts(tree.args.get("where"))]
    if kind == "inner":
        on, where = on + where, []
    elif kind == "mark":
        kind, where = _semi_or_anti(where)
    keys, outer = _identifier(on), scope.outer
    sources = {role: OwnSource(node, keys[role]) for role, node in rows.items()}
    on = _hand_over(on, sources[other(outer)].filters, other(outer))
    if kind in ("inner", "semi"):
        on = _hand_over(on, sources[outer].filters, outer)
    where = _hand_over(where, sources[outer].filters, outer)
    where = _hand_over(where, sources[other(outer)].kept, other(outer))
    groups = list(dict.fromkeys(scope.resolved(key) for key in grouping(tree, scope.is_column)))
    for group in groups:
        if owner_of(group, outer) is None or group.find(exp.AggFunc):
            hint = "Group by each party's own columns. To compare the two, use FILTER (WHERE ...)."
            raise refusal(group, "makes groups of what neither party knows alone", hint)
    result, aggregates = _result(tree, scope, groups)
    return Statement(kind, outer, sources, on, where, groups, aggregates, result, names)


def _name(result: Node) -> str:
    if result.is_star:
        raise _returns_rows(result)
    if isinstance(result, exp.Alias | exp.Column):
        return result.alias_or_name
    try:
        return duckdb.SQLExpression(text(result)).get_name()
    except duckdb.Error:
        return text(result)


def _returns_rows(node: Node) -> InputError:
    hint = "No query returns rows. Use COUNT, SUM, AVG or MEDIAN, and put all else in GROUP BY."
    return refusal(node, "would show single rows", hint)


def make_plain_subquery(tree: exp.Select) -> None:
    """IN (SELECT id FROM b GROUP BY ...) reads a sub-query on b, like any other source."""
    for select in _correlated(tree):
        extra = {name for name, value in select.args.items() if value}
        if extra - {"expressions", "from_", "where", "distinct"} and select.find_ancestor(exp.In):
            inner = select.copy()
            first = inner.expressions[0]
            first.replace(exp.alias_(first.unalias(), "the key", quoted=True))
            key = exp.column("the key", table="the rows", quoted=True)
            select.replace(exp.select(key).from_(inner.subquery(exp.to_identifier("the rows"))))


class _Scope:
    """Says whose each column is."""

    def __init__(
        self, tree: exp.Select, rows: dict[Role, Node], columns: Mapping[Role, set[str] | None]
    ) -> None:
        self.outer, self.inner = rows
        self._columns = columns
        self.visible = [self.outer] if _correlated(tree) else list(rows)
        self._aliases = {role: source.alias_or_name.lower() for role, source in rows.items()}
        joins = tree.args.get("joins", [])
        self._using = {name.name.lower() for j in joins for name in j.args.get("using") or []}
        self._named = {node.alias.lower(): node.this for node in tree.expressions if node.alias}

    def is_column(self, column: exp.Column) -> bool:
        """Of an unknown table, the query itself can show it: SUM(paid) AS paid."""
        name = column.name.lower()
        uses = self._named.get(name, exp.null()).find_all(exp.Column)
        is_used = None in self._columns.values() and any(c.name.lower() == name for c in uses)
        return is_used or any(name in (self._columns[role] or ()) for role in self.visible)

    def with_results(self, node: Node, groups: list[Node]) -> Node:
        """In HAVING and ORDER BY, a result's name outside an aggregate stands for that result.

        A column of GROUP BY that has the same name comes first.
        """
        grouped = {group.name for group in groups if isinstance(group, exp.Column)}

        def replace(part: Node) -> Node:
            name = part.name.lower()
            is_named = self.is_result(part) and not part.find_ancestor(exp.AggFunc, exp.Filter)
            return exp.paren(self._named[name]) if is_named and name not in grouped else part

        return node.transform(replace)

    def is_result(self, node: Node) -> bool:
        return isinstance(node, exp.Column) and not node.table and node.name.lower() in self._named

    def resolved(self, node: Node, *, inside: bool = False, named: bool = True) -> Node:
        """`inside` is for the sub-query of EXISTS or IN, which sees its own table first."""

        def resolve(part: Node) -> Node:
            if isinstance(part, exp.Select):
                hint = "Move it into a sub-query in FROM that reads one table."
                raise refusal(part, "cannot stand here", hint)
            if isinstance(part, exp.Window):
                hint = "Move it into a sub-query on one table, or work it out from the result."
                raise refusal(part, "is a window over both tables", hint)
            if not isinstance(part, exp.Column) or part == FOUND:
                return part
            if named and not inside and self.is_result(part) and not self.is_column(part):
                return exp.paren(self.resolved(self._named[part.name.lower()], named=False))
            column = _column(part.name, self._role(part, inside))
            column.this.meta.update(part.this.meta)
            return column

        return node.transform(resolve).unnest()

    def _role(self, column: exp.Column, inside: bool) -> Role:
        name, visible = column.name.lower(), [self.inner, self.outer] if inside else self.visible
        if column.table:
            visible = [role for role in visible if self._aliases[role] == column.table.lower()]
        sure = [role for role in visible if name in (self._columns[role] or ())]
        maybe = [role for role in visible if self._columns[role] is None or role in sure]
        if column.db or column.is_star or not maybe:
            whose = " or ".join(f"party {role}" for role in visible)
            hint = "Check the spelling, and that each party has the role that the query gives it."
            raise refusal(column, f"is no column of {whose or 'a table of the query'}", hint)
        if inside:
            return maybe[0]
        if name in self._using and not column.table:
            return self.outer
        if len(sure) > 1:
            raise refusal(column, "is a column of both tables", "Write the table's name before it.")
        return (sure or maybe)[0]


def _column(name: str, role: Role) -> exp.Column:
    """In one spelling, so that it equals itself however the query writes it."""
    return exp.column(exp.to_identifier(name.lower(), quoted=not name.isidentifier()), role)


def _joining(tree: exp.Select, scope: _Scope) -> tuple[Kind, list[Node]]:
    """The kind of join, and its conditions. EXISTS or IN gives way to `FOUND` in the tree."""
    for select in _correlated(tree):
        check_plain(select, "distinct")
        on = [scope.resolved(node, inside=True) for node in conjuncts(select.args.get("where"))]
        test = select.find_ancestor(exp.Exists, exp.In)
        aggregates = any(result.find(exp.AggFunc, exp.Window) for result in select.expressions)
        if test is None or aggregates or select.args.get("joins"):
            raise refusal(select, "cannot stand here", "Use JOIN, or a plain EXISTS or IN.")
        if isinstance(test, exp.In):
            if not any(test is node for node in conjuncts(tree.args.get("where"))):
                hint = "One NULL there would change every row's answer. Use EXISTS or NOT EXISTS."
                raise refusal(test, "stands under NOT, OR or CASE", hint)
            inner = scope.resolved(select.expressions[0].unalias(), inside=True)
            on.insert(0, exp.EQ(this=scope.resolved(test.this), expression=inner))
        test.replace(FOUND.copy())
        return "mark", on
    (join,) = tree.args["joins"]
    if join.side == "FULL" or join.method:
        hint = "Use JOIN or LEFT JOIN, with ON or USING."
        raise refusal(join, "is a kind of join that is not supported", hint)
    on = [scope.resolved(node) for node in conjuncts(join.args.get("on"))]
    for name in join.args.get("using") or []:
        on.append(_column(name.name, "a").eq(_column(name.name, "b")))
    if join.kind in ("SEMI", "ANTI"):
        scope.visible = [scope.outer]
        return "semi" if join.kind == "SEMI" else "anti", on
    return "left" if join.side else "inner", on


def _semi_or_anti(where: list[Node]) -> tuple[Kind, list[Node]]:
    for node in where:
        is_negated = isinstance(node, exp.Not) and node.this.unnest() == FOUND
        if is_negated or node == FOUND:
            return "anti" if is_negated else "semi", [n for n in where if n is not node]
    return "mark", where


def _identifier(on: list[Node]) -> dict[Role, Node]:
    """Takes the first equality of one party's column with the other's out of the conditions."""
    for place, node in enumerate(on):
        if keys := equated(node):
            del on[place]
            return keys
    for node in on:
        if isinstance(node, exp.Or) and any(map(equated, node.walk())):
            raise refusal(
                node,
                "matches on either of several identifiers, with OR",
                "A query joins on one identifier. Run one for each, or give each person one "
                "identifier beforehand.",
            )
    raise InputError(
        "the query does not join the tables on an identifier",
        "Write one equality of a column of each, such as ON a.id = b.id.",
        kind=Failure.QUERY,
    )


def equated(node: Node) -> dict[Role, Node] | None:
    if not isinstance(node, exp.EQ):
        return None
    sides = [node.this.unnest(), node.expression.unnest()]
    keys = {role: side for side in sides if (role := owner_of(side))}
    return keys if len(keys) == 2 else None


def _hand_over(conditions: list[Node], own: list[Node], role: Role) -> list[Node]:
    own += [node for node in conditions if owner_of(node, role) == role]
    return [node for node in conditions if owner_of(node, role) != role]


def _result(tree: exp.Select, scope: _Scope, groups: list[Node]) -> tuple[exp.Select, list[Node]]:
    aggregates: list[Node] = []

    def over_totals(node: Node) -> Node:
        node = lifted(scope.resolved(node), is_aggregate, aggregates, "aggregate")
        node = lifted(node, groups.__contains__, groups, "group")
        for column in node.find_all(exp.Column):
            if column.table:
                raise _returns_rows(column)
        return node

    results = [over_totals(node.unalias()) for node in tree.expressions]
    result = exp.select(*results).from_("totals")
    if not aggregates and not groups and not tree.args.get("having"):
        raise _returns_rows(tree.expressions[0])
    if having := tree.args.get("having"):
        result = result.where(over_totals(scope.with_results(having.this, groups)))
    names = [
        node.alias_or_name.lower() if isinstance(node, exp.Alias | exp.Column) else None
        for node in tree.expressions
    ]
    for name in ("limit", "offset"):
        if clause := tree.args.get(name):
            if clause.find(exp.Column, exp.Select):
                raise refusal(clause, "cannot read a column here", "Give a number.")
            result.set(name, clause.copy())
    if order := tree.args.get("order"):
        result.set("order", order := order.copy())
        for key in order.expressions:
            name = key.this.name.lower()
            if isinstance(key.this, exp.Column) and not key.this.table and name in names:
                key.set("this", exp.Literal.number(names.index(name) + 1))
            elif key.this.is_int and not 1 <= key.this.to_py() <= len(names):
                raise refusal(key, "is no column of the result", "Count its columns from 1.")
            else:
                key.set("this", over_totals(scope.with_results(key.this, groups)))
    return result, aggregates
