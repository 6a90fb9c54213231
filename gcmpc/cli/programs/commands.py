"""`gcmpc run`, and `gcmpc circuit`, which is what one party can do with a program alone."""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from gcmpc.cli import output
from gcmpc.cli.driver import Job, drive
from gcmpc.cli.options import Force, Json, Peers, Seat, TableArguments
from gcmpc.cli.output import Result
from gcmpc.errors import InputError, for_two, printable
from gcmpc.progress import notices
from gcmpc.roles import OWNERS, ROLES, roles_of

if TYPE_CHECKING:
    from gcmpc.cli.programs.loading import LoadedProgram
    from gcmpc.session import Session

#: Enough for the widest type.
MAX_DIGITS = 400_000

app = Typer()
circuit_app = Typer(
    name="circuit", help="Try, measure or export a program, with no peer.", no_args_is_help=True
)

Inputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        metavar="NAME=VALUE",
        help="A number (-5, 0x1f, 2.5), bytes (0x00ff or text), a JSON list, "
        "@FILE (.npy, .json, .bin, a table or a kept share), or @TABLE:COLUMN.",
    ),
]
Keep = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=FILE",
        help="Store this party's half of a shared output. With --local: twice, a's first.",
    ),
]
Malicious = Annotated[
    bool,
    Option("--malicious", help="Stay right and private even if the peer cheats. Both give it."),
]
Hex = Annotated[
    bool, Option("--hex", help="Show integers in hexadecimal, at full width, except in --json.")
]


@dataclass(frozen=True)
class ProgramArguments:
    program: Annotated[
        str, Argument(metavar="PROGRAM", help="FILE.py:FUNCTION, or a Bristol file.")
    ]
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A public parameter of the function."),
    ] = None
    owner: Annotated[
        list[str] | None,
        Option(metavar="inN=ROLE", help="Who owns a Bristol input. By default a owns in0 alone."),
    ] = None
    to: Annotated[
        list[str] | None,
        Option(metavar="[outN=]ROLE|both", help="Who sees a Bristol output. By default both."),
    ] = None

    def load(self, parties: Sequence[str] = ROLES) -> "LoadedProgram":
        from gcmpc.cli.programs import loading

        sys.set_int_max_str_digits(MAX_DIGITS)
        python = re.fullmatch(r"(.*\.py)(?:::?([^/]*))?", self.program, re.IGNORECASE)
        if python and (self.owner or self.to):
            hint = "A Python program says owner= in c.input, and to= in c.output."
            raise InputError("--owner and --to are for Bristol files", hint)
        if python:
            return loading.load_python(Path(python[1]), python[2], self.settings, parties)
        if self.settings:
            raise InputError("a Bristol file has no parameters", "Leave out --set.")
        return loading.load_bristol(self.program, self.owner or (), self.to or ())


