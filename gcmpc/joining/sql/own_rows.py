"""A party's own part of a query, in a DuckDB that has its table and can reach nothing else."""

import json
import os
import re
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import duckdb
import numpy as np
import sqlglot
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.errors import InputError
from gcmpc.joining.rows import OwnRows, factorize
from gcmpc.joining.sql.sources import guarded, guarded_source, key_column
from gcmpc.joining.sql.statement import OwnSource
from gcmpc.joining.sql.syntax import MAX_NODES, Node, duckdb_refusal, first_line, refusal, text
from gcmpc.progress import notices
from gcmpc.table import Table
from gcmpc.table.formats.database import Connection, database, fetch_array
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


class SqlColumn(NamedTuple):
    type: Type
    #: Doubles, text, or microseconds.
    values: NDArray[Any]
    nulls: NDArray[np.bool_]

    def numbers(self) -> NDArray[np.float64]:
        return np.where(self.nulls, np.nan, self.values)


@contextmanager
def sandbox() -> Iterator[Connection]:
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


def fetch(db: Connection, select: str, nodes: list[Node], order: str = "") -> list[SqlColumn]:
    """The first columns of a SELECT, which are called c0 and on, and hold these expressions."""
    types = []
    for node, found in zip(nodes, db.sql(select).types, strict=False):
        known = [name for name, pattern in _TYPES.items() if re.fullmatch(pattern, str(found))]
        if not known:
            raise refusal(node, f"is of the type {found}", "Cast it to a number, a date or text.")
        types += known
    wanted = (f"{_FETCHED[type].format(f'c{at}')} AS d{at}" for at, type in enumerate(types))
    arrays = db.execute(f"SELECT {', '.join(wanted)} FROM ({select}) {order}").fetchnumpy()
    columns = []
    for type, array in zip(types, arrays.values(), strict=True):
        values = np.ma.filled(array, "" if type == "text" else 0)
        nulls = np.ma.getmaskarray(array) | (type == "number" and np.isnan(values))
        columns.append(SqlColumn(type, values, nulls))
    return columns


def is_whole(numbers: NDArray[np.float64]) -> bool:
    return bool((np.abs(numbers) < 2**53).all() and (numbers % 1 == 0).all())


@lru_cache(maxsize=MAX_NODES)
def evaluate(node: Node) -> SqlColumn:
    with sandbox() as connection:
        return fetch(connection, f"SELECT {text(node)} AS c0", [node])[0]


