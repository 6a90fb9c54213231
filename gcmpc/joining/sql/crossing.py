"""The conditions and the arithmetic that read both parties' rows, as a circuit.

A *term* is a largest part that reads one party's row, which that party works out by itself. Every
value is a whole number of some public unit, with a bit that says NULL.
"""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial, reduce
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from sqlglot import exp

from gcmpc.circuit import Bit, Circuit, Int, Secret, UInt, broadcast_to, concatenate, where
from gcmpc.joining import forms
from gcmpc.joining.forms import AMOUNT_BITS, LIMB_BITS, MILLIONTH, Form, Words
from gcmpc.joining.plan import Figure, TotalsPlan
from gcmpc.joining.sql.own_rows import MICROSECONDS_A_DAY, OwnPart, SqlColumn, Type, evaluate
from gcmpc.joining.sql.statement import FOUND, Statement, owner_of, roles_in
from gcmpc.joining.sql.syntax import Node, check_tree, conjuncts, refusal, text
from gcmpc.matching.buckets import digests
from gcmpc.mpc import SharingCircuit
from gcmpc.mpc.ring import Bits
from gcmpc.progress import notices
from gcmpc.roles import ROLES, Role, other

#: Besides the types: a double's place among all doubles, and a time's place among the days.
Encoding: TypeAlias = Type | Literal["order", "day"]

_MICROSECOND = Fraction(1, MICROSECONDS_A_DAY)
_DAYS_BEFORE_1970, _DAY_BITS = 719_162, 22
_MAX_PRODUCT_BITS = 512
#: The widths of the words, of which the lowest is first, and their unit.
_ENCODINGS: dict[Encoding, tuple[tuple[int, ...], Fraction]] = {
    "number": ((64,), MILLIONTH),
    "order": ((64,), Fraction(1)),
    "date": ((_DAY_BITS,), Fraction(1)),
    "day": ((_DAY_BITS + 1,), Fraction(1)),
    "timestamp": ((59,), _MICROSECOND),
    "interval": ((64,), _MICROSECOND),
    "text": ((64, 16), Fraction(1)),  # a hash
    "truth": ((1,), Fraction(1)),
}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    exp.EQ: operator.eq,
    exp.NEQ: operator.ne,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_OTHERS = (
    "NullSafeEQ NullSafeNEQ Case Coalesce Least Greatest Add Sub Mul Div Neg Abs Cast And Or Not Is"
)
_SUPPORTED = (*_COMPARISONS, *(getattr(exp, name) for name in _OTHERS.split()))
#: By the types of its two parts, the type of a sum, and that of a difference.
_SUMS: dict[tuple[Type, Type], tuple[Type | None, Type | None]] = {
    ("number", "number"): ("number", "number"),
    ("date", "number"): ("date", "date"),
    ("number", "date"): ("date", None),
    ("date", "date"): (None, "number"),
    ("timestamp", "timestamp"): (None, "interval"),
    ("timestamp", "interval"): ("timestamp", "timestamp"),
    ("interval", "interval"): ("interval", "interval"),
}
_COMMON: dict[frozenset[Type], Type] = {
    frozenset({"date", "timestamp"}): "timestamp",
    frozenset({"truth", "number"}): "number",
}
_HINT = (
    "Across the parties there are comparisons, +, -, *, division by a constant, ABS, LEAST, "
    "GREATEST, COALESCE and CASE. Apply all else to one party's columns, and write x / y > 2 as "
    "x > 2 * y."
)
_unsupported = partial(
    refusal, problem="reads both parties' rows, and is not supported there", hint=_HINT
)


@dataclass(frozen=True)
class SqlValue:
    #: None for a plain NULL, which fits any.
    type: Type | None
    number: Secret
    unit: Fraction
    #: It is NULL if any of these is set. Kept apart, each party's can be joined once for all pairs.
    nulls: tuple[Secret, ...]

    @property
    def null(self) -> Secret:
        return reduce(operator.or_, self.nulls)

    @property
    def is_true(self) -> Secret:
        return (self.number != 0) & ~self.null

    @property
    def is_false(self) -> Secret:
        return (self.number == 0) & ~self.null


