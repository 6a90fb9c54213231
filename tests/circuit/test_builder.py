"""Inputs, outputs, digests, counts, and the errors that a program's author meets."""

import copy
import inspect
import pickle
from decimal import Decimal

import numpy as np
import pytest

import gcmpc
from gcmpc import Bit, Circuit, Fixed, InputError, Int, UInt
from gcmpc.circuit import limits
from tests.circuit.programs import circuit_of, compute, samples


@pytest.mark.parametrize("kind", [UInt, Int])
@pytest.mark.parametrize("bits", [1, 7, 8, 9, 63, 64, 65, 200])
def test_every_width_passes_through(kind, bits):
    numbers = samples(kind(bits), 10)
    assert compute(lambda x: x, (kind(bits), numbers)) == numbers
    small = np.array([x for x in numbers if abs(x) < 100], np.int8)
    assert compute(lambda x: x, (kind(bits), small)) == small.tolist()


def test_fixed_inputs_round_to_the_nearest_and_to_even():
    given = [0.124, 0.125, 0.375, -0.126, 3]
    expected = [0, 0, 0.5, -0.25, 3]
    for number_type in (Fixed(8, 2), Fixed(100, 2)):
        assert compute(lambda x: x, (number_type, given)) == expected
        assert compute(lambda x: x, (number_type, [Decimal(str(x)) for x in given])) == expected


@pytest.fixture
def circuit():
    c = Circuit()
    u = c.input("u", UInt(8), "a", (2,))
    c.output("y", u * c.input("v", Fixed(8, 4), "b"))
    return c


@pytest.mark.parametrize(
    ("owner", "inputs", "message"),
    [
        ("a", {}, "input u is missing"),
        ("a", {"u": [1, 2], "w": 1}, "no input w"),
        ("a", {"u": [1, 2], "v": 1}, "input v belongs to role b"),
        ("a", {"u": 1}, "input u must be a list of 2, and is one number"),
        ("a", {"u": [[1, 2]]}, r"input u must be a list of 2, and is an array of shape \(1, 2\)"),
        ("a", {"u": [1, [2]]}, "input u .* rows of different lengths"),
        ("a", {"u": [1, 256]}, r"input u\[1\] is out of range: UInt\(8\) holds 0 to 255"),
        ("a", {"u": [-1, 2**64]}, r"input u\[0\] is out of range"),
        ("a", {"u": [1, 2.5]}, "input u .* not whole"),
        ("a", {"u": [1, None]}, "input u holds None"),
        ("a", {"u": ["1", "2"]}, "input u holds '1'"),
        ("a", {"u": np.ma.array([1, 2], mask=[0, 1])}, "input u has a missing value"),
        ("b", {"v": 7.99}, r"input v is out of range: Fixed\(8, 4\) holds -8 to 7.9375"),
        ("b", {"v": 1e300}, "input v is out of range"),
        ("b", {"v": Decimal("1e999999999")}, "input v"),
        ("b", {"v": float("nan")}, "input v .* missing or infinite"),
        ("b", {"v": 1j}, "input v holds 1j"),
    ],
)
def test_a_bad_input_is_refused_by_name(circuit, owner, inputs, message):
    with pytest.raises(InputError, match=message):
        circuit.encode_inputs(inputs, owner)


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: 1 if x else 0, "gcmpc.where"),
        (lambda x: x and x, "&, | and ~"),
        (lambda x: x or x, "&, | and ~"),
        (lambda x: 0 < x < 5, r"\(a < b\) & \(b < c\)"),
        (lambda x: min(x, 3), "gcmpc.minimum"),
        (lambda x: max([x, x]), "gcmpc.maximum"),
        (lambda x: int(x), "c.output"),
        (lambda x: float(x), "c.output"),
        (lambda x: range(x), "public numbers"),
        (lambda x: [1, 2][x], "gcmpc.lookup"),
        (lambda x: np.arange(3)[x], "gcmpc.lookup"),
        (lambda x: {1: 2}[x], "gcmpc.lookup"),
        (lambda x: np.array([x, x]), "gcmpc.stack"),
        (lambda x: np.sin(x), "np.sin has no circuit"),
        (lambda x: np.intersect1d(x, [1]), "gcmpc join"),
        (lambda x: x.to_bits().max(where=x > 1), "initial"),
        (lambda x: gcmpc.sort(x.to_bits(), key=[1, 2]), "one element for each row"),
        (lambda x: np.quantile(x.to_bits(), 50), "from 0 to 1"),
        (lambda x: np.median(x.to_bits()[:0]), "an empty array has no quantile"),
        (lambda x: x**900.5, "the limit is"),
        (lambda x: 1 in x.to_bits(), "np.isin"),
        (lambda x: x[None, None][[0], x[None]], "one element of each row"),
        (lambda x: x.astype(str), "cannot become"),
        (lambda x: np.average(x.to_bits(), weights=[1]), "do not fit"),
        (lambda x: x // 0, "public zero"),
        (lambda x: 1 << (x - 1), "can be negative"),
        (lambda x: 1 << (x << 20), "Narrow the count"),
        (lambda x: 2**-x, "can be negative"),
        (lambda x: (x / 2) & 1, "needs an integer"),
        (lambda x: x.wrap(UInt), "not a number type"),
        (lambda x: x.wrap(UInt(0)), "1 or more"),
        (lambda x: x.to_bits()[x.to_bits()], "secret length"),
        (lambda x: x.to_bits() + np.arange(3), "do not broadcast"),
        (lambda x: x.to_bits() @ np.arange(3), "cannot multiply the shapes"),
        (lambda x: x + Circuit().input("x", Bit, "a"), "different circuits"),
        (lambda x: gcmpc.broadcast_to(x, (2**20, 2**20)), "the limit is"),
        (lambda x: x << 10**12, "the limit is"),
        (lambda x: (x << 4000) ** 20, "the limit is"),
        (lambda x: (x << 4000) // (x << 2000), "the limit is"),
    ],
)
def test_a_mistake_names_its_line_and_what_to_write(function, advice):
    with pytest.raises(InputError, match=advice) as caught:
        circuit_of(function, UInt(4))
    assert caught.value.message.startswith(f"{__file__}, line {function.__code__.co_firstlineno}:")