class OwnPart:
    """The source's `rows`, whose groups are named in JSON, and its values' `columns` for them."""

    def __init__(self, table: Table, source: OwnSource, rule: IdMatch | None, noisy: bool) -> None:
        self.source, self._table, self._rule = source, table, rule
        self._key = _key_column(table, source, noisy)
        self._failure: InputError | None = None
        key = sqlglot.parse_one(_KEY.format(text(source.key)), read="duckdb")
        kept = exp.Cast(this=exp.and_(exp.true(), *source.kept), to=exp.DataType.build("BOOLEAN"))
        wanted = list(dict.fromkeys(source.values))
        self._nodes = [key, kept, *wanted]
        with sandbox() as self._db:
            self._load()
            keys, keeps, *columns = self._fetch(noisy)
        form = cache(lambda key: identifier([key], rule or "folded"))
        texts = list(map(form, keys.values.tolist()))
        counts = np.fromiter(map(bool, texts), bool) | (source.counts_alone and not noisy)
        if source.has_stand_in:
            counts[0], texts[0] = True, ""
        if source.counts_alone and (unnamed := np.count_nonzero(~counts)):
            notices.warning(f"{unnamed:,} rows have no identifier, and are left out.")
        # A row with no identifier matches nothing, since none starts with a line break.
        texts = [texts[at] or f"\n{source.role} {at}" for at in np.flatnonzero(counts)]
        names, ids = factorize(texts)
        columns = [SqlColumn(c.type, c.values[counts], c.nulls[counts]) for c in columns]
        self.columns = found = dict(zip(wanted, columns, strict=True))
        parts = [np.ma.array(found[n].values, mask=found[n].nulls).tolist() for n in source.groups]
        groups, codes = factorize([*zip(*parts, strict=True)]) if parts else ([], ids * 0)
        labels = [json.dumps(group, ensure_ascii=False) for group in groups]
        is_kept = keeps.values[counts] != 0
        self.rows = OwnRows(names, ids, codes, labels, {"kept": is_kept}, self._failure)

    def _load(self) -> None:
        """The columns that the query names, as a table that is called by the party's role."""
        table, source = self._table, self.source
        read = [source.rows, *source.filters, *source.later_keys, *self._nodes]
        named = {name.name.lower() for node in read for name in node.find_all(exp.Identifier)}
        # DISTINCT and UNION compare the columns that a star stands for, and a join can use them.
        has_star = any(select.is_star for select in source.rows.find_all(exp.Select))
        every = has_star and source.rows.find(exp.Distinct, exp.SetOperation, exp.Join)
        arrays, results = {"unread": np.zeros(table.rows, bool)}, []
        for at, name in enumerate(table.names):
            if every or name.lower() in named:
                typed = self._identifiers if name.lower() == self._key else self._typed
                arrays[f"c{at}"], type = typed(name)
                results.append(f"{type.format(f'c{at}')} AS {_name(name)}")
        self._db.register("arrays", arrays)
        shown = ", ".join(results or ["unread"])
        self._db.execute(f"CREATE TABLE {source.role} AS SELECT {shown} FROM arrays")
        self._db.unregister("arrays")

    def _typed(self, name: str) -> tuple[NDArray[Any], str]:
        """A column's values, and the SQL that gives them the type that DuckDB would."""
        table, column = self._table, self._table.column(name, strict=False)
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

    def _identifiers(self, name: str) -> tuple[NDArray[Any], str]:
        """One spelling for each identifier, so that GROUP BY and the match agree on who is who."""
        table, key, first = self._table, Key.given([name], self._rule), dict[str, str]()
        cells = np.array(written(table, name), object)
        known = np.fromiter(map(table.markers().key, cells), bool, len(cells))
        forms = identifiers(table.take(np.flatnonzero(known)), key, repeats=True)
        cells[known], cells[~known] = list(map(first.setdefault, forms, cells[known])), None
        are_integers = all(map(_INTEGER.fullmatch, first.values()))
        return cells, "{}::BIGINT" if are_integers else "{}::VARCHAR"

    def _select(self, *, safely: bool = False) -> str:
        source, rows = self.source, self.source.rows.copy()
        for name in rows.find_all(exp.Identifier):  # DuckDB ignores letter case only within ASCII
            name.set("this", name.name.lower())
            name.set("quoted", True)
        rows = guarded_source(rows) if safely else rows
        rows.set("alias", exp.TableAlias(this=exp.to_identifier(source.role)))
        tests = [guarded(node, truth=True) if safely else node for node in source.filters]
        named = [f"{text(guarded(n) if safely else n)} AS c{i}" for i, n in enumerate(self._nodes)]
        results, where = ", ".join(named), text(exp.and_(exp.true(), *tests))
        plain = f"SELECT {results}, 1 AS place FROM {text(rows)} WHERE {where}"
        stand_in = f" UNION ALL SELECT {results}, 0 FROM (SELECT 1) LEFT JOIN {text(rows)} ON false"
        return plain + stand_in * source.has_stand_in

    def _fetch(self, noisy: bool) -> list[SqlColumn]:
        """With noise, no person's rows make it fail."""
        if not noisy:
            order = "ORDER BY place" * self.source.has_stand_in
            return fetch(self._db, self._select(), self._nodes, order)
        self._check_identifier_is_first()
        # Rows past the limit are cut. By a hash, no one else's rows have a say in which.
        every = f"hash({', '.join(f'c{at}' for at in range(len(self._nodes)))})"
        select, order = self._select(safely=True), f"ORDER BY place, {every}"
        run = partial(fetch, self._db, select, self._nodes, order)
        try:
            columns = run()
        except duckdb.Error:
            columns = self._without_failing(run)
        try:
            self._db.execute(f"SELECT sum({every}) FROM ({self._select()})").fetchall()
        except duckdb.Error as error:
            problem = "The query fails on some of your rows, where it takes NULL."
            notices.warning(f"{problem} {first_line(error)}")
        return columns

    def _without_failing(self, run: Callable[[], list[SqlColumn]]) -> list[SqlColumn]:
        """TRY lets some errors through. Bisection finds the identifiers whose rows raise them."""
        role, hashed, execute = self.source.role, f"hash({_name(self._key)})", self._db.execute

        def run_on(condition: str) -> list[SqlColumn]:
            execute(f"CREATE OR REPLACE TABLE {role} AS FROM whole WHERE {condition}")
            return run()

        execute(f"ALTER TABLE {role} RENAME TO whole")
        run_on("false")  # a mistake in the text fails without rows too
        waiting = [fetch_array(self._db, f"SELECT DISTINCT {hashed} FROM whole ORDER BY 1")]
        failing, most, problem = list[str](), secrets.choice(_MOST_FAILING), ""
        while waiting:
            some = waiting.pop()
            try:
                run_on(f"{hashed} BETWEEN {some[0]} AND {some[-1]}")
            except duckdb.Error as error:
                problem = first_line(error)
                if len(failing) == most:
                    notices.warning(f"The query fails for too many identifiers to run. {problem}")
                    self._failure = duckdb_refusal(error)
                    return run_on("false")
                if len(some) > 1:
                    waiting += np.array_split(some, 2)
                else:
                    failing.append(str(some[0]))
        who = f"{len(failing):,} of your identifiers"
        notices.warning(f"The query fails for {who}, which are left out. {problem}")
        return run_on(f"{hashed} NOT IN ({', '.join(failing)})" if failing else "true")

    def _check_identifier_is_first(self) -> None:
        """ON a.day = b.day AND a.id = b.id would hide days, and not people.

        It reads the whole table, since a filter could make the refusal hang on one person.
        """
        source, names = self.source, set(map(str.lower, self._table.names))
        for later in source.later_keys:
            if isinstance(later, exp.Column) and later.name in names:
                counts = f"count(DISTINCT {_name(self._key)}), count(DISTINCT {_name(later.name)})"
                [(people, others)] = self._db.table(source.role).aggregate(counts).fetchall()
                if others > 4 * people:
                    raise refusal(
                        source.key,
                        f"is taken for the identifier, and has fewer values than {text(later)}",
                        "The noise hides one identifier's rows. Write the equality of the columns "
                        "that name a person first.",
                    )


def _name(column: str) -> str:
    return text(exp.to_identifier(column.lower(), quoted=True))


def _key_column(table: Table, source: OwnSource, noisy: bool) -> str:
    """In lower case. An exact query may have none, or one that is known only by its name."""
    try:
        name = key_column(source.rows, source.key).lower()
    except InputError:  # `check_noisy` has refused a noisy query
        return source.key.name if isinstance(source.key, exp.Column) else ""
    if noisy and name not in map(str.lower, table.names):
        hint = "Join on the column of your table that names a person, or both give ⟦exact⟧."
        raise refusal(source.key, "is no column of the table itself", hint)
    return name