def _rewritten(node: Node) -> Node:
    """With fewer kinds of parts. Each comparison then has its two sides next to each other."""
    this, parts = node.this, node.args
    if isinstance(node, exp.Between):
        return exp.and_(this >= parts["low"], this <= parts["high"])
    if isinstance(node, exp.In):
        return exp.or_(*map(this.eq, node.expressions))
    if isinstance(node, exp.Nullif):
        return exp.case().when(this.eq(node.expression), exp.null()).else_(this)
    if isinstance(node, exp.DateDiff) and node.text("unit").upper() in ("DAY", "DAYS"):
        return exp.cast(this, "DATE") - exp.cast(node.expression, "DATE")
    if isinstance(node, exp.If):
        return exp.case().when(this, parts["true"]).else_(parts.get("false") or exp.null())
    if isinstance(node, exp.Case) and this:
        for case in parts["ifs"]:
            case.set("this", this.eq(case.this))
        node.set("this", None)
    return node


def _operands(node: Node) -> Iterator[Node]:
    for part in node.iter_expressions():
        if isinstance(node, exp.Case) and part.arg_key == "ifs":
            yield from part.iter_expressions()
        elif not isinstance(part, exp.DataType | exp.Var):
            yield part


class Crossing:
    def __init__(self, statement: Statement, figures: Sequence[Figure]) -> None:
        self.terms: dict[Role, list[Node]] = {role: [] for role in ROLES}
        values = {at: figure.value for at, figure in enumerate(figures) if not figure.source}
        # Such a value is added up inside the circuit, where no flag can drop it.
        kept = statement.sources[other(statement.outer)].kept if values else []
        self._on = [self._simplified(node) for node in statement.on]
        self._where = [self._simplified(node) for node in statement.where + kept]
        self._values = {at: self._simplified(node) for at, node in values.items()}
        self.is_needed = bool(self._on or self._where or values) or statement.kind == "mark"
        #: Once it is compiled: the names of each term's words in each encoding that it needs, of
        #: which the first says NULL. And by figure, its value's unit and bits.
        self.words: dict[tuple[Node, Encoding], dict[str, int]] = {}
        self.sizes: dict[int, tuple[Fraction, int]] = {}

    def _simplified(self, node: Node) -> Node:
        """It notes the terms, and refuses what no types of theirs would allow."""
        node = node.unnest().copy()
        if (owner := owner_of(node)) and node not in self.terms[owner]:
            self.terms[owner].append(node)
        if owner or not roles_in(node) or node == FOUND:
            return node
        node = _rewritten(node)
        divides = isinstance(node, exp.Div) and roles_in(node.expression)
        if divides or not isinstance(node, _SUPPORTED):
            raise _unsupported(node)
        for part in list(_operands(node)):
            part.replace(self._simplified(part))
        check_tree(node)  # each BETWEEN, IN and NULLIF repeats what stands in it
        return node

    def compile(self, types: Mapping[Node, Type]) -> None:
        """A trial, which finds the words that each party must bring."""
        self.types, c = types, Circuit()
        word = cache(lambda name, bits: c.input(name, UInt(bits), "a"))
        compiler = _Compiler(self, c, word, c.input("found", Bit, "a"))
        compiler.holds([*self._on, *self._where], c.constant(True))
        for at, node in self._values.items():
            value = compiler.number(node)
            self.sizes[at] = value.unit, value.number.type.bits

    def widths(self, role: Role) -> dict[str, int]:
        """The first says whether a slot has a row."""
        widths = {f"{role} used": 1} if self.is_needed else {}
        own = (words for (node, _), words in self.words.items() if owner_of(node) == role)
        return reduce(operator.or_, own, widths)

    def in_its_form(self, at: int, figure: Figure, *, noisy: bool) -> Figure:
        """The figure in a form that its value reaches by shifts alone."""
        unit, bits = self.sizes[at]
        if not noisy:
            radix = tuple(1 << place for place in range(0, bits, LIMB_BITS))
            return replace(figure, form=Form(radix, unit))
        coarser = unit * 2 ** max(math.ceil(math.log2(figure.form.unit / unit)), 0)
        low, high = (end * figure.form.unit / coarser for end in figure.bound)
        return replace(figure, form=Form(unit=coarser), bound=(math.floor(low), math.ceil(high)))

    def encode(self, own: OwnPart, *, noisy: bool) -> Iterator[tuple[str, NDArray[Any]]]:
        """This party's words, each for all its rows."""
        yield f"{own.source.role} used", np.ones(len(own.rows.ids), bool)
        for (node, encoding), names in self.words.items():
            if owner_of(node) != own.source.role:
                continue
            numbers, unfit = _encoded(own.columns[node], encoding, noisy)
            if count := np.count_nonzero(unfit):
                if not noisy and encoding == "number":
                    raise forms.not_millionths(text(node))
                if not noisy:
                    hint = "Leave those rows out with WHERE."
                    raise refusal(node, "is not between the years 1 and 9999", hint)
                notices.warning(f"`{text(node)}` is out of range in {count:,} rows, and so NULL.")
            yield from zip(names, [own.columns[node].nulls | unfit, *numbers], strict=True)

    def circuit(self, plan: TotalsPlan, bins: int) -> SharingCircuit:
        """Shares of which slots pair up, and of each figure's values, as (slots, slots, bins)."""
        c, owner, helper = SharingCircuit(), plan.owner, plan.helper
        shape = plan.slots(owner)[0], plan.slots(helper)[0], bins
        mine, theirs = (shape[0], 1, bins), (1, shape[1] + (plan.kind == "left"), bins)
        words = {n: c.input(n, UInt(bits), owner.role, mine) for n, bits in owner.terms.items()}
        words |= {n: c.enter(n, bits, theirs, bitwise=True) for n, bits in helper.terms.items()}
        real = words | {name: words[name][:, : shape[1]] for name in helper.terms}
        matched = c.enter("matched", 1, (bins,), bitwise=True) & real[f"{helper.role} used"]
        on = _Compiler(self, c, lambda name, _: real[name], matched).holds(self._on, matched.bit(0))
        found = (on := broadcast_to(on, shape)).any(axis=1, keepdims=True)
        left, every = concatenate([on, ~found], axis=1), c.constant(True)
        pairs = {"inner": on, "left": left, "semi": found, "anti": ~found, "mark": every}[plan.kind]
        compiler = _Compiler(self, c, lambda name, _: words[name], found)
        pairs = compiler.holds(self._where, pairs, words[f"{owner.role} used"].bit(0))
        c.leave("pairs", pairs, 1, bitwise=True)
        for at, node in self._values.items():
            figure, value = plan.figures[at], compiler.number(node)
            number, counts = value.number, pairs & ~value.null
            if figure.distinct:
                c.leave(f"figure {at}", counts, 1, bitwise=True)
                continue
            if plan.release:
                ends = figure.bound if figure.per_row else (-1 << AMOUNT_BITS, 1 << AMOUNT_BITS)
                number = (number >> int(figure.form.unit / value.unit).bit_length() - 1).clip(*ends)
            number = where(counts, number, 0)
            if not plan.flags_values:  # then a slot's rows all go to one group
                number = number.sum(axis=1, keepdims=True)
            c.leave(f"figure {at}", figure.form.limbs(number), 64)
        return c


