"""A party's process: its input, its signals, its log and its result.

Under --local this process is the client, and a child of it is the partner.
"""

import math
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from gcmpc.boost import model as boost
from gcmpc.cli import output, terminal
from gcmpc.cli.driver import refuse_peers, seated
from gcmpc.cli.log import Entry, logged
from gcmpc.cli.options import Seat
from gcmpc.cli.serve.options import ServiceOptions
from gcmpc.cli.vertical.options import own_model, own_table
from gcmpc.disclosure.ledger import Account
from gcmpc.errors import InputError, Spelling, for_two
from gcmpc.interrupts import Interrupted, raise_on_signals
from gcmpc.net.address import Address
from gcmpc.net.keys import Identity
from gcmpc.progress import notices
from gcmpc.roles import other, roles_of
from gcmpc.scorecard import model as scorecard
from gcmpc.service.access import Access, inherited, read_token
from gcmpc.service.client import Client
from gcmpc.service.directory import Entries
from gcmpc.service.party import Partner, ServingParty
from gcmpc.service.served import Reader, Served
from gcmpc.session import Session
from gcmpc.session.connecting import Contacts
from gcmpc.stored import reading
from gcmpc.table.identifiers import Key
from gcmpc.tree import model as tree


def play(
    options: ServiceOptions, local: Seat | None = None, on_hangup: Callable[[], None] = lambda: None
) -> None:
    """Under --local, `local` says which of the parties this is."""
    wished = threading.Event()

    def hang_up(*_: object) -> None:
        wished.set()
        on_hangup()

    signal.signal(signal.SIGHUP, hang_up)
    listener = inherited(options.peers.listen)
    peers = replace(options.peers, listen=None) if listener else options.peers

    def begin(contacts: Contacts, seat: Seat) -> tuple[Any, ...]:
        return contacts, local or seat, *_party(options, contacts, local or seat, entry)

    def connect() -> Session:
        # Each meeting closes the socket that it is given.
        own: Contacts = replace(contacts, listen=[listener.dup()]) if listener else contacts
        return own.connect(seat.role, peers.timeout, peers.garbling, math.inf)

    with logged(peers.log) as entry:
        contacts, seat, party, http = seated(peers, entry, begin)
        reload = partial(party.reload, partial(_served, options, seat, party.rows.served.key))
        threading.Thread(target=_reloading, args=[wished, reload], daemon=True).start()
        signals = _stopping_signals()
        with party.running(connect) as serving, http:
            while serving.is_alive() and not signals:
                time.sleep(0.05)
        result = {"requests": party.requests, "cost": party.cost.as_dict()}
        entry.succeeded(result)
    output.emit(result, "Stopped. Requests: {requests:,}.".format_map, as_json=peers.json)


def _party(options: ServiceOptions, contacts: Contacts, seat: Seat, log: Entry) -> tuple[Any, Any]:
    """The party, and what runs its HTTP server."""
    access, served, cells = _access(options, seat.local), _served(options, seat), options.reading
    read = partial(own_table, seat, options.tables or [], cells)

    def record(status: int, seconds: float | None = None) -> None:
        log.request(status, seconds, party.rows.served.model.identifier)

    party: ServingParty[Any]
    if not access:
        account, most = Account(contacts.ledger, contacts.cards[0].name), options.max_per_hour
        allow = partial(account.allow_lookups, per_hour=most)
        party = Partner(served, lambda each: Entries(each, read()), allow, record)
        account.charge()  # shows the totals, and that the ledger can be written
        return party, nullcontext()
    from gcmpc.service.web import serving_http

    def reader(served: Served) -> Reader:
        return Reader(served, cells.options(seat), read() if options.tables else None)

    party = client = Client(served, reader)
    notices.info(f"Listening at http://{access.address}.")
    return client, serving_http(client, access, record)


