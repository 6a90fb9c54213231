"""Rows by a key, sums by a secret group, and writes at a secret index, against NumPy."""

import numpy as np
import pytest

import gcmpc
from gcmpc import Bytes, Fixed, Float, Int, UInt, quantile
from tests.circuit.programs import and_gates, compute

RNG = np.random.default_rng(5)
ROWS = RNG.integers(-99, 99, (37, 2, 2))
KEYS = [
    (Int(3), RNG.integers(-4, 4, 37)),
    (Fixed(5, 2), RNG.integers(-6, 6, 37) / 4),
    (Float(32), RNG.choice([np.nan, -np.inf, -1.5, -0.0, 0.0, 1e-40, 2.0], 37)),
    (Bytes(2), RNG.choice(["", "a", "ab", "b", "é"], 37)),
]


@pytest.mark.parametrize(("kind", "key"), KEYS, ids=[str(kind) for kind, _ in KEYS])
def test_rows_sort_stably_by_any_key(kind, key, run):
    def function(x, k):
        both = gcmpc.sort((x, x[:, 0, 0] > 0), key=k)
        return [gcmpc.sort(x, key=k), x[np.argsort(k)], x[np.argsort(k)[::-1]][::-1], both[0]]

    expected = ROWS[np.argsort(key, kind="stable")].tolist()
    assert compute(function, (Int(8), ROWS), (kind, key), run=run) == [expected] * 4


@pytest.mark.parametrize(
    "text",
    ["x[o[:2]]", "x[o[3:33].reshape(2, 15), 1]", "x.T[:, 0, o]", "x[:30][o % 30]", "o[o]", "k[o]",
     "x[o // 2]", "np.tile(x, (2, 1, 1))[o]", "np.lexsort((x[:, 0, 0] // 50, k))",
     "x[np.lexsort((k, np.arange(37) % 3 * 1e-30 + 1e-15))]", "np.lexsort(x[:, 0].T // 70)"],
)  # fmt: skip
def test_every_use_of_an_order(text):
    def function(x, k):
        return eval(text, {"np": np, "x": x, "k": k, "o": np.argsort(k, kind="stable")})

    assert compute(function, (Int(8), ROWS), KEYS[0]) == function(ROWS, KEYS[0][1]).tolist()


@pytest.mark.parametrize("count", [0, 1, 2])
def test_few_rows(count):
    x, k = [7, 9][:count], [1, 0][:count]
    assert compute(lambda x, k: gcmpc.sort(x, key=k), (UInt(4), x), (UInt(1), k)) == x[::-1]


def test_floats_and_bytes_sort_and_are_looked_up():
    kind, x = KEYS[2]
    found = compute(lambda x: [np.sort(x), x[np.argsort(x)]], (kind, x))
    np.testing.assert_array_equal(found, [np.sort(x.astype("f4"))] * 2)
    words = [b"b\0", b"\xff\0", b"ab"]
    assert compute(np.sort, (Bytes(2), words)) == sorted(words)
    assert compute(lambda i: gcmpc.lookup(words, i), (UInt(2), [1, 3])) == [words[1], bytes(2)]


@pytest.mark.parametrize(
    "function", [lambda x, k: gcmpc.sort(x, key=k), lambda x, k: x[k.argsort()]]
)
def test_rows_by_a_key_cost_what_packed_rows_cost(function):
    packed = and_gates(gcmpc.sort, (UInt(64), 1024))
    assert and_gates(function, (UInt(16), (1024, 2)), (UInt(32), 1024)) < packed


def test_sums_and_counts_by_group(run):
    group, pay = RNG.integers(-2, 8, 50), RNG.integers(-40, 40, 50) / 4
    inside = group >= 0

    def function(g, w):
        return [np.bincount(g, minlength=5), np.bincount(g, w, 5)]

    expected = np.array(function(group[inside], pay[inside])).tolist()
    assert compute(function, (Int(4), group), (Fixed(8, 2), pay), run=run) == expected
    assert compute(np.bincount, (UInt(2), [1, 1, 0])) == [1, 2, 0, 0]


@pytest.mark.parametrize("least", [0, 1, 3, 256, 300])
def test_bincount_drops_no_group_past_minlength(least):
    groups = [255, 0, 3, 3]
    found = compute(lambda g: np.bincount(g, minlength=least), (UInt(8), groups))
    assert found == np.bincount(groups, minlength=least).tolist()


