"""What every protocol behind the runtime does, against Python's integers."""

import random

import numpy as np
import pytest

from gcmpc import mpc
from gcmpc.circuit import Fixed, Int, UInt
from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import Runtime, SharingCircuit, products
from gcmpc.mpc.clear import Clear
from gcmpc.mpc.dealer import Dealt
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.pairwise import Pairwise
from tests.support import run_mesh

#: The parties of each protocol, and how one of them starts.
PROTOCOLS = {
    "clear": ("a", lambda me, channels: Clear()),
    "two": ("ab", lambda me, channels: Pairwise(me, channels, Randomness())),
    "three": ("abc", lambda me, channels: Pairwise(me, channels, Randomness())),
    "five": ("abcde", lambda me, channels: Pairwise(me, channels, Randomness())),
    "dealer": (
        "abcz",
        lambda me, channels: Dealt(me, "abc", channels, Randomness()),
    ),
}


def on(*names):
    return pytest.mark.parametrize(
        "protocol", names or [name for name in PROTOCOLS if name != "five"]
    )


@pytest.fixture(autouse=True)
def short_jobs(monkeypatch):
    monkeypatch.setattr(products, "JOB_PADS", 64)


def check(protocol, job):
    """`job` yields pairs of a secret array and what it must be. Only A may see the results."""
    names, start = PROTOCOLS[protocol]

    def party(me):
        def play(channels):
            runtime = Runtime(start(me, channels))
            for number, (found, expected) in enumerate(job(runtime)):
                opened = runtime.reveal(found, "a")
                if me != "a":
                    assert opened is None
                    continue
                expected = np.array(expected, object)
                modulus = 1 << getattr(found, "bits", 1)
                assert opened.tolist() == np.array(expected % modulus, object).tolist(), number

        return play

    run_mesh({me: party(me) for me in names})


def integers(bits, *shape, seed=0):
    draw = random.Random(seed).getrandbits
    return np.array([draw(bits) for _ in range(int(np.prod(shape)))], object).reshape(shape)


def shared(runtime, values, bits):
    parts = [integers(bits, *np.shape(values), seed=9 + at) for at in range(len(runtime.parties))]
    parts[0] = values - sum(parts[1:])
    own = dict(zip(runtime.parties, parts, strict=True)).get(runtime.me, parts[0] * 0)
    return runtime.arithmetic(own, bits)


def shared_bits(runtime, values):
    return runtime.boolean(shared(runtime, values, 1).share & 1)


@on()
@pytest.mark.parametrize("bits", [1, 7, 13, 32, 45, 64])
def test_products_by_bits(protocol, bits):
    x, b, c = integers(bits, 2, 3, 70), integers(1, 3, 70, seed=1), integers(1, 3, 1, seed=2)

    def job(runtime):
        values, shared_b = shared(runtime, x, bits), shared_bits(runtime, b)
        yield shared_b * values, b * x
        yield values[:, :, :1] * shared_b, b * x[:, :, :1]
        yield shared_bits(runtime, c) * values, c * x
        yield runtime.private(b, "b") * values, b * x
        yield runtime.private(b, ["b", "a", "b"]) * values, b * x
        yield mpc.mux(shared_b, values[0], 1), np.where(b, x[0], 1)
        yield shared_b.select(runtime.private([[[5]], [[2]]], "b", UInt(3)), bits), [5 * b, 2 * b]
        yield shared_b.to_arithmetic(bits), b
        yield shared_b[:, :0] * values[..., :0], x[..., :0]

    check(protocol, job)


@on()
def test_gates(protocol):
    x, y = integers(1, 9, 40), integers(1, 9, 40, seed=1)
    x[:, ::2] = 0

    def job(runtime):
        p, q = shared_bits(runtime, x), shared_bits(runtime, y)
        yield p & q, x & y
        yield ~p | q[0], 1 - x | y[0]
        yield runtime.private(y, "b") & p, x & y
        yield p.any(), x.any(axis=0)
        yield p[:3].any(), x[:3].any(axis=0)

    check(protocol, job)


@on()
@pytest.mark.parametrize("bits", [20, 64])
def test_products_of_numbers_and_of_matrices(protocol, bits):
    x, y, small = integers(bits, 2, 3, 5), integers(bits, 5, 7, seed=1), integers(5, 3, 5) - 16

    def job(runtime):
        p, q = shared(runtime, x, bits), shared(runtime, y, bits)
        own = runtime.private(small.astype(int), "b", Int(5))
        yield p * p[0, 0] - 3 * p + 1, x * x[0, 0] - 3 * x + 1
        yield p @ q, x @ y
        yield p[0, 0] @ q[:, 0], x[0, 0] @ y[:, 0]
        yield own * p, small * x
        yield own @ q, small @ y

    check(protocol, job)