def _encoded(column: SqlColumn, encoding: Encoding, noisy: bool) -> tuple[list[Words], Bits]:
    """The words, and the rows whose values they cannot hold."""
    values, unfit = column.values, np.zeros(len(column.values), bool)
    if encoding == "text":
        low, high = digests(b"", values.tolist()).T
        return [low, high & np.uint64(0xFFFF)], unfit
    if encoding == "number":
        numbers, unfit = forms.millionths(column.numbers())
        unfit = np.abs(values) >= 9e12 if noisy else unfit
    elif encoding == "order":  # a double's bits are in its order, but for the negative ones
        numbers = values.view(np.int64)
        numbers = np.where(numbers < 0, ~numbers, numbers | np.int64(-(2**63)))
    elif column.type in ("date", "timestamp"):
        days, time = np.divmod(values, MICROSECONDS_A_DAY)
        days += _DAYS_BEFORE_1970
        unfit = (days < 0) | (days >= 1 << _DAY_BITS)
        moments = days * MICROSECONDS_A_DAY + time
        encoded = {"date": days, "day": 2 * days + (time > 0), "timestamp": moments}
        numbers = np.where(unfit, 0, encoded[encoding])
    else:
        numbers = values.astype(np.int64)
    return [numbers.view(np.uint64)], unfit


