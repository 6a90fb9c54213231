"""`gcmpc.match`, `gcmpc.join` and `gcmpc.query`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.limits import DEFAULT_EPSILON, peer_row_limit
from gcmpc.errors import InputError
from gcmpc.joining.grouped import Group, Join, agreed, as_groups
from gcmpc.joining.settings import DEFAULT_MAX_GROUPS, DEFAULT_ROWS_PER_ID, TotalsSettings
from gcmpc.joining.totals import QueryResult
from gcmpc.matching.revealed import common_rows
from gcmpc.session import Session
from gcmpc.table import Table, as_table
from gcmpc.table.identifiers import IdMatch, Key, checked_match, identifiers, note_matched
from gcmpc.vertical.site import Site, site_for


class Match:
    """One party's side. Bad identifiers are refused before the peer is met."""

    def __init__(self, table: Table, key: Key, max_peer_rows: int | None = None) -> None:
        self._table, self._key, self._limit = table, key, peer_row_limit(table.rows, max_peer_rows)
        self._identifiers = identifiers(table, key)

    def run(self, session: Session, site: Site) -> tuple[NDArray[np.intp], dict[str, int]]:
        """The common rows in the order that all have, and each peer's number of rows."""
        session.agree("match", agreed(self._key))
        with site.working(session):
            rows, peer_rows = common_rows(session, self._identifiers, self._limit, site)
        note_matched(self._table, self._key, rows)
        return rows, peer_rows


def match(
    session: Session,
    data: Any,
    *,
    ids: str | Sequence[str] | None = None,
    id_match: IdMatch | None = None,
    max_peer_rows: int | None = None,
    client: Any = None,
    worker_address: str | None = None,
    worker_listen: str | None = None,
    allow_workers: str | Sequence[str] | None = None,
    allow_unencrypted: bool = False,
) -> NDArray[np.intp]:
    """The positions of this party's rows that every peer has too, in an order that all have.

    Two to five parties call it. Each learns which of its own identifiers all have, and how many
    rows each peer has.

    `data` is a list or series of identifiers. Or it is a data frame, a dict of columns or a
    `Table`, and `ids` names the column, or the several that make one key. Both give the same
    `id_match`. `client` is a Dask client of this party's own, as for `TreeClassifier`.

    >>> import gcmpc
    >>> def shop(session):
    ...     return gcmpc.match(session, ["ann", "bo", "cy"]).tolist()
    >>> def bank(session):
    ...     return gcmpc.match(session, ["Cy", "di"]).tolist()
    >>> gcmpc.run_local(shop, bank)
    [[2], [0]]
    """
    table = as_table(data, source="data")
    if ids is None and len(table.names) == 1:
        ids = table.names
    job = Match(table, _key(ids, id_match), max_peer_rows)
    workers = client, worker_address, worker_listen, allow_workers, allow_unencrypted
    return job.run(session, site_for(session, *workers))[0]


