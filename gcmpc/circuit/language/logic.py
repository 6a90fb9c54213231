"""Comparing, choosing, and working on bits, element by element."""

from functools import partial

from gcmpc.circuit import limits
from gcmpc.circuit.compile.netlist import ZERO
from gcmpc.circuit.language import value
from gcmpc.circuit.language.conversion import alike, on_floats, reinterpret
from gcmpc.circuit.language.number_types import Bit, Bytes, NumberType
from gcmpc.circuit.language.value import Value, aligned, commuted, computed, has_float
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import floats, logic

#: Whether a < b, and whether a == b.
_compare_floats = partial(on_floats, floats.compare, gives=Bit)


def less(a: Value, b: Value) -> Value:
    if a.type.is_coded or b.type.is_coded:
        return _compare_floats(a, b)[0] if has_float(a, b) else less(*map(Value.raw, alike(a, b)))
    a, b = aligned(a, b)
    return computed(logic.less, (a, b), int(a.high < b.low), int(a.low < b.high)).with_type(Bit)


def at_most(a: Value, b: Value) -> Value:
    return xor(*_compare_floats(a, b)) if has_float(a, b) else invert(less(b, a))


def equal(a: Value, b: Value) -> Value:
    if a.type.is_coded or b.type.is_coded:
        return _compare_floats(a, b)[1] if has_float(a, b) else equal(*map(Value.raw, alike(a, b)))
    a, b = commuted(*aligned(a, b))
    return computed(logic.equal, (a, b), 0, int(a.low <= b.high and b.low <= a.high)).with_type(Bit)


def truth(a: Value) -> Value:
    return a if a.type is Bit else invert(equal(a, value.integer(a.graph, 0)))


def select(condition: Value, yes: Value, no: Value) -> Value:
    if yes.type.is_coded or no.type.is_coded:
        yes, no = alike(yes, no)
        return select(condition, yes.raw(), no.raw()).with_type(yes.type)
    yes, no = aligned(yes, no)
    low, high = min(yes.low, no.low), max(yes.high, no.high)
    chosen = computed(logic.select, (truth(condition), yes, no), low, high, yes.fraction)
    return value.keep_bit(chosen, yes, no)


def extreme(a: Value, b: Value, *, largest: bool) -> Value:
    """The larger or the smaller, which share their gates. If either is NaN, so is the result."""
    if a.type.is_coded or b.type.is_coded:
        a, b = alike(a, b)
        if has_float(a):
            [nan] = on_floats(floats.is_nan, a, gives=Bit)
            return select(or_(less(b, a) if largest else less(a, b), nan), a, b)
        return select(less(a, b), b, a) if largest else select(less(a, b), a, b)
    a, b = commuted(*aligned(a, b))
    pick, wires = max if largest else min, value.apply(logic.order, a, b)[largest]
    result = a.derive(wires, pick(a.low, b.low), pick(a.high, b.high), a.fraction)
    return value.keep_bit(result, a, b)


def ordinal(a: Value) -> Value:
    """An integer that sorts as the value does, of whatever type that is."""
    return (on_floats(floats.ordinal, a)[0] if has_float(a) else a).raw()


def invert(a: Value) -> Value:
    if isinstance(a.type, Bytes):
        return reinterpret(invert(a.raw()), a.type)
    a.require_integer("~")
    if a.type is Bit:
        negation = a.with_bits((a.bits[0] ^ 1, ZERO))
        return a.derive(negation, 1 - a.high, 1 - a.low).with_type(Bit)
    return a.derive(a.with_bits([bit ^ 1 for bit in a.bits]), ~a.high, ~a.low)


def _bitwise(symbol: str, a: Value, b: Value) -> Value:
    if isinstance(a.type, Bytes) or isinstance(b.type, Bytes):
        a, b = alike(a, b)
        return _bitwise(symbol, a.raw(), b.raw()).with_type(a.type)
    a.require_integer(symbol)
    b.require_integer(symbol)
    size = 1 << (max(len(a.bits), len(b.bits)) - 1)
    low, high = -size if min(a.low, b.low) < 0 else 0, size - 1
    if symbol == "&" and (caps := [operand.high for operand in (a, b) if operand.low >= 0]):
        low, high = 0, min(caps)
    [wires] = value.apply(logic.bitwise, *commuted(a, b), symbol=symbol)
    return value.keep_bit(a.derive(wires, low, high), a, b)


and_ = partial(_bitwise, "&")
or_ = partial(_bitwise, "|")
xor = partial(_bitwise, "^")


def shift_left(a: Value, count: Value) -> Value:
    if _is_fixed(count, "<<"):
        return a.shifted(count.low, a.fraction)
    hint = "Narrow the count first, as in x << n.wrap(UInt(5))."
    limits.check("the width of this shift", len(a.bits) + count.high, limits.MAX_PRODUCT_BITS, hint)
    corners = [x << n for x in (a.low, a.high) for n in (count.low, count.high)]
    return computed(logic.shift_left, (a, count), min(corners), max(corners), a.fraction)


def shift_right(a: Value, count: Value) -> Value:
    if _is_fixed(count, ">>"):
        return a.shifted(-min(count.low, len(a.bits)), a.fraction)
    corners = [x >> n for x in (a.low, a.high) for n in (count.low, count.high)]
    return computed(logic.shift_right, (a, count), min(corners), max(corners), a.fraction)


def _is_fixed(count: Value, symbol: str) -> bool:
    """Whether the count of a shift is one known number. A count that is none is refused."""
    count.require_integer(f"the count of {symbol}")
    if count.low < 0:
        hint = "Use a UInt, or gcmpc.maximum(count, 0)."
        raise mistake(f"the count of {symbol} can be negative", hint)
    return count.low == count.high and not count.shape


def bit(a: Value, place: int) -> Value:
    return a.from_bits([a.bits[min(place, len(a.bits) - 1)]], Bit)


def join_bytes(*parts: Value) -> Value:
    """The strings one after another."""
    if not all(isinstance(part.type, Bytes) for part in parts):
        listed = " and ".join(str(part.type) for part in parts)
        raise mistake(f"+ cannot join {listed}", "x.wrap(Bytes(4)) has an integer's bytes.")
    widths = tuple(part.type.bits for part in parts)
    return value.on_codes(logic.abut, parts, Bytes(sum(widths) // 8), widths=widths)[0]


def pieces(a: Value, each: NumberType) -> list[Value]:
    """Its bits, cut into values of a narrower type, the highest first."""
    cut = logic.in_pieces(list(a.declared().bits), each.bits)
    return [a.from_bits(bits, each) for bits in cut]
