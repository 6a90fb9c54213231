"""`gcmpc serve --local`: this process asks, and a child of it is the partner."""

import multiprocessing
import os
import signal
import socket
import tempfile
import threading
from dataclasses import replace
from functools import partial
from multiprocessing.connection import wait
from pathlib import Path

from gcmpc.cli import terminal
from gcmpc.cli.driver import Seat, refuse_peers
from gcmpc.cli.serve.running import Service, load_model
from gcmpc.errors import InputError, Spelling
from gcmpc.interrupts import Interrupted, raise_on_signals
from gcmpc.net.address import Address
from gcmpc.net.keys.identity import Identity
from gcmpc.roles import other


def run_locally(service: Service) -> None:
    refuse_peers(service.peers)
    if service.options.http is None or len(service.tables) not in (1, 2):
        raise InputError(
            "with --local, serve takes --http and one or two tables",
            "Give the partner's table, or a's and then b's. The party with the label asks.",
        )
    seats = [Seat(name, "ab", True, None) for name in "ab"]
    b_asks = load_model(seats[1], service.options.models).label is not None
    with tempfile.TemporaryDirectory() as folder:
        asking, answering = (seats[1], seats[0]) if b_asks else seats
        port = socket.create_server(("127.0.0.1", 0))
        Identity.generate(asking.name, Address(*port.getsockname())).save(Path(folder, asking.name))
        Identity.generate(answering.name).save(Path(folder, answering.name))
        partner = _one_party(service, answering, folder, None)
        child = multiprocessing.get_context("spawn").Process(target=_play_partner, args=[partner])
        child.start()
        assert child.pid
        threading.Thread(target=_end_with, args=[child.sentinel], daemon=True).start()
        try:
            hang_up = partial(os.kill, child.pid, signal.SIGHUP)
            _one_party(service, asking, folder, f"fd://{port.detach()}").play(hang_up)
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


def _one_party(service: Service, seat: Seat, folder: str, listen: str | None) -> Service:
    """The client is the one that listens. The partner's ledger lies beside its throw-away key."""
    key, peer = Path(folder, f"{seat.name}.key"), Path(folder, f"{other(seat.name)}.card")
    peers = replace(service.peers, local=False, key=key, peer=[peer], listen=listen)
    options, tables = service.options, [*service.tables]
    if listen:
        options, tables = replace(options, max_per_hour=None), tables if len(tables) == 2 else []
    else:
        options, peers = replace(options, http=None, token_file=None), replace(peers, log=None)
        tables = tables if len(tables) == 2 else tables * 2
    return replace(service, tables=tables, options=options, peers=peers, local=seat)


def _play_partner(service: Service) -> None:
    os.setsid()  # the terminal's Ctrl-C is for the parent, which finishes its requests first
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    raise_on_signals()
    Spelling.as_flags = True
    terminal.show_notices()
    parent = multiprocessing.parent_process()
    assert parent
    threading.Thread(target=_end_with, args=[parent.sentinel], daemon=True).start()
    try:
        service.play()
    except (Exception, Interrupted) as error:
        raise SystemExit(terminal.report(error)) from None


def _end_with(sentinel: int) -> None:
    """Neither process outlives the other."""
    wait([sentinel])
    os.kill(os.getpid(), signal.SIGTERM)
