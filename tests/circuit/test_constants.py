"""A short decimal is exact, and no public number becomes zero in silence."""

import math
import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, Fixed, Int, UInt
from tests.circuit.programs import and_gates, compute


@pytest.mark.parametrize("small", [0.002, -1e-9, 1e-300, Fraction(1, 3000), Decimal("0.002")])
@pytest.mark.parametrize(
    "function",
    [
        lambda v, w: v * w,
        lambda v, w: v * np.array(w),
        lambda v, w: gcmpc.lookup(w, gcmpc.minimum(v - 1, 1).wrap(UInt(1))) * v,
        lambda v, w: gcmpc.where(v > 0, w, 0) * v,
    ],
)
def test_each_element_of_an_array_is_as_precise_as_it_is_alone(function, small):
    found = compute(lambda v: function(v, [100000.0, small]), (UInt(32), [1, 4_000_000]))
    assert found == [100000, compute(lambda v: v * small, (UInt(32), 4_000_000))]
    assert found[1] == pytest.approx(4e6 * float(small), rel=2**-24, abs=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda c, x: c.constant([1, x], Fixed(16, 8)),
        lambda c, x: c.constant([1, x]).wrap(Fixed(16, 8)),
        lambda c, x: c.constant(x) / 256,
    ],
)
def test_rounding_that_is_asked_for_warns_of_a_zero(function, caplog):
    for harmless in (0, 0.01):
        function(Circuit(), harmless)
    assert not caplog.text
    function(Circuit(), 0.001)
    assert f"line {function.__code__.co_firstlineno}: a constant became 0" in caplog.text


EXACT = """
    np.floor(x * 0.01); np.ceil(0.07 * x); np.floor(x * 0.7 + y * 0.3); np.floor(x - x * 0.29)
    x * 0.7 >= 700; x * 0.1 == y * 0.01; x * 0.1 + 0.2 == 0.3; x * 1.1 > y * 1.1; x + 0.1 - 0.1 == x
    x // 0.1; x % 0.3; np.floor(x / 0.07); x / 1.1 * 1.1 == x; x / 100 >= 0.07; 0.7 * x // (y | 1)
    np.floor(x / 100 * 70); np.ceil(-(x / 1000000)); x * 0.01; x * 0.1 * 0.1 - 12345678.25; f * 0.3
    np.floor(x * w); np.floor(x @ w); np.floor(x / w); (x * w).sum(); (x * 0.1).cumsum() <= 0.8
    np.floor(np.where(y > 5, 0.07, 0.29) * x); np.floor(np.maximum(x * 0.01, 0.35) * 100)
    np.floor(w[y % 3] * x); abs(-0.1 * x) == x * 0.1; (x * 0.1) ** 2; np.floor(np.sort(x * w) * 100)
    np.floor(np.roll(x * 0.01, 1).reshape(2, 3).T * 100); np.concatenate([x * 0.1, y * 0.5]) == 0.7
    (x * 0.01).max() * 100 == x.max(); x[:5].mean() * 5 == x[:5].sum(); np.floor(f * 0.2 * 5)
"""
GIVEN = {
    "x": (Int(16), [100, 1000, 7, 1, -300, 1999]),
    "y": (UInt(14), [100, 10000, 7, 10, 0, 3]),
    "f": (Fixed(8, 2), [1.25, -2, 3, 0.5, 0, 31.75]),
}


@pytest.mark.parametrize("line", EXACT.strip().splitlines(), ids=lambda x: x.split(";")[0].strip())
def test_decimal_constants_give_what_fractions_give(line, run):
    weights, c = ["0.07", "0.29", "0.57", "1.1", "-0.01", "3"], Circuit()
    secrets = {n: c.input(n, kind, "a", 6) for n, (kind, _) in GIVEN.items()}
    exact = {n: np.array([*map(Fraction, x)]) for n, (_, x) in GIVEN.items()}
    exact |= {"y": np.array(GIVEN["y"][1]), "w": np.array([*map(Fraction, weights)])}
    texts = [text.strip() for text in line.split(";")]
    for index, text in enumerate(texts):
        names = {"np": np, "w": c.constant([*map(float, weights)]), **secrets}
        c.output("y" if not index else str(index), eval(text, names))
    found = run(c, {name: x for name, (_, x) in GIVEN.items()})
    for text, output in zip(texts, found.values(), strict=True):
        in_fractions = re.sub(r"\d+\.\d+", r"Fraction('\g<0>')", text)
        expected = eval(in_fractions, {"np": np, "Fraction": Fraction, **exact})
        assert output.tolist() == np.asarray(expected, float).tolist(), text


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: (x * 0.01).astype(int), [1, 2, 12]),
        (lambda x: (x * 0.01).wrap(UInt(4)), [1, 2, 12]),
        (lambda x: round(x * 0.01), [1, 2, 12]),
        (lambda x: round(x * 0.001, 1), [0.1, 0.2, 1.2]),
        (lambda x: np.round(x, -2), [100, 200, 1200]),
        (lambda x: math.floor(x * (1 / 12)), [8, 20, 100]),
        (lambda x: math.floor(x * Decimal("0.57")), [57, 142, 684]),
        (lambda x: np.bincount(x & 2, x * 0.001) == [1.3, 0, 0.25], [1, 1, 1]),
        (lambda x: x.at[x[0] & 1].add(0.1) * 10, [1001, 2500, 12000]),
        (lambda x: gcmpc.sort(x * 0.001, key=-x), [1.2, 0.25, 0.1]),
        (lambda x: np.median(x * 0.0004) == 0.1, 1),
        (lambda x: math.floor(gcmpc.lookup({100: 0.57, 250: 0.1}, x) * x), [57, 25, 0]),
    ],
)
def test_a_decimal_stays_exact(function, expected):
    assert compute(function, (UInt(12), [100, 250, 1200])) == expected


@pytest.mark.slow
def test_a_long_chain_of_decimals_rounds_and_goes_on():
    def compounded(x):
        for _ in range(60):
            x = x * 1.05
        return x

    assert compute(compounded, (UInt(8), 100)) == pytest.approx(100 * 1.05**60, rel=2**-18)


def test_a_comparison_with_decimals_needs_no_division():
    assert and_gates(lambda x, y: x * 0.7 >= y, UInt(32), UInt(32)) <= 4 * 36
