"""A sub-query that reads one table, and what a noisy result needs of it.

One person's rows must not change another's, nor make the query fail.
"""

from collections.abc import Sequence

from sqlglot import exp

from gcmpc.errors import InputError
from gcmpc.joining.sql.syntax import Node, grouping, is_aggregate, lifted, refusal
from gcmpc.roles import ROLES, Role

MAX_JOINED_TEXTS = 12  # each can double a text's length
_PLAIN_TYPES = (
    *exp.DataType.TEXT_TYPES,
    *exp.DataType.TEMPORAL_TYPES,
    *exp.DataType.NUMERIC_TYPES - {exp.DataType.Type.BIT},
    exp.DataType.Type.BOOLEAN,
    exp.DataType.Type.INTERVAL,
)


def role_of(source: Node) -> Role:
    roles = {table.name.lower() for table in source.find_all(exp.Table)}
    if len(roles) != 1:
        raise refusal(
            source,
            "reads both tables" if roles else "reads no table",
            "Join the two tables in the outermost SELECT. Each sub-query reads one of them.",
        )
    return next(role for role in ROLES if role in roles)


def columns_of(source: Node, names: Sequence[str]) -> set[str]:
    """The columns that come out, in lower case, given the table's."""
    source = source.unnest()
    if isinstance(source, exp.Table):
        return {name.lower() for name in names}
    if not isinstance(source, exp.Select):
        return columns_of(source.this, names)
    found = {node.alias_or_name.lower() for node in source.expressions}
    if source.is_star and "from_" in source.args:
        for part in [source.args["from_"], *source.args.get("joins", [])]:
            found |= columns_of(part.this, names)
    return found


def is_unique(source: Node, key: Node) -> bool:
    """Whether the text alone shows that no identifier has two rows."""
    select = source.unnest()
    if not (isinstance(select, exp.Select) and isinstance(key, exp.Column)):
        return False
    try:
        traced(source, key.name)
    except InputError:
        return False
    is_distinct = select.args.get("distinct") and len(select.expressions) == 1
    return bool(is_distinct and not select.is_star) or len(_keys(select)) == 1


def traced(source: Node, name: str) -> str:
    """The table's column that comes out as `name`, if rows with different ones never meet."""
    select = source.unnest()
    if isinstance(select, exp.Table):
        return name
    is_plain = select.args.get("from_") and not select.args.get("joins")
    if not (is_plain and isinstance(select, exp.Select)):
        raise _mixes(select, "combines rows of different identifiers")
    for clause in ("limit", "offset"):
        if select.args.get(clause):
            raise _mixes(select.args[clause], "lets one identifier's rows push out another's")
    inner = select.args["from_"].this
    for nested in select.find_all(exp.Select):
        if nested is not select and not any(part is nested for part in inner.walk()):
            raise _mixes(nested, "lets one identifier's rows depend on another's")
    results = [node for node in select.expressions if node.alias_or_name.lower() == name.lower()]
    key = results[0].unalias() if results else exp.column(name)
    if len(results) + select.is_star != 1 or not isinstance(key, exp.Column):
        raise _mixes(select, f"must pass the identifier {name} on once, as it is")

    def check(node: Node, keys: Sequence[Node]) -> None:
        if not any(isinstance(k, exp.Column) and k.name.lower() == key.name.lower() for k in keys):
            raise _mixes(node, f"is not by the identifier {key.name}, and so mixes people")

    if select.args.get("group"):
        check(select.args["group"], _keys(select))
    if (distinct := select.args.get("distinct")) and distinct.args.get("on"):
        check(distinct, distinct.args["on"].expressions)
    for window in select.find_all(exp.Window):
        if window.parent_select is select:
            check(window, window.args.get("partition_by") or [])
    return traced(inner, key.name)


def _keys(select: exp.Select) -> list[Node]:
    """A name in GROUP BY is the source's column if an expression of the result uses it."""
    used = {c.name.lower() for node in select.expressions for c in node.find_all(exp.Column)}
    return grouping(select, lambda column: column.name.lower() in used)


def _mixes(node: Node, problem: str) -> InputError:
    return refusal(
        node,
        problem,
        "Noise hides one identifier's rows only if they cannot change another's. Put the "
        "identifier in each GROUP BY and PARTITION BY, or both give ⟦exact⟧.",
    )


def key_column(rows: Node, key: Node) -> str:
    """The table's column that identifies a person, if the source keeps people apart."""
    column = key
    while _keeps_people_apart(column):
        column = column.this
    if not isinstance(column, exp.Column):
        raise refusal(
            key,
            "can give one identifier to several people",
            "Join on the column that names a person, and add other conditions with AND. "
            "⟦id_match⟧ evens out spellings. Or both give ⟦exact⟧.",
        )
    return traced(rows, column.name)


def _keeps_people_apart(node: Node) -> bool:
    if isinstance(node, exp.Cast):
        return node.to.is_type(*exp.DataType.TEXT_TYPES)
    is_listed = isinstance(node, exp.Paren | exp.Lower | exp.Upper | exp.MD5 | exp.Trim)
    return is_listed and not node.expression


