"""The files of a program's shared inputs and outputs. `--local` takes each twice, a's first."""

from collections.abc import Iterable
from pathlib import Path

from gcmpc.circuit import Circuit, Share
from gcmpc.circuit.language.ports import SHARED, Port
from gcmpc.cli.driver import Seat
from gcmpc.cli.programs.values import split_pairs
from gcmpc.errors import InputError, printable
from gcmpc.stored import check_writable


def read_shares(
    circuit: Circuit, pairs: Iterable[str], seat: Seat
) -> tuple[dict[str, Share], dict[str, str]]:
    """This party's shares, and the texts of the other inputs."""
    texts, others = _split("--input", circuit.inputs, pairs, seat)
    for name, text in texts.items():
        if not text.startswith("@"):
            raise InputError(
                f"input {printable(name)} is shared, so it takes a file that --keep wrote",
                f"Write --input {printable(name)}=@FILE. "
                'To start from a number, run a program that outputs it with to="shared".',
            )
    return {name: Share.load(Path(text[1:]).expanduser()) for name, text in texts.items()}, others


def files_to_keep(
    circuit: Circuit, pairs: Iterable[str], seat: Seat, *, replace: bool
) -> dict[str, Path]:
    texts, others = _split("--keep", circuit.outputs, pairs, seat)
    for name in others:
        raise InputError(
            f"the program has no shared output {printable(name, 60)}",
            '--keep is for an output with to="shared".',
        )
    files = {name: Path(text).expanduser() for name, text in texts.items()}
    for file in files.values():
        check_writable(file, replace=replace)
    return files


def _split(
    option: str, ports: dict[str, Port], pairs: Iterable[str], seat: Seat
) -> tuple[dict[str, str], dict[str, str]]:
    """This party's text for each shared port, and the texts for other names."""
    shared: dict[str, list[str]] = {name: [] for name, p in ports.items() if p.party == SHARED}
    others = []
    for pair in pairs:
        [(name, text)] = split_pairs(option, [pair]).items()
        if name in shared:
            shared[name].append(text)
        else:
            others.append(pair)
    form = "@FILE" if option == "--input" else "FILE"
    own = {name: seat.own(f"{option} {printable(name)}={form}", x) for name, x in shared.items()}
    return own, split_pairs(option, others)
