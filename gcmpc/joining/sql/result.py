"""From the totals that were opened to the query's result, which each receiver works out alone."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import duckdb
import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.disclosure.bounds import with_margin
from gcmpc.errors import ProtocolError
from gcmpc.joining.opening import Total
from gcmpc.joining.plan import TotalsPlan
from gcmpc.joining.sql.aggregates import Aggregates
from gcmpc.joining.sql.own_rows import Type, is_whole, sandbox
from gcmpc.joining.sql.sources import guarded
from gcmpc.joining.sql.statement import Statement, owner_of
from gcmpc.joining.sql.syntax import Node, text
from gcmpc.joining.totals import QueryResult

#: The margin of a value that is worked out from figures comes from so many made-up releases.
TRIALS, _TRIAL_ROWS = 1000, 1 << 21
_FROM_JSON: dict[Type, str] = {
    "number": "{}::DOUBLE",
    "date": "make_timestamp({}::BIGINT)::DATE",
    "timestamp": "make_timestamp({}::BIGINT)",
    "interval": "to_microseconds({}::BIGINT)",
    "text": "{}::VARCHAR",
    "truth": "{}::DOUBLE::BOOLEAN",
}


def result_of(
    aggregates: Aggregates, plan: TotalsPlan, types: Mapping[Node, Type], totals: Sequence[Total]
) -> QueryResult:
    """With no totals, it checks that the query can be finished, before any budget is spent."""
    statement = aggregates.statement
    select = statement.result.select("cell")
    if plan.release:  # noise can take a figure out of a function's range, once it is paid for
        for part in [*select.expressions, *select.find_all(exp.Where, exp.Ordered)]:
            value = part.this if isinstance(part, exp.Where | exp.Ordered) else part
            if value.find(exp.Column):
                value.replace(guarded(value))
    if not select.args.get("order") and statement.groups:
        select = select.order_by(*(f'"group {at}"' for at in range(len(statement.groups))))
    numbers = np.array([total.values for total in totals], float).reshape(-1, len(plan.forms)).T
    keys = [_key(statement, group, types[group], totals) for group in statement.groups]
    with sandbox() as connection:
        load = partial(_load, connection, aggregates, keys)
        load(numbers[:, None], None)
        found = connection.execute(text(select)).fetchall()
        rows = [list(row[:-1]) for row in found]
        if plan.release is None:
            return QueryResult(statement.names, rows)
        margins = _margins(connection, aggregates, plan, load, numbers)
    shown: list[list[Any]] = [[None] * len(row) for row in rows]
    for row, beside, (*_, cell) in zip(rows, shown, found, strict=True):
        for at, of_cells in margins.items():
            value, margin = row[at], of_cells[cell]
            if value is None or not np.isfinite([float(value), margin]).all():
                row[at] = None  # it would look exact, and be all noise
            else:
                row[at], beside[at] = with_margin(value, margin, whole=isinstance(value, int))
    return QueryResult(statement.names, rows, shown, tuple(sorted(margins)))


def _key(
    statement: Statement, group: Node, type: Type, totals: Sequence[Total]
) -> tuple[NDArray[Any], str]:
    """A GROUP BY column as text, and the SQL that gives it its type."""
    role = owner_of(group) or statement.outer
    try:
        values = [json.loads(t.names[role])[statement.by(role).index(group)] for t in totals]
        texts = [None if value is None else str(value) for value in values]
        "".join(filter(None, texts)).encode()  # JSON can hold what is no Unicode
    except (ValueError, LookupError, TypeError, RecursionError):
        raise ProtocolError("the peer named other groups than the query has") from None
    are_whole = all(isinstance(v, float) and v.is_integer() and abs(v) < 2**53 for v in values if v)
    return np.array(texts, object), _FROM_JSON[type] + "::BIGINT" * (type == "number" and are_whole)


def _load(
    connection: duckdb.DuckDBPyConnection,
    aggregates: Aggregates,
    keys: list[tuple[NDArray[Any], str]],
    numbers: NDArray[np.float64],
    blurring: np.random.Generator | None,
) -> None:
    """The table `totals`, from numbers of (figures, trials, groups)."""
    _, trials, cells = numbers.shape
    arrays: dict[str, NDArray[Any]] = {"cell": np.tile(np.arange(cells), trials)}
    columns = ["cell"]
    for at, (texts, type) in enumerate(keys):
        arrays[f"g{at}"] = np.tile(texts, trials)
        columns.append(f'{type.format(f"g{at}")} AS "group {at}"')
    for at, aggregate in enumerate(aggregates.each):
        values = aggregate.value(*numbers[aggregate.places]).ravel()
        values = values.clip(0) if aggregate.is_count else values
        if blurring:
            values = values + blurring.uniform(-aggregate.blur, aggregate.blur, values.shape)
        known = values[~np.isnan(values)]
        are_whole = aggregates.bounds is None and is_whole(known)
        is_sum = aggregates.statement.aggregates[at].find(exp.Sum) is not None
        arrays[f"a{at}"] = values
        cast = "::BIGINT" if aggregate.is_count or (is_sum and are_whole) else ""
        columns.append(f'a{at}{cast} AS "aggregate {at}"')
    connection.register("arrays", arrays)
    connection.execute(f"CREATE OR REPLACE TABLE totals AS SELECT {', '.join(columns)} FROM arrays")


def _margins(
    connection: duckdb.DuckDBPyConnection,
    aggregates: Aggregates,
    plan: TotalsPlan,
    load: Callable[..., None],
    numbers: NDArray[np.float64],
) -> dict[int, list[Any]]:
    """For each column of the result that is a figure, and each group."""
    release, cells = plan.release, numbers.shape[1]
    results = aggregates.statement.result.expressions
    assert release
    margins, derived = dict[int, list[Any]](), {}
    for at, result in enumerate(results):
        used = [c.name for c in result.find_all(exp.Column) if c.name.startswith("aggregate")]
        places = aggregates.each[int(used[0].split()[1])].places if used else []
        if isinstance(result, exp.Column) and len(places) == 1:
            margins[at] = [float(plan.margin(places[0]))] * cells
        elif used:
            type = str(connection.sql(f"SELECT {text(result)} FROM totals").types[0])
            if type == "DOUBLE" or type.endswith(("INT", "INTEGER", ")")):
                derived[at] = f"TRY(({text(result)})::DOUBLE) AS d{at}"
    if not (derived and cells):
        return margins | {at: [] for at in derived}

    def values() -> NDArray[np.float64]:
        found = connection.execute(f"SELECT {', '.join(derived.values())} FROM totals").fetchnumpy()
        return np.stack([np.ma.filled(x, np.nan).reshape(-1, cells) for x in found.values()])

    # This noise hides nothing. Its seed is fixed, so that both parties print the same margins.
    public, released = np.random.default_rng(0), values()
    trials = min(max(_TRIAL_ROWS // numbers.size, 40), TRIALS)
    scales = np.array([float(release.scale(at) * form.unit) for at, form in enumerate(plan.forms)])
    noise = public.laplace(size=(release.draws, len(scales), trials, cells)).sum(axis=0)
    load(numbers[:, None] + noise * scales[:, None, None], public)
    errors = np.nan_to_num(abs(values() - released), nan=np.inf, posinf=np.inf)
    for at, spread in zip(derived, np.quantile(errors, 0.95, axis=1, method="higher"), strict=True):
        margins[at] = spread.tolist()
    return margins
