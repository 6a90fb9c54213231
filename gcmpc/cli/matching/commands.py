"""`gcmpc match` and `gcmpc join`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from gcmpc.cli.driver import Job, Seat, drive
from gcmpc.cli.learning.cluster import ClusterOptions
from gcmpc.cli.learning.options import KeyOptions, Tables, shared_or_own
from gcmpc.cli.matching import results
from gcmpc.cli.options import Force, Peers, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import InputError, printable
from gcmpc.progress import notices

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.table import Table
    from gcmpc.table.identifiers import Key

app = typer.Typer()

Out = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Write the result here, as CSV, xlsx or Parquet. --local takes one or two.",
    ),
]


@app.command()
@option_groups
def match(
    tables: Tables,
    keys: KeyOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    out: Out = None,
    force: Force = False,
) -> None:
    """Find the rows that the peer has too.

    Each party gets its own common rows, in an order that both have. It learns nothing of the
    peer's other rows but their number.
    """

    def prepare(seat: Seat) -> Job:
        from gcmpc.joining.common import Match
        from gcmpc.session.saving import save_result

        path, replace = _own_out(seat, out, force, "a")
        table, key = _own_table(seat, tables, reading, keys)
        matching, site = Match(table, key), spreading.start(seat, peers.timeout)
        cells = results.cells_of(table) if path or not (out or peers.json) else None

        def job(session: "Session") -> Result:
            rows, peer_rows = matching.run(session, site)
            result = {
                "rows": len(rows),
                "own_rows": table.rows,
                "peer_rows": peer_rows,
                "out": path,
            }
            data = results.encode_rows(table, cells, rows, path) if cells else b""
            save_result(session, path, data, secret=False, replace=replace)
            return result | ({"text": data.decode()} if cells and not path else {})

        return job

    drive(peers, prepare, results.show_match)


@app.command()
@option_groups
def join(
    tables: Tables,
    keys: KeyOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Group by this column. At most one party gives it."),
    ] = None,
    sums: Annotated[
        list[str] | None,
        Option("--sum", metavar="COLUMN", help="Add this column up. May be repeated."),
    ] = None,
    min_count: Annotated[
        int,
        Option(metavar="K", help="Hide a group with fewer common identifiers. Both give the same."),
    ] = 10,
    to: Annotated[Literal["both", "a", "b"], Option(help="Who gets the result.")] = "both",
    wide: Annotated[
        bool,
        Option("--wide", help="Past 100,000 rows, allow over six decimal places and huge sums."),
    ] = False,
    out: Out = None,
    force: Force = False,
) -> None:
    """Count and sum over the common identifiers, by group.

    Neither party learns which identifiers are common. With --local, a:COLUMN and b:COLUMN say
    whose a column is, and one with no mark belongs to each party whose table has it.
    """

    def prepare(seat: Seat) -> Job:
        from gcmpc.joining.totals import Join
        from gcmpc.session.saving import save_result
        from gcmpc.table import encode_table

        path, replace = _own_out(seat, out, force, "b" if to == "b" else "a")
        table, key = _own_table(seat, tables, reading, keys)
        named = [*(by or ()), *(sums or ())]
        left = _left_to_peer(seat, table, named)
        groups, columns = ([n for n in seat.mine(names) if n not in left] for names in (by, sums))
        if len(groups) > 1:
            raise InputError("--by is given more than once", "Put the groups in one column.")
        joining = Join(table, key, groups[0] if groups else None, columns, min_count, to, wide)
        site = spreading.start(seat, peers.timeout)

        def job(session: "Session") -> Result:
            if seat.local and named:
                _check_left(session, table, named, left)
            found = joining.run(session, site)
            if path and found is None:
                notices.warning(
                    f"Only party {to} gets the result, so {printable(path)} is not written."
                )
            own = None if found is None else path
            listed = None if found is None else [vars(group) for group in found]
            data = encode_table(own, results.as_columns(listed)) if own and listed else b""
            save_result(session, own, data, secret=False, replace=replace)
            return {"groups": listed, "min_count": min_count, "out": own}

        return job

    drive(peers, prepare, results.show_join)


def _own_out(
    seat: Seat, out: list[Path] | None, force: bool, first: str
) -> tuple[Path | None, bool]:
    """The file to write, and whether it may be replaced. Under --local, one is `first`'s."""
    from gcmpc.table import check_result

    path = shared_or_own(seat, "--out", out)
    if path is None or (seat.local and len(out or ()) == 1 and seat.name != first):
        return None, False
    replace = force or path.suffix.lower() == ".csv"
    check_result(path, replace=replace)
    return path, replace


def _own_table(
    seat: Seat, tables: list[Path], reading: TableArguments, keys: KeyOptions
) -> tuple["Table", "Key"]:
    from gcmpc.table import read_table

    if not seat.mine(keys.identifier):
        raise InputError("--id is missing", "Name the column that identifies a row: --id COLUMN.")
    table = read_table(seat.own("TABLE", tables), reading.options(seat))
    key = keys.key(seat, table)
    assert key
    return table, key


def _left_to_peer(seat: Seat, table: "Table", names: list[str]) -> list[str]:
    """Under --local, the names with no mark that this table lacks."""
    return [name for name in seat.mine(names) if seat.local and name in names and name not in table]


def _check_left(session: "Session", table: "Table", names: list[str], left: list[str]) -> None:
    """Refuse a name that each party has left to the other."""
    import numpy as np

    lacking = np.array([name in left for name in names], bool)
    for at in np.flatnonzero(lacking & session.channel.exchange_array(lacking)):
        table.find(names[at])
