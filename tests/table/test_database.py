import signal
import threading

import pytest

from gcmpc.interrupts import Interrupted, raise_on_signals
from gcmpc.table.formats.database import database


@pytest.fixture(autouse=True)
def own_handlers():
    before = {n: signal.getsignal(n) for n in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


def interrupted_query(number):
    with database() as connection:
        timer = threading.Timer(0.05, signal.pthread_kill, (threading.get_ident(), number))
        timer.start()
        # About a second's work, since DuckDB sometimes looks for signals only at the end.
        connection.execute("SELECT sum(hash(range)) FROM range(300_000_000)")
        timer.join()


def test_ctrl_c_ends_a_query():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        interrupted_query(signal.SIGINT)


def test_a_command_learns_which_signal_ended_its_query():
    raise_on_signals()
    with pytest.raises(Interrupted) as caught:
        interrupted_query(signal.SIGTERM)
    assert caught.value.number == signal.SIGTERM
