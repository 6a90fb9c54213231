"""`Float` values, element by element. A number of another type is first rounded to a float."""

from functools import reduce

from gcmpc.circuit.compile.graph import Recipe
from gcmpc.circuit.compile.netlist import ZERO
from gcmpc.circuit.language.number_types import Bit, Float, NumberType
from gcmpc.circuit.language.value import Value, apply, commuted, of_type, raw, require_number
from gcmpc.circuit.recipes import floats
from gcmpc.circuit.recipes.floats import Layout
from gcmpc.circuit.recipes.words import resized

_LAYOUTS = {32: Layout(8, 24), 64: Layout(11, 53)}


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
        [result] = apply(floats.from_float, raw(a), args=(_LAYOUTS[a.type.bits], layout))
    else:
        [result] = apply(floats.from_fixed, require_number(a), args=(a.type.fraction, layout))
    return of_type(a.graph, result, target)


def alike(*values: Value) -> list[Value]:
    """As the widest `Float` among them."""
    target = Float(max(value.type.bits for value in values if among(value)))
    return [convert(value, target) for value in values]


def _applied(recipe: Recipe, *values: Value, gives: NumberType | None = None) -> list[Value]:
    operands = alike(*values)
    common = operands[0].type
    results = apply(recipe, *map(raw, operands), args=(_LAYOUTS[common.bits],))
    return [of_type(values[0].graph, result, gives or common) for result in results]


def add(*terms: Value) -> Value:
    return reduce(lambda a, b: _applied(floats.add, *commuted(a, b))[0], terms)


def subtract(a: Value, b: Value) -> Value:
    a, b = alike(a, b)
    return add(a, negate(b))


def multiply(a: Value, b: Value) -> Value:
    return _applied(floats.multiply, *commuted(a, b))[0]


def divide(a: Value, b: Value) -> Value:
    return _applied(floats.divide, a, b)[0]


def square_root(a: Value) -> Value:
    return _applied(floats.square_root, a)[0]


def negate(a: Value) -> Value:
    *size, sign = resized(a.bits, a.type.bits)
    return of_type(a.graph, a.bundle.with_bits([*size, sign ^ 1]), a.type)


def absolute(a: Value) -> Value:
    return of_type(a.graph, a.bundle.with_bits([*resized(a.bits, a.type.bits - 1), ZERO]), a.type)


def compare(a: Value, b: Value) -> list[Value]:
    """Whether a < b, and whether a == b."""
    return _applied(floats.compare, a, b, gives=Bit)


def is_nan(a: Value) -> Value:
    return _applied(floats.tests, a, gives=Bit)[0]


def is_finite(a: Value) -> Value:
    return _applied(floats.tests, a, gives=Bit)[1]


def ordinal(a: Value) -> Value:
    """An integer that sorts as the value does, of whatever type that is."""
    if among(a):
        return raw(_applied(floats.ordinal, a)[0])
    return raw(a) if a.type.is_coded else a


def exact(a: Value) -> Value:
    """A float as a very wide `Fixed`, whose gates are dropped with the bits that nobody reads."""
    if not among(a):
        return a
    layout = _LAYOUTS[a.type.bits]
    [result] = apply(floats.to_fixed, raw(a), args=(layout,))
    largest = (1 << layout.bias + 1 + layout.finest) - 1
    return raw(a).derive(result, -largest, largest, layout.finest)
