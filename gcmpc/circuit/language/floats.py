"""`Float` values, element by element. A number of another type is first rounded to a float."""

from functools import partial, reduce

from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.compile.netlist import ZERO, resized
from gcmpc.circuit.language.number_types import Bit, Float, NumberType
from gcmpc.circuit.language.value import Value, apply, commuted, on_codes
from gcmpc.circuit.recipes import floats

_LAYOUTS = {32: floats.FloatLayout(8, 24), 64: floats.FloatLayout(11, 53)}


def among(*values: Value) -> bool:
    for value in values:  # noqa: SIM110  (every operation asks, and a generator is slow)
        if isinstance(value.type, Float):
            return True
    return False


def convert(a: Value, target: NumberType) -> Value:
    if a.type == target:
        return a
    layout = _LAYOUTS[target.bits]
    if among(a):
        return on_codes(floats.from_float, [a], target, _LAYOUTS[a.type.bits], layout)[0]
    return on_codes(floats.from_fixed, [a.number()], target, a.type.fraction, layout)[0]


def alike(*values: Value) -> list[Value]:
    """As the widest `Float` among them."""
    target = Float(max(value.type.bits for value in values if among(value)))
    return [convert(value, target) for value in values]


def _result(recipe: Recipe, *values: Value, gives: NumberType | None = None, at: int = 0) -> Value:
    operands = alike(*values)
    common = operands[0].type
    return on_codes(recipe, operands, gives or common, _LAYOUTS[common.bits])[at]


divide = partial(_result, floats.divide)
square_root = partial(_result, floats.square_root)
less = partial(_result, floats.compare, gives=Bit)
equal = partial(_result, floats.compare, gives=Bit, at=1)
is_nan = partial(_result, floats.tests, gives=Bit)


def add(*terms: Value) -> Value:
    return reduce(lambda a, b: _result(floats.add, *commuted(a, b)), terms)


def subtract(a: Value, b: Value) -> Value:
    a, b = alike(a, b)
    return add(a, negate(b))


def multiply(a: Value, b: Value) -> Value:
    return _result(floats.multiply, *commuted(a, b))


def negate(a: Value) -> Value:
    *size, sign = a.declared().bits
    return a.from_bits([*size, sign ^ 1], a.type)


def absolute(a: Value) -> Value:
    return a.from_bits([*resized(a.bits, a.type.bits - 1), ZERO], a.type)


def ordinal(a: Value) -> Value:
    """An integer that sorts as the value does, of whatever type that is."""
    return (_result(floats.ordinal, a) if among(a) else a).raw()


def exact(a: Value) -> Value:
    """A float as a very wide `Fixed`, whose gates are dropped with the bits that nobody reads."""
    if not among(a):
        return a
    layout = _LAYOUTS[a.type.bits]
    [result] = apply(floats.to_fixed, a.raw(), args=(layout,))
    largest = (1 << layout.bias + 1 + layout.finest) - 1
    return a.raw().derive(result, -largest, largest, layout.finest)
