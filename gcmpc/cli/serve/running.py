"""One party's process: reading its input, its signals, its log, and its result."""

import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeAlias

from gcmpc.boost import model as boost
from gcmpc.cli import output
from gcmpc.cli.driver import Seat, seated
from gcmpc.cli.log import Entry, logged
from gcmpc.cli.options import Peers
from gcmpc.cli.serve.commands import ServiceOptions
from gcmpc.cli.table.options import TableArguments
from gcmpc.cli.vertical.inputs import own_model, own_table
from gcmpc.cli.vertical.options import KeyOptions, ReasonOptions
from gcmpc.errors import InputError
from gcmpc.progress import notices
from gcmpc.roles import other
from gcmpc.scorecard import model as scorecard
from gcmpc.service.access import Access, inherited, read_token
from gcmpc.service.client import Client
from gcmpc.service.connections import Connections, Reloader
from gcmpc.service.models import Model, Served
from gcmpc.service.partner import Partner
from gcmpc.service.rows import Reader
from gcmpc.session import Session
from gcmpc.session.connecting import Contacts
from gcmpc.stored import Format, reading
from gcmpc.table.identifiers import Key
from gcmpc.tree import model as tree

Party: TypeAlias = Client | Partner
#: What runs beside the main thread, in the order of its start.
Running: TypeAlias = list[AbstractContextManager[None]]


@dataclass(frozen=True)
class Service:
    tables: Sequence[Path]
    options: ServiceOptions
    reasons: ReasonOptions
    key: KeyOptions
    reading: TableArguments
    peers: Peers
    #: Under --local one user holds both tables, and needs no limit.
    is_local: bool = False

    def run(self) -> None:
        if self.peers.local:
            from gcmpc.cli.serve.local import run_locally

            run_locally(self)
        else:
            self.play()

    def play(self, on_hangup: Callable[[], None] = lambda: None) -> None:
        reloader = Reloader()

        def hang_up(*_: object) -> None:
            reloader.wish()
            on_hangup()

        signal.signal(signal.SIGHUP, hang_up)
        listener = inherited(self.peers.listen)
        peers = replace(self.peers, listen=None) if listener else self.peers

        def connect(contacts: Contacts, seat: Seat) -> Session:
            if listener:  # each meeting closes the socket that it is given
                contacts = replace(contacts, listen=[listener.dup()])
            return contacts.connect(seat.role, peers.timeout, peers.garbling, math.inf)

        with logged(peers.log) as entry:

            def begin(contacts: Contacts, seat: Seat) -> tuple[Party, Connections, Running]:
                connections = Connections(partial(connect, contacts, seat))
                return self._prepare(contacts, seat, connections, entry)

            party, connections, parts = seated(peers, entry, begin)
            reloader.start(party.reload)
            _until_stopped(connections, parts)
            result = {"requests": party.requests, "cost": connections.cost.as_dict()}
            entry.succeeded(result)
        output.emit(result, "Stopped. Requests: {requests:,}.".format_map, as_json=peers.json)

    def _prepare(
        self, contacts: Contacts, seat: Seat, connections: Connections, log: Entry
    ) -> tuple[Party, Connections, Running]:
        options = self.options
        access, model = self._access(), load_model(seat, options.models)
        asking = model.role if access else other(model.role)

        def served_of(model: Model) -> Served:
            asked, allow_drift = self.reasons.asked(seat, model.columns), options.allow_drift
            return Served(model, asking, proba=options.proba, asked=asked, allow_drift=allow_drift)

        def load() -> Served:
            return served_of(load_model(seat, options.models))

        def record(status: int, seconds: float | None = None) -> None:
            log.request(status, seconds, party.served.model.identifier)

        party: Party
        served = served_of(model)
        key, read = self._key(seat, model), partial(own_table, seat, self.tables, self.reading)
        if not access:
            account = contacts.account(contacts.cards[0].name)
            party = partner = Partner(
                served, key, read, account, options.max_per_hour, record, load
            )
            return partner, connections, [connections.running(partial(partner.serve, connections))]
        from gcmpc.service.web import serving_http

        reader = Reader(served, key, self.reading.options(seat))
        party = client = Client(served, reader, read if self.tables else None, load)
        notices.info(f"Listening at http://{access.address}.")
        talking = connections.running(partial(client.serve, connections), client.lost)
        return client, connections, [talking, serving_http(client, connections, access, record)]

    def _access(self) -> Access | None:
        """None for the partner."""
        options = self.options
        if options.http is None:
            if options.token_file or not self.tables:
                raise InputError(
                    "--token-file needs --http" if options.token_file else "TABLE is missing",
                    "The partner gives its table, and the client gives --http PORT.",
                )
            if options.max_per_hour is None and not self.is_local:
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

    def _key(self, seat: Seat, model: Model) -> Key:
        columns = tuple(dict.fromkeys(seat.mine(self.key.identifier)))
        trained = model.key or Key(("id",))
        if self.tables and not (columns or model.key):
            raise InputError(
                "the model was trained on rows paired by position, so it knows no identifier",
                "Name the table's with --id COLUMN.",
            )
        return Key(columns or trained.columns, self.key.id_match or trained.match)


def load_model(seat: Seat, paths: Sequence[Path] | None) -> Model:
    with reading(seat.own("--model", paths)) as file:
        start = file.read(10)
    kinds: dict[bytes, Format[Any]] = {
        b"gcmpc tree": tree.MODEL_FILE,
        b"gcmpc scor": scorecard.MODEL_FILE,
    }
    kind = kinds.get(start, boost.MODEL_FILE)
    model: Model = own_model(seat, paths, kind)
    return model


def _until_stopped(connections: Connections, parts: Running) -> None:
    """A signal only ends this wait, so that it interrupts nothing. A second Ctrl-C kills."""
    signals = []

    def stop(number: int, _frame: object) -> None:
        signals.append(number)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, stop)
    with ExitStack() as stack:
        for part in parts:
            stack.enter_context(part)
        while not (signals or connections.has_ended):
            time.sleep(0.05)
