"""The text of a query, checked against what gcmpc allows. The peer may have written it."""

import re
from collections.abc import Callable
from functools import partial
from itertools import chain, pairwise
from typing import TypeAlias

import duckdb
import sqlglot
from sqlglot import TokenType, exp

from gcmpc.errors import Failure, InputError, printable
from gcmpc.roles import ROLES
from gcmpc.stored import decoded, reading
from gcmpc.table.formats.database import database

Node: TypeAlias = exp.Expr

MAX_CHARACTERS, MAX_NODES, MAX_DEPTH = 20_000, 3_000, 100

_NODES = """
    Select From Join Where Group Having Qualify Order Ordered Limit Offset Distinct With CTE Union
    Except Intersect Subquery Exists Table TableAlias Alias Column Identifier Star Var Literal
    Boolean Null Interval DataType DataTypeParam Paren Tuple And Or Not Is In Between EQ NEQ LT LTE
    GT GTE NullSafeEQ NullSafeNEQ Like ILike Escape Add Sub Mul Div IntDiv Mod Neg DPipe Case If
    Filter Window WindowSpec IgnoreNulls DateAdd
"""
_ALLOWED = tuple(getattr(exp, name) for name in _NODES.split())
#: By DuckDB's names. None reads a file or a setting, or gives another value in another run.
_FUNCTIONS = """
    abs ceil ceiling floor round trunc sign sqrt power pow exp ln log log2 log10 least greatest
    isnan isinf isfinite cast try_cast try coalesce nullif lower upper length trim ltrim rtrim left
    right substring substr concat replace reverse contains starts_with ends_with strpos split_part
    regexp_matches regexp_full_match regexp_extract md5 hash strip_accents extract date_part
    date_trunc date_diff date_sub date_add datepart year quarter month week weekofyear day
    dayofmonth dayofweek isodow dayofyear hour minute second dayname monthname last_day make_date
    strftime strptime try_strptime epoch to_days count count_if sum avg min max median quantile
    quantile_cont quantile_disc mode bool_and bool_or any_value first last arg_min arg_max
    row_number rank dense_rank lag lead first_value last_value
"""
#: The error for a query that gcmpc does not run, from a message and a hint.
bad_query = partial(InputError, kind=Failure.QUERY)
_too_large = partial(bad_query, hint="Work some of it out in your table beforehand.")


def refusal(node: Node, problem: str, hint: str) -> InputError:
    """`problem` completes a sentence about the node, whose place in the text is given."""
    marks = [part.meta for part in node.walk() if "start" in part.meta]
    at = min(marks, key=lambda mark: mark["start"], default=None)
    place = at and f" (line {at['line']}, column {at['col'] - at['end'] + at['start']})"
    return bad_query(f"in the query, `{printable(text(node), 80)}`{place or ''} {problem}", hint)


def text(node: Node) -> str:
    return node.sql(dialect="duckdb", comments=False)


def first_line(error: Exception) -> str:
    return printable(str(error).partition("\n")[0], 300)


def duckdb_refusal(error: Exception) -> InputError:
    hint = "gcmpc takes DuckDB's SQL, on the tables a and b."
    return bad_query(f"the query fails: {first_line(error)}", hint)


def read_sql(given: str) -> str:
    """The text itself, or with @ the name of its file."""
    if not given.startswith("@"):
        return given
    with reading(given[1:]) as file:
        return decoded(file.read(4 * MAX_CHARACTERS + 8))


def parse(sql: str) -> exp.Select:
    """One SELECT of allowed parts on the tables a and b, with each WITH written out in place."""
    if not isinstance(sql, str):
        raise bad_query("⟦sql⟧ must be text", "Give one SELECT.")
    if len(sql) > MAX_CHARACTERS:
        raise _too_large(f"the query has over {MAX_CHARACTERS:,} characters")
    try:
        tokens = sqlglot.tokenize(sql, read="duckdb")
        opened = 0
        for token in tokens:  # before the parsers, whose time can double with each level
            opened += (token.text in "([{") - (token.text in ")]}") if token.text else 0
            if opened > MAX_DEPTH // 5:
                raise _too_large(f"the query has over {MAX_DEPTH // 5} brackets within each other")
        with database() as connection:  # sqlglot lets some broken SQL pass
            kinds = [statement.type for statement in connection.extract_statements(sql)]
        if kinds != [duckdb.StatementType.SELECT]:
            hint = "A query only reads the tables a and b, and gives totals."
            raise bad_query("the query is not one SELECT", hint)
        tree = next(filter(None, sqlglot.parse(sql, read="duckdb")))
    except (duckdb.Error, sqlglot.errors.SqlglotError, UnicodeError) as error:
        raise duckdb_refusal(error) from None
    except RecursionError:
        raise _too_large(f"the query is over {MAX_DEPTH} levels deep") from None
    check_tree(tree)
    for node in tree.walk():
        _check_allowed(node)
        _check_place(node)
    if not isinstance(tree, exp.Select):
        raise refusal(tree, "is not a plain SELECT", "Run each SELECT as a query of its own.")
    _write_out_withs(tree)
    for table in tree.find_all(exp.Table):
        is_named = isinstance(table.this, exp.Identifier) and not table.db
        if not (is_named and table.name.lower() in ROLES):
            raise refusal(table, "is no table of a party", "A query reads the tables a and b only.")
    return tree


