"""Which of a party's rows go with which of the peers'."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.disclosure.limits import DEFAULT_EPSILON, peer_row_limit
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError, printable, spelled
from gcmpc.matching import Alignment, align_rows, match_rows
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.settings import Values, checked
from gcmpc.table import Table
from gcmpc.table.identifiers import (
    IdMatch,
    Key,
    RepeatedIdentifierError,
    identifiers,
    match_hint,
    note_matched,
)
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

Places: TypeAlias = NDArray[np.intp] | slice

MAX_ROWS_PER_ID = 255

_IN_ORDER = "If all tables hold the same rows in the same order, all parties give ⟦by_position⟧."
_SEVERAL = "For several rows each, all parties give ⟦max_rows_per_id N⟧."


class Length(msgspec.Struct):
    rows: int


class Repeats(msgspec.Struct):
    """For each common identifier, its rows at the label's holder. The others send none."""

    rows: bytes


@dataclass(frozen=True)
class Ids:
    """What the user of a trained model has said. The model's memory fills in the rest."""

    columns: tuple[str, ...] = ()
    match: IdMatch | None = None
    by_position: bool = False
    max_peer_rows: int | None = None
    allow_drift: bool = False
    max_rows_per_id: int | None = None


class Pairing:
    """By identifier, or else by position. Bad identifiers are refused before any peer is met."""

    def __init__(self, table: Table, columns: OwnColumns, consent: Consent | None = None) -> None:
        self.table, self.key, self._consent = table, (key := columns.key), consent or Consent()
        self.hidden = self._consent.hide_matches
        if self.hidden and key is None:
            hint = "All parties give it. Rows that are paired by position are all common."
            raise InputError("⟦hide_matches⟧ needs ⟦id⟧", hint)
        if self.hidden and not table.in_memory:
            problem = f"needs the table in this process, and {table.source} is read by workers"
            hint = "Run it without workers, or give the table as CSV."
            raise InputError(f"⟦hide_matches⟧ {problem}", hint, kind=Failure.LIMIT)
        self._limit = peer_row_limit(table.rows, columns.max_peer_rows)
        given = 1 if columns.max_rows_per_id is None else columns.max_rows_per_id
        self.most_rows = checked("max_rows_per_id", given, range(1, MAX_ROWS_PER_ID + 1))
        several = self.most_rows if key and self.most_rows > 1 else None
        if several and (self.hidden or not table.in_memory):
            hint = "Leave out ⟦hide_matches⟧ and workers, or keep one row for each identifier."
            problem = "⟦max_rows_per_id⟧ needs revealed matches, and the table in this process"
            raise InputError(problem, hint)
        self._has_label = columns.label is not None
        self.identifiers = [] if key is None else self._identifiers(key)
        #: After `pair`, if identifiers may repeat: where each one's common rows begin.
        self.firsts: NDArray[np.intp] | None = None
        count = len(columns.identifiers)
        #: What all parties must give alike.
        self.shared: Values = {
            "max_rows_per_id": several,
            "id": f"given for {count} columns" if count > 1 else "given" if key else "not given",
            "id_match": key.match if key and key.match != "folded" else None,
        }
        limit = "max_peer_rows" if columns.max_peer_rows else "default_peer_rows"
        kept = {limit: self._limit, "max_rows_per_id": several, "hide_matches": self.hidden}
        #: For a model's settings.
        self.remembered: Values = {name: value for name, value in kept.items() if key and value}

    @classmethod
    def for_model(
        cls, table: Table, trained: OwnColumns, settings: Values, ids: Ids, consent: Consent
    ) -> "Pairing":
        """As the user says, or else as in the training, whose default limit can only grow."""
        kept = {name: value for name, value in settings.items() if isinstance(value, int)}
        usual = max(peer_row_limit(table.rows), kept.get("default_peer_rows", 0))
        limit = kept.get("max_peer_rows", usual) if ids.max_peer_rows is None else ids.max_peer_rows
        most = kept.get("max_rows_per_id") if ids.max_rows_per_id is None else ids.max_rows_per_id
        key = _key_for(table, trained.key, ids)
        try:
            own = replace(trained, key=key, max_peer_rows=limit, max_rows_per_id=most)
            pairing = cls(table, own, consent)
        except InputError as error:
            if error.kind is Failure.IDENTIFIERS and not ids.columns:
                error.hint += spelled(f" {_IN_ORDER}")
            raise
        pairing.shared["by_position"] = "given" if trained.key and ids.by_position else None
        return pairing

    @property
    def is_ready(self) -> bool:
        """Whether the rows can be read before the meeting. Workers read theirs after it, since
        that may take longer than the peer waits for a party that is absent.
        """
        return (self.key is None or self.hidden) and self.table.in_memory

    def pair(self, session: Session, site: Site) -> tuple[Table, Places]:
        """The common rows in the order that all parties share, and their places in the table."""
        table = self.table
        if self.key is None:
            _compare_lengths(session, table.rows)
            return table, slice(None)
        assert not self.hidden
        distinct = [*dict.fromkeys(self.identifiers)] if self.most_rows > 1 else self.identifiers
        with _hinting(table, self.key):
            rows = match_rows(session, distinct, max_peer_rows=self._limit, site=site)
        if self.most_rows > 1:
            rows = self._repeated(session, [distinct[row] for row in rows])
        note_matched(table, self.key, np.unique(rows) if self.most_rows > 1 else rows)
        return table.take(rows), rows

    def customers(self, rows: int) -> int:
        """Among so many common rows. The floors go by them."""
        return rows if self.firsts is None else len(self.firsts)

    def _identifiers(self, key: Key) -> list[str]:
        try:
            found = identifiers(self.table, key, repeats=self._has_label and self.most_rows > 1)
        except RepeatedIdentifierError as error:
            if self._has_label:
                error.hint += spelled(f" {_SEVERAL}")
            raise
        for name, count in Counter(found if self.most_rows > 1 else ()).most_common(1):
            if count > self.most_rows:
                rows = [row for row, each in enumerate(found) if each == name]
                raise InputError(
                    f"{self.table.source}: one identifier is on {self.table.place(rows)}, and "
                    f"⟦max_rows_per_id⟧ is {self.most_rows}",
                    "Many rows for one customer would show the partner's part of the score. "
                    f"To accept that, all parties give ⟦max_rows_per_id {count}⟧.",
                    kind=Failure.IDENTIFIERS,
                )
        return found

    def _repeated(self, session: Session, common: list[str]) -> NDArray[np.intp]:
        """The holder tells how many rows each identifier has, and the others repeat theirs."""
        places = defaultdict(list)
        for row, name in enumerate(self.identifiers):
            places[name].append(row)
        own = bytes(len(places[name]) for name in common) if self._has_label else b""
        told = {role: each.rows for role, each in session.gather(Repeats(own)).items() if each.rows}
        if len(told) != 1:
            raise InputError("⟦max_rows_per_id⟧ needs one party with the label", "Leave it out.")
        [(holder, repeats)] = told.items()
        counts = np.frombuffer(repeats, np.uint8).astype(np.intp)
        if len(counts) != len(common) or not 0 < counts.min() <= counts.max() <= self.most_rows:
            raise ProtocolError(f"party {holder} has more rows for an identifier than were agreed")
        self.firsts = counts.cumsum() - counts
        rows = np.array([row for name in common for row in places[name]], np.intp)
        return rows if self._has_label else rows.repeat(counts)

    def align(self, session: Session, site: Site) -> Alignment:
        """In the place of `pair`, where the matches are `hidden`."""
        assert self.key
        with _hinting(self.table, self.key):
            alignment = align_rows(
                session,
                self.identifiers,
                max_peer_rows=self._limit,
                epsilon=self._consent.epsilon or DEFAULT_EPSILON,
                exact=self._consent.exact,
                site=site,
            )
        margin = "" if alignment.margin is None else f" ± {alignment.margin:,}"
        notices.warning(
            f"Matched {alignment.common:,}{margin} of your {self.table.rows:,} rows, and did not "
            "reveal which."
        )
        return alignment


