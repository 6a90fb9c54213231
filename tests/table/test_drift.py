from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from gcmpc.errors import Failure, InputError
from gcmpc.table import Numbers, as_table, read_table
from gcmpc.table.drift import Profile, check_drift

RANDOM = np.random.default_rng(0)
PERCENT = np.arange(1, 100, 2)
INCOME = RANDOM.lognormal(10, 1, 5000).round(2)
WEIGHT = RANDOM.normal(75, 12, 500).round(1)
COLOUR = ["red", "green", "blue", "blue"] * 25
DAYS = np.datetime64("2020-01-01") + np.arange(100)


def check(trained, later, allow_drift=False):
    column = as_table({"x": trained}).column("x")
    profile = Profile.of(column, getattr(column, "spellings", ()))
    check_drift(profile, as_table({"x": later}).column("x", column.reading), allow_drift)


@pytest.mark.parametrize(
    ("trained", "later", "cause"),
    [
        (PERCENT, [f"{n}%" for n in PERCENT], "about 100 times smaller"),
        (INCOME, (INCOME[:100] * 100).round(), "about 100 times larger"),
        (INCOME, (INCOME[:100] / 1000).round(), "far from all|1,000 times smaller"),
        (WEIGHT, WEIGHT[:100] * 2.2046, "times larger"),
        (INCOME, -INCOME[:20], "20 of its 20 numbers are far"),
        (INCOME, [0] * 20, "20 of its 20 numbers are far"),
        (INCOME, [999_999_999] * 20, "20 of its 20 numbers are far"),
        (PERCENT, [""] * 10, "empty in 10 of 10 rows, against 0%"),
        (PERCENT, [""] * 80 + ["5"] * 20, "empty in 80 of 100"),
        (DAYS, [""] * 10, "empty in 10 of 10"),
        (COLOUR, [""] * 10, "empty in 10 of 10"),
        (COLOUR, ["R", "G"] * 5, "10 of its 10 values are new, such as 'G'"),
        (COLOUR, ["1", "2"] * 5, "values are new"),
        (COLOUR, ["rot", "green", "blue", "blue"] * 25, "25 of its 100 values are new"),
    ],
)
def test_another_column_stops_the_job_unless_that_is_allowed(trained, later, cause, caplog):
    with pytest.raises(InputError, match=f"column 'x' is not as in training: .*({cause})") as stop:
        check(trained, later)
    assert stop.value.kind is Failure.DRIFT
    check(trained, later, allow_drift=True)
    assert "not as in training" in caplog.text


@pytest.mark.parametrize(
    ("trained", "later"),
    [
        (PERCENT, [""] * 5),
        (PERCENT, ["", "5"] * 50),
        (PERCENT, [1e9, -3, 0.01]),
        (INCOME[:4000], np.sort(INCOME[4000:])[-20:]),
        (INCOME[:4000], np.sort(INCOME[4000:])[:100]),
        (INCOME, INCOME * 1.3),
        (np.repeat([2021, 2022, 2023], 50), [2024] * 100),
        (DAYS, DAYS + 20_000),
        (COLOUR, ["RED"] * 100),
        (COLOUR, [*COLOUR, *["pink"] * 30]),
        ([f"name {n}" for n in range(50)], [f"other {n}" for n in range(50)]),
    ],
)
def test_a_small_or_different_batch_goes_on(trained, later):
    check(trained, later)


def test_the_profiles_of_parts_add_up_to_that_of_the_whole():
    def profile(cells, repeats=None):
        return Profile.of(as_table({"x": cells}).numbers("x"), (0, 2), repeats)

    whole = profile([-1, 0, 0, 2.5, np.nan, 100])
    assert (whole.counts, whole.missing, whole.magnitudes) == ((3, 0, 2), 1, {0: 1, 4: 1, 20: 1})
    assert profile([np.nan, 0, -1], np.array([1, 2, 1])) + profile([2.5, 100]) == whole


def batches(columns, held, size, random):
    yield from (("random", random.choice(held, size, replace=False)) for _ in range(30))
    for column in columns:
        cells = (column.values if isinstance(column, Numbers) else column.codes)[held]
        ordered = held[np.argsort(cells, kind="stable")]
        yield from (("sorted", ordered[:size]), ("sorted", ordered[-size:]))
        values, counts = np.unique(cells, return_counts=True)
        for value in values[counts >= size][:8] if len(values) < 45 else ():
            yield "filtered", held[cells == value][:size]


@pytest.mark.slow
def test_false_alarms_on_held_out_parts_of_public_tables(shared):
    def part(column, rows):
        cells = "values" if isinstance(column, Numbers) else "codes"
        return replace(column, **{cells: getattr(column, cells)[rows]})

    random, tried, stopped = np.random.default_rng(0), Counter(), Counter()
    for name in ("adult", "credit"):
        table = read_table(shared / "data" / f"{name}.csv")
        columns = [table.column(column) for column in table.names[:-1]]
        trained, held = np.split(random.permutation(table.rows), [table.rows * 2 // 3])
        profiles = [Profile.of(part(c, trained), getattr(c, "spellings", ())) for c in columns]
        for size in (1, 5, 20, 100, 1000):
            for kind, rows in batches(columns, held, size, random):
                tried[kind] += 1
                try:
                    for profile, column in zip(profiles, columns, strict=True):
                        check_drift(profile, part(column, rows))
                except InputError as stop:
                    stopped[kind, name, "it is empty" in stop.message] += 1
    assert tried == {"random": 300, "sorted": 370, "filtered": 487}
    assert stopped == {("sorted", "adult", True): 8, ("filtered", "adult", True): 6}


def test_a_column_of_many_different_numbers_is_counted_whole():
    values = np.append(np.arange(-20_000, 60_000) / 2, np.nan)
    profile = Profile.of(as_table({"x": values}).column("x"), [0, 20_000])
    assert (profile.rows, profile.missing, profile.counts) == (80_001, 1, (20_001, 40_000, 19_999))
    assert (profile.zeros, profile.negatives, profile.fractions) == (1, 20_000, 40_000)
    assert sum(profile.magnitudes.values()) == 79_999


@pytest.mark.parametrize("repeated", [False, True])
def test_a_profile_is_what_counting_row_by_row_gives(repeated):
    draw = np.random.default_rng(1)
    sizes = [*10 ** np.arange(-3, 3, 0.05), *draw.lognormal(0, 9, 300), 0, 1e-50, 1e50, np.inf]
    cells = np.array([*sizes, *np.negative(sizes), 2**24, 2**24 + 1, 1 + 1e-9, 1 + 2e-9, np.nan])
    repeats = draw.integers(1, 4, len(cells)) if repeated else None
    edges = np.array([-5, 0, 1, 1 + 1e-9, 2**24, 2**24])
    profile = Profile.of(as_table({"x": cells}).numbers("x"), edges, repeats)
    rows = cells.repeat(repeats) if repeated else cells
    rows, bins = rows[~np.isnan(rows)], edges.searchsorted(rows[~np.isnan(rows)])
    assert profile.counts == tuple(np.bincount(bins, minlength=len(edges) + 1))
    magnitudes = np.rint(10 * np.log10(abs(rows[rows != 0]))).clip(-400, 400)
    assert list(profile.magnitudes.items()) == sorted(Counter(magnitudes).items())
    with np.errstate(over="ignore"):
        blurred = edges.astype(np.float32).searchsorted(rows.astype(np.float32)) != bins
    counted = rows == 0, rows < 0, rows != np.rint(rows), blurred
    found = profile.zeros, profile.negatives, profile.fractions, profile.blurred
    assert found == tuple(map(sum, counted))