@dataclass
class _Compiler:
    crossing: Crossing
    c: Circuit
    #: A term's word, by its name and its width.
    word: Callable[[str, int], Secret]
    found: Secret

    def holds(self, conditions: Sequence[Node], *given: Secret) -> Secret:
        """Bits of one shape are joined first, so that fewer gates are spent on each pair."""
        bits, by_shape = list(given), dict[tuple[int, ...], Secret]()
        for value in (self.number(part) for node in conditions for part in conjuncts(node)):
            bits += [value.number != 0, *(~null for null in value.nulls)]
        for bit in bits:
            by_shape[bit.shape] = bit & by_shape.get(bit.shape, True)
        return reduce(operator.and_, (by_shape[s] for s in sorted(by_shape, key=math.prod)))

    def number(self, node: Node) -> SqlValue:
        value = self.value(node)
        if value.type not in ("number", "truth", None):
            raise refusal(node, f"is a {value.type}, and no number or condition", _HINT)
        return value

    def value(self, node: Node) -> SqlValue:
        if node == FOUND:
            return self._truth(self.found)
        if owner_of(node):
            return self._term(node, self.crossing.types[node])
        if not roles_in(node):
            return self._constant(node)
        if type(node) in _COMPARISONS or isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
            return self._comparison(node)
        if isinstance(node, exp.Case):
            result = self.value(node.args.get("default") or exp.null())
            for case in reversed(node.args["ifs"]):
                holds = self.number(case.this).is_true
                result = self._chosen(node, holds, self.value(case.args["true"]), result)
            return result
        if isinstance(node, exp.Coalesce | exp.Least | exp.Greatest):
            return reduce(lambda x, y: self._first(node, x, y), map(self.value, _operands(node)))
        if isinstance(node, exp.Add | exp.Sub):
            return _sum(node, self.value(node.this), self.value(node.expression))
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            return self._truth(self.value(node.this).null)
        return self._of_numbers(node)

    def _of_numbers(self, node: Node) -> SqlValue:
        x, *others = map(self.number, _operands(node))
        y = others[0] if others else x
        if isinstance(node, exp.And | exp.Or):
            is_and = isinstance(node, exp.And)
            is_true = x.is_true & y.is_true if is_and else x.is_true | y.is_true
            is_false = x.is_false | y.is_false if is_and else x.is_false & y.is_false
            return self._truth(is_true, ~is_true & ~is_false)
        if isinstance(node, exp.Not):
            return self._truth(x.is_false, *x.nulls)
        if isinstance(node, exp.Is):
            return self._truth(x.is_true if node.expression.this else x.is_false)
        if isinstance(node, exp.Neg | exp.Abs):
            return replace(x, number=-x.number if isinstance(node, exp.Neg) else abs(x.number))
        if isinstance(node, exp.Mul):
            if x.number.type.bits + y.number.type.bits > _MAX_PRODUCT_BITS:
                raise refusal(node, "has too many factors", "Multiply each party's own first.")
            return SqlValue("number", x.number * y.number, x.unit * y.unit, x.nulls + y.nulls)
        if isinstance(node, exp.Div):
            if divisor := self._fraction(evaluate(node.expression)):
                number = x.number if divisor > 0 else -x.number
                return SqlValue("number", number, x.unit / abs(divisor), x.nulls)
        elif isinstance(node, exp.Cast):
            is_whole = node.to.is_type(*exp.DataType.INTEGER_TYPES) and x.unit.denominator == 1
            if is_whole or node.to.is_type("DOUBLE"):
                return replace(x, type="number")
        raise _unsupported(node)

    def _truth(self, is_true: Secret, *nulls: Secret) -> SqlValue:
        return SqlValue("truth", is_true, Fraction(1), nulls or (self.c.constant(False),))

    def _term(self, node: Node, encoding: Encoding) -> SqlValue:
        (widths, unit), known = _ENCODINGS[encoding], self.crossing.words
        names = {f"term {len(known)} {at}": bits for at, bits in enumerate((1, *widths))}
        words = [self.word(*each) for each in known.setdefault((node, encoding), names).items()]
        null, number, *higher = words
        for word in higher:
            number |= word << 64
        if encoding in ("number", "interval"):
            number = number.reinterpret(Int(64))
        return SqlValue(self.crossing.types[node], number, unit, (null.bit(0),))

    def _constant(self, node: Node) -> SqlValue:
        column, zero = evaluate(node), self.c.constant(False)
        if column.nulls[0] and column.type == "interval":
            raise refusal(node, "has months, which differ in length", "Add it to one party's date.")
        if column.nulls[0]:
            return SqlValue(None, zero, Fraction(1), (~zero,))
        if column.type == "text":
            low, high = (int(word[0]) for word in _encoded(column, "text", noisy=False)[0])
            number = Fraction(low + (high << 64))
        elif column.type == "number" and not math.isfinite(column.values[0]):
            raise refusal(node, "is infinite", _HINT)
        else:
            number = self._fraction(column)
        unit = Fraction(1, number.denominator)
        return SqlValue(column.type, self.c.constant(number.numerator), unit, (zero,))

    def _fraction(self, column: SqlColumn) -> Fraction:
        if column.type in ("number", "truth"):
            return Fraction(repr(float(column.values[0])))
        start = 0 if column.type == "interval" else _DAYS_BEFORE_1970
        return start + int(column.values[0]) * _MICROSECOND

    def _comparison(self, node: Node) -> SqlValue:
        sides = node.this, node.expression
        in_order = isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE)
        types = {self.crossing.types[side] if owner_of(side) else None for side in sides}
        if types in ({"number"}, {"date", "timestamp"}):  # exactly as DuckDB would, in fewer bits
            x, y = (self._term(side, "order" if types == {"number"} else "day") for side in sides)
        else:
            x, y = _alike(node, self.value(sides[0]), self.value(sides[1]), in_order)
        if isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
            same = (x.number == y.number) & ~x.null & ~y.null | x.null & y.null
            return self._truth(same if isinstance(node, exp.NullSafeEQ) else ~same)
        return self._truth(_COMPARISONS[type(node)](x.number, y.number), *x.nulls, *y.nulls)

    def _chosen(self, node: Node, condition: Secret, x: SqlValue, y: SqlValue) -> SqlValue:
        x, y = _alike(node, x, y)
        null = where(condition, x.null, y.null).bit(0)
        return replace(x, number=where(condition, x.number, y.number), nulls=(null,))

    def _first(self, node: Node, x: SqlValue, y: SqlValue) -> SqlValue:
        """The first that is not NULL, or of two such the lesser or the greater."""
        if isinstance(node, exp.Coalesce):
            return self._chosen(node, x.null, y, x)
        x, y = _alike(node, x, y, in_order=True)
        y_wins = y.number < x.number if isinstance(node, exp.Least) else y.number > x.number
        return self._chosen(node, x.null | y_wins & ~y.null, y, x)


