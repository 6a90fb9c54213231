"""A query taken apart: each party's rows, what reads both, the groups, and the result."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import partial

import duckdb
from sqlglot import exp

from gcmpc.joining.plan import Kind
from gcmpc.joining.sql import syntax
from gcmpc.joining.sql.syntax import Node, conjuncts, lifted, refusal, text
from gcmpc.roles import ROLES, Role

#: Stands for the truth of the query's EXISTS or IN. Only the two parties together know it.
FOUND = exp.column("found", table="both")

_returns_rows = partial(
    refusal,
    problem="would show single rows",
    hint="No query returns rows. Use COUNT, SUM, AVG or MEDIAN, and put all else in GROUP BY.",
)


@dataclass
class OwnSource:
    """What one party works out by itself."""

    role: Role
    rows: Node
    key: Node
    #: Its side of each later equality between the parties.
    later_keys: list[Node]
    groups: list[Node]
    #: Whether a row counts without a partner.
    counts_alone: bool
    #: Whether a row of NULLs comes first, which stands in for a missing partner.
    has_stand_in: bool
    filters: list[Node] = field(default_factory=list)
    #: A row that fails these is still a partner in a left join.
    kept: list[Node] = field(default_factory=list)
    #: What else the job needs to know of each row.
    values: list[Node] = field(default_factory=list)


class Statement:
    """In its parts, each column has its party's role for its table.

    `columns` are those of each party's source. With None it has whatever the other lacks.
    """

    def __init__(self, tree: exp.Select, columns: Mapping[Role, set[str] | None]) -> None:
        self._tree = tree = tree.copy()
        _check_plain(tree, "group", "having", "order", "limit", "offset")
        self.names = [_name(node) for node in tree.expressions]
        self._scope = scope = _Scope(tree, columns)
        #: The party whose rows are kept by a left join, or are outside the EXISTS.
        self.outer = scope.outer
        self.kind, self.on = self._subquery() if _correlated(tree) else self._join()
        self.where = scope.conditions(tree.args.get("where"))
        self._simplify_kind()
        keys = _take_identifier(self.on)
        self.groups = list(dict.fromkeys(map(self._group, syntax.grouping(tree, scope.is_column))))
        self.sources = {role: self._source(role, keys[role]) for role in scope.rows}
        self.aggregates: list[Node] = []
        #: Over a table `totals` with the columns "group 0" and on, and "aggregate 0" and on.
        self.result = self._result()

    def _subquery(self) -> tuple[Kind, list[Node]]:
        """The conditions of EXISTS or IN, which gives way to `FOUND` in the tree."""
        scope, (select, *_) = self._scope, _correlated(self._tree)
        _check_plain(select, "distinct")
        on = scope.conditions(select.args.get("where"), inside=True)
        test = select.find_ancestor(exp.Exists, exp.In)
        aggregates = any(result.find(exp.AggFunc, exp.Window) for result in select.expressions)
        if test is None or aggregates or select.args.get("joins"):
            raise refusal(select, "cannot stand here", "Use JOIN, or a plain EXISTS or IN.")
        if isinstance(test, exp.In):
            if not any(test is node for node in conjuncts(self._tree.args.get("where"))):
                hint = "One NULL there would change every row's answer. Use EXISTS or NOT EXISTS."
                raise refusal(test, "stands under NOT, OR or CASE", hint)
            inner = scope.resolved(select.expressions[0].unalias(), inside=True)
            on.insert(0, exp.EQ(this=scope.resolved(test.this), expression=inner))
        test.replace(FOUND.copy())
        return "mark", on

    def _join(self) -> tuple[Kind, list[Node]]:
        (join,) = self._tree.args["joins"]
        if join.side == "FULL" or join.method:
            hint = "Use JOIN or LEFT JOIN, with ON or USING."
            raise refusal(join, "is a kind of join that is not supported", hint)
        on = self._scope.conditions(join.args.get("on"))
        on += [_column(name, "a").eq(_column(name, "b")) for name in self._scope.using]
        if join.kind in ("SEMI", "ANTI"):
            self._scope.visible = [self.outer]
            return "semi" if join.kind == "SEMI" else "anti", on
        return "left" if join.side else "inner", on

    def _simplify_kind(self) -> None:
        """An inner join's WHERE is part of its ON, and `FOUND` in a WHERE makes a semi-join."""
        if self.kind == "inner":
            self.on, self.where = self.on + self.where, []
        for node in list(self.where):
            if node == FOUND or (isinstance(node, exp.Not) and node.this.unnest() == FOUND):
                self.kind = "semi" if node == FOUND else "anti"
                self.where.remove(node)

    def _group(self, key: Node) -> Node:
        group = self._scope.resolved(key)
        if owner_of(group, self.outer) is None or group.find(exp.AggFunc):
            hint = "Group by each party's own columns. To compare the two, use FILTER (WHERE ...)."
            raise refusal(group, "makes groups of what neither party knows alone", hint)
        return group

    def _source(self, role: Role, key: Node) -> OwnSource:
        """It takes over the conditions that its owner can check alone."""
        is_outer = role == self.outer
        source = OwnSource(
            role,
            self._scope.rows[role],
            key,
            later_keys=[keys[role] for keys in map(_equated, self.on) if keys],
            groups=[node for node in self.groups if owner_of(node, self.outer) == role],
            counts_alone=is_outer and self.kind not in ("inner", "semi"),
            has_stand_in=not is_outer and self.kind == "left",
        )
        if not source.counts_alone:
            _hand_over(self.on, source.filters, role)
        _hand_over(self.where, source.filters if is_outer else source.kept, role)
        return source

    def _result(self) -> exp.Select:
        tree, names = self._tree, [name.lower() for name in self.names]
        result = exp.select(*(self._over_totals(n.unalias()) for n in tree.expressions))
        # In HAVING and ORDER BY, only a column of GROUP BY comes before a result of the same name.
        first = set(names) - {group.name for group in self.groups if isinstance(group, exp.Column)}
        if having := tree.args.get("having"):
            result = result.where(self._over_totals(having.this, first))
        elif not (self.aggregates or self.groups):
            raise _returns_rows(tree.expressions[0])
        for name in ("limit", "offset"):
            if (clause := tree.args.get(name)) and clause.find(exp.Column, exp.Select):
                raise refusal(clause, "cannot read a column here", "Give a number.")
            result.set(name, clause)
        result.set("order", order := tree.args.get("order"))
        for key in order.expressions if order else ():
            name = key.this.name.lower()
            if isinstance(key.this, exp.Column) and not key.this.table and name in names:
                key.set("this", exp.Literal.number(names.index(name) + 1))
            elif key.this.is_int and not 1 <= key.this.to_py() <= len(names):
                raise refusal(key, "is no column of the result", "Count its columns from 1.")
            else:
                key.set("this", self._over_totals(key.this, first))
        return result.from_("totals")

    def _over_totals(self, node: Node, first: Container[str] = ()) -> Node:
        node = self._scope.resolved(node, first=first)
        node = lifted(node, syntax.is_aggregate, self.aggregates, "aggregate")
        node = lifted(node, self.groups.__contains__, self.groups, "group")
        for column in node.find_all(exp.Column):
            if column.table:
                raise _returns_rows(column)
        return node


