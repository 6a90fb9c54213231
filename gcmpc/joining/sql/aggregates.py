"""Each aggregate of a query as figures, which are sums, and its value from their totals."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.disclosure.bounds import DIGITS, Bound
from gcmpc.errors import listed, quoted
from gcmpc.joining.forms import DECIMAL
from gcmpc.joining.plan import Figure, Quantile
from gcmpc.joining.sql.statement import Statement, aggregates_in, owner_of
from gcmpc.joining.sql.syntax import Node, bad_query, refusal, text
from gcmpc.roles import ROLES

#: A noisy quantile comes from so many equal ranges of its bound.
RANGES = 32
MAX_AGGREGATES = 32
_QUANTILES = exp.Median, exp.PercentileCont, exp.PercentileDisc, exp.Quantile
_SUPPORTED = exp.Count, exp.CountIf, exp.Sum, exp.Avg, *_QUANTILES
_SHARE = re.compile(r"0?\.\d{1,4}0*|[01](\.0*)?")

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
