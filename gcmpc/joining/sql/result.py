"""From the totals that were opened to the query's result, which each receiver works out alone."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.disclosure.bounds import with_margin
from gcmpc.errors import ProtocolError
from gcmpc.joining.plan import TotalsPlan
from gcmpc.joining.sql.aggregates import Aggregates, Numbers
from gcmpc.joining.sql.own_rows import Type, is_whole, sandbox
from gcmpc.joining.sql.sources import guarded
from gcmpc.joining.sql.statement import aggregates_in, owner_of
from gcmpc.joining.sql.syntax import Node, text
from gcmpc.joining.totals import QueryResult, Total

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


class OpenedTotals:
    def __init__(self, aggregates: Aggregates, plan: TotalsPlan, totals: list[Total]) -> None:
        self._statement, self._aggregates = aggregates.statement, aggregates.each
        self._plan, self._totals = plan, totals

    def result(self, types: Mapping[Node, Type]) -> QueryResult:
        """With no totals, it checks that the query can be finished, before any budget is spent."""
        statement, plan, totals = self._statement, self._plan, self._totals
        select = statement.result.select("cell")
        if plan.release:  # noise can take a figure out of a function's range, once it is paid for
            clauses = [clause.this for clause in select.find_all(exp.Where, exp.Ordered)]
            for value in [*select.expressions, *clauses]:
                if value.find(exp.Column):
                    value.replace(guarded(value))
        if not select.args.get("order") and statement.groups:
            select = select.order_by(*(f'"group {at}"' for at in range(len(statement.groups))))
        numbers = np.array([total.values for total in totals], float).reshape(-1, len(plan.forms)).T
        self._keys = [self._key(group, types[group]) for group in statement.groups]
        with sandbox() as self._db:
            self._load(numbers[:, None])
            found = self._db.execute(text(select)).fetchall()
            rows = [list(row[:-1]) for row in found]
            if plan.release is None:
                return QueryResult(statement.names, rows)
            margins = self._margins(numbers)
        shown: list[list[Any]] = [[None] * len(row) for row in rows]
        for row, beside, (*_, cell) in zip(rows, shown, found, strict=True):
            for at, of_cells in margins.items():
                value, margin = row[at], of_cells[cell]
                if value is None or not np.isfinite([float(value), margin]).all():
                    row[at] = None  # it would look exact, and be all noise
                else:
                    row[at], beside[at] = with_margin(value, margin, whole=isinstance(value, int))
        return QueryResult(statement.names, rows, shown, tuple(sorted(margins)))

    def _key(self, group: Node, type: Type) -> tuple[NDArray[Any], str]:
        """A GROUP BY column as text, and the SQL that gives it its type."""
        role = owner_of(group) or self._statement.outer
        place = self._statement.sources[role].groups.index(group)
        try:
            values = [json.loads(total.names[role])[place] for total in self._totals]
            texts = [None if value is None else str(value) for value in values]
            "".join(filter(None, texts)).encode()  # JSON can hold what is no Unicode
            are_whole = type == "number" and is_whole(np.array([*filter(None, values)], float))
        except (ValueError, LookupError, TypeError, RecursionError, OverflowError):
            raise ProtocolError("the peer named other groups than the query has") from None
        return np.array(texts, object), _FROM_JSON[type] + "::BIGINT" * are_whole

    def _load(self, numbers: Numbers, blurring: np.random.Generator | None = None) -> None:
        """The table `totals`, from numbers of (figures, trials, groups)."""
        _, trials, cells = numbers.shape
        arrays: dict[str, NDArray[Any]] = {"cell": np.tile(np.arange(cells), trials)}
        columns = ["cell"]
        for at, (texts, type) in enumerate(self._keys):
            arrays[f"g{at}"] = np.tile(texts, trials)
            columns.append(f'{type.format(f"g{at}")} AS "group {at}"')
        for at, aggregate in enumerate(self._aggregates):
            values = aggregate.value(*numbers[aggregate.places]).ravel()
            if blurring:
                values = values + blurring.uniform(-aggregate.blur, aggregate.blur, values.shape)
            arrays[f"a{at}"] = values.clip(0) if aggregate.is_count else values
            is_sum = not self._plan.release and self._statement.aggregates[at].find(exp.Sum)
            are_whole = aggregate.is_count or (is_sum and is_whole(values[~np.isnan(values)]))
            columns.append(f'a{at}{"::BIGINT" if are_whole else ""} AS "aggregate {at}"')
        self._db.register("arrays", arrays)
        self._db.sql(f"CREATE OR REPLACE TABLE totals AS SELECT {', '.join(columns)} FROM arrays")

    def _margins(self, numbers: Numbers) -> dict[int, list[float]]:
        """For each column of the result that is a figure, and each group."""
        margins, derived = {}, {}
        for at, result in enumerate(self._statement.result.expressions):
            used = [self._aggregates[place] for place in aggregates_in(result)]
            if used and isinstance(result, exp.Column) and len(used[0].places) == 1:
                margins[at] = [float(self._plan.margin(used[0].places[0]))] * numbers.shape[1]
            elif used:
                type = str(self._db.sql(f"SELECT {text(result)} FROM totals").types[0])
                if type == "DOUBLE" or type.endswith(("INT", "INTEGER", ")")):
                    derived[at] = f"TRY(({text(result)})::DOUBLE) AS d{at}"
        if not (derived and numbers.size):
            return margins | {at: [] for at in derived}
        spreads = self._spreads(f"SELECT {', '.join(derived.values())} FROM totals", numbers)
        return margins | dict(zip(derived, spreads.tolist(), strict=True))

    def _spreads(self, select: str, numbers: Numbers) -> Numbers:
        """As (columns, groups), how far more noise moves the values, 95 times in 100."""
        release, (figures, cells) = self._plan.release, numbers.shape
        assert release

        def values() -> Numbers:
            found = self._db.execute(select).fetchnumpy()
            return np.stack([np.ma.filled(x, np.nan).reshape(-1, cells) for x in found.values()])

        # This noise hides nothing. Its seed is fixed, so that both parties print the same margins.
        public, released = np.random.default_rng(0), values()
        trials = min(max(_TRIAL_ROWS // numbers.size, 40), TRIALS)
        scales = [float(release.scale(at) * form.unit) for at, form in enumerate(self._plan.forms)]
        noise = public.laplace(size=(release.draws, figures, trials, cells)).sum(axis=0)
        self._load(numbers[:, None] + noise * np.array(scales)[:, None, None], public)
        errors = np.nan_to_num(abs(values() - released), nan=np.inf, posinf=np.inf)
        return np.asarray(np.quantile(errors, 0.95, axis=1, method="higher"))
