from collections import defaultdict
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import gcmpc
from gcmpc.disclosure.ledger import Ledger
from gcmpc.disclosure.noise import Release
from gcmpc.errors import InputError, PeerError
from gcmpc.joining.plan import Figure, TableSide, TotalsPlan
from gcmpc.joining.rows import OwnRows, placed
from gcmpc.joining.settings import TotalsSettings
from gcmpc.joining.sql import job, own_rows
from gcmpc.kernel.randomness import Randomness
from gcmpc.table import as_table
from tests.joining.support import QUESTIONS, SEVEN_DAYS, plain, prepared, secure, tables
from tests.support import run_sessions

SMALL = {"max_rows_per_id": 3, "max_groups": 16}


def bounds(sql, bound):
    return {"paid": bound} if "AS paid" in sql else {}


@pytest.mark.slow
@pytest.mark.parametrize("name", QUESTIONS)
def test_with_little_noise_a_result_is_near_enough_for_its_margins_of_duckdbs(name):
    (a, b), sql = tables(people=60), QUESTIONS[name]
    bound = (-20, 90) if "SUM" not in sql else (-300, 900)
    (ours,), (theirs,) = secure([sql], a, b, epsilon=30_000, bound=bounds(sql, bound), **SMALL)
    assert ours == theirs
    keys = sum(margin is None for margin in ours.margins[0])
    expected = {row[:keys]: row[keys:] for row in plain(sql, a, b)}
    assert len(ours.rows) >= len(expected) * 0.6  # a group of one person is never named
    for row, margins in zip(ours.rows, ours.margins, strict=True):
        slack = 12 * (name == "median")  # between the two values in the middle
        for value, margin, truth in zip(
            row[keys:], margins[keys:], expected[tuple(row[:keys])], strict=True
        ):
            assert abs(float(value) - float(truth)) <= 5 * float(margin) + slack


SENSITIVE = [
    *(
        QUESTIONS[name]
        for name in ("arms", "filters", "seven days", "baskets", "buyers", "overpaid")
    ),
    "SELECT region, COUNT(*), SUM(billed) AS paid FROM a LEFT JOIN b USING (id) GROUP BY 1",
    "SELECT campaign, SUM(paid - billed) AS paid FROM a"
    f" JOIN b ON a.id = b.id AND {SEVEN_DAYS} GROUP BY 1",
    "SELECT campaign, COUNT(*) AS paid FROM a ANTI JOIN b USING (id) GROUP BY 1",
    "SELECT times, MEDIAN(paid) AS paid FROM (SELECT id, COUNT(*) times FROM a"
    " GROUP BY id) JOIN b USING (id) GROUP BY 1",
]


@pytest.mark.slow
@pytest.mark.parametrize("sql", SENSITIVE, ids=range(len(SENSITIVE)))
def test_one_person_moves_all_figures_by_no_more_than_the_sensitivity(sql, monkeypatch):
    seen, finish = [], job.OpenedTotals

    def spy(figures, plan, totals):
        seen.append((plan, {tuple(sorted(t.names.items())): t.values for t in totals}))
        return finish(figures, plan, totals)

    def totals(a, b):
        secure([sql], a, b, bound=bounds(sql, (-3, 7)), max_rows_per_id=2, max_groups=16)
        return defaultdict(lambda: [0] * len(seen[-1][0].figures), seen[-1][1])

    monkeypatch.setattr(job, "OpenedTotals", spy)
    monkeypatch.setattr(
        Release, "draw", lambda self, _, n: np.zeros((len(self.sensitivities), n), int)
    )
    monkeypatch.setattr(Release, "threshold", 1)
    monkeypatch.setattr(Release, "least_size", lambda *_: 1)
    monkeypatch.setattr("gcmpc.joining.rows.laplace", lambda _, scale, n: np.zeros(n, int))
    both = tables(3, people=4, most=5, gaps=0.05)
    whole, largest = totals(*both), 0
    plan = seen[-1][0]
    for side, person in (0, 1), (1, 2), (1, 3):
        rows = [row for row, name in enumerate(both[side]["id"]) if name != person]
        less = {name: [cells[row] for row in rows] for name, cells in both[side].items()}
        without = totals(*[less if at == side else both[at] for at in range(2)])
        loss = sum(
            abs(whole[group][at] - without[group][at]) / figure.form.unit / plan.release.scale(at)
            for group in {*whole, *without}
            for at, figure in enumerate(plan.figures)
            if figure.shown == "whole"
        )
        largest = max(largest, loss)
    assert 0 < largest <= 1  # the privacy loss, which is at most epsilon


