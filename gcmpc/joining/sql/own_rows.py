"""A party's own part of a query, in a DuckDB that has its table and can reach nothing else."""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, Literal, TypeAlias

import duckdb
import numpy as np
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.errors import InputError
from gcmpc.joining.rows import OwnRows, numbered
from gcmpc.joining.sql.sources import guarded, guarded_source, key_column
from gcmpc.joining.sql.statement import OwnSource, Statement, equated
from gcmpc.joining.sql.syntax import Node, duckdb_refusal, first_line, refusal, text
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.table import Table
from gcmpc.table.formats.database import database
from gcmpc.table.identifiers import IdMatch, Key, identifier, identifiers, written
from gcmpc.table.values.columns import Numbers

#: All that the peer is told of a column's type. Whether its numbers are whole stays private.
Type: TypeAlias = Literal["number", "date", "timestamp", "interval", "text", "truth"]

MICROSECONDS_A_DAY = 86_400 * 10**6
_TYPES: dict[Type, str] = {
    "number": r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL.*|\"?NULL\"?",
    "date": "DATE",
    "timestamp": "TIMESTAMP(_[A-Z]+)?",
    "interval": "INTERVAL",
    "text": "VARCHAR",
    "truth": "BOOLEAN",
}
_FETCHED: dict[Type, str] = {
    "number": "{0}::DOUBLE + 0",
    "date": "TRY(epoch_us({0}::TIMESTAMP))",
    "timestamp": "TRY(epoch_us({0}::TIMESTAMP))",
    # Months differ in length, so only a date's owner can add them.
    "interval": "CASE WHEN month({0}) = 0 AND year({0}) = 0 THEN TRY(epoch_us({0})) END",
    "text": "{0}",
    "truth": "{0}::DOUBLE",
}
#: As text, in which the number 7.0 is 7.
_KEY = (
    "CASE WHEN regexp_matches(typeof({0}), 'DOUBLE|FLOAT|DECIMAL') "
    "THEN regexp_replace(({0})::VARCHAR, '[.]0+$', '') ELSE ({0})::VARCHAR END"
)
#: How many identifiers may fail before a query stops. It is drawn, so that no one person decides.
_MOST_FAILING = range(100, 1000)
_INTEGER = re.compile("0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class SqlColumn:
    type: Type
    #: Doubles, text, or microseconds.
    values: NDArray[Any]
    nulls: NDArray[np.bool_]

    def numbers(self) -> NDArray[np.float64]:
        return np.where(self.nulls, np.nan, self.values)


@contextmanager
def sandbox() -> Iterator[duckdb.DuckDBPyConnection]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    try:
        with database() as connection:
            connection.execute(
                f"SET memory_limit = '{memory}B'; SET enable_external_access = false; "
                "SET lock_configuration = true"
            )
            yield connection
    except duckdb.Error as error:
        raise duckdb_refusal(error) from None


def fetch(
    connection: duckdb.DuckDBPyConnection, select: str, nodes: Sequence[Node], order: str = ""
) -> list[SqlColumn]:
    """The first columns of a SELECT, which are called c0 and on, and hold these expressions."""
    types = []
    for node, found in zip(nodes, connection.sql(select).types, strict=False):
        known = [name for name, pattern in _TYPES.items() if re.fullmatch(pattern, str(found))]
        if not known:
            raise refusal(node, f"is of the type {found}", "Cast it to a number, a date or text.")
        types += known
    wanted = (f"{_FETCHED[type].format(f'c{at}')} AS d{at}" for at, type in enumerate(types))
    arrays = connection.execute(f"SELECT {', '.join(wanted)} FROM ({select}) {order}").fetchnumpy()
    columns = []
    for type, array in zip(types, arrays.values(), strict=True):
        values = np.ma.filled(array, "" if type == "text" else 0)
        nulls = np.ma.getmaskarray(array) | (type == "number" and np.isnan(values))
        columns.append(SqlColumn(type, values, nulls))
    return columns


def is_whole(numbers: NDArray[np.float64]) -> bool:
    return bool((np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all())


def constant(node: Node) -> SqlColumn:
    with sandbox() as connection:
        return fetch(connection, f"SELECT {text(node)} AS c0", [node])[0]


def own_rows(
    table: Table,
    statement: Statement,
    role: Role,
    wanted: Sequence[Node],
    id_match: IdMatch | None,
    noisy: bool,
) -> tuple[OwnRows, dict[Node, SqlColumn]]:
    """The rows, whose groups are named in JSON, and each wanted expression's value for them."""
    source, wanted = statement.sources[role], list(dict.fromkeys(wanted))
    key = sqlglot.parse_one(_KEY.format(text(source.key)), read="duckdb")
    kept = exp.Cast(this=exp.and_(exp.true(), *source.kept), to=exp.DataType.build("BOOLEAN"))
    nodes, has_stand_in = [key, kept, *wanted], statement.has_stand_in(role)

    def select(*, safely: bool) -> str:
        rows = guarded_source(source.rows) if safely else source.rows.copy()
        for name in rows.find_all(exp.Identifier):  # DuckDB ignores letter case only within ASCII
            name.set("this", name.name.lower())
        rows.set("alias", exp.TableAlias(this=exp.to_identifier(role)))
        tests = [guarded(node, truth=True) if safely else node for node in source.filters]
        named = [f"{text(guarded(n) if safely else n)} AS c{at}" for at, n in enumerate(nodes)]
        results, where = ", ".join(named), text(exp.and_(exp.true(), *tests))
        stand_in = f" UNION ALL SELECT {results}, 0 FROM (SELECT 1) LEFT JOIN {text(rows)} ON false"
        plain = f"SELECT {results}, 1 AS place FROM {text(rows)} WHERE {where}"
        return plain + stand_in * has_stand_in

    key_name = _key_column(table, source, noisy)
    with sandbox() as connection:
        _load(connection, table, statement, role, nodes, key_name, id_match)
        if noisy:
            _check_identifier_is_first(connection, table, statement, role, key_name)
            # Rows past the limit are cut. By a hash, no one else's rows have a say in which.
            every = f"hash({', '.join(f'c{at}' for at in range(len(nodes)))})"
            run = partial(fetch, connection, select(safely=True), nodes, f"ORDER BY place, {every}")
            try:
                keys, keeps, *columns = run()
            except duckdb.Error:
                _drop_failing(connection, role, key_name, run)
                keys, keeps, *columns = run()
            try:
                connection.execute(f"SELECT sum({every}) FROM ({select(safely=False)})").fetchall()
            except duckdb.Error as error:
                problem = "The query fails on some of your rows, where it takes NULL."
                notices.warning(f"{problem} {first_line(error)}")
        else:
            order = "ORDER BY place" * has_stand_in
            keys, keeps, *columns = fetch(connection, select(safely=False), nodes, order)
    form = cache(lambda key: identifier([key], id_match or "folded"))
    texts = list(map(form, keys.values.tolist()))
    is_outer = role == statement.outer and statement.kind not in ("inner", "semi")
    counts = np.fromiter(map(bool, texts), bool, len(texts)) | (is_outer and not noisy)
    counts[:has_stand_in] = True
    if is_outer and (unnamed := np.count_nonzero(~counts)):
        notices.warning(f"{unnamed:,} rows have no identifier, and are left out.")
    # The stand-in and a row with no identifier match nothing, since none starts with a line break.
    texts[:has_stand_in] = [""] * has_stand_in
    names, ids = numbered([texts[at] or f"\n{role} {at}" for at in np.flatnonzero(counts)])
    columns = [SqlColumn(each.type, each.values[counts], each.nulls[counts]) for each in columns]
    found = dict(zip(wanted, columns, strict=True))
    parts = [np.ma.array(found[n].values, mask=found[n].nulls).tolist() for n in statement.by(role)]
    groups, codes = numbered(list(zip(*parts, strict=True))) if parts else ([], np.zeros_like(ids))
    labels = [json.dumps(group, ensure_ascii=False) for group in groups]
    return OwnRows(names, ids, codes, labels, {"kept": keeps.values[counts] != 0}), found


def _drop_failing(
    connection: duckdb.DuckDBPyConnection, role: Role, key: str, run: Callable[[], object]
) -> None:
    """TRY lets some errors through. Bisection finds the identifiers whose rows raise them."""
    lot = f"hash({_name(key)})"

    def run_on(condition: str) -> None:
        connection.execute(f"CREATE OR REPLACE TABLE {role} AS FROM whole WHERE {condition}")
        run()

    connection.execute(f"ALTER TABLE {role} RENAME TO whole")
    run_on("false")  # a mistake in the text fails without rows too
    lots = connection.execute(f"SELECT DISTINCT {lot} AS lot FROM whole ORDER BY 1").fetchnumpy()
    waiting, failing, most = [lots["lot"]], list[str](), secrets.choice(_MOST_FAILING)
    problem = ""
    while waiting:
        some = waiting.pop()
        try:
            run_on(f"{lot} BETWEEN {some[0]} AND {some[-1]}")
        except duckdb.Error as error:
            if len(failing) == most:
                raise
            if len(some) > 1:
                waiting += np.array_split(some, 2)
            else:
                failing.append(str(some[0]))
                problem = first_line(error)
    run_on(f"{lot} NOT IN ({', '.join(failing)})" if failing else "true")
    notices.warning(
        f"The query fails for {len(failing):,} of your identifiers, which are left out. {problem}"
    )


def _name(column: str) -> str:
    return text(exp.to_identifier(column.lower(), quoted=True))


def _load(
    connection: duckdb.DuckDBPyConnection,
    table: Table,
    statement: Statement,
    role: Role,
    nodes: list[Node],
    key: str,
    id_match: IdMatch | None,
) -> None:
    """The columns that the query names, as the table `role`."""
    source = statement.sources[role]
    read = [source.rows, *source.filters, *nodes, *statement.on]
    named = {name.name.lower() for node in read for name in node.find_all(exp.Identifier)}
    # DISTINCT and UNION compare the columns that a star stands for, and a join can use them.
    has_star = any(select.is_star for select in source.rows.find_all(exp.Select))
    every = has_star and source.rows.find(exp.Distinct, exp.SetOperation, exp.Join)
    arrays, results = {"unread": np.zeros(table.rows, bool)}, []
    for at, name in enumerate(table.names):
        if every or name.lower() in named:
            typed = partial(_identifiers, id_match=id_match) if name.lower() == key else _typed
            arrays[f"c{at}"], type = typed(table, name)
            results.append(f"{type.format(f'c{at}')} AS {_name(name)}")
    connection.register("arrays", arrays)
    shown = ", ".join(results or ["unread"])
    connection.execute(f"CREATE TABLE {role} AS SELECT {shown} FROM arrays")
    connection.unregister("arrays")


def _key_column(table: Table, source: OwnSource, noisy: bool) -> str:
    """In lower case. An exact query may have none, or one that is known only by its name."""
    try:
        name = key_column(source.rows, source.key).lower()
    except InputError:
        if noisy:
            raise
        return source.key.name if isinstance(source.key, exp.Column) else ""
    if noisy and name not in map(str.lower, table.names):
        hint = "Join on the column of your table that names a person, or both give ⟦exact⟧."
        raise refusal(source.key, "is no column of the table itself", hint)
    return name


def _check_identifier_is_first(
    connection: duckdb.DuckDBPyConnection, table: Table, statement: Statement, role: Role, key: str
) -> None:
    """ON a.day = b.day AND a.id = b.id would hide days, and not people.

    It reads the whole table, since a filter could make the refusal hang on one person.
    """
    columns = set(map(str.lower, table.names))
    for keys in filter(None, map(equated, statement.on)):
        later = keys[role]
        if isinstance(later, exp.Column) and later.name in columns:
            counts = f"count(DISTINCT {_name(key)}), count(DISTINCT {_name(later.name)})"
            [(people, others)] = connection.execute(f"SELECT {counts} FROM {role}").fetchall()
            if others > 4 * people:
                raise refusal(
                    statement.sources[role].key,
                    f"is taken for the identifier, and has fewer values than {text(later)}",
                    "The noise hides one identifier's rows. Write the equality of the columns "
                    "that name a person first.",
                )


def _typed(table: Table, name: str) -> tuple[NDArray[Any], str]:
    """A column's values, and the SQL that gives them the type that DuckDB would."""
    column = table.column(name, strict=False)
    if isinstance(column, Numbers):
        known = column.values[~np.isnan(column.values)]
        if column.reading.kind == "number" and len(known) < table.rows:
            table.amounts(name)  # a formula that failed is no NULL
        if column.reading.kind == "date":
            as_date = "::DATE" * bool((known % 86_400 == 0).all())
            return column.values, f"make_timestamp(({{}} * 1e6)::BIGINT){as_date}"
        return column.values, "{}::BIGINT" if is_whole(known) else "{}"
    # SQL tells spellings apart that a learner takes for one value.
    cells = np.array(written(table, name), object)
    cells[np.array([not value for value in column.values], bool)[column.codes]] = None
    is_truth = set(column.values) - {""} <= {"true", "false"}
    return cells, "{}::BOOLEAN" if is_truth else "{}::VARCHAR"


def _identifiers(table: Table, name: str, id_match: IdMatch | None) -> tuple[NDArray[Any], str]:
    """One spelling for each identifier, so that GROUP BY and the match agree on who is who."""
    cells, first = np.array(written(table, name), object), dict[str, str]()
    known = np.fromiter(map(table.markers().key, cells), bool, len(cells))
    key = Key.given([name], id_match)
    forms = identifiers(table.take(np.flatnonzero(known)), key, repeats=True)
    cells[known], cells[~known] = list(map(first.setdefault, forms, cells[known])), None
    return cells, "{}::BIGINT" if all(map(_INTEGER.fullmatch, first.values())) else "{}::VARCHAR"
