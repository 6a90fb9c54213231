"""The files that the `gcmpc tree` commands read."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gcmpc.cli.driver import Seat
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import Failure, InputError

if TYPE_CHECKING:
    from gcmpc.learning.site import Site
    from gcmpc.table import Table
    from gcmpc.tree.model import Model


def own_table(
    seat: Seat, tables: Sequence[Path], reading: TableArguments, site: "Site | None" = None
) -> "Table":
    from gcmpc.table import read_table

    read = site.open_table if site else read_table
    return read(seat.own("TABLE", tables), reading.options(seat))


def own_model(seat: Seat, models: Sequence[Path] | None) -> "Model":
    """This party's half, whose role it takes."""
    from gcmpc.tree.model import MODEL_FILE

    path = seat.own("--model", models)
    if is_exported(path):
        raise InputError(
            f"{path} looks like an exported tree, and this needs a party's half of a model",
            "Give the file from `gcmpc tree train`. An exported tree predicts without a peer.",
            kind=Failure.FILE,
        )
    model = MODEL_FILE.load(path)
    seat.claim_role(model.role, path)
    return model


def is_exported(path: Path) -> bool:
    from gcmpc.stored import reading

    with reading(path) as file:
        return file.read(64).lstrip().startswith(b"{")