@app.command()
def run(
    program: ProgramArguments,
    *,
    inputs: Inputs = None,
    keep: Keep = None,
    force: Force = False,
    malicious: Malicious = False,
    hexadecimal: Hex = False,
    peers: Peers,
    reading: TableArguments,
) -> None:
    """Run a program. Each party gives its own inputs and sees only its own outputs."""
    from gcmpc.circuit.language.builder import SHARED, AbsentPartyError, Circuit
    from gcmpc.cli.programs import lengths, values
    from gcmpc.session.kept import Share, bare_inputs, refuse_shares
    from gcmpc.stored import check_writable

    def files_to_keep(circuit: Circuit, seat: Seat) -> dict[str, Path]:
        shared = [name for name, port in circuit.outputs.items() if port.party == SHARED]
        files = {}
        for name, text in values.split_pairs("--keep", keep, shared, seat).items():
            if name not in shared:
                hint = '--keep is for an output with to="shared".'
                raise InputError(f"the program has no shared output {printable(name, 60)}", hint)
            files[name] = Path(text).expanduser()
            check_writable(files[name], replace=force)
        return files

    def prepare(seat: Seat) -> Job:
        if malicious and len(seat.names) > 2:
            raise for_two("⟦malicious⟧", seat.names)
        roles = roles_of(len(seat.names))
        loaded = program.load(roles)
        loaded.circuit.check_parties(roles)
        if malicious:
            refuse_shares(loaded.circuit)
        owners = {name: port.party for name, port in loaded.circuit.inputs.items()}
        shared = [name for name in owners if owners[name] == SHARED]
        texts = values.split_pairs("--input", inputs, shared, seat)
        shares = {name: Share.load(_share_file(name, texts.pop(name))) for name in shared}
        if seat.local:
            texts = {name: x for name, x in texts.items() if owners.get(name) in (seat.role, None)}
        given = values.read_inputs(loaded.circuit, texts, partial(reading.options, seat))
        # A peer's --role may yet change the roles, so another role's inputs can be right.
        usual = seat.role or roles[seat.index]
        candidates = [usual] if seat.role else [usual, *roles]
        fitting = (r for r in candidates if set(given) == {x for x in owners if owners[x] == r})
        role = next(fitting, usual)
        bare_inputs(loaded.circuit_for(given), role, {**given, **shares})
        files = files_to_keep(loaded.circuit, seat)
        if role != usual:
            notices.warning(
                "role %s's inputs are %s, and this party's name gives it another role. "
                "The run will stop unless one of the parties gives --role.",
                role,
                printable(", ".join(given), 200) or "none",
            )

        def job(session: "Session") -> Result:
            loaded.circuit.check_names([*given, *shares], session.role)  # the roles are now settled
            settings = {**loaded.settings, "⟦malicious⟧": malicious or None}
            session.agree("run", {**settings, "the program's digest": loaded.circuit.digest()})
            circuit = lengths.circuit_with_peer(loaded, given, session, malicious=malicious)
            outputs = session.run(circuit, {**given, **shares}, malicious=malicious).outputs
            result: Result = {}
            if files:
                session.keep({file: outputs.pop(x) for x, file in files.items()}, replace=force)
                result["kept"] = {name: str(file) for name, file in files.items()}
            return {"outputs": values.written(outputs, circuit, hexadecimal, peers.json), **result}

        return job

    sys.set_int_max_str_digits(MAX_DIGITS)
    try:
        drive(peers, prepare, values.show_outputs, local_names=ROLES)
    except AbsentPartyError as absent:  # under --local, where only the parties load the program
        names = OWNERS[: OWNERS.index(absent.role) + 1]
        drive(peers, prepare, values.show_outputs, local_names=names)


def _share_file(name: str, text: str) -> Path:
    if not text.startswith("@"):
        raise InputError(
            f"input {printable(name)} is shared, so it takes a file that --keep wrote",
            f"Write --input {printable(name)}=@FILE. "
            'To start from a number, run a program that outputs it with to="shared".',
        )
    return Path(text[1:]).expanduser()


@circuit_app.command("eval")
def evaluate(
    program: ProgramArguments,
    *,
    inputs: Inputs = None,
    hexadecimal: Hex = False,
    json: Json = False,
    reading: TableArguments,
) -> None:
    """Compute a program's outputs in the clear, from both parties' inputs."""
    from gcmpc.cli.programs import values

    loaded, texts = program.load(), values.split_pairs("--input", inputs)
    given = values.read_inputs(loaded.circuit, texts, reading.options)
    circuit = loaded.circuit_for(given)
    outputs = values.written(circuit.evaluate(given), circuit, hexadecimal, json)
    output.emit({"outputs": outputs}, values.show_outputs, as_json=json)


@circuit_app.command()
def stats(program: ProgramArguments, json: Json = False) -> None:
    """Count a program's gates, line by line, and the bytes that a run would send."""
    loaded = program.load()
    found = loaded.circuit.stats()
    found = replace(found, lines=[]) if loaded.for_lists else found  # a Bristol file has no source
    output.emit(dict(found), lambda _: repr(found), as_json=json)


@circuit_app.command()
def export(
    program: ProgramArguments,
    out: Annotated[Path, Option(metavar="FILE", help="The file to write.")],
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a program as a Bristol Fashion file."""
    from gcmpc.circuit.bristol import widths, write_bristol
    from gcmpc.circuit.language.builder import as_json
    from gcmpc.stored import check_writable

    check_writable(out, replace=force)
    circuit = program.load().circuit
    write_bristol(circuit, out, replace=force)
    result: Result = {"file": str(out)}
    for side, ports, party in (("in", circuit.inputs, "owner"), ("out", circuit.outputs, "to")):
        declared = as_json(ports, party)
        result[f"{side}puts"] = {
            f"{side}{i}": {"name": name, "wires": wires, **declared[name]}
            for i, (name, wires) in enumerate(widths(ports).items())
        }
    output.emit(result, _show_export, as_json=json)


def _show_export(result: Result) -> str:
    from gcmpc.circuit.language.report import describe

    ports = [
        f"  {name} is {printable(port['name'])}: {describe(port)}"
        for name, port in (result["inputs"] | result["outputs"]).items()
    ]
    return "\n".join([f"wrote {printable(result['file'])}", *ports])
