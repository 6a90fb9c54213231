"""Users' numbers to and from `Words`: rows of little-endian bytes, in two's complement."""

import math
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language.byte_strings import strings
from gcmpc.circuit.language.number_types import Bytes, Fixed, Float, NumberType
from gcmpc.circuit.limits import MAX_BITS
from gcmpc.errors import InputError, printable
from gcmpc.kernel.randomness import Randomness

Array = NDArray[Any]
Shape = tuple[int, ...]

#: Constants and results stay exact while their common denominator is at most this.
MAX_DENOMINATOR = 1 << 64

_EXACT_FLOATS = 1 << 53
_PIECE = 1 << 16
_ON_ARRAYS: dict[object, np.ufunc] = {round: np.rint, math.floor: np.floor, math.ceil: np.ceil}


def as_numbers(value: object, what: str) -> Array:
    """An array of finite numbers with every digit kept; big ones stay Python objects."""
    try:
        array = np.asarray(value)
    except InputError:
        raise
    except (ValueError, TypeError):
        raise InputError(f"{what} is not a number, or has rows of different lengths") from None
    if np.ma.is_masked(value):
        raise InputError(f"{what} has a missing value")
    if array.dtype.kind == "f":
        if not np.isfinite(array).all():
            raise InputError(
                f"{what} has a value that is missing or infinite",
                "Only a Float holds one. For infinity, use a number larger than any other.",
            )
        if isinstance(value, np.ndarray) or np.abs(array).max(initial=0) < float(_EXACT_FLOATS):
            return array.astype(np.float64, copy=False)
    elif array.dtype.kind in "biu":
        return array
    # NumPy turns a list such as [2**63, -1] into floats, so start again from the user's own.
    array = np.asarray(value, dtype=object)
    return object_array([_exact(item, what) for item in array.flat], array.shape)


def _exact(item: object, what: str) -> int | Fraction:
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, Rational):
        return int(item) if isinstance(item, int) else Fraction(item)
    if isinstance(item, Decimal) and item.is_finite() and abs(item.adjusted()) < MAX_BITS // 3:
        return Fraction(item)
    if isinstance(item, Real) and math.isfinite(item):
        return Fraction(float(item))
    raise InputError(f"{what} holds {printable(repr(item), 40)}, which is not a usable number")


def as_written(number: float | Fraction) -> Fraction:
    """What a float stands for: a decimal of up to 12 digits, a ratio such as 1 / 12, or itself."""
    if isinstance(number, float):
        if float(text := f"{number:.12g}") == number:
            return Fraction(text)
        if float(simple := Fraction(number).limit_denominator()) == number:
            return simple
    return Fraction(number)


