"""`gcmpc run`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from gcmpc.cli.driver import Job, drive
from gcmpc.cli.options import Force, Peers, Seat, TableArguments
from gcmpc.cli.output import Result
from gcmpc.cli.programs.options import Hex, Inputs, Keep, Malicious, ProgramArguments
from gcmpc.errors import InputError, for_two, printable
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
    from gcmpc.circuit.language.builder import SHARED, AbsentPartyError, Circuit
    from gcmpc.cli.programs import loading, values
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
        loaded = loading.load(program, roles)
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


def _share_file(name: str, text: str) -> Path:
    if not text.startswith("@"):
        raise InputError(
            f"input {printable(name)} is shared, so it takes a file that --keep wrote",
            f"Write --input {printable(name)}=@FILE. "
            'To start from a number, run a program that outputs it with to="shared".',
        )
    return Path(text[1:]).expanduser()