def test_a_row_that_fails_is_null_and_only_its_owner_is_told(caplog):
    a = {"id": range(50), "code": ["x"] + ["7"] * 24 + ["y"] * 25}
    sql = """SELECT COUNT(DISTINCT a.id) FROM (SELECT id, MAX(code::INT) + 2 * COUNT(*) AS n
        FROM a WHERE code::INT > 0 OR id < 9 GROUP BY id) a JOIN b USING (id)
        WHERE CASE WHEN a.id = 3 THEN 'z'::INT ELSE n END = 9"""
    (found,), _ = secure([sql], a, {"id": range(50)}, epsilon=1000)
    assert found.rows == [[23]]
    assert caplog.text.count("fails on some of your rows") == 1


@pytest.mark.parametrize(
    "failing",
    [
        "MAX(CASE WHEN id = 3 THEN dayofweek(to_days(x)) END)",
        "MAX(CASE WHEN id = 3 THEN date_diff('era', day, day) END)",
        "length(MIN(x, CASE WHEN id = 3 THEN -1 ELSE 1 END))",
        "MEDIAN(CASE WHEN id = 3 THEN DATE '5000000-01-01' END)",
    ],
)
def test_a_failure_that_try_lets_through_leaves_out_that_person_alone(failing, caplog):
    table = as_table({"id": range(9), "x": range(9), "day": [date(2026, 1, 1)] * 9})
    sql = f"""SELECT y IS NULL, COUNT(*) FROM (SELECT id, {failing} AS y FROM a GROUP BY id)
        JOIN b USING (id) GROUP BY 1"""
    own = prepared(table, sql)._own.rows
    assert sorted(own.identifiers) == list("01245678")
    assert "fails for 1 of your identifiers" in caplog.text


@pytest.mark.parametrize(
    ("to", "before", "after"), [("both", 0, 2), ("a", 0, 2), ("a", 9, 11), ("both", 9, 9)]
)
def test_a_query_that_fails_for_too_many_stops_once_it_is_charged(
    to, before, after, monkeypatch, tmp_path
):
    """The budget refuses it only where it would refuse a query that does not fail."""
    monkeypatch.setattr(own_rows, "_MOST_FAILING", [3])
    ledger = Ledger(tmp_path / "a.ledger")
    with ledger.changing("b") as spent:
        spent.epsilon += before
    sql = "SELECT COUNT(*) FROM a JOIN b USING (id) WHERE dayofweek(to_days(x)) > 0"
    own, peers = run_sessions(
        lambda s: gcmpc.query(s, {"id": range(9), "x": range(9)}, sql, epsilon=2, to=to),
        lambda s: gcmpc.query(s, {"id": range(9)}, sql, epsilon=2, to=to),
        ledgers=tmp_path,
        errors=True,
    )
    assert (type(own), type(peers)) == (InputError, PeerError)
    assert ("Not implemented" if after > before else "privacy budget") in own.message
    assert ledger.read()["b"].epsilon == after


def test_a_star_may_stand_beside_a_window():
    first = "SELECT * FROM a QUALIFY row_number() OVER (PARTITION BY id ORDER BY x) = 1"
    sql = f"SELECT x, COUNT(*) FROM ({first}) a JOIN b USING (id) GROUP BY x"
    a = {"id": [*range(5)] * 2, "x": [7] * 5 + [3] * 5}
    (found,), _ = secure([sql], a, {"id": range(5)}, epsilon=1000, max_groups=2)
    assert found.rows == [[3, 5]]


def test_a_sub_query_takes_no_column_of_the_peers_for_its_own():
    sql = "SELECT COUNT(*) FROM (SELECT id, b.x AS y FROM a) a JOIN b USING (id) WHERE a.y > 0"
    with pytest.raises(InputError, match="the query fails"):
        prepared({"id": range(9), "x": range(9)}, sql)


