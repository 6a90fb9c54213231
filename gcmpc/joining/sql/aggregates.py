"""A query's aggregates as figures, which are sums, and its result from their opened totals."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.disclosure.bounds import DIGITS, Bound, with_margin
from gcmpc.errors import ProtocolError, listed, quoted
from gcmpc.joining.forms import DECIMAL
from gcmpc.joining.plan import Figure, Quantile, TotalsPlan
from gcmpc.joining.sql.own_rows import Type, is_whole, sandbox
from gcmpc.joining.sql.sources import guarded
from gcmpc.joining.sql.statement import Statement, aggregates_in, owner_of
from gcmpc.joining.sql.syntax import Node, bad_query, refusal, text
from gcmpc.joining.totals import QueryResult, Total
from gcmpc.roles import ROLES

#: A noisy quantile comes from so many equal ranges of its bound.
RANGES = 32
MAX_AGGREGATES = 32
_QUANTILES = exp.Median, exp.PercentileCont, exp.PercentileDisc, exp.Quantile
_SUPPORTED = exp.Count, exp.CountIf, exp.Sum, exp.Avg, *_QUANTILES
_SHARE = re.compile(r"0?\.\d{1,4}0*|[01](\.0*)?")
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

Numbers = NDArray[np.float64]


@dataclass(frozen=True)
class Aggregate:
    #: The places of the totals that it needs: figures, or below 0 quantiles, from the end.
    places: list[int]
    value: Callable[..., Numbers] = np.asarray
    is_count: bool = False
    #: What its value may be off by, whatever the noise.
    blur: float = 0


class Aggregates:
    """`bounds` is None for exact totals."""

    def __init__(self, statement: Statement, bounds: Mapping[str, Bound] | None) -> None:
        self.statement, self.bounds, nodes = statement, bounds, statement.aggregates
        if len(nodes) > MAX_AGGREGATES:
            problem = f"is past the limit of {MAX_AGGREGATES} aggregates"
            raise refusal(nodes[-1], problem, "Ask for some in another query.")
        self.figures = [Figure(statement.outer, distinct=True, shown="never")]
        self.quantiles: list[Quantile] = []
        #: Each result that lacks a bound, its argument, and whether the bound is that of one value.
        self.missing: list[tuple[str, Node, bool]] = []
        self._unused = {name.lower(): name for name in bounds or ()}
        self.each = [self._aggregate(place, node) for place, node in enumerate(nodes)]
        for name in self._unused.values():
            problem = "which is no sum, count of rows, average or quantile of the result"
            hint = f"Its columns are {listed([*map(quoted, statement.names)])}. AS names one."
            raise bad_query(f"⟦bound⟧ names {quoted(name)}, {problem}", hint)

    def _add(self, figure: Figure, value: Node | None, title: str = "") -> int:
        source = self.statement.outer if value is None else owner_of(value, self.statement.outer)
        figure = replace(figure, source=source, value=value, title=title)
        if figure not in self.figures:
            self.figures.append(figure)
        place = self.figures.index(figure)
        if figure.shown == "whole":
            self.figures[place] = replace(self.figures[place], shown="whole")
        return place

    def _aggregate(self, place: int, node: Node) -> Aggregate:
        call = node.this if isinstance(node, exp.Filter) else node
        argument, test = call.this, None if call is node else node.expression.this
        if argument is not None and argument.find(exp.AggFunc):
            hint = "Work it out in a sub-query on one table."
            raise refusal(node, "has an aggregate inside", hint)
        if isinstance(argument, exp.Distinct) and isinstance(call, exp.Count):
            return self._identifiers(node, argument.expressions[0].unnest(), test)
        if isinstance(argument, exp.Distinct | exp.Order) or not isinstance(call, _SUPPORTED):
            hint = "There are COUNT, COUNT(DISTINCT identifier), SUM, AVG, MEDIAN and quantiles."
            raise refusal(node, "is not supported over both tables", hint)
        is_bare = argument is None or argument.is_star
        if call.expressions or (is_bare and not isinstance(call, exp.Count)):
            raise refusal(node, "must have one value to work on", "Name one, or use COUNT(*).")
        if is_bare:
            argument = None
        elif isinstance(call, exp.CountIf):
            argument = _when(argument)
        if test is not None:
            argument = _when(test, then=argument)
        is_count = isinstance(call, exp.Count | exp.CountIf)
        name, bound = self._bound(place, argument, is_count)
        if is_count:
            return self._rows(node, argument and _known(argument), name, bound)
        assert argument is not None
        if self.bounds is None:
            return self._exact(call, argument, name)
        if bound is None:
            self.missing.append((name, argument, not isinstance(call, exp.Sum)))
        return self._noisy(call, argument, name, bound or Bound(0, 1))

    def _rows(self, node: Node, counted: Node | None, name: str, bound: Bound | None) -> Aggregate:
        if bound and not 1 <= bound.high <= 10**DIGITS:
            hint = f"Give the most rows that one identifier adds, from 1 to {10**DIGITS:,}."
            raise refusal(node, f"counts rows, and cannot have the bound {bound}", hint)
        per_row = self.bounds is not None and bound is None
        figure = Figure(None, bound=(0, int(bound.high) if bound else 1), per_row=per_row)
        return Aggregate([self._add(figure, counted, name)], is_count=True)

    def _identifiers(self, node: Node, argument: Node, test: Node | None) -> Aggregate:
        statement, tests = self.statement, [test] if test else []
        cases = argument.args["ifs"] if isinstance(argument, exp.Case) and not argument.this else []
        if len(cases) == 1 and isinstance(argument.args.get("default"), exp.Null | None):
            argument, tests = cases[0].args["true"].unnest(), [*tests, cases[0].this]
        role = next((r for r, source in statement.sources.items() if source.key == argument), None)
        if role is None:
            raise refusal(
                node,
                "counts something else than the identifier of the join",
                "Put it in GROUP BY, or count it for each identifier in a sub-query on its table.",
            )
        # A noisy query leaves out the rows that have no identifier.
        is_sure = role == statement.outer and self.bounds is not None
        if not (is_sure or statement.kind in ("inner", "semi")):
            tests.append(argument.is_(exp.null()).not_())
        place = self._add(Figure(None, distinct=True), _when(*tests) if tests else None)
        return Aggregate([place], is_count=True)

    def _bound(self, place: int, argument: Node | None, is_count: bool) -> tuple[str, Bound | None]:
        """By the name of a result in which it alone needs a bound, or else of its column."""
        statement, names = self.statement, list[str]()
        for name, result in zip(statement.names, statement.result.expressions, strict=True):
            used = aggregates_in(result)
            others = [statement.aggregates[at] for at in used if at != place]
            if place in used and isinstance(result, exp.Column):
                names.insert(0, name)
            elif place in used and not is_count and all(call.find(exp.Count) for call in others):
                names.append(name)
        names.append(text(statement.aggregates[place]).replace('"', ""))
        # A sum's bound is no range of one value, so a result's own bound is not lent to another.
        taken = set(map(str.lower, statement.names))
        if isinstance(argument, exp.Column) and not is_count and argument.name not in taken:
            names.insert(len(names) - 1, argument.name)
        bounds = {name.lower(): bound for name, bound in (self.bounds or {}).items()}
        for name in names:
            if name.lower() in bounds:
                self._unused.pop(name.lower(), None)
                return name, bounds[name.lower()]
        return next(filter(str.isidentifier, names), names[0]), None

    def _exact(self, call: Node, argument: Node, name: str) -> Aggregate:
        shown: Any = "whole" if isinstance(call, exp.Avg) else "nonzero"
        count = self._add(Figure(None, shown=shown), _known(argument), name)
        if isinstance(call, _QUANTILES):
            owners = {self.figures[at].source for at in [count, *(q.count for q in self.quantiles)]}
            allowed = ROLES if self.statement.kind == "inner" else [self.statement.outer]
            if not any(owners == {role} for role in allowed):
                raise refusal(
                    call,
                    "cannot be exact here",
                    "A query's exact quantiles take values of one party, which in a LEFT JOIN is "
                    "the left one. Use a plain JOIN, or a query of its own.",
                )
            self.quantiles.insert(0, Quantile(argument, count, *_share(call)))
            return Aggregate([-len(self.quantiles), count], _unless_empty)
        total = self._add(Figure(None, DECIMAL), argument, text(argument))
        return Aggregate([total, count], _mean if isinstance(call, exp.Avg) else _unless_empty)

    def _noisy(self, call: Node, argument: Node, name: str, bound: Bound) -> Aggregate:
        if isinstance(call, exp.Sum):
            return Aggregate([self._add(Figure.bounded(None, bound), argument, name)])
        (low, high), counts, value = bound, Figure(None, per_row=True), exp.paren(argument)
        if isinstance(call, exp.Avg):  # from the middle of the range, which halves the noise
            figure = Figure.bounded(None, Bound((low - high) / 2, (high - low) / 2), per_row=True)
            total = self._add(figure, value - (low + high) / 2, name)
            return Aggregate([total, self._add(counts, _known(argument))], partial(_average, bound))
        edges, places = np.linspace(low, high, RANGES + 1).tolist(), []
        for at in range(RANGES):
            tests = [value >= edges[at]] * (at > 0) + [value < edges[at + 1]] * (at + 1 < RANGES)
            places.append(self._add(replace(counts, part=f"{text(value)} {bound}"), _when(*tests)))
        share = float(_share(call)[0])
        return Aggregate(places, partial(_quantile, bound, share), blur=(high - low) / RANGES)


def _when(*tests: Node, then: Node | None = None) -> Node:
    """1, or another value, where all the tests hold, and NULL elsewhere."""
    return exp.case().when(exp.and_(*tests), then.copy() if then else exp.Literal.number(1))


def _known(value: Node) -> Node:
    return _when(exp.paren(value).is_(exp.null()).not_())


def _share(call: Node) -> tuple[Fraction, bool]:
    """The share of the values that lies below, and whether the quantile is one of them."""
    if isinstance(call, exp.Median):
        return Fraction(1, 2), False
    given = call.args.get("quantile") or call.expression
    if not (isinstance(given, exp.Literal) and _SHARE.fullmatch(given.name)):
        hint = "Give one number from 0 to 1, of four decimals at most."
        raise refusal(call, "has no plain share", hint)
    return Fraction(given.name), not isinstance(call, exp.PercentileCont)


def _unless_empty(value: Numbers, count: Numbers) -> Numbers:
    return np.where(count > 0, value, np.nan)


def _mean(total: Numbers, count: Numbers) -> Numbers:
    return total / _unless_empty(count, count)


def _average(bound: Bound, total: Numbers, count: Numbers) -> Numbers:
    return np.asarray((sum(bound) / 2 + total / np.maximum(count, 1)).clip(*bound))


def _quantile(bound: Bound, share: float, *counts: Numbers) -> Numbers:
    """Each range counts for the part of it that lies below, as if its values were spread evenly."""
    upto = np.cumsum([np.zeros_like(counts[0]), *counts], axis=0)
    ends = np.sort([upto[:-1], upto[1:]], axis=0)
    below = ((share * upto[-1] - ends[0]) / np.maximum(ends[1] - ends[0], 1e-9)).clip(0, 1)
    return np.asarray(bound.low + (bound.high - bound.low) * below.mean(axis=0))


class OpenedTotals:
    """Each receiver works the result out alone."""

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
