"""`gcmpc run`."""

import sys
from functools import partial
from typing import TYPE_CHECKING

import typer

from gcmpc.cli.driver import Job, drive
from gcmpc.cli.options import Force, Peers, Seat, TableArguments
from gcmpc.cli.output import Result
from gcmpc.cli.programs.options import Hex, Inputs, Keep, Malicious, ProgramArguments
from gcmpc.errors import for_two, printable
from gcmpc.progress import notices
from gcmpc.roles import OWNERS, ROLES, roles_of

if TYPE_CHECKING:
    from gcmpc.session import Session

app = typer.Typer()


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
    from gcmpc.circuit.language.builder import AbsentPartyError
    from gcmpc.cli.programs import loading, values
    from gcmpc.session.kept import bare_inputs, refuse_shares

    def prepare(seat: Seat) -> Job:
        if malicious and len(seat.names) > 2:
            raise for_two("⟦malicious⟧", seat.names)
        roles = roles_of(len(seat.names))
        loaded = loading.load(program, roles)
        loaded.circuit.check_parties(roles)
        if malicious:
            refuse_shares(loaded.circuit)
        owners = {name: port.party for name, port in loaded.circuit.inputs.items()}
        shares, texts = loaded.read_shares(inputs or [], seat)
        if seat.local:
            texts = {name: x for name, x in texts.items() if owners.get(name) in (seat.role, None)}
        given = loaded.read_inputs(texts, partial(reading.options, seat))
        # A peer's --role may yet change the roles, so another role's inputs can be right.
        usual = seat.role or roles[seat.index]
        candidates = [usual] if seat.role else [usual, *roles]
        fitting = (r for r in candidates if set(given) == {x for x in owners if owners[x] == r})
        role = next(fitting, usual)
        bare_inputs(loaded.circuit_for(given), role, {**given, **shares})
        files = loaded.files_to_keep(keep or [], seat, replace=force)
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
            circuit = loaded.circuit_with_peer(given, session, malicious=malicious)
            outputs = session.run(circuit, {**given, **shares}, malicious=malicious).outputs
            result: Result = {}
            if files:
                session.keep({file: outputs.pop(x) for x, file in files.items()}, replace=force)
                result["kept"] = {name: str(file) for name, file in files.items()}
            return {"outputs": values.written(outputs, circuit, hexadecimal, peers.json), **result}

        return job

    sys.set_int_max_str_digits(loading.MAX_DIGITS)
    try:
        drive(peers, prepare, values.show_outputs, local_names=ROLES)
    except AbsentPartyError as absent:  # under --local, where only the parties load the program
        names = OWNERS[: OWNERS.index(absent.role) + 1]
        drive(peers, prepare, values.show_outputs, local_names=names)
