"""One party's half of a secret that is kept between runs."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta, Struct

from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language import encoding
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.number_types import Bit, Bytes, Fixed, Float, Int, NumberType, UInt
from gcmpc.circuit.limits import MAX_BITS
from gcmpc.errors import InputError, printable
from gcmpc.roles import Role
from gcmpc.stored import FilePath, Format, damaged


class _StoredShare(Struct):
    kind: Literal["BitType", "UInt", "Int", "Fixed", "Float", "Bytes"]
    bits: Annotated[int, Meta(ge=1, le=MAX_BITS)]
    fraction: Annotated[int, Meta(ge=0, le=MAX_BITS)]
    shape: Annotated[tuple[Annotated[int, Meta(ge=0, le=1 << 28)], ...], Meta(max_length=32)]
    run: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    role: Role
    words: bytes


SHARE_FILE = Format("kept-share", 1, _StoredShare)


@dataclass(frozen=True, eq=False)
class Share:
    """This party's half of an output `to="shared"`, for a later input with `owner="shared"`.

    By itself it is uniformly random. It may be used any number of times, with the peer's half of
    the same output.

    Attributes:
        type: The type of the secret.
        shape: The shape of the secret.
        run: Names the run and the output that made it. The peer's half has the same.
        role: The role that this party had in that run.
    """

    type: NumberType
    shape: Shape
    run: str
    role: Role
    _words: Words = field(repr=False)

    def save(self, path: FilePath, *, replace: bool = False) -> None:
        """Write it to a file that only its owner can read. `session.keep` does so in step."""
        SHARE_FILE.save(path, stored_form(self), replace=replace)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save`, `session.keep` or `gcmpc run --keep` wrote."""
        body = SHARE_FILE.load(path)
        size = -(-body.bits // 8)
        if len(body.words) != size * math.prod(body.shape):
            raise damaged(path)
        words = np.frombuffer(body.words, np.uint8).reshape(-1, size)
        return cls(_type_of(body), body.shape, body.run, body.role, words)


def stored_form(share: Share) -> _StoredShare:
    kind = type(share.type).__name__
    layout = kind, share.type.bits, share.type.fraction, share.shape
    return _StoredShare(*layout, share.run, share.role, share._words.tobytes())  # type: ignore[arg-type]


def _type_of(body: _StoredShare) -> NumberType:
    match body.kind:
        case "BitType":
            return Bit
        case "Fixed":
            return Fixed(body.bits, body.fraction)
        case "Bytes":
            return Bytes(body.bits // 8)
    return {"UInt": UInt, "Int": Int, "Float": Float}[body.kind](body.bits)


def half(name: str, share: object, wanted: NumberType, shape: Shape) -> Array:
    """The share as unsigned integers of the wanted width, which may be the greater."""
    what = f"input {printable(name)}"
    if not isinstance(share, Share):
        raise InputError(
            f"{what} is shared, so it takes this party's half from an earlier run",
            'Give the Share of an output with to="shared", or as @FILE what --keep wrote. '
            "To start from a number, run a program that outputs it in that way.",
        )
    own = share.type
    is_narrower = wanted.low <= own.low and own.high <= wanted.high
    is_alike = own.fraction == wanted.fraction and not (own.is_coded or wanted.is_coded)
    if share.shape != shape or not (own == wanted or (is_narrower and is_alike)):
        raise InputError(
            f"{what} is {wanted}, {encoding.describe_shape(shape)}, "
            f"and its share is {own}, {encoding.describe_shape(share.shape)}",
            f"Declare the input as the share is, or keep x.wrap({wanted}).",
        )
    # Halves combine by XOR, so each party can repeat the sign of its own.
    widened = encoding.pack(encoding.unpack(share._words, own.bits, own.signed), wanted.bits)
    return encoding.unpack(widened, wanted.bits, False).reshape(shape)
