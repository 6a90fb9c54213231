"""`gcmpc match`, `gcmpc join` and `gcmpc query`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gcmpc.cli import output
from gcmpc.cli.driver import Job, drive, owners
from gcmpc.cli.matching import results
from gcmpc.cli.options import Force, Peers, Seat, TableArguments, Texts, flag, option
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.options import ClusterOptions, KeyOptions, MatchingOptions, Tables
from gcmpc.errors import InputError, printable
from gcmpc.joining.settings import DEFAULT_ROWS_PER_ID, TotalsSettings
from gcmpc.progress import notices
from gcmpc.settings import Setting

if TYPE_CHECKING:
    from gcmpc.joining import QueryResult
    from gcmpc.joining.sql.job import Query
    from gcmpc.session import Session
    from gcmpc.table import Table
    from gcmpc.table.identifiers import Key

app = typer.Typer()


@dataclass(frozen=True)
class JoinedFiles:
    """The table that a party reads, and the result that it writes."""

    tables: Tables
    reading: TableArguments
    out: list[Path] | None = option(
        "Write the result here, as CSV, xlsx or Parquet. --local takes one, or one each.", "FILE"
    )
    force: Force = False

    def table(self, seat: Seat) -> "Table":
        from gcmpc.table import read_table

        return read_table(seat.own("TABLE", self.tables), self.reading.options(seat))

    def path(self, seat: Seat, to: str) -> Path | None:
        """Under --local, a single file is that of the first who gets the result."""
        from gcmpc.table import check_result

        path = seat.shared_or_own("--out", self.out)
        if not path or (seat.local and len(self.out or ()) == 1 and seat.name != "ab"[to == "b"]):
            return None
        check_result(path, replace=self.force)
        return path

    def save(self, session: "Session", path: Path | None, found: "QueryResult | None") -> Result:
        """Write totals in step with the peer, if this party has them and wants a file."""
        from gcmpc.table import encode_table

        if path and found is None:
            notices.warning(f"Only the peer gets the result, so {printable(path)} is not written.")
            path = None
        data = encode_table(path, results.as_columns(found)) if path and found else b""
        session.save(path, data, secret=True, replace=self.force)
        return {"columns": found and found.columns, "out": path}


@app.command()
def match(files: JoinedFiles, keys: KeyOptions, spreading: ClusterOptions, peers: Peers) -> None:
    """Find the rows that every peer has too.

    Each party gets its own common rows, in an order that all have. It learns nothing of the
    peers' other rows but their number.
    """

    def prepare(seat: Seat) -> Job:
        from gcmpc.joining.api import Match

        path, key, table = files.path(seat, "a"), _key(seat, keys), files.table(seat)
        is_shown = path or not (files.out or peers.json)
        matching, site = Match(table, key, keys.max_peer_rows), spreading.start(seat, peers.timeout)
        encode = results.rows_encoder(table, path) if is_shown else None

        def job(session: "Session") -> Result:
            rows, peer_rows = matching.run(session, site)
            data = encode(rows) if encode else b""
            session.save(path, data, secret=True, replace=files.force)
            return {
                "rows": len(rows),
                "own_rows": table.rows,
                "peer_rows": max(peer_rows.values()),
                "rows_at": {session.peers[role].peer: count for role, count in peer_rows.items()},
                "out": path,
            } | ({"text": data.decode()} if encode and not path else {})

        return job

    drive(peers, prepare, results.show_match, local_names=owners(files.tables))


@app.command()
def join(
    files: JoinedFiles,
    keys: KeyOptions,
    settings: TotalsSettings,
    spreading: ClusterOptions,
    peers: Peers,
    by: Texts = option("Group by this column. At most one party gives it.", "COLUMN"),
    sums: Texts = option("Add this column up. May be repeated.", "COLUMN", name="--sum"),
    bound: Texts = option(
        "What one person can add to a group's sum of this party's column.", "COLUMN=LOW..HIGH"
    ),
    wide: bool = flag("For exact sums past 100,000 rows, allow over six decimal places."),
) -> None:
    """Count and sum over the common identifiers, by group, with noise.

    Neither party learns which identifiers are common. With --local, a:COLUMN and b:COLUMN say
    whose a column is, and one with no mark belongs to each party whose table has it.
    """

    def prepare(seat: Seat) -> Job:
        import numpy as np

        from gcmpc.joining.grouped import Join, as_groups

        path, key, table = files.path(seat, settings.to), _key(seat, keys), files.table(seat)
        named = [*(by or ()), *(sums or ())]
        left = [n for n in seat.mine(named) if seat.local and n in named and n not in table]
        groups, columns = ([n for n in seat.mine(names) if n not in left] for names in (by, sums))
        if len(groups) > 1:
            raise InputError("--by is given more than once", "Put the groups in one column.")
        limits = _own_bounds(seat, bound, sums, columns), wide, keys.max_peer_rows
        own = Join(table, key, settings, next(iter(groups), None), columns, *limits, seat.local)
        site = spreading.start(seat, peers.timeout)

        def job(session: "Session") -> Result:
            if seat.local and named:  # refuse a name that each party has left to the other
                lacking = np.array([name in left for name in named], bool)
                for at in np.flatnonzero(lacking & session.channel.exchange_array(lacking)):
                    table.find(named[at])
            found = own.run(session, site)
            listed = found and [*map(results.fields, as_groups(found))]
            result = {"groups": listed, "min_count": own.plan.threshold}
            noise = {} if settings.exact else {"epsilon": settings.epsilon}
            return result | noise | files.save(session, path, found)

        return job

    drive(peers, prepare, results.show_join)


@app.command()
def query(
    files: JoinedFiles,
    keys: MatchingOptions,
    settings: TotalsSettings,
    spreading: ClusterOptions,
    peers: Peers,
    sql: Annotated[str, Setting("A SELECT on the tables a and b. Both give it.", "TEXT|@FILE")],
    bound: Texts = option(
        "For a column of the result: what one identifier can add to a group's sum, or the range of "
        "one value in an average or a quantile. Both give the same.",
        "NAME=LOW..HIGH",
    ),
    max_rows_per_id: int = option(
        "Pad each of this party's identifiers to so many rows.", "N", DEFAULT_ROWS_PER_ID
    ),
    explain: bool = flag("Print the plan and the margins, and call no peer."),
) -> None:
    """Run SQL over both parties' tables, and get totals with noise.

    A party's table is a or b by its role: a for the name that sorts first, unless --role says so.
    """

    def own_query(seat: Seat) -> "Query":
        from gcmpc.joining.sql.job import Query
        from gcmpc.joining.sql.syntax import parse, read_sql

        tree, is_local = parse(read_sql(sql)), seat.local and not explain
        seat.claim_role(role := seat.role or ("b" if seat.index else "a"), "the query")
        limits = max_rows_per_id, keys.id_match, keys.max_peer_rows
        return Query(files.table(seat), tree, role, settings, bound, *limits, is_local)

    def prepare(seat: Seat) -> Job:
        path, own = files.path(seat, settings.to), own_query(seat)
        site = spreading.start(seat, peers.timeout)

        def job(session: "Session") -> Result:
            found = own.run(session, site)
            return results.of_query(found) | files.save(session, path, found)

        return job

    if explain:
        from gcmpc.joining.sql.explain import explanation

        found = explanation(own_query(_seat_alone(peers, len(files.tables))))
        output.emit(found, results.show_explanation, as_json=peers.json)
    else:
        drive(peers, prepare, results.show_query)


def _seat_alone(peers: Peers, tables: int) -> Seat:
    """For work without the peer. The cards' names give the role, as they would at a meeting."""
    from gcmpc.session.connecting import Contacts

    if not (peers.key and peers.peer):
        return Seat("a", "ab", tables > 1, peers.role)
    contacts = Contacts.load(peers.key, peers.peer)
    return Seat(contacts.identity.card.name, contacts.names, tables > 1, peers.role)


def _own_bounds(seat: Seat, bounds: Texts, sums: Texts, own: list[str]) -> list[str]:
    """Under --local, a bound with no mark is for each party that adds its column up."""
    from gcmpc.table.table import name_key

    every = {name_key(name.removeprefix("a:").removeprefix("b:")) for name in sums or ()}
    theirs = every - set(map(name_key, own)) if seat.local else set()
    return [text for text in seat.mine(bounds) if name_key(text.rpartition("=")[0]) not in theirs]


def _key(seat: Seat, keys: KeyOptions) -> "Key":
    if not (seat.mine(keys.identifier) and (key := keys.key(seat))):
        raise InputError("--id is missing", "Name the column that identifies a row: --id COLUMN.")
    return key