@pytest.mark.parametrize(
    ("program", "message"),
    [
        (lambda c: None, "has no output"),
        (lambda c, bits: None, "missing a required argument: 'bits'"),
        (lambda c: c.input("x", Bit, "alice"), "owner of x"),
        (lambda c: c.input("x", Bit, "a", -1), "not a shape"),
        (lambda c: [c.input("x", Bit, owner) for owner in "ab"], "already an input named x"),
        (lambda c: c.output("y", 1, to="all"), "goes to 'all'"),
        (lambda c: c.output("y", Circuit().input("x", Bit, "a")), "different circuits"),
    ],
)
def test_a_bad_declaration_is_refused(program, message):
    with pytest.raises(InputError, match=message):
        gcmpc.build(program)


def test_a_loop_that_widens_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DISTINCT_GATES", 20_000)

    def power(x, narrow):
        result = x
        for _ in range(1000):
            result = narrow(result * x)
        return result

    assert compute(lambda x: power(x, lambda y: y.wrap(UInt(8))), (UInt(8), 3)) == 3**1001 % 256
    with pytest.raises(InputError, match="wrap"):
        circuit_of(lambda x: power(x, lambda y: y), UInt(8))


@pytest.mark.parametrize("step", [lambda y, x: y * y + x, lambda y, x: y**2, lambda y, x: y * x])
def test_a_product_that_is_never_narrowed_is_stopped_early(monkeypatch, step):
    monkeypatch.setattr(limits, "MAX_WIDENING_PRODUCTS", 2000)

    def loop(x, rounds, narrow=lambda y: y):
        y = x
        for _ in range(rounds):
            y = narrow(step(y, x))
        return y

    assert compute(lambda x: loop(x, 5), (UInt(4), 3)) == loop(3, 5)
    wrapped = compute(lambda x: loop(x, 100, lambda y: y.wrap(Int(16))), (UInt(8), 3))
    assert wrapped % 2**16 == loop(3, 100, lambda y: y % 2**16)
    with pytest.raises(InputError, match=r"widened \d times in a row"):
        circuit_of(lambda x: loop(x, 100), UInt(8))


def test_the_digest_covers_gates_types_shapes_and_parties():
    def program(c, number=UInt(4), shape=(2, 3), owner="a", to="a", offset=1):  # noqa: B008
        c.output("y", c.input("x", number, owner, shape) ^ np.arange(offset, offset + shape[1]), to)

    changes = [
        {},
        {"number": Int(4)},
        {"shape": (3, 2)},
        {"owner": "b"},
        {"to": "b"},
        {"offset": 2},
    ]
    assert len({gcmpc.build(program, **change).digest() for change in changes}) == len(changes)
    assert gcmpc.build(program).digest() == gcmpc.build(program).digest()


def test_numpys_own_functions_take_secrets():
    def function(x):
        moved = np.hstack([np.roll(x, 1, axis=1), np.flip(x), np.tile(x[:, :1], 2)])
        chosen = np.where(np.arange(8) < moved, np.maximum(moved, 2), np.abs(moved))
        truths = np.logical_or(np.logical_and(x, [2, 0, 1]), np.logical_not(copy.deepcopy(x)))
        score = np.dot(np.sort(chosen), np.arange(8)) + np.sum(truths, axis=1)
        return score + np.argmax(np.clip(x, 0, 4))

    x = np.array([[3, -8, 5], [7, 0, -1]])
    assert compute(function, (Int(4), x)) == function(x).tolist()


def test_gates_are_counted_by_line():
    def function(x, y):
        total = x + y
        return total < 9 * x.bit(0) + y

    first = inspect.getsourcelines(function)[1]
    stats = circuit_of(function, (UInt(8), 10), (UInt(8), 10)).stats()
    lines = {line["line"] - first: line for line in stats.lines}
    assert (lines[1]["source"], lines[1]["and_gates"]) == ("total = x + y", 80)
    assert lines[1]["and_gates"] + lines[2]["and_gates"] == stats.and_gates


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x * y,
        lambda x, y: gcmpc.sort(x)[::-1] + y,
        lambda x, y: gcmpc.concatenate([x[:2] * y[:2], x[2:]]) == y,
        lambda x, y: [x := (x * y + 1).wrap(UInt(4)) for _ in range(40)][-1],
    ],
)
def test_the_depth_is_that_of_the_exported_gates(function, tmp_path):
    circuit = circuit_of(function, (UInt(4), 5), (UInt(4), 5))
    gcmpc.write_bristol(circuit, tmp_path / "out.txt")
    depths = {}
    for line in (tmp_path / "out.txt").read_text().splitlines()[4:]:
        _, _, *read, wire, kind = line.split()
        depths[wire] = max(depths.get(x, 0) for x in read) + (kind == "AND")
    assert circuit.stats().and_depth == max(depths.values())


def test_a_bit_is_still_a_truth_value_in_a_child_process():
    assert compute(lambda x: ~x, (pickle.loads(pickle.dumps(Bit)), 1)) == 0
