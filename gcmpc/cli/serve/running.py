"""One party's process: reading its input, its signals, its log, and its result."""

import math
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gcmpc.boost import model as boost
from gcmpc.cli import output
from gcmpc.cli.driver import Seat, seated
from gcmpc.cli.learning.inputs import own_model, own_table
from gcmpc.cli.learning.options import KeyOptions
from gcmpc.cli.log import Entry, RequestLog, logged
from gcmpc.cli.options import Peers
from gcmpc.cli.serve.commands import ServiceOptions
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import InputError
from gcmpc.interrupts import Interrupted, interrupt_with
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.service.access import Access, read_token
from gcmpc.service.asker import Asker
from gcmpc.service.models import Model, Served
from gcmpc.service.partner import Partner
from gcmpc.service.rows import Reader
from gcmpc.service.upkeep import Connections, Reloader
from gcmpc.session.connecting import Contacts
from gcmpc.stored import Format, reading
from gcmpc.table.identifiers import Key
from gcmpc.tree import model as tree

_STOPS = signal.SIGTERM, signal.SIGINT

#: Serves until it is stopped, and returns the number of requests that went to the partner.
Run = Callable[[Connections], int]


@dataclass(frozen=True)
class Service:
    tables: Sequence[Path]
    options: ServiceOptions
    key: KeyOptions
    reading: TableArguments
    peers: Peers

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
        with logged(self.peers.log) as entry:
            prepare = partial(self._prepare, entry, reloader)
            run, connections = seated(self.peers, entry, prepare)
            result = {"requests": run(connections), "cost": connections.cost.as_dict()}
            entry.succeeded(result)
        output.emit(result, "Stopped. Requests: {requests:,}.".format_map, as_json=self.peers.json)

    def _prepare(
        self, entry: Entry, reloader: Reloader, contacts: Contacts, seat: Seat
    ) -> tuple[Run, Connections]:
        access, model = self._access(), load_model(seat, self.options.models)
        other: Role = "b" if model.role == "a" else "a"
        served = Served(model, model.role if access else other, self.options.explain)
        key, log = self._key(seat, model), RequestLog(self.peers.log, entry)
        read = partial(own_table, seat, self.tables, self.reading)
        if access:
            reader = Reader(served, key, self.reading.options(seat))
            asker = Asker(served, reader, read if self.tables else None)
            run = partial(_ask, asker, access, log)
            reloader.start(asker.reload)
        else:
            partner = Partner(served, key, read, self.options.max_per_hour, log.append)
            run = partial(_answer, partner)
            reloader.start(partner.reload)
        peers = self.peers
        connect = partial(contacts.connect, seat.role, peers.timeout, peers.garbling, math.inf)
        return run, Connections(connect)

    def _access(self) -> Access | None:
        """None for the partner."""
        options = self.options
        if options.http is None:
            if options.token_file or not self.tables:
                raise InputError(
                    "--token-file needs --http" if options.token_file else "TABLE is missing",
                    "The partner gives its table, and the asker gives --http PORT.",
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
        is_tree = file.read(10) == b"gcmpc tree"
    kind: Format[Any] = tree.MODEL_FILE if is_tree else boost.MODEL_FILE
    model: Model = own_model(seat, paths, kind)
    return model


def _ask(asker: Asker, access: Access, log: RequestLog, connections: Connections) -> int:
    from gcmpc.service.web import serve_http

    notices.info(f"Listening at http://{access.address}.")
    with suppress(Interrupted):
        serve_http(asker, connections, access, log.append)
    return asker.requests


def _answer(partner: Partner, connections: Connections) -> int:
    def stop(number: int, _frame: object) -> None:
        is_second = connections.stopping.is_set()
        connections.stopping.set()
        if is_second or not partner.is_busy:
            interrupt_with(Interrupted(number))

    for number in _STOPS:
        signal.signal(number, stop)
    with suppress(Interrupted):
        partner.run(connections)
    return partner.requests