def test_a_result_that_is_paid_for_is_not_lost_to_a_functions_range():
    sql = "SELECT (SUM(x) * 1e9)::INT AS x FROM a JOIN b USING (id) ORDER BY x + 1"
    a = {"id": range(10), "x": [-5] * 10}
    (found,), _ = secure([sql], a, {"id": range(10)}, bound={"x": (-5, 0)}, epsilon=20)
    assert found.rows[0][0] is None


def test_a_figure_that_has_no_margin_is_not_shown(monkeypatch):
    monkeypatch.setattr(Release, "draw", lambda self, _, n: np.zeros((1, n), int))
    sql = "SELECT COUNT(DISTINCT id), 1 / COUNT(DISTINCT id) FROM a JOIN b USING (id)"
    (found,), _ = secure([sql], {"id": [1]}, {"id": [1]})
    assert (found.rows, found.margins) == ([[1, None]], [[4, None]])


def choices(sizes, places, trials, epsilon=1, to="b"):
    """For groups of these sizes, each trial's kept groups and the noise on their counts."""
    groups, random = np.repeat(np.arange(len(sizes)), sizes), Randomness()
    ids = np.arange(len(groups))
    rows = OwnRows(list(map(str, ids)), ids, groups, list(map(str, range(len(sizes)))))
    sides = TableSide("a", len(ids), places, chooses=True), TableSide("b", len(ids))
    plan = TotalsPlan(*sides, (Figure("a", distinct=True),), TotalsSettings(epsilon, to=to))
    for _ in range(trials):
        noise = plan.release.draw(random, places)[0] * ("b" in plan.receivers)
        names = placed(random, plan, sides[0], rows, noise).names
        yield {int(name): draw for name, draw in zip(names, noise, strict=True) if name}


def test_choosing_groups_and_counting_them_take_one_epsilon_together():
    """Each small group is a trial, in which it must pass a rival and then look large.

    With separate noise for the choice, one more person makes that about e^1.7 times as likely.
    """

    def hits(size):
        found = choices([size] * 1000 + [32] * 1000, places=1000, trials=25)
        count = sum(size + draw > 30 for kept in found for at, draw in kept.items() if at < 1000)
        return stats.binomtest(int(count), 25_000).proportion_ci(0.9999)

    without, with_ = hits(29), hits(30)
    assert 0.6 < np.log(with_.low / without.high) <= 1


def test_a_group_that_one_person_makes_pushes_no_other_out():
    assert not any(choices([1] * 500, places=2, trials=20))
    assert all(kept.keys() == {0, 1} for kept in choices([45, 45] + [1] * 500, 2, 20))


def test_the_only_receiver_adds_no_noise_that_the_margins_leave_out():
    [kept] = choices([90] * 50, places=50, trials=1, to="a")
    assert kept == dict.fromkeys(range(50), 0)


@pytest.mark.parametrize(
    ("max_groups", "value"), [(16, "b.x"), (16, "a.y + b.x"), (1, "a.y + b.x")]
)
def test_a_partner_in_a_group_that_is_left_out_is_still_a_partner(max_groups, value):
    a = {"id": range(30), "y": [1] * 30}
    b = {"id": range(20), "g": ["big"] * 8 + [f"rare {at}" for at in range(12)], "x": [2] * 20}
    sql = f"SELECT g, COUNT(*), SUM({value}) AS n FROM a LEFT JOIN b USING (id) GROUP BY g"
    limits = {"max_groups": max_groups, "max_rows_per_id": 1, "bound": {"n": (0, 5)}}
    (found,), _ = secure([sql], a, b, epsilon=10_000, **limits)
    expected = [row for row in plain(sql, a, b) if row[0] in (None, "big")[:max_groups]]
    assert {g: (count, round(n)) for g, count, n in found.rows} == {
        g: (count, n or 0) for g, count, n in expected
    }


def test_where_both_parties_choose_groups_the_count_pays_for_it():
    sql = "SELECT g, h, COUNT(DISTINCT id) FROM a JOIN b USING (id) GROUP BY g, h"
    for rows, sensitivity in (20, 8 * 8), (50, 8 * 8 + 8):
        query = prepared({"id": range(rows), "g": ["x"] * rows}, sql)
        plan = query.plan({"a": query.shape, "b": query.shape})
        assert plan.release.sensitivities == (sensitivity,)


