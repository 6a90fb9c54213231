"""Comparing, choosing, and working on bits, element by element."""

from functools import partial

from gcmpc.circuit import limits
from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.compile.netlist import ZERO, resized
from gcmpc.circuit.language import floats, value
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, NumberType
from gcmpc.circuit.language.value import Value, aligned, commuted, computed, integer, keep_bit
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import logic


def alike(*values: Value) -> list[Value]:
    """Values of which one is a `Float` or `Bytes`, all in one such type. 0 goes with any bytes."""
    if floats.among(*values):
        return floats.alike(*values)
    types = list(dict.fromkeys(v.type for v in values if v.type.is_coded or v.low or v.high))
    if len(types) > 1:
        raise mistake(
            f"{types[0]} and {types[1]} do not go together",
            "Give both one type. x + bytes(4) pads bytes, and x.wrap(Bytes(4)) converts a number.",
        )
    return [value.with_type(types[0]) for value in values]


def less(a: Value, b: Value) -> Value:
    if a.type.is_coded or b.type.is_coded:
        return floats.less(a, b) if floats.among(a, b) else less(*map(Value.raw, alike(a, b)))
    a, b = aligned(a, b)
    return computed(logic.less, (a, b), int(a.high < b.low), int(a.low < b.high)).with_type(Bit)


def at_most(a: Value, b: Value) -> Value:
    return xor(floats.less(a, b), floats.equal(a, b)) if floats.among(a, b) else invert(less(b, a))


def equal(a: Value, b: Value) -> Value:
    if a.type.is_coded or b.type.is_coded:
        return floats.equal(a, b) if floats.among(a, b) else equal(*map(Value.raw, alike(a, b)))
    a, b = commuted(*aligned(a, b))
    return computed(logic.equal, (a, b), 0, int(a.low <= b.high and b.low <= a.high)).with_type(Bit)


def truth(a: Value) -> Value:
    return a if a.type is Bit else invert(equal(a, integer(a.graph, 0)))


def select(condition: Value, yes: Value, no: Value) -> Value:
    if yes.type.is_coded or no.type.is_coded:
        yes, no = alike(yes, no)
        return select(condition, yes.raw(), no.raw()).with_type(yes.type)
    yes, no = aligned(yes, no)
    low, high = min(yes.low, no.low), max(yes.high, no.high)
    chosen = computed(logic.select, (truth(condition), yes, no), low, high, yes.fraction)
    return keep_bit(chosen, yes, no)


def order(a: Value, b: Value) -> tuple[Value, Value]:
    """The smaller and the larger. If either is NaN, both are."""
    if a.type.is_coded or b.type.is_coded:
        a, b = alike(a, b)
        rises = less(a, b)
        if not floats.among(a):
            return select(rises, a, b), select(rises, b, a)
        nan = floats.is_nan(a)
        return select(or_(rises, nan), a, b), select(or_(less(b, a), nan), a, b)
    a, b = commuted(*aligned(a, b))
    smaller, larger = value.apply(logic.order, a, b)
    return (
        keep_bit(a.derive(smaller, min(a.low, b.low), min(a.high, b.high), a.fraction), a, b),
        keep_bit(a.derive(larger, max(a.low, b.low), max(a.high, b.high), a.fraction), a, b),
    )


def invert(a: Value) -> Value:
    if isinstance(a.type, Bytes):
        return reinterpret(invert(a.raw()), a.type)
    require_integer(a, "~")
    if a.type is Bit:
        negation = a.bundle.with_bits((a.bits[0] ^ 1, ZERO))
        return a.derive(negation, 1 - a.high, 1 - a.low).with_type(Bit)
    return a.derive(a.bundle.with_bits([bit ^ 1 for bit in a.bits]), ~a.high, ~a.low)


def _bitwise(recipe: Recipe, symbol: str, a: Value, b: Value) -> Value:
    if isinstance(a.type, Bytes) or isinstance(b.type, Bytes):
        a, b = alike(a, b)
        return _bitwise(recipe, symbol, a.raw(), b.raw()).with_type(a.type)
    require_integer(a, symbol)
    require_integer(b, symbol)
    size = 1 << (max(len(a.bits), len(b.bits)) - 1)
    low, high = -size if min(a.low, b.low) < 0 else 0, size - 1
    if symbol == "&" and (caps := [operand.high for operand in (a, b) if operand.low >= 0]):
        low, high = 0, min(caps)
    return keep_bit(computed(recipe, commuted(a, b), low, high), a, b)


and_ = partial(_bitwise, logic.and_, "&")
or_ = partial(_bitwise, logic.or_, "|")
xor = partial(_bitwise, logic.xor, "^")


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
    require_integer(count, f"the count of {symbol}")
    if count.low < 0:
        hint = "Use a UInt, or gcmpc.maximum(count, 0)."
        raise mistake(f"the count of {symbol} can be negative", hint)
    return count.low == count.high and not count.shape


def require_integer(a: Value, operation: str) -> None:
    if isinstance(a.number().type, Fixed):
        raise mistake(
            f"{operation} needs an integer, and this is {a.type}",
            f"math.floor(x) is its whole part, and x.reinterpret(Int({a.type.bits})) its bits.",
        )


def wrap(a: Value, target: NumberType) -> Value:
    """Round down to the target's fraction, and keep the low bits."""
    if isinstance(target, Float):
        return floats.convert(a, target)
    if isinstance(target, Bytes) and isinstance(a.type, Bytes) and a.type != target:
        hint = "Pad with x + bytes(4), and cut with gcmpc.from_bytes(x.to_bytes()[..., :4])."
        raise mistake(f"{a.type} can become {target} at either end", hint)
    if isinstance(target, Bytes) and not isinstance(a.type, Bytes):
        require_integer(a, f"{target}")
    if a.type.is_coded:
        a = floats.exact(a).raw()
    if a.public is not None and (dropped := a.type.fraction - target.fraction) > 0:
        value.warn_of_zeros(a.public, a.public.astype(object) >> dropped, target)
    return reinterpret(a.rescaled(target.fraction) if a.fraction or target.fraction else a, target)


def reinterpret(a: Value, target: NumberType) -> Value:
    """The stored integer's low bits, read as the target type."""
    if a.high <= target.high and target.low <= a.low:
        return a.with_type(target)
    return value.of_type(a.graph, a.bundle.with_bits(resized(a.bits, target.bits)), target)


def bit(a: Value, place: int) -> Value:
    return a.from_bits([a.bits[min(place, len(a.bits) - 1)]], Bit)


def join_bytes(*parts: Value) -> Value:
    """The strings one after another."""
    if not all(isinstance(part.type, Bytes) for part in parts):
        listed = " and ".join(str(part.type) for part in parts)
        raise mistake(f"+ cannot join {listed}", "x.wrap(Bytes(4)) has an integer's bytes.")
    widths = tuple(part.type.bits for part in parts)
    return value.on_codes(logic.abut, parts, Bytes(sum(widths) // 8), widths)[0]
