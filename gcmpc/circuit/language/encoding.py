"""Users' values to and from `Words`: rows of little-endian bytes, in two's complement."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language.number_types import Bytes, Fixed, Float, NumberType
from gcmpc.circuit.limits import MAX_BITS
from gcmpc.errors import InputError, printable
from gcmpc.kernel.randomness import Randomness

Array = NDArray[Any]
Shape = tuple[int, ...]

_EXACT_FLOATS = 1 << 53
_PIECE = 1 << 16
_ON_ARRAYS: dict[object, np.ufunc] = {round: np.rint, math.floor: np.floor, math.ceil: np.ceil}


@dataclass(frozen=True)
class Port:
    """An input and its owner, or an output and who sees it: a role, "both" or "shared"."""

    type: NumberType
    shape: Shape
    party: str

    def encode(self, name: str, value: object) -> Words:
        what = f"input {printable(name)}"
        numbers = as_values(value, what, self.type)
        if numbers.shape != self.shape and not (numbers.size == 0 == math.prod(self.shape)):
            wanted, given = describe_shape(self.shape), describe_shape(numbers.shape)
            hint = "Shapes are part of the program: change the input, or the program's shape."
            raise InputError(f"{what} must be {wanted}, and is {given}", hint)
        return pack(stored(what, numbers, self.type), self.type.bits)

    def decode(self, words: Words) -> Array:
        if isinstance(self.type, Bytes):
            return object_array([row.tobytes() for row in words[:, ::-1]], self.shape)
        if isinstance(self.type, Float):
            return np.ascontiguousarray(words).view(f"<f{self.type.bits // 8}").reshape(self.shape)
        numbers = unpack(words, self.type.bits, self.type.signed)
        if isinstance(self.type, Fixed) and numbers.dtype.kind == "O":
            numbers = (numbers / (1 << self.type.fraction)).astype(np.float64)
        elif isinstance(self.type, Fixed):
            numbers = np.ldexp(numbers.astype(np.float64), -self.type.fraction)
        return numbers.reshape(self.shape)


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
            hint = "Only a Float holds one. For infinity, use a number larger than any other."
            raise InputError(f"{what} has a value that is missing or infinite", hint)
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


def is_string(value: object) -> bool:
    """Whether it is bytes or text, or an array that begins with either."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray) and value.size:
        value = value.flat[0]
    return isinstance(value, bytes | bytearray | str)


def strings(what: str, value: object, size: int | None = None) -> Array:
    """An array of `bytes`, all of this size or else of the longest's. Only text is padded."""
    given = np.array(_nested(value), dtype=object)
    items = [_bytes(what, item) for item in given.flat]
    size = size or max((len(data) for data, _ in items), default=1)
    for index, (data, is_text) in enumerate(items):
        if len(data) > size or (len(data) < size and not is_text):
            at = [int(i) for i in np.unravel_index(index, given.shape)] or ""
            raise InputError(
                f"{what}{at} has {len(data):,} bytes{' of text' * is_text}, "
                f"and its type is Bytes({size})",
                f"Give {size} bytes, or 0x and {2 * size} hexadecimal digits, "
                f"or text of at most {size} bytes in UTF-8.",
            )
    return object_array([data.ljust(size, b"\0") for data, _ in items], given.shape)


def _nested(value: object) -> object:
    if isinstance(value, np.ndarray) and value.dtype.kind == "S":
        return value.view(f"V{value.itemsize}").tolist()  # or the final zeros would be lost
    if isinstance(value, list | tuple):
        return list(map(_nested, value))
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _bytes(what: str, item: object) -> tuple[bytes, bool]:
    """And whether it was text."""
    if isinstance(item, bytes):
        return item, False
    if not isinstance(item, str):
        raise InputError(
            f"{what} is for Bytes, and holds a value of the type {type(item).__name__}",
            "Give bytes, hexadecimal text such as 0x00ff, or text, in rows of one length.",
        )
    digits = re.fullmatch(r"0[xX]([0-9a-fA-F]+)", item)
    try:
        return (bytes.fromhex(digits[1]), False) if digits else (item.encode(), True)
    except ValueError:
        problem = "an odd count of hexadecimal digits" if digits else "text that is not Unicode"
        raise InputError(f"{what} has {problem}", "Write each byte as two digits.") from None


def uniform(bits: int, shape: Shape) -> Array:
    """Fresh secret randomness, as integers of this width."""
    words = Randomness().array((math.prod(shape), -(-bits // 8)), np.uint8)
    return unpack(words, bits, False).reshape(shape)


def stored(what: str, numbers: Array, number_type: NumberType) -> Array:
    """The integers that the type stores for what `as_values` gave: the nearest, for `Fixed`."""
    if isinstance(number_type, Bytes):
        return object_array([int.from_bytes(item) for item in numbers.flat], numbers.shape)
    if isinstance(number_type, Float):
        with np.errstate(over="ignore", invalid="ignore"):
            floats = numbers.astype(f"f{number_type.bits // 8}")
        if (np.isinf(floats) & np.isfinite(numbers)).any():
            hint = "Declare it as Float(64)."
            raise InputError(f"{what} is out of range for {number_type}", hint)
        return floats.view(f"u{floats.itemsize}")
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
