"""The types. Each is a range of integers, which `Fixed` divides by a power of two, and which are
only a code for `Float` and `Bytes`."""

from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import ClassVar

from gcmpc.circuit import limits
from gcmpc.circuit.origin import mistake


@dataclass(frozen=True, repr=False)
class NumberType:
    """`low` and `high` bound the stored integer; the number is that over 2 ** `fraction`."""

    bits: int
    signed: bool
    fraction: int = 0
    #: Whether the stored integer is a code, on which integers' arithmetic means nothing.
    is_coded: ClassVar[bool] = False

    @property
    def low(self) -> int:
        """The least stored integer."""
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def high(self) -> int:
        """The greatest stored integer."""
        return (1 << (self.bits - self.signed)) - 1

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.bits})"


class UInt(NumberType):
    """The integers from 0 to 2**bits - 1."""

    def __init__(self, bits: int) -> None:
        super().__init__(_count(bits, "width", 1), False)


class Int(NumberType):
    """The integers from -2**(bits - 1) to 2**(bits - 1) - 1, in two's complement."""

    def __init__(self, bits: int) -> None:
        super().__init__(_count(bits, "width", 1), True)


class Fixed(NumberType):
    """An `Int(bits)` over 2**fraction: the sign and the fraction are among the `bits`."""

    def __init__(self, bits: int, fraction: int) -> None:
        super().__init__(_count(bits, "width", 1), True, _count(fraction, "fraction", 0))

    def __repr__(self) -> str:
        return f"Fixed({self.bits}, {self.fraction})"


class Float(NumberType):
    """An IEEE 754 float of 32 or 64 bits, as NumPy's `float32` and `float64`."""

    is_coded = True

    def __init__(self, bits: int) -> None:
        if bits not in (32, 64):
            raise mistake(f"a Float has 32 or 64 bits, not {bits!r}")
        super().__init__(int(bits), False)


class Bytes(NumberType):
    """A string of exactly `size` bytes. Its values are `bytes`, and text is padded with zeros."""

    is_coded = True

    def __init__(self, size: int) -> None:
        super().__init__(_count(8 * _count(size, "size", 1), "width", 8), False)

    def __repr__(self) -> str:
        return f"Bytes({self.bits // 8})"


class BitType(NumberType):
    """A truth value. It counts as 0 or 1, and `~` is its negation."""

    def __call__(self) -> "BitType":
        """`Bit()` is `Bit`, since the other types are written as calls."""
        return self

    def __repr__(self) -> str:
        return "Bit"

    def __reduce__(self) -> str:
        """There is one `Bit`, also in a program that is sent to a child process."""
        return "Bit"


Bit = BitType(1, False)


def _count(value: int, what: str, least: int) -> int:
    if (type(value) is not int and not isinstance(value, Integral)) or value < least:
        raise mistake(f"a type's {what} must be a whole number, {least} or more, not {value!r}")
    limits.check_bits(int(value))
    return int(value)


def check_type(candidate: object) -> NumberType:
    if not isinstance(candidate, NumberType):
        hint = "Write Bit, UInt(32), Int(32), Fixed(32, 16), Float(32) or Bytes(16), for example."
        raise mistake(f"{getattr(candidate, '__name__', candidate)!r} is not a number type", hint)
    return candidate


def signed_width(low: int, high: int) -> int:
    """The bits that two's complement needs for every integer from `low` to `high`."""
    return max(high, ~low, 0).bit_length() + 1


@lru_cache(maxsize=1024)
def narrowest(width: int, negative: bool, fraction: int | None) -> NumberType:
    """The smallest type for a range of this signed width; an integer type if no `fraction`."""
    if fraction is not None:
        return Fixed(width, fraction)
    return Int(width) if negative else UInt(max(width - 1, 1))
