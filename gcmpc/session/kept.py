"""The secrets that a program keeps between runs: `Share`s into a run, and out of it."""

import hashlib
from collections.abc import Mapping
from contextlib import AbstractContextManager
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from gcmpc.circuit import Circuit, Share
from gcmpc.circuit.language import encoding, share
from gcmpc.circuit.language.builder import SHARED
from gcmpc.circuit.language.encoding import Array
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError, printable
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.circuits import as_wired
from gcmpc.net.channel import Channel
from gcmpc.roles import Role
from gcmpc.stored import FilePath, drafted

File = TypeVar("File", bound=FilePath)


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
            bare[name] = share.half(name, inputs[name], port.type, port.shape)
        elif isinstance(inputs[name], Share):
            raise InputError(
                f"input {printable(name)} is role {role}'s own, and is given a share",
                'Declare it with owner="shared".',
            )
    circuit.encode_inputs(as_wired(circuit, role, bare), role)
    return bare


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
            raise PeerError(
                f"for input {printable(name)} the parties give {problem}",
                "Each gives its own half of one output of one run.",
                kind=Failure.DISAGREEMENT,
            )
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
    return [
        drafted(
            path, share.SHARE_FILE.encode(share.stored_form(half)), secret=True, replace=replace
        )
        for path, half in shares.items()
    ]