def join(
    session: Session,
    data: Any,
    *,
    ids: str | Sequence[str],
    by: str | None = None,
    sum: str | Sequence[str] = (),
    bound: Mapping[str, tuple[float, float]] | None = None,
    epsilon: float = DEFAULT_EPSILON,
    exact: bool = False,
    min_count: int | None = None,
    max_groups: int = DEFAULT_MAX_GROUPS,
    max_groups_per_id: int | None = None,
    to: Literal["both", "a", "b"] = "both",
    person: str | Sequence[str] = (),
    wide: bool = False,
    id_match: IdMatch | None = None,
    max_peer_rows: int | None = None,
    client: Any = None,
    worker_address: str | None = None,
    worker_listen: str | None = None,
    allow_workers: str | Sequence[str] | None = None,
    allow_unencrypted: bool = False,
) -> list[Group] | None:
    """Counts and sums over the identifiers that both have, with no match revealed.

    `data` is a data frame, a dict of columns or a `Table`, and `ids`, `by`, `sum` and `person`
    name its columns. `bound` gives each summed column's (low, high). The rest is as for the
    options of `gcmpc join`. A party that `to` leaves out gets None.

    >>> import gcmpc
    >>> def publisher(session):
    ...     seen = {"user": [1, 2, 3], "ad": ["shoes", "shoes", "hats"]}
    ...     return gcmpc.join(session, seen, ids="user", by="ad", exact=True, min_count=2)
    >>> def shop(session):
    ...     sales = {"user": [1, 2, 2, 3, 4], "paid": [0.1, 0.2, 30, 7, 5]}
    ...     return gcmpc.join(session, sales, ids="user", sum="paid", exact=True, min_count=2)
    >>> for group in gcmpc.run_local(publisher, shop)[0]:
    ...     print(group)
    Group(group='hats', count=None, sums={'paid': None})
    Group(group='shoes', count=2, sums={'paid': Decimal('30.3')})
    """
    if not isinstance(by, str | None):
        raise InputError("⟦by⟧ must be the name of one column", "Give it as text.")
    table, key = as_table(data, source="data"), _key(ids, id_match, _names("person", person))
    settings = TotalsSettings(epsilon, exact, min_count, max_groups, max_groups_per_id, to)
    job = Join(table, key, settings, by, _names("sum", sum), bound, wide, max_peer_rows)
    workers = client, worker_address, worker_listen, allow_workers, allow_unencrypted
    result = job.run(session, site_for(session, *workers))
    return None if result is None else as_groups(result)


def query(
    session: Session,
    table: Any,
    sql: str,
    *,
    bound: Mapping[str, tuple[float, float]] | None = None,
    epsilon: float = DEFAULT_EPSILON,
    exact: bool = False,
    min_count: int | None = None,
    max_groups: int = DEFAULT_MAX_GROUPS,
    max_groups_per_id: int | None = None,
    to: Literal["both", "a", "b"] = "both",
    max_rows_per_id: int = DEFAULT_ROWS_PER_ID,
    id_match: IdMatch | None = None,
    max_peer_rows: int | None = None,
    client: Any = None,
    worker_address: str | None = None,
    worker_listen: str | None = None,
    allow_workers: str | Sequence[str] | None = None,
    allow_unencrypted: bool = False,
) -> QueryResult | None:
    """The totals that a SELECT over both parties' tables gives, with no match revealed.

    `table` is a data frame, a dict of columns or a `Table`, and is `a` or `b` by the session's
    role. `bound` gives (low, high) by the name of a column of the result. The rest is as for the
    options of `gcmpc query`. A party that `to` leaves out gets None.

    >>> import gcmpc
    >>> def party(session):
    ...     own = {"a": {"id": [1, 2, 3]}, "b": {"id": [2, 3, 3], "paid": [5, 7, 9]}}
    ...     sql = "SELECT SUM(paid) AS paid FROM a JOIN b USING (id)"
    ...     return gcmpc.query(session, own[session.role], sql, exact=True, min_count=2)
    >>> gcmpc.run_local(party, party)[0]
    QueryResult(columns=['paid'], rows=[[21]], margins=None)
    """
    from gcmpc.joining.sql.job import Query  # sqlglot is slow to load
    from gcmpc.joining.sql.syntax import parse

    settings = TotalsSettings(epsilon, exact, min_count, max_groups, max_groups_per_id, to)
    limits = max_rows_per_id, checked_match(id_match), max_peer_rows
    job = Query(as_table(table, source="table"), parse(sql), session.role, settings, bound, *limits)
    workers = client, worker_address, worker_listen, allow_workers, allow_unencrypted
    return job.run(session, site_for(session, *workers))


def _key(ids: object, id_match: IdMatch | None, person: tuple[str, ...] = ()) -> Key:
    if not (columns := _names("id", () if ids is None else ids)):
        raise InputError("⟦id⟧ is missing", "Name the identifier's column.")
    return Key.given(columns, checked_match(id_match), person)


def _names(setting: str, given: object) -> tuple[str, ...]:
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)):
        raise InputError(f"⟦{setting}⟧ must name columns", "Give a name, or a list of names.")
    return tuple(names)
