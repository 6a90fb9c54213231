"""From one number type to another."""

import numpy as np

from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.compile.netlist import resized
from gcmpc.circuit.language.encoding import Array
from gcmpc.circuit.language.number_types import Bytes, Float, NumberType
from gcmpc.circuit.language.value import Value, apply, has_float, on_codes
from gcmpc.circuit.origin import mistake, origin
from gcmpc.circuit.recipes import floats
from gcmpc.errors import printable
from gcmpc.progress import notices


def wrap(a: Value, target: NumberType) -> Value:
    """Round down to the target's fraction, and keep the low bits."""
    if isinstance(target, Float):
        return to_float(a, target)
    if isinstance(target, Bytes) and isinstance(a.type, Bytes) and a.type != target:
        hint = "Pad with x + bytes(4), and cut with gcmpc.from_bytes(x.to_bytes()[..., :4])."
        raise mistake(f"{a.type} can become {target} at either end", hint)
    if isinstance(target, Bytes) and not isinstance(a.type, Bytes):
        a.require_integer(f"{target}")
    if a.type.is_coded:
        a = as_fixed(a).raw()
    if a.public is not None and (dropped := a.type.fraction - target.fraction) > 0:
        warn_of_zeros(a.public, a.public.astype(object) >> dropped, target)
    return reinterpret(a.rescaled(target.fraction) if a.fraction or target.fraction else a, target)


def reinterpret(a: Value, target: NumberType) -> Value:
    """The stored integer's low bits, read as the target type."""
    if a.high <= target.high and target.low <= a.low:
        return a.with_type(target)
    return a.from_bits(resized(a.bits, target.bits), target)


def as_fixed(a: Value) -> Value:
    """A float as a very wide `Fixed`, whose gates are dropped with the bits that nobody reads."""
    if not has_float(a):
        return a
    layout = floats.LAYOUTS[a.type.bits]
    [wires] = apply(floats.to_fixed, a.raw(), layout=layout)
    largest = (1 << layout.bias + 1 + layout.finest) - 1
    return a.raw().derive(wires, -largest, largest, layout.finest)


def to_float(a: Value, target: NumberType) -> Value:
    if a.type == target:
        return a
    new = floats.LAYOUTS[target.bits]
    if has_float(a):
        return on_codes(floats.from_float, [a], target, old=floats.LAYOUTS[a.type.bits], new=new)[0]
    return on_codes(floats.from_fixed, [a.number()], target, fraction=a.type.fraction, new=new)[0]


def on_floats(recipe: Recipe, *values: Value, gives: NumberType | None = None) -> list[Value]:
    """A recipe's results. A number of another type is first rounded to a float."""
    operands = alike(*values)
    common = operands[0].type
    return on_codes(recipe, operands, gives or common, layout=floats.LAYOUTS[common.bits])


def alike(*values: Value) -> list[Value]:
    """Values of which one is a `Float` or `Bytes`, all in one such type. 0 goes with any bytes."""
    if has_float(*values):
        widest = Float(max(value.type.bits for value in values if has_float(value)))
        return [to_float(value, widest) for value in values]
    types = list(dict.fromkeys(v.type for v in values if v.type.is_coded or v.low or v.high))
    if len(types) > 1:
        raise mistake(
            f"{types[0]} and {types[1]} do not go together",
            "Give both one type. x + bytes(4) pads bytes, and x.wrap(Bytes(4)) converts a number.",
        )
    return [value.with_type(types[0]) for value in values]


def warn_of_zeros(before: Array, after: Array, number_type: NumberType) -> None:
    """For public numbers that the program itself has asked to round."""
    if lost := np.count_nonzero((before != 0) & (after == 0)):
        what = "a constant" if lost == 1 else f"{lost:,} constants"
        at = printable(origin())
        notices.warning("%s: %s became 0 in %s. Use a finer type.", at, what, number_type)