def over_one_denominator(
    numbers: Array, exact: Callable[[Any], Fraction | None]
) -> tuple[Array, int] | None:
    """What `exact` makes of each number, as integers and their denominator, if that is small."""
    distinct, places = np.unique(numbers, return_inverse=True)
    fractions, common = [], 1
    for fraction in map(exact, distinct.tolist()):
        if fraction is None or (common := math.lcm(common, fraction.denominator)) > MAX_DENOMINATOR:
            return None
        fractions.append(fraction)
    integers = [x.numerator * (common // x.denominator) for x in fractions]
    return object_array(integers, (-1,))[places.ravel()].reshape(numbers.shape), common


def object_array(items: list[Any], shape: Shape) -> Array:
    return np.array(items, dtype=object).reshape(shape)


def is_whole(numbers: Array) -> bool:
    if numbers.dtype.kind == "f":
        return bool((numbers == np.floor(numbers)).all())
    return numbers.dtype.kind != "O" or all(item.denominator == 1 for item in numbers.flat)


def scaled(numbers: Array, fraction: int, rounding: Callable[[Any], int] = round) -> Array:
    """`numbers` * 2**fraction as integers, by `round`, `math.floor` or `math.ceil`."""
    if numbers.dtype.kind in "biu" and fraction == 0:
        return numbers
    ends = (numbers.min(initial=0), numbers.max(initial=0)) if numbers.dtype.kind != "O" else ()
    if ends and max(abs(float(end)) for end in ends) < 2.0 ** (61 - fraction):
        if numbers.dtype.kind == "f":
            return np.asarray(_ON_ARRAYS[rounding](np.ldexp(numbers, fraction)), dtype=np.int64)
        return np.asarray(numbers.astype(np.int64) << fraction)
    exact = [
        item << fraction if type(item) is int else rounding(Fraction(item) * 2**fraction)
        for item in numbers.ravel().tolist()
    ]
    return object_array(exact, numbers.shape)


def _magnitude(size: Fraction) -> int:
    guess = size.numerator.bit_length() - size.denominator.bit_length()
    return guess + (size >= Fraction(2) ** guess)


def magnitudes(numbers: Array) -> Array:
    """For each float or fraction, the least e for which it is below 2**e in size."""
    if numbers.dtype.kind == "f":
        return np.asarray(np.frexp(numbers)[1])
    each = [_magnitude(abs(Fraction(item))) for item in numbers.flat]
    return np.array(each, int).reshape(numbers.shape)


def rounded(numbers: Array, fractions: Array) -> Array:
    """Each float or fraction to the nearest with its own count of fraction bits."""
    if numbers.dtype.kind == "f":
        places = np.minimum(fractions, 53 - magnitudes(numbers))  # a float has no finer ones
        return np.asarray(np.ldexp(np.rint(np.ldexp(numbers, places)), -places))
    pairs = zip(numbers.flat, np.ravel(fractions).tolist(), strict=True)
    return object_array([Fraction(round(x * 2**f), 2**f) for x, f in pairs], numbers.shape)


def bounds(integers: Array) -> tuple[int, int]:
    return (int(integers.min()), int(integers.max())) if integers.size else (0, 0)


def pack(integers: Array, bits: int) -> Words:
    """The low `bits` of each integer."""
    size = (bits + 7) // 8
    flat = integers.ravel()
    if flat.dtype.kind == "O":
        mask = (1 << bits) - 1
        data = b"".join((item & mask).to_bytes(size, "little") for item in flat.tolist())
        return np.frombuffer(data, np.uint8).reshape(len(flat), size).copy()
    words = np.empty((len(flat), size), np.uint8)
    for start in range(0, len(flat), _PIECE):  # or a narrow array would take 8 bytes an element
        piece = flat[start : start + _PIECE].astype("<u8").view(np.uint8).reshape(-1, 8)
        words[start : start + _PIECE, :8] = piece[:, :size]
    if size > 8:
        words[:, 8:] = np.where(flat < 0, 255, 0)[:, None]
    words[:, -1] &= 255 >> (-bits % 8)
    return words


def unpack(words: Words, bits: int, signed: bool) -> Array:
    """int64 where that holds the type, uint64 for `UInt(64)`, and Python integers beyond."""
    if bits > 64:
        sign = signed << (bits - 1)
        mask = (1 << bits) - 1
        items = [((int.from_bytes(row.tobytes(), "little") & mask) ^ sign) - sign for row in words]
        return object_array(items, (len(items),))
    padded = np.zeros((len(words), 8), np.uint8)
    padded[:, : words.shape[1]] = words
    top_aligned = padded.view("<u8").ravel() << np.uint64(64 - bits)
    if signed:
        return np.asarray(top_aligned.view(np.int64) >> (64 - bits))
    integers: Array = top_aligned >> np.uint64(64 - bits)
    return integers if bits == 64 else integers.view(np.int64)


def as_values(value: object, what: str, number_type: NumberType) -> Array:
    """The array that a user gives for this type."""
    if isinstance(number_type, Bytes):
        return strings(what, value, number_type.bits // 8)
    return as_floats(value, what) if isinstance(number_type, Float) else as_numbers(value, what)


def as_floats(value: object, what: str) -> Array:
    """As `as_numbers`, but with infinities and NaN. Integers stay so, to be rounded just once."""
    with suppress(ValueError, TypeError, OverflowError):
        array = np.asarray(value)
        if array.dtype.kind == "O" and all(isinstance(x, Real | Decimal) for x in array.flat):
            array = array.astype(np.float64)
        if array.dtype.kind == "f" and not np.ma.is_masked(value):
            return array
    numbers = as_numbers(value, what)
    if numbers.dtype.kind == "O":
        raise InputError(f"{what} is out of range for a Float", "Check the value.")
    return numbers


def _codes(what: str, values: Array, number_type: NumberType) -> Array:
    if isinstance(number_type, Bytes):
        return object_array([int.from_bytes(item) for item in values.flat], values.shape)
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(f"f{number_type.bits // 8}")
    if (np.isinf(floats) & np.isfinite(values)).any():
        raise InputError(f"{what} is out of range for {number_type}", "Declare it as Float(64).")
    return floats.view(f"u{number_type.bits // 8}")


def uniform(bits: int, shape: Shape) -> Array:
    """Fresh secret randomness, as integers of this width."""
    words = Randomness().array((math.prod(shape), -(-bits // 8)), np.uint8)
    return unpack(words, bits, False).reshape(shape)


def encode(name: str, value: object, number_type: NumberType, shape: Shape) -> Words:
    what = f"input {printable(name)}"
    numbers = as_values(value, what, number_type)
    if numbers.shape != shape and not (numbers.size == 0 == math.prod(shape)):
        raise InputError(
            f"{what} must be {describe_shape(shape)}, and is {describe_shape(numbers.shape)}",
            "Shapes are part of the program: change the input, or the program's shape.",
        )
    return pack(stored(what, numbers, number_type), number_type.bits)


def stored(what: str, value: object, number_type: NumberType) -> Array:
    """The integers that the type stores for these numbers: the nearest, for `Fixed`."""
    numbers = as_values(value, what, number_type)
    if number_type.is_coded:
        return _codes(what, numbers, number_type)
    if not isinstance(number_type, Fixed) and not is_whole(numbers):
        raise InputError(
            f"{what} has the type {number_type}, and holds a number that is not whole",
            "Round it, or declare the input as Fixed(bits, fraction).",
        )
    integers = scaled(numbers, number_type.fraction)
    low, high = bounds(integers)
    if low < number_type.low or high > number_type.high:
        flat = integers.argmin() if low < number_type.low else integers.argmax()
        at = str([int(i) for i in np.unravel_index(flat, numbers.shape)]) if numbers.shape else ""
        raise InputError(
            f"{what}{at} is out of range: {number_type} holds {describe_range(number_type)}",
            "Check the value, or declare a wider or a signed type.",
        )
    return integers


def decode(words: Words, number_type: NumberType, shape: Shape) -> Array:
    if isinstance(number_type, Bytes):
        return object_array([row.tobytes() for row in words[:, ::-1]], shape)
    if isinstance(number_type, Float):
        return np.ascontiguousarray(words).view(f"<f{number_type.bits // 8}").reshape(shape)
    integers = unpack(words, number_type.bits, number_type.signed)
    if not isinstance(number_type, Fixed):
        return integers.reshape(shape)
    if integers.dtype.kind != "O":
        return np.ldexp(integers.astype(np.float64), -number_type.fraction).reshape(shape)
    scale = 1 << number_type.fraction
    return np.array([item / scale for item in integers], dtype=np.float64).reshape(shape)


def describe_shape(shape: Shape) -> str:
    if len(shape) > 1:
        return f"an array of shape {shape}"
    return f"a list of {shape[0]:,}" if shape else "one number"


def describe_range(number_type: NumberType) -> str:
    top = number_type.bits - number_type.signed - number_type.fraction
    if number_type.bits > 48 or number_type.fraction > 48:
        return f"{f'-2**{top}' if number_type.signed else 0} to just under 2**{top}"
    scale = 1 << number_type.fraction
    return f"{number_type.low / scale:.15g} to {number_type.high / scale:.15g}"