def _access(options: ServiceOptions, is_local: bool) -> Access | None:
    """None for the partner. A user who holds both tables needs no limit."""
    if options.http is None:
        if options.token_file or not options.tables:
            raise InputError(
                "--token-file needs --http" if options.token_file else "TABLE is missing",
                "The partner gives its table, and the client gives --http PORT.",
            )
        if options.max_per_hour is None and not is_local:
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


def _served(options: ServiceOptions, seat: Seat, key: Key | None = None) -> Served:
    """A new model keeps the first one's `key`."""
    model = _load_model(options, seat)
    columns = tuple(dict.fromkeys(seat.mine(options.key.identifier)))
    if options.tables and not (key or columns or model.key):
        raise InputError(
            "the model was trained on rows paired by position, so it knows no identifier",
            "Name the table's with --id COLUMN.",
        )
    trained = model.key or Key(("id",))
    key = key or Key(columns or trained.columns, options.key.id_match or trained.match)
    client = other(model.role) if options.http is None else model.role
    asked = options.reasons.asked(seat, model.columns)
    return Served(model, client, key, options.proba, asked, options.allow_drift)


def _load_model(options: ServiceOptions, seat: Seat) -> Any:
    with reading(seat.own("--model", options.models)) as file:
        start = file.read(10)
    learner: Any = {b"gcmpc tree": tree, b"gcmpc scor": scorecard}.get(start, boost)
    return own_model(seat, options.models, learner.MODEL_FILE)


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


def play_both(options: ServiceOptions) -> None:
    """The client is the one that listens. The partner's ledger lies beside its throw-away key."""
    refuse_peers(options.peers)
    if len(tables := options.tables or []) > 2:
        raise for_two("serve", roles_of(len(tables)))
    if options.http is None or not tables:
        raise InputError(
            "with --local, serve takes --http and one or two tables",
            "Give the partner's table, or a's and then b's. The label's holder is the client.",
        )
    partner, client = (Seat(name, "ab", True, None) for name in "ab")
    if _load_model(options, client).label is None:
        partner, client = client, partner
    with tempfile.TemporaryDirectory() as folder:
        port = socket.create_server(("127.0.0.1", 0))
        Identity.generate(client.name, Address(*port.getsockname())).save(Path(folder, client.name))
        Identity.generate(partner.name).save(Path(folder, partner.name))

        def for_one(seat: Seat, **more: Any) -> ServiceOptions:
            key, card = Path(folder, f"{seat.name}.key"), Path(folder, f"{other(seat.name)}.card")
            own = tables if len(tables) == 2 else tables * 2 * (seat is partner)
            peers = replace(options.peers, local=False, key=key, peer=[card], **more)
            return replace(options, tables=own, peers=peers)

        partners = replace(for_one(partner, log=None), http=None, token_file=None)
        clients = replace(for_one(client, listen=f"fd://{port.detach()}"), max_per_hour=None)
        spawning = multiprocessing.get_context("spawn")
        child = spawning.Process(target=_play_partner, args=[partners, partner])
        child.start()
        assert child.pid
        threading.Thread(target=_end_with, args=[child.sentinel], daemon=True).start()
        try:
            play(clients, client, partial(os.kill, child.pid, signal.SIGHUP))
        except Interrupted:
            if not wait([child.sentinel], 0):
                raise
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            has_ended = wait([child.sentinel], 0)
            child.kill()
            child.join()
        if has_ended and child.exitcode:
            raise SystemExit(child.exitcode if child.exitcode > 0 else 3)


def _play_partner(options: ServiceOptions, seat: Seat) -> None:
    os.setsid()  # the terminal's Ctrl-C is for the parent, which finishes its requests first
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    raise_on_signals()
    Spelling.as_flags = True
    terminal.show_notices()
    parent = multiprocessing.parent_process()
    assert parent
    threading.Thread(target=_end_with, args=[parent.sentinel], daemon=True).start()
    try:
        play(options, seat)
    except (Exception, Interrupted) as error:
        raise SystemExit(terminal.report(error)) from None


def _end_with(sentinel: int) -> None:
    """Neither process outlives the other."""
    wait([sentinel])
    os.kill(os.getpid(), signal.SIGTERM)
