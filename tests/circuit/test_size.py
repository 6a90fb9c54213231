"""AND gates, which are what a circuit costs."""

import re

import numpy as np
import pytest

import gcmpc
from gcmpc import Bit, Int, UInt, crypto
from tests.circuit.programs import and_gates, circuit_of
from tests.support import ROOT


@pytest.mark.parametrize("word", [UInt(32), Int(32)])
@pytest.mark.parametrize(
    ("function", "most"),
    [
        (lambda x, y: (x + y).wrap(x.type), 31),
        (lambda x, y: (x - y).wrap(x.type), 31),
        (lambda x, y: x + y, 32),
        (lambda x, y: x < y, 32),
        (lambda x, y: x >= y, 32),
        (lambda x, y: x == y, 31),
        (lambda x, y: gcmpc.where(x.bit(0), y, x), 32),
        (lambda x, y: (x * y).wrap(x.type), 993),
        (lambda x, y: (x * x).wrap(x.type), 500),
        (lambda x, y: gcmpc.minimum(x, y), 64),
        (lambda x, y: gcmpc.sort([x, y]), 64),
    ],
)
def test_32_bit_operations(function, most, word):
    assert 0 < and_gates(function, word, word) <= most


def test_division():
    assert and_gates(lambda x, y: x // y, UInt(32), UInt(32)) <= 1087
    assert and_gates(lambda x, y: list(divmod(x, y)), UInt(32), UInt(32)) <= 1119
    assert and_gates(lambda x, y: x // y, Int(32), Int(32)) <= 1212


def test_the_sum_comparison():
    assert and_gates(lambda u, v: (u + v)[0] > (u + v)[1], (UInt(20), 2), (UInt(20), 2)) == 61


@pytest.mark.parametrize(
    "function",
    [lambda x: x * 8, lambda x: x + 0, lambda x: x - x, lambda x: x + x, lambda x: x // 16,
     lambda x: x % 16, lambda x: x & 0xF0F0, lambda x: ~x ^ (x >> 3), lambda x: x < 0,
     lambda x: x == -1, lambda x: x * 0.25, lambda x: x / 4, lambda x: x == x],
)  # fmt: skip
def test_free_operations(function):
    assert and_gates(function, UInt(32)) == 0


def test_public_factors_are_cheap():
    assert and_gates(lambda x: x * 3, UInt(32)) <= 32
    assert and_gates(lambda x: x * (2**20 - 1), UInt(32)) <= 52
    weights = np.random.default_rng(1).integers(0, 2**16, 50)
    secret = and_gates(lambda x, w: x * w, (UInt(16), 50), (UInt(16), 50))
    assert and_gates(lambda x: x * weights, (UInt(16), 50)) < secret / 4


def test_equal_gates_are_shared():
    def function(x, y):
        return [x * y, y * x, x < y, y > x, x >= y]

    assert (
        and_gates(function, UInt(8), UInt(8)) == and_gates(lambda x, y: x * y, UInt(8), UInt(8)) + 8
    )


def test_unneeded_elements_are_dropped():
    assert and_gates(lambda x, y: (x < y)[7], (UInt(8), 100), (UInt(8), 100)) == 8


def test_counting_bits_takes_about_one_gate_each():
    assert and_gates(lambda x: x.sum(), (Bit, 10_000)) < 10_500
    assert and_gates(lambda x: x.bit_count(), UInt(64)) == 63


def test_a_public_table_costs_less_than_a_gate_an_entry():
    table = np.random.default_rng(2).integers(0, 2**16, 1024)
    assert and_gates(lambda i: gcmpc.lookup(table, i), UInt(10)) < 250


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x.sum(), UInt(15)),
        (lambda x: (x > 3).sum(), UInt(7)),
        (lambda x: x * 3, UInt(10)),
        (lambda x: x + 1 + 1 + 1, UInt(9)),
        (lambda x: x - 128, Int(8)),
        (lambda x: x % 10, UInt(4)),
        (lambda x: x.argmin(), UInt(7)),
        (lambda x: gcmpc.minimum(x, 15), UInt(4)),
        (lambda x: (x > 1) & 1, Bit),
    ],
)
def test_results_are_as_narrow_as_is_exact(function, expected):
    assert circuit_of(function, (UInt(8), 100)).outputs["y"].type == expected


@pytest.mark.parametrize("bits", [8, 64, 264])
def test_a_wrapped_product_costs_no_more_than_the_schoolbook_one(bits):
    word = UInt(bits)
    assert and_gates(lambda x, y: (x * y).wrap(word), word, word) <= bits * bits - bits + 1


def documented():
    """The reference's rows: an expression, then its types and its gates, or its gates on floats."""
    page = (ROOT / "docs/reference/programs.md").read_text()
    for text, first, gates in re.findall(r"^\| `(.+)` \| (.+) \| ([\d,]+) \|$", page, re.M):
        is_floats = first[-1].isdigit()
        yield from [(text, "Float(32)", first)] * is_floats
        yield text, "Float(64)" if is_floats else first, gates


@pytest.mark.slow
def test_the_reference_has_the_true_counts():
    names = {"np": np, "crypto": crypto, **vars(gcmpc.circuit)}
    rows = list(documented())
    assert len(rows) > 80
    for text, types, gates in rows:
        declared = [
            (eval(kind, names), int(count.replace(",", "")) if count else ())
            for count, _, kind in (part.rpartition(" × ") for part in types.split("; "))
        ]
        function = eval(f"lambda x, y: {text}", names)
        assert f"{and_gates(function, *(declared * 2)[:2]):,}" == gates, (text, types)
