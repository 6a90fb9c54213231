"""Which of a party's rows go with which of the peer's."""

from typing import TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, PeerError
from gcmpc.matching import match_rows
from gcmpc.session import Session
from gcmpc.session.batches import Spread
from gcmpc.table import Table

Places: TypeAlias = NDArray[np.intp] | slice


class Length(msgspec.Struct):
    rows: int


class Pairing:
    """By identifier, or else by position. Bad identifiers are refused before any peer is met."""

    def __init__(self, table: Table, identifier: str | None) -> None:
        self._table = table
        self._identifiers = None if identifier is None else table.identifiers(identifier)

    @property
    def by_position(self) -> bool:
        return self._identifiers is None

    @property
    def is_ready(self) -> bool:
        """Whether the rows can be read before the meeting. Workers read theirs after it, since
        that may take longer than the peer waits for a party that is absent.
        """
        return self.by_position and self._table.in_memory

    def shared(self) -> dict[str, str]:
        return {"id": "not given" if self.by_position else "given"}

    def pair(self, session: Session, spread: Spread) -> tuple[Table, Places]:
        """The common rows in the order that both parties share, and their places in the table."""
        if self._identifiers is None:
            pair_by_position(session, self._table.rows)
            return self._table, slice(None)
        rows = match_rows(session, self._identifiers, spread=spread)
        return self._table.take(rows), rows


def pair_by_position(session: Session, rows: int) -> None:
    with session.meter.phase("settings"):
        theirs = session.channel.exchange(Length(rows)).rows
    if theirs != rows:
        raise PeerError(
            f"the tables differ in length: this one has {rows:,} rows, and the peer's {theirs:,}",
            "Rows are paired by position. To match them by an identifier, both give ⟦id COLUMN⟧.",
            kind=Failure.DISAGREEMENT,
        )
