"""`gcmpc serve --local`: this process is the client, and a child of it is the partner."""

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
from gcmpc.cli.driver import refuse_peers
from gcmpc.cli.options import Seat
from gcmpc.cli.serve.running import Service, load_model
from gcmpc.errors import InputError, Spelling, for_two
from gcmpc.interrupts import Interrupted, raise_on_signals
from gcmpc.net.address import Address
from gcmpc.net.keys import Identity
from gcmpc.roles import other, roles_of


def run_locally(service: Service) -> None:
    refuse_peers(service.peers)
    if len(service.tables) > 2:
        raise for_two("serve", roles_of(len(service.tables)))
    if service.options.http is None or not service.tables:
        raise InputError(
            "with --local, serve takes --http and one or two tables",
            "Give the partner's table, or a's and then b's. The label's holder is the client.",
        )
    seats = [Seat(name, "ab", True, None) for name in "ab"]
    b_is_client = load_model(seats[1], service.options.models).label is not None
    with tempfile.TemporaryDirectory() as folder:
        client, other_seat = (seats[1], seats[0]) if b_is_client else seats
        port = socket.create_server(("127.0.0.1", 0))
        Identity.generate(client.name, Address(*port.getsockname())).save(Path(folder, client.name))
        Identity.generate(other_seat.name).save(Path(folder, other_seat.name))
        partner = _one_party(service, other_seat, folder, None)
        child = multiprocessing.get_context("spawn").Process(target=_play_partner, args=[partner])
        child.start()
        assert child.pid
        threading.Thread(target=_end_with, args=[child.sentinel], daemon=True).start()
        try:
            hang_up = partial(os.kill, child.pid, signal.SIGHUP)
            _one_party(service, client, folder, f"fd://{port.detach()}").play(hang_up)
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
