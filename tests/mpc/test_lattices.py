import numpy as np
import pytest

from gcmpc.circuit import Int, UInt
from gcmpc.errors import ProtocolError
from gcmpc.lattice import polynomials
from gcmpc.lattice.layout import DEVIATIONS, Layout
from gcmpc.lattice.product import Encrypter, MatrixOwner
from gcmpc.mpc import matrices
from gcmpc.mpc.histogram import Columns
from gcmpc.mpc.histogram.costs import cheapest
from gcmpc.mpc.histogram.lattice import LatticeHistogram
from gcmpc.mpc.histogram.ot import OtHistogram
from gcmpc.mpc.lattice_products import Way, cross_terms, quicker_way
from gcmpc.mpc.matrices import MatrixPair
from gcmpc.mpc.protocol import Digits
from gcmpc.mpc.ring import Ring
from gcmpc.net.speed import LOOPBACK, ORDINARY
from tests.lattice.test_polynomials import integers
from tests.support import run_runtimes

BINS = {"a": (5, 2, 40), "b": (3, 300)}


def cells_of(bins, rows):
    """The first column of each party has all its rows in one bin, which makes the most noise."""
    rng = np.random.default_rng(rows)
    cells = {
        p: rng.integers(np.array(bins[p], int)[:, None], size=(len(bins[p]), rows)) for p in bins
    }
    for party in bins:
        cells[party][:1] = 1
    return {party: own.astype(np.uint16) for party, own in cells.items()}


def one_hot(bins, cells):
    pairs = [pair for party in "ab" for pair in zip(cells[party], bins[party], strict=True)]
    return np.concatenate([own == np.arange(count)[:, None] for own, count in pairs])


def histogram(runtime, bits, columns):
    return LatticeHistogram(runtime.link, Layout.fitting(bits, columns.own.shape[1]), columns).sums


def transposed(runtime, bits, columns):
    product = runtime.row_product(columns, bits)
    return lambda share: product(runtime.arithmetic(share, bits)).share


def run(make, bits, bins, cells, shares, vectors=10, **options):
    """The sum of the parties' results for each of two calls, and a's channel."""

    def party(runtime):
        apply = make(runtime, bits, Columns(bins, cells[runtime.me], vectors))
        own = Ring(bits).of(shares["ab".index(runtime.me)])
        return np.concatenate([apply(own[:-1]), apply(own[-1:])]), runtime.link.channel

    (a, channel), (b, _) = run_runtimes(party, **options)
    return (a + b) & Ring(bits).mask, channel


def words(*shape):
    return np.random.default_rng(shape).integers(1 << 64, size=shape, dtype=np.uint64)


@pytest.mark.parametrize(
    ("bits", "rows", "vectors", "bins"),
    [
        (1, 1, 2, BINS),
        (9, 1024, 3, BINS),
        (32, 9001, 19, BINS),
        (33, 70_000, 2, {"a": (2,), "b": ()}),
        (47, 4097, 2, {"a": (), "b": (7,)}),
        (64, 5000, 3, BINS),
    ],
)
def test_histograms_are_exact(bits, rows, vectors, bins):
    cells, shares = cells_of(bins, rows), words(2, vectors, rows)
    sums, _ = run(histogram, bits, bins, cells, shares)
    assert np.array_equal(sums, shares.sum(axis=0) @ one_hot(bins, cells).T & Ring(bits).mask)


@pytest.mark.parametrize(
    ("bits", "rows", "vectors", "expected", "bins"),
    [
        (1, 1, 2, 1, BINS),
        (5, 3001, 18, 1, {"a": (), "b": (16, 9, 16)}),
        (32, 2500, 2, 1000, BINS),
        (64, 700, 2, 10, {"a": (4, 3), "b": ()}),
    ],
)
def test_transposed_products_are_exact(bits, rows, vectors, expected, bins):
    cells = cells_of(bins, rows)
    matrix = one_hot(bins, cells)
    shares = words(2, vectors, len(matrix))
    results, _ = run(transposed, bits, bins, cells, shares, expected)
    assert np.array_equal(results, shares.sum(axis=0) @ matrix & Ring(bits).mask)


@pytest.mark.parametrize("values", [1, 20_000])
def test_a_long_product_is_made_exact_in_parts(values, monkeypatch):
    sizes, exact, bins, rows = [], MatrixPair.exact, {"a": (4, 3), "b": (5,)}, 20_001

    def spy(self, units, tops):
        sizes.append(units.shape[1])
        return exact(self, units, tops)

    monkeypatch.setattr(MatrixPair, "exact", spy)
    monkeypatch.setattr(matrices, "PIECE_COEFFICIENTS", 1)
    monkeypatch.setattr(matrices, "EXACT_VALUES", values)
    cells, shares = cells_of(bins, rows), words(2, 3, 12)
    results, _ = run(transposed, 20, bins, cells, shares)
    assert np.array_equal(results, shares.sum(axis=0) @ one_hot(bins, cells) & Ring(20).mask)
    assert min(sizes) < rows


