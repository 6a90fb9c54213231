from functools import partial

from gcmpc.bench import compare, pictures
from gcmpc.bench.harness import Bench
from tests.support import run_sessions


def test_the_gates_grow_with_the_width_and_with_its_square(tmp_path):
    rows = list(compare.gates(Bench()))
    counts = {row.drawn: row.value for row in rows[:-1]}
    for bits in compare.WIDTHS:
        assert counts["add", bits] == 3 * bits + 1
        assert 2 * bits**2 <= counts["multiply", bits] <= 2 * bits**2 + 10 * bits
    pictures.save(tmp_path / "compare.svg", compare.draw, rows)
    assert "bits of each number" in (tmp_path / "compare.svg").read_text()


def test_every_case_is_run_and_timed():
    party = partial(compare._time_runs, False, 1)
    for seconds in run_sessions(party, party):
        assert len(seconds) == 2 * len(compare.WIDTHS)
        assert min(seconds) > 0