def needs_id() -> InputError:
    return InputError("⟦id_match⟧ needs ⟦id⟧", "Name the identifier's column, or leave it out.")


def _key_for(table: Table, trained: Key | None, ids: Ids) -> Key | None:
    if ids.by_position and (ids.columns or ids.match):
        problem = f"⟦by_position⟧ and ⟦{'id' if ids.columns else 'id_match'}⟧ are both given"
        raise InputError(problem, "Leave out one of the two.")
    match = ids.match or (trained.match if trained else None)
    if ids.columns:
        return Key.given(ids.columns, match)
    if ids.match and not trained:
        raise needs_id()
    if ids.by_position or not trained:
        return None
    if not all(name in table for name in trained.columns):
        problem = f"the model was trained on rows matched by {trained}, which {table.source} lacks"
        hint = f"Name the identifier with ⟦id⟧. {_IN_ORDER}"
        raise InputError(problem, hint, kind=Failure.IDENTIFIERS)
    return Key.given(trained.columns, match)


@contextmanager
def _hinting(table: Table, key: Key) -> Iterator[None]:
    """Where no row matches, the identifiers may suggest why."""
    try:
        yield
    except PeerError as error:
        if error.kind is Failure.IDENTIFIERS:
            hint = spelled(match_hint(table, key, np.zeros(0, np.intp)))
            error.hint = f"{error.hint} {hint}".strip()
        raise


def _compare_lengths(session: Session, rows: int) -> None:
    with session.meter.phase("settings"):
        told = session.gather(Length(rows))
    for role, channel in session.peers.items():
        if (theirs := told[role].rows) != rows:
            raise PeerError(
                f"the tables differ in length: this one has {rows:,} rows, and "
                f"{printable(channel.peer)}'s {theirs:,}",
                "Rows are paired by position. To match them, all parties give ⟦id COLUMN⟧.",
                kind=Failure.DISAGREEMENT,
            )