def check_noisy(tree: Node, rows: Node, key: Node) -> None:
    """A text that could fill the memory for one person would stop the job for that person."""
    joins = [*tree.find_all(exp.DPipe, exp.Concat)]
    if sum(len(node.expressions) or 1 for node in joins) > MAX_JOINED_TEXTS:
        raise _may_fail(joins[0], f"is one of over {MAX_JOINED_TEXTS} joinings of text")
    for node in tree.find_all(exp.Replace):
        old, new = node.expression, node.args.get("replacement") or exp.null()
        if not (old.is_string and new.is_string and len(new.name) <= len(old.name)):
            raise _may_fail(node, "can make a text longer")
    for date in tree.find_all(exp.TimeToStr):
        if not date.args["format"].is_string:
            raise _may_fail(date, "can make a text longer")
    for type in tree.find_all(exp.DataType):
        if not type.is_type(*_PLAIN_TYPES):
            raise _may_fail(type.parent or type, "is no cast to a number, a date, a truth or text")
    key_column(rows, key)
    guarded_source(rows)


def guarded(node: Node, *, truth: bool = False) -> Node:
    """NULL for a row in which the expression fails."""
    if truth:
        return exp.Try(this=exp.Cast(this=node.copy(), to=exp.DataType.build("BOOLEAN")))
    if isinstance(node, exp.Column | exp.Star | exp.Literal):
        return node.copy()
    return exp.Try(this=node.copy())


def guarded_source(source: Node) -> Node:
    """The same rows for a source that `traced` has passed, with NULL where a row's value fails.

    DuckDB's TRY takes no aggregate and no window, so those move into a SELECT of their own.
    """
    select = source.unnest()
    if not isinstance(select, exp.Select):
        return source.copy()
    rows, keys = select.args["from_"].this, _keys(select)
    inner = guarded_source(rows)
    inner.set("alias", exp.TableAlias(this=exp.to_identifier(rows.alias_or_name or "t", True)))
    lower = exp.Select().from_(inner)
    if where := select.args.get("where"):
        lower = lower.where(guarded(where.this, truth=True))
    windows = [w for w in select.find_all(exp.Window) if w.parent_select is select]
    if (keys and windows) or select.args.get("windows"):
        raise _may_fail(windows[0], "stands beside GROUP BY or has a name, and not in a sub-query")
    bare_keys = [_bare(key) for key in keys]
    parts = list(bare_keys)

    def above(node: Node) -> Node:
        def is_lifted(part: Node) -> bool:
            return isinstance(part, exp.Window) or is_aggregate(part) or part in bare_keys

        return lifted(_bare(node), is_lifted, parts, "part")

    results = [
        above(n) if n.is_star else exp.alias_(guarded(above(n.unalias())), name, quoted=True)
        for n in select.expressions
        if (name := n.alias_or_name) or n.is_star
    ]
    tests = [above(select.args[c].this) for c in ("having", "qualify") if select.args.get(c)]
    upper = exp.Select(expressions=results)
    if (distinct := select.args.get("distinct")) and distinct.args.get("on"):
        raise _may_fail(distinct, "is not supported here: use QUALIFY row_number() OVER (...) = 1")
    upper.set("distinct", distinct and distinct.copy())
    below = [exp.alias_(_guarded_call(n), f"part {i}", quoted=True) for i, n in enumerate(parts)]
    if keys:
        lower = lower.select(*below).group_by(*(str(i + 1) for i in range(len(keys))))
    else:
        lower = lower.select("*", *below)
        for star in (node for node in results if isinstance(node, exp.Star) and below):
            helpers = (exp.column(part.args["alias"]) for part in below)
            star.set("except_", [*star.args.get("except_", []), *helpers])
    upper = upper.from_(lower.subquery())
    return upper.where(*(guarded(test, truth=True) for test in tests)).subquery()


def _bare(node: Node) -> Node:
    """Without the name of the one table, and with names in one letter case."""

    def plain(part: Node) -> Node:
        if isinstance(part, exp.Column):
            return part.this if part.is_star else exp.column(part.name.lower(), quoted=True)
        return part

    return node.transform(plain)


def _guarded_call(node: Node) -> Node:
    """An aggregate or a window with its arguments guarded, or else a guarded expression."""
    if isinstance(node, exp.WindowSpec):
        return node.copy()
    if isinstance(node, exp.Where):
        return exp.Where(this=guarded(node.this, truth=True))
    is_clause = isinstance(node, exp.Distinct | exp.Order | exp.Ordered | exp.RowNumber)
    if not (is_clause or node.find(exp.AggFunc, exp.Window)):
        return guarded(node)
    call = node.copy()
    for part in list(call.iter_expressions()):
        part.replace(_guarded_call(part))
    return call


def _may_fail(node: Node, problem: str) -> InputError:
    return refusal(
        node,
        problem,
        "A query that could fail for one person's rows would tell of that person. Work it out in "
        "your table beforehand, or both give ⟦exact⟧.",
    )