def test_the_noise_is_centred_and_as_small_as_the_bound_assumes(monkeypatch):
    noisy, split, bins, rows = [], MatrixPair.split, {"a": (2,), "b": ()}, 30_000

    def spy(self, shares):
        noisy.append(integers(shares))
        return split(self, shares)

    monkeypatch.setattr(MatrixPair, "split", spy)
    run(histogram, 32, bins, cells_of(bins, rows), np.zeros((2, 101, rows), np.uint64))
    noise = ((sum(n for n in noisy if len(n) == 100)[:, 1] + 2**51) % 2**52 - 2**51).astype(float)
    deviation = 2**18 / DEVIATIONS
    assert abs(noise.mean()) < 0.6 * deviation
    assert deviation / 8 < noise.std() < 1.3 * deviation


@pytest.mark.parametrize("make", [histogram, transposed])
def test_messages_have_public_lengths_and_repeat_nothing(make):
    bins, lengths = {"a": (4, 4), "b": (4,)}, []
    width = 5000 if make is histogram else 12
    for fill in 0, 3:
        cells = {party: np.full((len(bins[party]), 5000), fill, np.uint16) for party in bins}
        _, channel = run(make, 20, bins, cells, np.full((2, 3, width), fill), record=True)
        large = [entry.data for entry in channel.transcript if len(entry.data) > 1000]
        runs = np.frombuffer(b"".join(data[: len(data) // 16 * 16] for data in large), "V16")
        assert len(np.unique(runs)) == len(runs)
        lengths.append(channel.lengths)
    assert lengths[0] == lengths[1]


def test_every_vector_and_every_line_of_a_hint_has_a_fresh_secret(monkeypatch):
    secrets, owners, encrypt, start = [], [], Encrypter.encrypt, MatrixOwner.__init__

    def spy_on_helper(self, given, values, blocks, random):
        secrets.extend(given if blocks.start == 0 else [])
        return encrypt(self, given, values, blocks, random)

    monkeypatch.setattr(Encrypter, "encrypt", spy_on_helper)
    monkeypatch.setattr(MatrixOwner, "__init__", lambda *a: (owners.append(a[0]), start(*a))[1])
    run(histogram, 32, BINS, cells_of(BINS, 50), np.zeros((2, 20, 50), np.uint64))
    drawn = np.concatenate([secrets, *(owner._weights for owner in owners)])
    assert len(np.unique(drawn, axis=0)) == 2 * 20 + 350
    assert (np.count_nonzero(drawn, axis=1) > 1200).all()


def test_hints_and_ciphertexts_carry_noise():
    """With the secrets known, what is left over is the noise, before any rounding."""
    layout, seed, random = Layout(20, 2, 1, 1, 1, 1), bytes(16), polynomials.Randomness()
    owner = MatrixOwner(layout, seed, (4, 9), lambda *_: np.zeros((4, 9)), 1)
    hint, secrets = owner.hint(slice(0, 4), random), polynomials.ternary(random, 4, 2048)
    sealed = Encrypter(layout, seed, 4).encrypt(secrets, np.zeros((4, 9)), slice(0, 1), random)
    dummy = polynomials.uniform(seed, range(1), 2, 2048)
    for sample, secret in (hint, owner._weights), (sealed[:, :, 0], secrets):
        rest = integers(sample) - integers(polynomials.times(secret, dummy)[:, :, 0])
        assert 3.1 < ((rest + 2**51) % 2**52 - 2**51).astype(float).std() < 3.5


@pytest.mark.parametrize("message", [0, 2])
def test_a_hint_or_a_ciphertext_of_a_wrong_length_is_refused(message):
    bins = {"a": (4,), "b": (4,)}

    def party(runtime):
        link = runtime.link
        link.ot.reserve(0, 0)
        wrong = len(link.channel.sent) + message if runtime.me == "b" else None
        link.channel.tamper = lambda index, data: data[:-4] if index == wrong else data
        columns = Columns(bins, np.zeros((1, 9), np.uint16), 1)
        return histogram(runtime, 32, columns)(np.zeros((1, 9), np.uint32))

    refusal, _ = run_runtimes(party, record=True, errors=True)
    assert isinstance(refusal, ProtocolError)
    assert "broke the protocol" in str(refusal)


@pytest.mark.parametrize(
    ("speed", "rows", "vectors", "kind"),
    [
        (ORDINARY, 20_000, 160, LatticeHistogram),
        (ORDINARY, 100, 160, OtHistogram),
        (LOOPBACK, 4000, 2, OtHistogram),
    ],
)
def test_the_runtime_chooses_from_the_sizes_and_the_link(speed, rows, vectors, kind):
    def party(runtime):
        runtime.link.channel.speed = speed
        columns = Columns(dict.fromkeys("ab", (16,) * 5), np.zeros((5, rows), np.uint16), vectors)
        return type(runtime.histogram(columns, 32)._parts[runtime.link])

    assert run_runtimes(party) == (kind, kind)


def test_hints_that_would_not_fit_in_memory_are_not_chosen():
    assert not cheapest(ORDINARY, Ring(32), {"a": (256,) * 100, "b": ()}, 10**6, 1000).layout


@pytest.mark.parametrize("is_turned", [False, True])
@pytest.mark.parametrize(
    ("bits", "kind", "holders", "shape", "height", "depth"),
    [
        (64, UInt(64), ("a", "b"), (1, 9, 70, 5), 4, 4),
        (62, UInt(62), ("a", "b"), (3, 1, 2, 50), 16, 1),
        (41, UInt(41), ("a", "b"), (1, 20, 64, 10), 8, 16),
        (48, Int(20), ("b",), (2, 7, 3, 40), 1, 2),
        (20, Int(7), ("a",), (1, 33, 300, 1), 1, 1),
    ],
)
def test_products_of_shared_matrices_are_exact(
    is_turned, bits, kind, holders, shape, height, depth
):
    stack, rows, inner, columns = shape
    left, right = words(2, stack, rows, inner), words(2, stack, inner, columns)
    if kind.signed:
        left = (left.view(np.int64) >> 64 - kind.bits).view(np.uint64)
    left[[party not in holders for party in "ab"]] = 0
    each = 41 if bits == 41 else 16
    way = Way(Layout.fitting(bits, 8 * inner << 2 * each, height, depth), is_turned, each)

    def party(runtime):
        at = "ab".index(runtime.me)
        return cross_terms(runtime.link, way, left[at], kind, right[at], holders)

    expected = left[0] @ right[1] + left[1] @ right[0]
    assert not ((sum(run_runtimes(party)) - expected) & Ring(bits).mask).any()


@pytest.mark.parametrize("shape", [(1, 48, 40, 24), (3, 1, 2, 5000), (1, 8, 30_000, 8)])
@pytest.mark.parametrize(("bits", "places"), [(20, 7), (32, 32), (41, 41), (48, 20), (64, 64)])
def test_the_chosen_way_has_room_for_the_noise_of_the_largest_shares(bits, places, shape):
    """Random shares make less noise, and a wrong result is too rare for a run to show."""
    layout, is_turned, each = quicker_way(ORDINARY, bits, places, shape, 2, 1e12)
    digits = len(range(0, bits if is_turned else places, each))
    squares = layout.height * shape[2] * digits * (2**each - 1) ** 2 + layout.degree
    parts = (squares, layout.cut), (layout.degree, layout.hint_cut)
    deviations = [(2 * terms * (43 / 4 + (4**cut - 1) / 12)) ** 0.5 for terms, cut in parts]
    assert 11 * sum(deviations) < 2**layout.unit / 4


@pytest.mark.parametrize("kind", ["shared", "private", "bits"])
def test_a_large_product_takes_a_fraction_of_the_bytes_of_ot(kind):
    x, y = words(48, 40) >> 44, words(2, 40, 24)

    def party(runtime):
        runtime.link.channel.speed, is_a = ORDINARY, runtime.me == "a"
        mask, right = y[0, 0, 0] >> 44, runtime.arithmetic(y[int(is_a)], 48)
        if kind == "bits":
            digits = Digits(x ^ mask if is_a else x * 0 + mask, UInt(20))
            share = runtime.protocol.product(np.matmul, right.ring, None, right.share, digits)
        elif kind == "private":
            share = (runtime.private(x, "a", UInt(20)) @ right).share
        else:
            share = (runtime.arithmetic(x + mask if is_a else x * 0 - mask, 48) @ right).share
        return share, runtime.link.channel.meter.cost().bytes_sent

    (a, sent), (b, received) = run_runtimes(party)
    assert not ((a + b - x @ y.sum(axis=0)) & 2**48 - 1).any()
    by_ot = (
        48 * 40 * 24 * {"shared": 2 * 48 * 24, "private": 20 * 38, "bits": 2 * 20 * 38}[kind] / 8
    )
    assert sent + received < by_ot / 3
