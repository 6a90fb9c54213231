"""A program that the command line named, with its inputs and the files of its shares."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta, Struct

from gcmpc.circuit import Bytes, Circuit, Share, UInt, read_bristol
from gcmpc.circuit.bristol.reader import MAX_VALUES
from gcmpc.circuit.language.builder import SHARED, Port
from gcmpc.circuit.language.encoding import Array, as_values
from gcmpc.cli.driver import Seat
from gcmpc.cli.programs import values
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError, printable
from gcmpc.roles import OWNERS
from gcmpc.stored import check_writable

if TYPE_CHECKING:
    from gcmpc.session import Session

#: The elements of a list of inputs to a Bristol file. The peer may be the one to give it.
MAX_RUNS = 1 << 22

_SAME_LENGTH = "Give lists of one length. A single number serves every element of the others."


class ListLengths(Struct):
    by_input: Annotated[
        dict[str, Annotated[int, Meta(ge=0, le=MAX_RUNS)]], Meta(max_length=MAX_VALUES)
    ]


@dataclass
class LoadedProgram:
    circuit: Circuit
    settings: dict[str, object]  # what the parties must have in common
    has_lines = True  # of source, to count gates by

    def read_inputs(self, texts: Mapping[str, str], options: values.GetOptions) -> dict[str, Array]:
        inputs = {}
        for name, text in texts.items():
            if name not in self.circuit.inputs:
                self.circuit.check_names([name], None)  # which refuses it
            port = self.circuit.inputs[name]
            size = port.type.bits // 8 if isinstance(port.type, Bytes) else 0
            given = values.parse_input(name, text, options, size)
            array = as_values(given, f"input {printable(name)}", port.type)
            # A table does not tell one column from one row, nor one cell from one number.
            long_axes = [[n for n in shape if n != 1] for shape in (port.shape, array.shape)]
            if values.is_table(text) and long_axes[0] == long_axes[1]:
                array = array.reshape(port.shape)
            inputs[name] = array
        return inputs

    def read_shares(self, pairs: list[str], seat: Seat) -> tuple[dict[str, Share], dict[str, str]]:
        """This party's shares, and the texts of the other inputs."""
        texts, others = _split("--input", self.circuit.inputs, pairs, seat)
        for name, text in texts.items():
            if not text.startswith("@"):
                raise InputError(
                    f"input {printable(name)} is shared, so it takes a file that --keep wrote",
                    f"Write --input {printable(name)}=@FILE. "
                    'To start from a number, run a program that outputs it with to="shared".',
                )
        return {name: Share.load(Path(x[1:]).expanduser()) for name, x in texts.items()}, others

    def files_to_keep(self, pairs: list[str], seat: Seat, *, replace: bool) -> dict[str, Path]:
        texts, others = _split("--keep", self.circuit.outputs, pairs, seat)
        for name in others:
            hint = '--keep is for an output with to="shared".'
            raise InputError(f"the program has no shared output {printable(name, 60)}", hint)
        files = {name: Path(text).expanduser() for name, text in texts.items()}
        for file in files.values():
            check_writable(file, replace=replace)
        return files

    def circuit_for(self, inputs: Mapping[str, Array]) -> Circuit:
        return self.circuit

    def circuit_with_peer(
        self, inputs: Mapping[str, Array], session: "Session", *, malicious: bool = False
    ) -> Circuit:
        return self.circuit


