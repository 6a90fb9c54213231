"""A sub-query that reads one table, and what a noisy result needs of it.

One person's rows must not change another's, nor make the query fail.
"""

from collections.abc import Sequence
from functools import partial
from itertools import product

from sqlglot import exp

from gcmpc.errors import InputError
from gcmpc.joining.sql.syntax import Node, grouping, is_aggregate, lifted, refusal

MAX_JOINED_TEXTS = 12  # each can double a text's length
_PLAIN_TYPES = exp.DataType.TEXT_TYPES | exp.DataType.TEMPORAL_TYPES | exp.DataType.NUMERIC_TYPES
_mixes = partial(
    refusal,
    hint="Noise hides one identifier's rows only if they cannot change another's. Put the "
    "identifier in each GROUP BY and PARTITION BY, or both give ⟦exact⟧.",
)
_may_fail = partial(
    refusal,
    hint="A query that could fail for one person's rows would tell of that person. Work it out in "
    "your table beforehand, or both give ⟦exact⟧.",
)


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
        if type.is_type("BIT") or not type.is_type(*_PLAIN_TYPES, "BOOLEAN", "INTERVAL"):
            raise _may_fail(type.parent or type, "is no cast to a number, a date, a truth or text")
    key_column(rows, key)
    for select in rows.find_all(exp.Select):
        windows = [w for w in select.find_all(exp.Window) if w.parent_select is select]
        if (windows and _keys(select)) or select.args.get("windows"):
            problem = "stands beside GROUP BY or has a name, and not in a sub-query"
            raise _may_fail(windows[0], problem)
        if (distinct := select.args.get("distinct")) and distinct.args.get("on"):
            problem = "is not supported here: use QUALIFY row_number() OVER (...) = 1"
            raise _may_fail(distinct, problem)


def guarded(node: Node, *, truth: bool = False) -> Node:
    """NULL for a row in which the expression fails."""
    if truth:
        return exp.Try(this=exp.Cast(this=node.copy(), to=exp.DataType.build("BOOLEAN")))
    if isinstance(node, exp.Column | exp.Star | exp.Literal):
        return node.copy()
    return exp.Try(this=node.copy())


def guarded_source(source: Node) -> Node:
    """The same rows, with NULL where a row's value fails. It uses `source` up.

    That has passed `check_noisy`, and has each name in one spelling. DuckDB's TRY takes no
    aggregate and no window, so those move into a SELECT of their own.
    """
    select = source.unnest()
    if not isinstance(select, exp.Select):
        return source
    keys, rows = _keys(select), select.args["from_"].pop().this
    for column in select.find_all(exp.Column):
        if column.table == rows.alias_or_name:
            column.set("table", None)
    lower = exp.Select().from_(guarded_source(rows))
    if where := select.args.get("where"):
        lower = lower.where(guarded(where.this, truth=True))
    parts = list(keys)

    def above(node: Node) -> Node:
        def is_lifted(part: Node) -> bool:
            return isinstance(part, exp.Window) or is_aggregate(part) or part in keys

        return lifted(node, is_lifted, parts, "part")

    results = [
        n if n.is_star else exp.alias_(guarded(above(n.unalias())), n.alias_or_name, quoted=True)
        for n in select.expressions
        if n.alias_or_name
    ]
    tests = [above(select.args[c].this) for c in ("having", "qualify") if select.args.get(c)]
    below = [exp.alias_(_guarded_call(n), f"part {i}", quoted=True) for i, n in enumerate(parts)]
    if keys:
        lower = lower.select(*below).group_by(*(str(i + 1) for i in range(len(keys))))
    else:
        lower = lower.select("*", *below)
        for star, part in product((node for node in results if node.is_star), below):
            (star.this or star).append("except_", exp.column(part.args["alias"]))
    upper = exp.Select(expressions=results, distinct=select.args.get("distinct"))
    return upper.from_(lower.subquery()).where(*(guarded(t, truth=True) for t in tests)).subquery()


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