def _check_allowed(node: Node) -> None:
    """sqlglot writes other systems' functions out in DuckDB's, so all that it writes must pass."""
    if type(node) in _ALLOWED:
        return
    if isinstance(node, exp.Func) and re.match(r"\w+\(", written := text(node)):
        tokens = sqlglot.tokenize(written, read="duckdb")
        calls = [
            name.text.lower()
            for name, after in pairwise(tokens)
            if after.token_type == TokenType.L_PAREN and name.token_type == TokenType.VAR
        ]
        if {tokens[0].text.lower(), *calls} <= set(_FUNCTIONS.split()):
            return
    hint = (
        "A query reads the tables a and b, with operators and the common functions of "
        "numbers, text and dates. Work anything else out in your table beforehand."
    )
    raise refusal(node, "is not supported", hint)


def _check_place(node: Node) -> None:
    """Refuse an allowed part where it would mean what the plan does not see."""
    clauses = {name for name, value in node.args.items() if value}
    if isinstance(node, exp.Table | exp.Subquery) and clauses - {"this", "alias", "db", "catalog"}:
        hint = "Write it as one sub-query: (SELECT ... FROM ...)."
        raise refusal(node, "has a join or a clause outside a SELECT", hint)
    if isinstance(node, exp.Tuple) and not isinstance(node.parent, exp.Group | exp.Distinct):
        hint = "Compare the columns one by one, with AND, in a JOIN or in EXISTS."
        raise refusal(node, "makes one value of several", hint)
    renames = isinstance(node, exp.Star) and clauses & {"replace", "rename"}
    if renames or (isinstance(node, exp.TableAlias) and node.columns):
        raise refusal(node, "renames columns", "Name each column with AS, in its SELECT.")
    if isinstance(node, exp.With) and node.args.get("recursive"):
        raise refusal(node, "is recursive", "Work it out in your table beforehand.")


def check_tree(tree: Node) -> None:
    level, count = [tree], 0
    for _ in range(MAX_DEPTH):
        count += len(level)
        level = [child for node in level for child in node.iter_expressions()]
    if level:
        raise _too_large(f"the query is over {MAX_DEPTH} levels deep")
    if count > MAX_NODES:
        raise _too_large(f"the query has over {MAX_NODES:,} parts")


def _write_out_withs(tree: exp.Select) -> None:
    for clause in reversed(list(tree.find_all(exp.With))):  # the innermost first
        scope = clause.parent
        assert scope
        # The last first, and none in an earlier one, where its name still means a party's table.
        for named in reversed([part.pop() for part in list(clause.expressions)]):
            for table in list(scope.find_all(exp.Table)):
                if table.name.lower() == named.alias.lower() and not table.db:
                    table.replace(named.this.subquery(table.alias_or_name))
                    check_tree(tree)
        clause.pop()


def conjuncts(node: Node | None) -> list[Node]:
    """The conditions that must all hold, of a condition or a WHERE."""
    if isinstance(node, exp.Where | exp.Paren | exp.And):
        return [each for part in node.iter_expressions() for each in conjuncts(part)]
    return [] if node is None else [node]


def is_aggregate(node: Node) -> bool:
    """With its FILTER, if it has one."""
    return isinstance(node.this if isinstance(node, exp.Filter) else node, exp.AggFunc)


def grouping(select: exp.Select, is_column: Callable[[exp.Column], bool]) -> list[Node]:
    """What GROUP BY stands for, where it gives a result's number or name, or ALL."""
    group, results = select.args.get("group"), select.expressions
    if group is None:
        return []
    if group.args.get("all"):
        plain = (node.unalias() for node in results if not node.find(exp.AggFunc, exp.Window))
        return [node.unnest() for node in plain if node.find(exp.Column)]
    named = {node.alias.lower(): node.this for node in results if isinstance(node, exp.Alias)}
    keys = []
    parts = (n.expressions if isinstance(n, exp.Tuple) else [n.unnest()] for n in group.expressions)
    for key in chain.from_iterable(parts):
        if key.is_int:
            if not 1 <= key.to_py() <= len(results):
                raise refusal(key, "is no column of the result", "Count its columns from 1.")
            key = results[key.to_py() - 1].unalias()
        elif isinstance(key, exp.Column) and not key.table and not is_column(key):
            key = named.get(key.name.lower(), key)
        keys.append(key.unnest())
    return keys


def lifted(node: Node, is_lifted: Callable[[Node], bool], found: list[Node], prefix: str) -> Node:
    """A copy in which the largest such parts are columns, numbered by their places in `found`."""

    def replace(part: Node) -> Node:
        if not is_lifted(part):
            return part
        if part not in found:
            found.append(part)
        return exp.column(f"{prefix} {found.index(part)}", quoted=True)

    return node.transform(replace)
