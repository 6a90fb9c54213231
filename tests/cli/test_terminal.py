import io
import sys
from decimal import Decimal

import duckdb
import pytest

from gcmpc.cli import output, terminal
from gcmpc.table.formats.database import database


class Screen(io.StringIO):
    def isatty(self):
        return True


def test_the_progress_bar_is_drawn_again_and_leaves_nothing(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Screen())
    display = terminal.ProgressDisplay()
    for done in (0.25, 0.5):
        display._drawn_at = -1.0
        display("[red]training", done)
    display("[red]training", 1)
    assert "[red]training" in screen.getvalue()
    assert "50%" in screen.getvalue()
    assert screen.getvalue().rindex("\x1b[2K") > screen.getvalue().rindex("50%")


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (MemoryError(), "out of memory"),
        (OSError(12, "Cannot allocate memory"), "out of memory"),
        (ImportError("x.so: failed to map segment from shared object"), "out of memory"),
        (RuntimeError("can't start new thread"), "out of threads"),
        (duckdb.Error("Resource temporarily unavailable"), "out of threads"),
    ],
)
def test_an_exhausted_system_is_status_2(error, said, capsys):
    assert terminal.report(error) == 2
    assert said in capsys.readouterr().err


def test_duckdb_out_of_memory():
    with pytest.raises(MemoryError), database() as connection:
        connection.execute("SET memory_limit = '2MB'; CREATE TABLE t AS FROM range(10000000)")


def test_json_keeps_every_digit_of_a_decimal(capsys):
    output.emit({"sum": Decimal("-12345678901234567890.10"), "text": "1.5"}, str, as_json=True)
    assert capsys.readouterr().out == '{"sum": -12345678901234567890.10, "text": "1.5"}\n'