@on()
@pytest.mark.parametrize("round_ots", [0, 1 << 30])
@pytest.mark.parametrize("bits", [2, 11, 45])
def test_digits_comparisons_and_tables(protocol, bits, round_ots):
    x, y = (integers(bits - 1, 3, 20, seed=seed) - (1 << bits - 2) for seed in (0, 1))
    y[0], table = x[0], np.arange(8).reshape(4, 2) * 3

    def job(runtime):
        runtime.protocol.round_ots = lambda: round_ots
        p, q = shared(runtime, x, bits), shared(runtime, y, bits)
        digits = p.to_boolean()
        yield digits, [x >> place & 1 for place in range(bits)]
        yield p.to_boolean(bits // 2), [x >> place & 1 for place in range(bits // 2, bits)]
        yield p < q, x < y
        yield p > 0, x > 0
        yield p.equals(q), x == y
        yield p.max(), x.max(axis=0)
        yield p.clip(-1, 0), x.clip(-1, 0)
        yield digits[:2].lookup(table, 9), np.moveaxis(table[(x % 4).astype(int)], 2, 0)

    check(protocol, job)


@on("clear", "two")
@pytest.mark.parametrize(
    "table",
    [
        np.array([[-100], [100], [0], [127]], np.int8),
        np.array([[2**31 - 1, 7], [-(2**31), 7], [5, 7], [-5, 7]], np.int32),
        np.array([[True], [False], [False], [True]]),
        np.full((4, 2), -3),
    ],
)
def test_a_table_of_any_integer_type_and_range(protocol, table):
    index = np.array([3, 0, 1, 2, 1])

    def job(runtime):
        digits = shared_bits(runtime, index >> np.arange(2)[:, None] & 1)
        yield digits.lookup(table, 40), table[index].T.astype(int)

    check(protocol, job)


@on()
@pytest.mark.parametrize("digits", [2, 9])
def test_sums_by_a_shared_index(protocol, digits):
    x, index = integers(12, 2, 5), np.array([0, 3, 3, (1 << digits) - 1, 1 << digits - 1])
    expected = np.zeros((2, 1 << digits), object)
    np.add.at(expected.T, index, x.T)

    def job(runtime):
        bits = shared_bits(runtime, index >> np.arange(digits)[:, None] & 1)
        yield bits.scatter(shared(runtime, x, 12)), expected

    check(protocol, job)


@on()
@pytest.mark.parametrize("count", [1, 2, 37])
def test_permutations(protocol, count):
    x, order = integers(20, 2, count), np.random.default_rng(0).permutation(count)

    def job(runtime):
        own = order if runtime.protocol.has("b") else None
        yield shared(runtime, x, 20).permute(own, "b"), x[:, order]
        yield shared_bits(runtime, x[0] & 1).permute(own, "b"), x[0, order] & 1

    check(protocol, job)


@on(*PROTOCOLS)
@pytest.mark.parametrize("bits", [7, 32, 45])
def test_extension_and_truncation(protocol, bits):
    x = integers(bits - 1, 50)
    x[:2], signed = (0, (1 << bits - 1) - 1), (x - (1 << bits - 2)) // 8 * 4

    def job(runtime):
        yield shared(runtime, x, bits).extend(64), x
        yield shared(runtime, signed, bits).extend(50, signed=True), signed
        rounded = shared(runtime, signed, bits).truncate(2)
        yield runtime.arithmetic(rounded.share, bits), signed // 4
        yield shared(runtime, x, bits).scale_up(3), x * 8

    check(protocol, job)


@on("clear", "two", "three")
@pytest.mark.parametrize("bits", [34, 50, 64])
def test_products_of_more_than_64_bits(protocol, bits):
    x = integers(bits - 1, 3, 6)
    x[0, :3] = (1 << bits - 1) - 1, (1 << bits - 1) - 1, 0

    def job(runtime):
        long = shared(runtime, x, bits).extend(2 * bits - 2)
        product = (long[:, :1] * long[:, 1:]).share
        for shift, size in ((0, 64), (64, 2 * bits - 66)):
            c = SharingCircuit(max(runtime.parties, ("a", "b")))
            c.leave("part", c.enter("x", 2 * bits - 2, product.shape) >> shift, size)
            part = runtime.run(c, {"x": product})["part"]
            yield runtime.arithmetic(part, size), x[:, :1] * x[:, 1:] >> shift

    check(protocol, job)


@on("clear", "two", "three", "five")
def test_histograms(protocol):
    x, cells = integers(20, 2, 3, 50), integers(1, 5, 50).astype(np.uint16)

    def job(runtime):
        bins = dict(
            zip(max(runtime.parties, ("a", "b")), [(2,), (3,), (2,), (4,), (2,)], strict=False)
        )
        own = cells[: len(bins)][runtime.protocol.has(np.array(list(bins)))]
        histogram = runtime.histogram(Columns(bins, own, 6), 20)
        places = [(column, at) for column, (n,) in enumerate(bins.values()) for at in range(n)]
        sums = [x[..., cells[column] == at].sum(axis=-1) for column, at in places]
        yield shared(runtime, x, 20).sum_by(histogram), np.stack(sums, axis=-1)
        weights = integers(20, 2, len(places))
        is_in = np.array([cells[column] == at for column, at in places], int)
        product = runtime.row_product(Columns(bins, own, 2), 20)
        yield product(shared(runtime, weights, 20)), weights @ is_in

    check(protocol, job)


def test_fixed_point_numbers_keep_count_of_their_fraction_bits():
    runtime = Runtime(Clear())
    x = runtime.private([[1.5, -2.25]], "a", Fixed(12, 8))
    y = (x @ runtime.constant([2.0, 0.5], 64, 16) + 1) * 0.25
    assert y.fraction == 40
    assert runtime.reveal(y.truncate(24), "a").tolist() == [0.71875]


def test_mistakes_are_refused_and_never_wrap():
    runtime = Runtime(Clear())
    x = runtime.constant([1], 8)
    for mistake in (lambda: x + runtime.constant([1], 9), lambda: x.narrow(9)):
        with pytest.raises(ValueError, match="bits"):
            mistake()
    for mistake in (lambda: runtime.private([4], "a", UInt(2)), lambda: bool(x < 1)):
        with pytest.raises(InputError):
            mistake()
