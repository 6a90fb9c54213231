"""Comparing, choosing, and working on bits, element by element."""

from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.compile.netlist import ZERO
from gcmpc.circuit.language import floats, limits
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, NumberType
from gcmpc.circuit.language.value import (
    Value,
    aligned,
    apply,
    commuted,
    integer,
    keep_bit,
    of_type,
    raw,
    require_number,
    rescaled,
    shifted,
    warn_of_zeros,
)
from gcmpc.circuit.origin import mistake
from gcmpc.circuit.recipes import logic, sums, words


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


def _are_coded(a: Value, b: Value) -> bool:
    return a.type.is_coded or b.type.is_coded


def less(a: Value, b: Value) -> Value:
    if _are_coded(a, b):
        return floats.compare(a, b)[0] if floats.among(a, b) else less(*map(raw, alike(a, b)))
    a, b = aligned(a, b)
    [result] = apply(logic.less, a, b)
    return a.derive(result, int(a.high < b.low), int(a.low < b.high)).with_type(Bit)


def at_most(a: Value, b: Value) -> Value:
    return xor(*floats.compare(a, b)) if floats.among(a, b) else invert(less(b, a))


def equal(a: Value, b: Value) -> Value:
    if _are_coded(a, b):
        return floats.compare(a, b)[1] if floats.among(a, b) else equal(*map(raw, alike(a, b)))
    a, b = commuted(*aligned(a, b))
    [result] = apply(logic.equal, a, b)
    return a.derive(result, 0, int(a.low <= b.high and b.low <= a.high)).with_type(Bit)


def truth(a: Value) -> Value:
    return a if a.type is Bit else invert(equal(a, integer(a.graph, 0)))


def select(condition: Value, yes: Value, no: Value) -> Value:
    if _are_coded(yes, no):
        yes, no = alike(yes, no)
        return select(condition, raw(yes), raw(no)).with_type(yes.type)
    yes, no = aligned(yes, no)
    [chosen] = apply(logic.select, truth(condition), yes, no)
    low, high = min(yes.low, no.low), max(yes.high, no.high)
    return keep_bit(yes.derive(chosen, low, high, yes.fraction), yes, no)


def order(a: Value, b: Value) -> tuple[Value, Value]:
    """The smaller and the larger. If either is NaN, both are."""
    if _are_coded(a, b):
        a, b = alike(a, b)
        rises = less(a, b)
        if not floats.among(a):
            return select(rises, a, b), select(rises, b, a)
        nan = floats.is_nan(a)
        return select(or_(rises, nan), a, b), select(or_(less(b, a), nan), a, b)
    a, b = commuted(*aligned(a, b))
    smaller, larger = apply(logic.order, a, b)
    return (
        keep_bit(a.derive(smaller, min(a.low, b.low), min(a.high, b.high), a.fraction), a, b),
        keep_bit(a.derive(larger, max(a.low, b.low), max(a.high, b.high), a.fraction), a, b),
    )


def invert(a: Value) -> Value:
    if isinstance(a.type, Bytes):
        return reinterpret(invert(raw(a)), a.type)
    require_integer(a, "~")
    if a.type is Bit:
        return a.relisted((a.bits[0] ^ 1, ZERO), 1 - a.high, 1 - a.low).with_type(Bit)
    return a.relisted([bit ^ 1 for bit in a.bits], ~a.high, ~a.low)


def and_(a: Value, b: Value) -> Value:
    caps = [operand.high for operand in (a, b) if operand.low >= 0]
    return _bitwise(logic.and_, "&", a, b, *((0, min(caps)) if caps else _bit_range(a, b)))


def or_(a: Value, b: Value) -> Value:
    return _bitwise(logic.or_, "|", a, b, *_bit_range(a, b))


def xor(a: Value, b: Value) -> Value:
    return _bitwise(logic.xor, "^", a, b, *_bit_range(a, b))


