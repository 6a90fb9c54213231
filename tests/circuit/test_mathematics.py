"""Functions on `Fixed`, against 200-bit arithmetic: within two units of the last place."""

from fractions import Fraction

import gmpy2
import numpy as np
import pytest

from gcmpc import Fixed, Int, UInt, sigmoid
from tests.circuit.programs import circuit_of, compute, samples

TYPES = [Fixed(10, 5), Fixed(32, 16), UInt(1), Int(7), Fixed(6, 20)]
SLOW = [pytest.param(kind, marks=pytest.mark.slow) for kind in (Fixed(64, 40), UInt(70))]


def positive(function):
    return lambda x: function(x) if x > 0 else 0


def raised(x, y):
    return x**y if x > 0 or (x < 0 and y == int(y)) else y == 0


FUNCTIONS = {
    "np.sqrt(x)": positive(gmpy2.sqrt),
    "np.exp(x)": gmpy2.exp,
    "np.log(x)": positive(gmpy2.log),
    "np.log10(x)": positive(gmpy2.log10),
    "np.tanh(x)": gmpy2.tanh,
    "sigmoid(x)": lambda x: (1 + gmpy2.tanh(x / 2)) / 2,
    "x ** 1.3": lambda x: raised(x, 1.3),
    "x ** -0.5": lambda x: raised(x, -0.5),
    "0.9 ** (x * 1.0)": lambda x: 0.9**x,
}


def assert_within_two_units(function, expected, kinds, stored, ceiling=None):
    found = []

    def every_bit(*inputs):
        found.append(function(*map(lambda x, kind: x.reinterpret(kind), inputs, kinds)))
        return found[0].reinterpret(Int(found[0].type.bits))

    whole = [
        ((Int if kind.signed else UInt)(kind.bits), x)
        for kind, x in zip(kinds, stored, strict=True)
    ]
    results = compute(every_bit, *whole)
    unit = 2 ** found[0].type.fraction
    assert unit == 2 ** max(16, *(kind.fraction for kind in kinds))
    with gmpy2.context(precision=200):
        for result, *xs in zip(results, *stored, strict=True):
            numbers = [gmpy2.mpfr(x) / 2**kind.fraction for x, kind in zip(xs, kinds, strict=True)]
            most = ceiling or gmpy2.inf()
            exact = max(min(expected(*numbers), most), -most)
            assert abs(result - exact * unit) < 2, numbers


@pytest.mark.parametrize("kind", TYPES + SLOW, ids=str)
@pytest.mark.parametrize("text", FUNCTIONS)
def test_functions(text, kind):
    rng = np.random.default_rng(0)
    usual = [int(x * 2**kind.fraction) for x in rng.uniform(-50, 50, 300)]
    stored = samples(kind, 300) + [x for x in usual if kind.low <= x <= kind.high]
    stored = range(kind.low, kind.high + 1) if kind.bits <= 10 else stored
    width = kind.bits - kind.fraction + (not kind.signed and "0.9" in text)
    assert_within_two_units(
        lambda x: eval(text, {"np": np, "sigmoid": sigmoid, "x": x}),
        FUNCTIONS[text],
        [kind],
        [list(stored)],
        2 ** max(32, width) if "exp" in text or "0.9" in text else None,
    )


def test_a_secret_to_a_secret_power():
    kinds = Fixed(16, 8), Fixed(10, 6)
    x, y = (samples(kind, 30) for kind in kinds)
    y += [-192, -128, 64, 128, 448]  # whole, so that a negative base has a power
    stored = [i for i in x for _ in y], y * len(x)
    assert_within_two_units(pow, raised, kinds, stored, 2**32)


def test_the_exact_points_are_exact(run):
    def function(x):
        return [
            np.exp(x - 1),
            np.log(x),
            sigmoid(x - 1),
            np.tanh(x - 1),
            (9 * x) ** 0.5,
            (3 * x) ** 2.0,
        ]

    assert compute(function, (Fixed(8, 2), 1), run=run) == [1, 0, 0.5, 0, 3, 9]


@pytest.mark.parametrize("seed", range(3))
def test_statistics_of_large_numbers_lose_nothing(seed):
    rng = np.random.default_rng(seed)
    x = 2**30 + rng.integers(0, 2 ** (3 + 10 * seed), 21)
    q = [0, 0.1, 1 / 3, rng.random(), 1]
    c = circuit_of(lambda x: np.append(np.quantile(x, q), x.std(ddof=1)), (UInt(32), 21))
    variance = sum((Fraction(int(i)) - Fraction(int(x.sum()), 21)) ** 2 for i in x) / 20
    expected = [*np.quantile(x, q), float(variance) ** 0.5]
    assert c.evaluate({"x0": x})["y"] == pytest.approx(expected, abs=2**-15, rel=0)
