"""`match`: a table's rows that every peer has too."""

import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.limits import peer_row_limit
from gcmpc.matching.revealed import common_rows
from gcmpc.session import Session
from gcmpc.settings import named
from gcmpc.table import Table
from gcmpc.table.identifiers import Key, identifiers, note_matched
from gcmpc.vertical.site import Site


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


def agreed(key: Key) -> dict[str, object]:
    """What both parties' keys must have in common."""
    return {"the number of ⟦id⟧ columns": len(key.columns)} | named({"id_match": key.match})