def _bit_range(a: Value, b: Value) -> tuple[int, int]:
    size = 1 << (max(len(a.bits), len(b.bits)) - 1)
    return -size if min(a.low, b.low) < 0 else 0, size - 1


def _bitwise(recipe: Recipe, symbol: str, a: Value, b: Value, low: int, high: int) -> Value:
    if isinstance(a.type, Bytes) or isinstance(b.type, Bytes):
        a, b = alike(a, b)
        return _bitwise(recipe, symbol, raw(a), raw(b), low, high).with_type(a.type)
    require_integer(a, symbol)
    require_integer(b, symbol)
    [result] = apply(recipe, *commuted(a, b))
    return keep_bit(a.derive(result, low, high), a, b)


def shift_left(a: Value, count: Value) -> Value:
    _check_count(count, "<<")
    if count.low == count.high and not count.shape:
        return shifted(a, count.low, a.fraction)
    hint = "Narrow the count first, as in x << n.wrap(UInt(5))."
    limits.check("the width of this shift", len(a.bits) + count.high, limits.MAX_PRODUCT_BITS, hint)
    [result] = apply(logic.shift_left, a, count)
    corners = [x << n for x in (a.low, a.high) for n in (count.low, count.high)]
    return a.derive(result, min(corners), max(corners), a.fraction)


def shift_right(a: Value, count: Value) -> Value:
    _check_count(count, ">>")
    if count.low == count.high and not count.shape:
        return shifted(a, -min(count.low, len(a.bits)), a.fraction)
    [result] = apply(logic.shift_right, a, count)
    corners = [x >> n for x in (a.low, a.high) for n in (count.low, count.high)]
    return a.derive(result, min(corners), max(corners), a.fraction)


def _check_count(count: Value, symbol: str) -> None:
    require_integer(count, f"the count of {symbol}")
    if count.low < 0:
        raise mistake(
            f"the count of {symbol} can be negative",
            "Use a UInt, or gcmpc.maximum(count, 0).",
        )


def require_integer(a: Value, operation: str) -> None:
    if isinstance(require_number(a).type, Fixed):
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
    a = raw(floats.exact(a))
    if a.public is not None and (dropped := a.type.fraction - target.fraction) > 0:
        warn_of_zeros(a.public, a.public.astype(object) >> dropped, target)
    return reinterpret(rescaled(a, target.fraction) if a.fraction or target.fraction else a, target)


def reinterpret(a: Value, target: NumberType) -> Value:
    """The stored integer's low bits, read as the target type."""
    if target.low <= a.low and a.high <= target.high:
        return a.with_type(target)
    return of_type(a.graph, a.bundle.with_bits(words.resized(a.bits, target.bits)), target)


def bit(a: Value, place: int) -> Value:
    literal = a.bits[min(place, len(a.bits) - 1)]
    return of_type(a.graph, a.bundle.with_bits([literal]), Bit)


def join(bits: list[Value]) -> Value:
    """The unsigned number with these bits, the lowest first."""
    limits.check_bits(len(bits))
    [word] = apply(logic.join, *bits)
    return bits[0].derive(word, 0, (1 << len(bits)) - 1)


def join_bytes(*parts: Value) -> Value:
    """The strings one after another."""
    if not all(isinstance(part.type, Bytes) for part in parts):
        listed = " and ".join(str(part.type) for part in parts)
        raise mistake(f"+ cannot join {listed}", "x.wrap(Bytes(4)) has an integer's bytes.")
    widths = tuple(part.type.bits for part in parts)
    joined = Bytes(sum(widths) // 8)
    return of_type(parts[0].graph, apply(logic.abut, *map(raw, parts), args=(widths,))[0], joined)


def count_ones(a: Value) -> Value:
    """Of a number that is not negative."""
    [count] = apply(sums.count_ones, a)
    return a.derive(count, 0, len(a.bits) - 1)