def test_bincount_refuses_a_wide_type_and_its_hint_works():
    groups = UInt(32), [7, 0, 2, 2**32 - 1]
    with pytest.raises(gcmpc.InputError, match=r"(?s)past minlength=3.*np.minimum\(x, 3\)"):
        compute(lambda g: np.bincount(g, minlength=3), groups)
    assert compute(lambda g: np.bincount(np.minimum(g, 3)), groups) == [1, 0, 1, 2]
    with pytest.raises(gcmpc.InputError, match="minlength is -1"):
        compute(lambda g: np.bincount(g & 1, minlength=-1), groups)


def test_groups_that_are_sliced_away_cost_no_gates():
    ports = (UInt(8), 64), (UInt(32), 64)
    assert 50 * and_gates(lambda g, w: np.bincount(g, w)[:3], *ports) < and_gates(
        np.bincount, *ports
    )


def test_a_variance_is_never_negative():
    x = Int(8), [-128, 127, 5]
    with pytest.raises(gcmpc.InputError, match="zero"):
        compute(lambda x: np.var(x, ddof=4), x)
    assert compute(lambda x: [np.var(x, ddof=3, where=x > 0)], x) == [0]


def test_a_hypotenuse_of_floats_does_not_overflow_or_vanish_on_the_way():
    x = np.float32([3e30, 3e-30, 0, np.inf, np.nan, np.inf, -5])
    y = np.float32([4e30, -4e-30, 0, np.nan, 1, np.inf, 12])
    found = compute(np.hypot, (Float(32), x), (Float(32), y))
    np.testing.assert_allclose(found, np.hypot(x, y), rtol=3e-7)


def test_a_quantile_of_floats_does_not_overflow_on_the_way():
    ends = np.float32([0, 1e38])
    for where in (lambda x: None), (lambda x: x >= 0):
        found = compute(
            lambda x, where=where: quantile(x, [0.9], where=where(x)), (Float(32), ends)
        )
        np.testing.assert_allclose(found, np.quantile(ends, [0.9]), rtol=3e-7)


@pytest.mark.parametrize("kind", [Int(8), Float(32)], ids=str)
def test_statistics_by_group(kind):
    x, group, q = ROWS[:12, 0, 0], np.array([0, 1, 0, 0, 2, 1, 0, 0, 1, 0, 1, 0]), [0, 0.3, 1]

    def function(x, group):
        by = {"axis": 1, "where": group == np.arange(4)[:, None]}
        return [*quantile(x, q, **by), x.mean(**by), x.std(**by), x.max(initial=-100, **by)]

    found = np.transpose(compute(function, (kind, x), (UInt(2), group)))
    for i in range(3):
        own = x[group == i]
        assert found[i] == pytest.approx(
            [*np.quantile(own, q), own.mean(), own.std(), own.max()], abs=2**-15
        )
    empty = np.nan if isinstance(kind, Float) else 0
    np.testing.assert_array_equal(found[3], [0, 0, 0, empty, empty, -100])


@pytest.mark.parametrize("adding", [False, True])
@pytest.mark.parametrize(
    "key",
    [
        "i",
        "i, 1",
        ":, j",
        "i, j",
        "i, :, j",
        "..., j",
        "n",
        ":, n % 2",
        "n, :, n % 2",
        "2",
        "[0, 3, 0, 0]",
        "1:3, 0",
    ],
)
def test_writes(key, adding):
    x, given = ROWS[:5], {"i": -2, "j": 1, "n": np.array([4, 0, 4])}
    clear = eval(f"np.s_[{key}]", {"np": np, **given})
    new = np.arange(np.size(x[clear])).reshape(np.shape(x[clear])) / 2
    expected = x.astype(float)
    np.add.at(expected, clear, new) if adding else expected.__setitem__(clear, new)

    def function(x, i, j, n):
        place = eval(f"x.at[{key}]", {"x": x, "i": i, "j": j, "n": n})
        return place.add(new) if adding else place.set(new)

    indices = [(Int(4), index) for index in given.values()]
    assert compute(function, (Int(8), x), *indices) == expected.tolist()


@pytest.mark.parametrize("index", [-8, -4, 3, 7])
def test_a_write_out_of_range_changes_nothing(index, run):
    found = compute(
        lambda x, i: x.at[i].set(9).at[i].add(1), (UInt(2), [1, 2, 3]), (Int(4), index), run=run
    )
    assert found == [1, 2, 3]