class _Scope:
    """Says whose each column is."""

    def __init__(self, tree: exp.Select, columns: Mapping[Role, set[str] | None]) -> None:
        self.rows, self._columns = sources_of(tree), columns
        self.outer, self.inner = self.rows
        self.visible = [self.outer] if _correlated(tree) else list(self.rows)
        joins = tree.args.get("joins", [])
        self.using = [name.name.lower() for j in joins for name in j.args.get("using") or []]
        self.named = {node.alias.lower(): node.this for node in tree.expressions if node.alias}

    def is_column(self, column: exp.Column) -> bool:
        """Of an unknown table, the query itself can show it: SUM(paid) AS paid."""
        name = column.name.lower()
        uses = self.named.get(name, exp.null()).find_all(exp.Column)
        is_used = None in self._columns.values() and any(c.name.lower() == name for c in uses)
        return is_used or any(name in (self._columns[role] or ()) for role in self.visible)

    def conditions(self, clause: Node | None, *, inside: bool = False) -> list[Node]:
        return [self.resolved(node, inside=inside) for node in conjuncts(clause)]

    def resolved(
        self, node: Node, inside: bool = False, named: bool = True, first: Container[str] = ()
    ) -> Node:
        """`inside` is for the sub-query of EXISTS or IN, which sees its own table first.

        If `named`, a result's name stands for that result, unless a column has it too. The names
        in `first` do so even then, but for inside an aggregate.
        """

        def resolve(part: Node) -> Node:
            if isinstance(part, exp.Select):
                hint = "Move it into a sub-query in FROM that reads one table."
                raise refusal(part, "cannot stand here", hint)
            if isinstance(part, exp.Window):
                hint = "Move it into a sub-query on one table, or work it out from the result."
                raise refusal(part, "is a window over both tables", hint)
            if not isinstance(part, exp.Column) or part == FOUND:
                return part
            name = part.name.lower()
            if named and not (inside or part.table) and name in self.named:
                is_first = name in first and not part.find_ancestor(exp.AggFunc, exp.Filter)
                if is_first or not self.is_column(part):
                    return exp.paren(self.resolved(self.named[name], named=is_first))
            column = _column(part.name, self._role(part, inside))
            column.this.meta.update(part.this.meta)
            return column

        return node.transform(resolve).unnest()

    def _role(self, column: exp.Column, inside: bool) -> Role:
        name, visible = column.name.lower(), [self.inner, self.outer] if inside else self.visible
        if table := column.table.lower():
            visible = [role for role in visible if self.rows[role].alias_or_name.lower() == table]
        sure = [role for role in visible if name in (self._columns[role] or ())]
        maybe = [role for role in visible if self._columns[role] is None or role in sure]
        if column.db or column.is_star or not maybe:
            whose = " or ".join(f"party {role}" for role in visible)
            hint = "Check the spelling, and that each party has the role that the query gives it."
            raise refusal(column, f"is no column of {whose or 'a table of the query'}", hint)
        if inside:
            return maybe[0]
        if name in self.using and not table:
            return self.outer
        if len(sure) > 1:
            raise refusal(column, "is a column of both tables", "Write the table's name before it.")
        return (sure or maybe)[0]