class BristolProgram(LoadedProgram):
    """Its inputs are in0, in1, ... and its outputs out0, ... `circuit` is for single numbers."""

    has_lines = False

    def __init__(self, path: str, owners: Mapping[str, str], receivers: Mapping[str, str]) -> None:
        """Unless told otherwise: a owns in0, b owns the rest, and both see the outputs."""
        self._function = read_bristol(path)
        inputs = {f"in{i}": "b" if i else "a" for i in range(len(self._function.input_bits))}
        outputs = {f"out{i}": "both" for i in range(len(self._function.output_bits))}
        self._owners = _overridden(inputs, owners, "input", OWNERS)
        self._receivers = _overridden(outputs, receivers, "output", (*OWNERS, "both"))
        self.settings = {f"--owner {name}": owner for name, owner in self._owners.items()}
        self.settings |= {f"--to {name}": to for name, to in self._receivers.items()}
        self.circuit = self._built({})

    def circuit_for(self, inputs: Mapping[str, Array]) -> Circuit:
        return self._built(lengths) if (lengths := _lengths(inputs)) else self.circuit

    def circuit_with_peer(
        self, inputs: Mapping[str, Array], session: "Session", *, malicious: bool = False
    ) -> Circuit:
        """Any party may give lists, so each tells the others their lengths."""
        own = _lengths(inputs)
        theirs: dict[str, int] = {}
        for role, sent in session.gather(ListLengths(own)).items():
            ports = [self._owners.get(name) for name in sent.by_input]
            if len(set(sent.by_input.values())) > 1 or set(ports) - {role}:
                raise ProtocolError("the peer sent lengths that do not fit its inputs")
            theirs |= sent.by_input if role != session.role else {}
        if malicious and theirs and not own:
            raise PeerError(
                "the peer gives lists, and so would try many inputs against this party's one",
                "With ⟦malicious⟧, both parties give a list or neither does. To agree to "
                f"{max(theirs.values()):,} runs, give a list of that length, even of one value.",
                kind=Failure.DISAGREEMENT,
            )
        lengths = own | theirs
        if len(set(lengths.values())) > 1:
            raise PeerError(
                f"the parties' lists differ in length: {_described(lengths)}",
                _SAME_LENGTH,
                kind=Failure.DISAGREEMENT,
            )
        return self._built(lengths)

    def _built(self, lengths: Mapping[str, int]) -> Circuit:
        """The inputs in `lengths` are lists, and the file runs once for each of their elements."""
        if len(set(lengths.values())) > 1:
            raise InputError(f"the lists differ in length: {_described(lengths)}", _SAME_LENGTH)
        if max(lengths.values(), default=0) > MAX_RUNS:
            problem = f"{_described(lengths)} elements, and the limit is {MAX_RUNS:,}"
            raise InputError(problem, "Run the file on parts of them.", kind=Failure.LIMIT)
        c, widths = Circuit(), self._function.input_bits
        operands = [
            c.input(name, UInt(bits), owner, lengths.get(name, ()))
            for (name, owner), bits in zip(self._owners.items(), widths, strict=True)
        ]
        results = self._function(*operands)
        listed = results if isinstance(results, tuple) else (results,)
        for (name, to), result in zip(self._receivers.items(), listed, strict=True):
            c.output(name, result, to)
        return c


def _lengths(inputs: Mapping[str, Array]) -> dict[str, int]:
    return {name: len(array) for name, array in inputs.items() if array.ndim}


def _described(lengths: Mapping[str, int]) -> str:
    return ", ".join(f"{name} has {length:,}" for name, length in sorted(lengths.items()))


def _overridden(
    defaults: dict[str, str], changes: Mapping[str, str], kind: str, parties: Sequence[str]
) -> dict[str, str]:
    """The name `all` stands for every one."""
    for name, party in changes.items():
        if name != "all" and name not in defaults:
            raise InputError(
                f"the file has no {kind} {printable(name, 40)}",
                f"Its {kind}s are {printable(', '.join(defaults), 200)}.",
            )
        if party not in parties:
            hint = f"Write one of {', '.join(parties)}."
            raise InputError(f"'{printable(party, 40)}' is no party for an {kind}", hint)
    return {name: changes.get(name, changes.get("all", party)) for name, party in defaults.items()}


def _split(
    option: str, ports: dict[str, Port], pairs: Iterable[str], seat: Seat
) -> tuple[dict[str, str], dict[str, str]]:
    """This party's text for each shared port, which --local takes twice, and the other texts."""
    shared: dict[str, list[str]] = {name: [] for name, p in ports.items() if p.party == SHARED}
    others = []
    for pair in pairs:
        [(name, text)] = values.split_pairs(option, [pair]).items()
        if name in shared:
            shared[name].append(text)
        else:
            others.append(pair)
    form = "@FILE" if option == "--input" else "FILE"
    own = {name: seat.own(f"{option} {printable(name)}={form}", x) for name, x in shared.items()}
    return own, values.split_pairs(option, others)
