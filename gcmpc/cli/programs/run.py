"""`gcmpc run`."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import typer

from gcmpc.cli.driver import Job, Seat, drive
from gcmpc.cli.options import Peers, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.programs import values
from gcmpc.cli.programs.options import Hex, Inputs, ProgramArguments
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import printable
from gcmpc.progress import notices

if TYPE_CHECKING:
    from gcmpc.circuit import Circuit
    from gcmpc.session import Session

app = typer.Typer()


@app.command()
@option_groups
def run(
    program: ProgramArguments,
    *,
    inputs: Inputs = None,
    hexadecimal: Hex = False,
    peers: Peers,
    reading: TableArguments,
) -> None:
    """Run a two-party program. Each party gives its own inputs and sees only its own outputs."""
    values.allow_wide_integers()
    write = partial(values.written, hexadecimal=hexadecimal, as_json=peers.json)
    drive(peers, partial(_prepare, program, inputs, reading, write), values.show_outputs)


def _prepare(
    program: ProgramArguments,
    pairs: list[str] | None,
    reading: TableArguments,
    write: Callable[..., Result],
    seat: Seat,
) -> Job:
    from gcmpc.cli.programs.loading import load

    loaded = load(program)
    texts = values.split_pairs("--input", pairs)
    if seat.local:
        others = {name for name, port in loaded.circuit.inputs.items() if port.party != seat.role}
        texts = {name: text for name, text in texts.items() if name not in others}
    inputs = loaded.read_inputs(texts, partial(reading.options, seat))
    role = seat.role or _expected_role(loaded.circuit, inputs, seat)
    loaded.circuit_for(inputs).encode_inputs(inputs, role)
    if role != (seat.role or "ab"[seat.index]):
        notices.warning(
            "role %s's inputs are %s, and this party's name gives it the other role. "
            "The run will stop unless one of the parties gives --role.",
            role,
            printable(", ".join(inputs), 200) or "none",
        )

    def job(session: "Session") -> Result:
        loaded.circuit.check_names(inputs, session.role)  # only the greeting settles the roles
        session.agree("run", {**loaded.settings, "the program's digest": loaded.circuit.digest()})
        circuit = loaded.circuit_with_peer(inputs, session.channel)
        return {"outputs": write(session.run(circuit, inputs).outputs, circuit)}

    return job


def _expected_role(circuit: "Circuit", inputs: Mapping[str, object], seat: Seat) -> str:
    """The peer's --role may yet turn the roles round, so the other role's inputs can be right."""
    by_name, other = "ab"[seat.index], "ba"[seat.index]
    theirs = {name for name, port in circuit.inputs.items() if port.party == other}
    return other if inputs.keys() == theirs and circuit.inputs else by_name