def test_the_largest_groups_are_shown_and_their_owner_is_told(caplog):
    a = {"id": range(100), "g": ["big"] * 50 + ["middle"] * 30 + ["small"] * 20}
    sql = "SELECT g, COUNT(DISTINCT id) FROM a JOIN b USING (id) GROUP BY g"
    (found,), _ = secure([sql], a, {"id": range(100)}, epsilon=1000, max_groups=2)
    assert found.rows == [["big", 50], ["middle", 30]]
    assert "Both give --max-groups 3" in caplog.text


def test_an_averages_bound_does_not_clip_a_sum():
    sql = "SELECT AVG(paid) AS paid, SUM(paid) AS total FROM a JOIN b USING (id)"
    with pytest.raises(InputError, match="--bound total="):
        gcmpc.query(SimpleNamespace(role="b"), tables()[1], sql, bound={"paid": (0, 9)})


def test_an_empty_result_names_the_limit_that_raised_the_threshold(caplog):
    sql = "SELECT g, COUNT(DISTINCT id) FROM a JOIN b USING (id) GROUP BY g"
    secure([sql], {"id": [1], "g": ["x"]}, {"id": [1]}, max_groups=8)
    assert "both give a smaller --max-groups-per-id" in caplog.text


def test_the_group_of_rows_without_a_partner_needs_a_name_that_fits():
    sql = f"SELECT COUNT(*) FROM a LEFT JOIN b USING (id) GROUP BY COALESCE(region, '{'x' * 300}')"
    with pytest.raises(InputError, match="names of over 255 bytes"):
        secure([sql], *tables(), **SMALL)


def test_a_bound_on_a_count_is_a_number_of_rows():
    sql = "SELECT COUNT(*) AS n FROM a JOIN b USING (id)"
    with pytest.raises(InputError, match="counts rows"):
        gcmpc.query(SimpleNamespace(role="a"), {"id": [1]}, sql, bound={"n": (0, 0.3)})


def test_too_many_rows_and_groups_are_cut_and_their_owner_is_told(caplog):
    a = {"id": [0] * 5 + [1] * 5, "g": list("ppqqr" * 2)}
    sql = "SELECT COUNT(*) FROM a JOIN b USING (id)"
    (found,), _ = secure([sql], a, {"id": [0, 1]}, epsilon=1000, max_rows_per_id=3)
    assert found.rows == [[6]]
    assert "so 4 rows are left out. Give --max-rows-per-id 5" in caplog.text
    secure([sql + " GROUP BY g"], a, {"id": [0, 1]}, max_groups_per_id=2, max_groups=4)
    assert "so 2 groups are left out. Both give --max-groups-per-id 3" in caplog.text


def test_a_missing_bound_is_refused_with_an_offer():
    session = type("Alone", (), {"role": "b"})
    table = {"id": [1, 1, 2], "paid": [30, 45, -1.5]}
    with pytest.raises(InputError, match=r"--bound paid=-2\.\.100 \(it would clip 0 of 2 "):
        gcmpc.query(session, table, QUESTIONS["filters"].replace("b.region <> 'east'", "true"))


@pytest.mark.slow
def test_the_margin_of_an_average_covers_it():
    people, sql = (
        range(10_000),
        "SELECT AVG(x) AS x, SUM(x) / COUNT(DISTINCT id) AS y FROM a JOIN b USING (id) GROUP BY g",
    )
    b = {"id": people, "x": [i % 50 for i in people]}
    options = {"bound": {"x": (0, 60), "y": (0, 50)}, "max_rows_per_id": 1, "epsilon": 8}
    results, _ = secure([sql], {"id": people, "g": [i // 50 for i in people]}, b, **options)
    errors = abs(np.array(results[0].rows, float) - 24.5) / np.array(results[0].margins, float)
    assert errors.shape == (200, 2)
    assert ((errors <= 1).mean(axis=0) > 0.87).all()
    assert (np.median(errors, axis=0) > 0.15).all()
