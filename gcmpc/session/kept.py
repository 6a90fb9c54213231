"""The secrets that a program keeps between runs: `Share`s into a run, out of it, and in files."""

import hashlib
import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from msgspec import Meta, Struct

from gcmpc.circuit import Bit, Bytes, Circuit, Fixed, Float, Int, NumberType, UInt
from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language import encoding
from gcmpc.circuit.language.builder import SHARED
from gcmpc.circuit.language.encoding import Array, Port, Shape
from gcmpc.circuit.limits import MAX_BITS
from gcmpc.errors import InputError, ProtocolError, parties_disagree, printable
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.circuits import as_wired
from gcmpc.net.channel import Channel
from gcmpc.roles import Role
from gcmpc.stored import FilePath, Format, damaged, drafted

File = TypeVar("File", bound=FilePath)


class _StoredShare(Struct):
    kind: Literal["BitType", "UInt", "Int", "Fixed", "Float", "Bytes"]
    bits: Annotated[int, Meta(ge=1, le=MAX_BITS)]
    fraction: Annotated[int, Meta(ge=0, le=MAX_BITS)]
    shape: Annotated[tuple[Annotated[int, Meta(ge=0, le=1 << 28)], ...], Meta(max_length=32)]
    run: Annotated[str, Meta(pattern=r"^[0-9a-f]{32}\Z")]
    role: Role
    words: bytes

    def number_type(self) -> NumberType:
        if self.kind == "Fixed":
            return Fixed(self.bits, self.fraction)
        if self.kind == "Bytes":
            return Bytes(self.bits // 8)
        sized = {"UInt": UInt, "Int": Int, "Float": Float}.get(self.kind)
        return sized(self.bits) if sized else Bit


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
        SHARE_FILE.save(path, self._stored(), replace=replace)

    @classmethod
    def load(cls, path: FilePath) -> Self:
        """Read what `save`, `session.keep` or `gcmpc run --keep` wrote."""
        body = SHARE_FILE.load(path)
        size = -(-body.bits // 8)
        if len(body.words) != size * math.prod(body.shape):
            raise damaged(path)
        words = np.frombuffer(body.words, np.uint8).reshape(-1, size)
        return cls(body.number_type(), body.shape, body.run, body.role, words)

    def _stored(self) -> _StoredShare:
        layout = type(self.type).__name__, self.type.bits, self.type.fraction, self.shape
        return _StoredShare(*layout, self.run, self.role, self._words.tobytes())  # type: ignore[arg-type]


class Halves(Struct):
    #: Half of the new run's name.
    nonce: Annotated[bytes, Meta(min_length=16, max_length=16)]
    #: The run and the role of each shared input, in the program's order.
    given: Annotated[
        list[tuple[Annotated[str, Meta(max_length=32)], Role]], Meta(max_length=1 << 17)
    ]


def has_shares(circuit: Circuit) -> bool:
    return any(p.party == SHARED for p in (*circuit.inputs.values(), *circuit.outputs.values()))


def refuse_shares(circuit: Circuit) -> None:
    if has_shares(circuit):
        raise InputError(
            "a kept share carries no authentication, so ⟦malicious⟧ cannot use one",
            'Leave out ⟦malicious⟧, or the inputs and outputs that are "shared".',
        )


def bare_inputs(circuit: Circuit, role: Role, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """This party's inputs, checked, with each `Share` as its integers."""
    bare = dict(inputs)
    for name, port in circuit.check_names(inputs, role).items():
        if port.party == SHARED:
            bare[name] = _widened(f"input {printable(name)}", inputs[name], port)
        elif isinstance(inputs[name], Share):
            raise InputError(
                f"input {printable(name)} is role {role}'s own, and is given a share",
                'Declare it with owner="shared".',
            )
    circuit.encode_inputs(as_wired(circuit, role, bare), role)
    return bare


def _widened(what: str, share: object, port: Port) -> Array:
    """The share as unsigned integers of the wanted width, which may be the greater."""
    if not isinstance(share, Share):
        raise InputError(
            f"{what} is shared, so it takes this party's half from an earlier run",
            'Give the Share of an output with to="shared", or as @FILE what --keep wrote. '
            "To start from a number, run a program that outputs it in that way.",
        )
    own, wanted, shape = share.type, port.type, port.shape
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


def meet(circuit: Circuit, channel: Channel, role: Role, inputs: Mapping[str, Any]) -> bytes:
    """Check that the parties' halves belong together, and name this run."""
    shares = {name: inputs[name] for name, port in circuit.inputs.items() if port.party == SHARED}
    own = Halves(Randomness().seed(), [(half.run, half.role) for half in shares.values()])
    theirs = channel.exchange(own)
    if len(theirs.given) != len(shares):
        raise ProtocolError("the peer named other shares than the program has")
    for (name, half), (run, its_role) in zip(shares.items(), theirs.given, strict=True):
        if run != half.run or its_role == half.role:
            problem = "the same half" if run == half.run else "halves of different runs or outputs"
            hint = "Each gives its own half of one output of one run."
            raise parties_disagree(f"for input {printable(name)} the parties give {problem}", hint)
    return own.nonce + theirs.nonce if role == "a" else theirs.nonce + own.nonce


def outputs(circuit: Circuit, role: Role, run: bytes, bare: Mapping[str, Array]) -> dict[str, Any]:
    """As users get them."""

    def output(name: str) -> Any:
        port, array = circuit.outputs[name], bare[name]
        if port.party != SHARED:
            return array if array.ndim else array.item()
        label = hashlib.sha256(run + name.encode(errors="surrogatepass")).hexdigest()[:32]
        return Share(port.type, port.shape, label, role, encoding.pack(array, port.type.bits))

    return {name: output(name) for name in circuit.outputs if name in bare}


def drafts(shares: Mapping[File, Share], replace: bool) -> list[AbstractContextManager[None]]:
    data = {path: SHARE_FILE.encode(share._stored()) for path, share in shares.items()}
    return [drafted(path, data[path], secret=True, replace=replace) for path in data]