def _sum(node: Node, x: SqlValue, y: SqlValue) -> SqlValue:
    subtracts, types = isinstance(node, exp.Sub), [v.type or "number" for v in (x, y)]
    if {"timestamp", "interval"} & set(types):
        types = ["timestamp" if type == "date" else type for type in types]
    x, y = _as_type(node, _SUMS.get((types[0], types[1]), (None, None))[subtracts], x, y)
    number = x.number - y.number if subtracts else x.number + y.number
    return replace(x, number=number, nulls=x.nulls + y.nulls)


def _alike(node: Node, x: SqlValue, y: SqlValue, in_order: bool = False) -> list[SqlValue]:
    types = frozenset(value.type for value in (x, y) if value.type)
    if in_order and types == {"text"}:
        raise refusal(node, "puts two parties' texts in order", "Only = and <> compare them.")
    return _as_type(node, _COMMON.get(types) if len(types) > 1 else x.type or y.type, x, y)


def _as_type(node: Node, type: Type | None, x: SqlValue, y: SqlValue) -> list[SqlValue]:
    """Both in one unit."""
    if type is None and (x.type or y.type):
        raise refusal(node, f"has a {x.type} beside a {y.type}", "Cast one to the other's type.")
    unit = x.unit / (x.unit / y.unit).numerator
    return [SqlValue(type, v.number * int(v.unit / unit), unit, v.nulls) for v in (x, y)]
