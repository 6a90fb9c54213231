"""One party's process: reading its input, its signals, its log, and its result."""

import math
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gcmpc.boost import model as boost
from gcmpc.cli import output
from gcmpc.cli.driver import Seat, seated
from gcmpc.cli.log import Entry, logged
from gcmpc.cli.options import Peers
from gcmpc.cli.serve.options import ServiceOptions
from gcmpc.cli.table.options import TableArguments
from gcmpc.cli.vertical.inputs import own_model, own_table
from gcmpc.cli.vertical.options import KeyOptions, ReasonOptions
from gcmpc.errors import InputError
from gcmpc.progress import notices
from gcmpc.roles import other
from gcmpc.scorecard import model as scorecard
from gcmpc.service.access import Access, inherited, read_token
from gcmpc.service.client import Client
from gcmpc.service.directory import Entries
from gcmpc.service.models import Served
from gcmpc.service.partner import Partner
from gcmpc.service.party import ServingParty
from gcmpc.service.rows import Reader
from gcmpc.session import Session
from gcmpc.session.connecting import Contacts
from gcmpc.stored import Format, reading
from gcmpc.table.identifiers import Key
from gcmpc.tree import model as tree
from gcmpc.vertical.model_share import ModelShare


@dataclass(frozen=True)
class Service:
    tables: Sequence[Path]
    options: ServiceOptions
    reasons: ReasonOptions
    key: KeyOptions
    reading: TableArguments
    peers: Peers
    #: Under --local, which of the parties this is. One user holds both tables, and needs no limit.
    local: Seat | None = None

    def play(self, on_hangup: Callable[[], None] = lambda: None) -> None:
        wished = threading.Event()

        def hang_up(*_: object) -> None:
            wished.set()
            on_hangup()

        signal.signal(signal.SIGHUP, hang_up)
        listener = inherited(self.peers.listen)
        peers = replace(self.peers, listen=None) if listener else self.peers

        def begin(contacts: Contacts, seat: Seat) -> tuple[Any, ...]:
            seat = self.local or seat
            return contacts, seat, *self._party(contacts, seat, entry)

        def connect() -> Session:
            # Each meeting closes the socket that it is given.
            own: Contacts = replace(contacts, listen=[listener.dup()]) if listener else contacts
            return own.connect(seat.role, peers.timeout, peers.garbling, math.inf)

        with logged(peers.log) as entry:
            contacts, seat, party, http = seated(peers, entry, begin)
            reload = partial(party.reload, partial(self._served, seat))
            threading.Thread(target=_reloading, args=[wished, reload], daemon=True).start()
            signals = _stopping_signals()
            with party.running(connect), http:
                while not (signals or party.has_ended):
                    time.sleep(0.05)
            result = {"requests": party.requests, "cost": party.cost.as_dict()}
            entry.succeeded(result)
        output.emit(result, "Stopped. Requests: {requests:,}.".format_map, as_json=peers.json)

    def _served(self, seat: Seat) -> Served:
        options, model = self.options, load_model(seat, self.options.models)
        client = other(model.role) if options.http is None else model.role
        asked, drift = self.reasons.asked(seat, model.columns), options.allow_drift
        return Served(model, client, proba=options.proba, asked=asked, allow_drift=drift)

    def _party(self, contacts: Contacts, seat: Seat, log: Entry) -> tuple[Any, Any]:
        """The party, and what runs its HTTP server."""
        access, served = self._access(), self._served(seat)
        key = self._key(seat, served.model)
        read = partial(own_table, seat, self.tables, self.reading)

        def record(status: int, seconds: float | None = None) -> None:
            log.request(status, seconds, party.served.model.identifier)

        def reader_of(served: Served) -> Reader:
            return Reader(served, key, self.reading.options(seat), read() if self.tables else None)

        party: ServingParty[Any]
        if not access:
            account, most = contacts.account(contacts.cards[0].name), self.options.max_per_hour
            party = Partner(served, key, lambda s: Entries(s, read(), key), account, most, record)
            return party, nullcontext()
        from gcmpc.service.web import serving_http

        party = client = Client(served, key, reader_of)
        notices.info(f"Listening at http://{access.address}.")
        return client, serving_http(client, access, record)

    def _access(self) -> Access | None:
        """None for the partner."""
        options = self.options
        if options.http is None:
            if options.token_file or not self.tables:
                raise InputError(
                    "--token-file needs --http" if options.token_file else "TABLE is missing",
                    "The partner gives its table, and the client gives --http PORT.",
                )
            if options.max_per_hour is None and not self.local:
                raise InputError(
                    "--max-per-hour is missing",
                    "Each answer tells the client whether an identifier is in your table, and "
                    "something of its row, so a client that tries many can list your customers. "
                    "As the partner, give --max-per-hour N with the most applicants that the "
                    "client really has in an hour.",
                )
            return None
        if options.max_per_hour:
            raise InputError("--max-per-hour is the partner's", "Leave out it or --http.")
        if not all(map(find_spec, ["fastapi", "prometheus_client", "uvicorn"])):
            raise InputError("--http needs a web server", "Install gcmpc[serve].")
        return Access(options.http, read_token(options.token_file) if options.token_file else None)

    def _key(self, seat: Seat, model: ModelShare) -> Key:
        columns = tuple(dict.fromkeys(seat.mine(self.key.identifier)))
        trained = model.key or Key(("id",))
        if self.tables and not (columns or model.key):
            raise InputError(
                "the model was trained on rows paired by position, so it knows no identifier",
                "Name the table's with --id COLUMN.",
            )
        return Key(columns or trained.columns, self.key.id_match or trained.match)


def load_model(seat: Seat, paths: Sequence[Path] | None) -> ModelShare:
    with reading(seat.own("--model", paths)) as file:
        start = file.read(10)
    kinds: dict[bytes, Format[Any]] = {
        b"gcmpc tree": tree.MODEL_FILE,
        b"gcmpc scor": scorecard.MODEL_FILE,
    }
    kind = kinds.get(start, boost.MODEL_FILE)
    model: ModelShare = own_model(seat, paths, kind)
    return model


def _reloading(wished: threading.Event, reload: Callable[[], None]) -> None:
    """Wishes during a reload, or before the start, lead to one more."""
    while wished.wait():
        wished.clear()
        try:
            reload()
        except Exception as error:  # such as a lack of memory, which must not end the reloading
            cause = str(error).replace("\nHint:", ".") or type(error).__name__
            notices.warning(f"The table and the model stay as they were: {cause}")


def _stopping_signals() -> list[int]:
    """From now on they only join this list, and so interrupt nothing. A second Ctrl-C kills."""
    signals = []

    def stop(number: int, _frame: object) -> None:
        signals.append(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, stop)
    return signals