def roles_in(node: Node) -> set[str]:
    return {column.table for column in node.find_all(exp.Column)}


def owner_of(node: Node, default: Role | None = None) -> Role | None:
    """The one party that can work it out, or `default` for a constant."""
    roles = roles_in(node)
    return next((role for role in ROLES if roles == {role}), None) if roles else default


def aggregates_in(result: Node) -> list[int]:
    """The places of those that a column of `Statement.result` reads."""
    names = (column.name.split() for column in result.find_all(exp.Column))
    return [int(place) for kind, place in names if kind == "aggregate"]


def sources_of(tree: exp.Select) -> dict[Role, Node]:
    """The outer party's first."""
    joins = tree.args.get("joins", [])
    inner = [select.args.get("from_") for select in _correlated(tree)]
    found = [part.this for part in [tree.args.get("from_"), *joins, *inner] if part]
    if sorted(map(_role_of, found)) != list(ROLES):
        raise refusal(
            found[-1] if found else tree,
            "is not one of two sources, one on each party's table",
            "Join a and b once, with JOIN, EXISTS or IN. Put all else on one table in a sub-query.",
        )
    if any(join.side == "RIGHT" for join in joins):
        found.reverse()
    return {_role_of(source): source for source in found}


def _role_of(source: Node) -> Role:
    roles = {table.name.lower() for table in source.find_all(exp.Table)}
    if len(roles) != 1:
        hint = "Join the two tables in the outermost SELECT. Each sub-query reads one of them."
        raise refusal(source, "reads both tables" if roles else "reads no table", hint)
    return "a" if "a" in roles else "b"


def _correlated(tree: exp.Select) -> list[exp.Select]:
    """The sub-queries of EXISTS and IN, where the FROM has one table and they read the other."""
    if tree.args.get("joins") or "from_" not in tree.args:
        return []
    outer = _role_of(tree.args["from_"].this)
    return [
        select
        for select in tree.find_all(exp.Select)
        if select.find_ancestor(exp.From, exp.Select) is tree
        and any(table.name.lower() != outer for table in select.find_all(exp.Table))
    ]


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


def _check_plain(select: exp.Select, *more: str) -> None:
    """Refuse any clause but these and SELECT, FROM and WHERE."""
    for name, value in select.args.items():
        if value and name not in {"expressions", "from_", "joins", "where", *more}:
            hint = "Move it into a sub-query that reads one table, or leave it out."
            node = value[0] if isinstance(value, list) else value
            raise refusal(node if isinstance(node, Node) else select, "cannot stand here", hint)


def _name(result: Node) -> str:
    if result.is_star:
        raise _returns_rows(result)
    if isinstance(result, exp.Alias | exp.Column):
        return result.alias_or_name
    try:
        return duckdb.SQLExpression(text(result)).get_name()
    except duckdb.Error:
        return text(result)


def _column(name: str, role: Role) -> exp.Column:
    """In one spelling, so that it equals itself however the query writes it."""
    return exp.column(exp.to_identifier(name.lower(), quoted=not name.isidentifier()), role)


def _take_identifier(on: list[Node]) -> dict[Role, Node]:
    """Takes the first equality of one party's column with the other's out of the conditions."""
    for place, node in enumerate(on):
        if keys := _equated(node):
            del on[place]
            return keys
    for node in on:
        if isinstance(node, exp.Or) and any(map(_equated, node.walk())):
            raise refusal(
                node,
                "matches on either of several identifiers, with OR",
                "A query joins on one identifier. Run one for each, or give each person one "
                "identifier beforehand.",
            )
    hint = "Write one equality of a column of each, such as ON a.id = b.id."
    raise syntax.bad_query("the query does not join the tables on an identifier", hint)


def _equated(node: Node) -> dict[Role, Node] | None:
    sides = [node.this.unnest(), node.expression.unnest()] if isinstance(node, exp.EQ) else []
    keys = {role: side for side in sides if (role := owner_of(side))}
    return keys if len(keys) == 2 else None


def _hand_over(conditions: list[Node], own: list[Node], role: Role) -> None:
    own += [node for node in conditions if owner_of(node, role) == role]
    conditions[:] = [node for node in conditions if owner_of(node, role) != role]
