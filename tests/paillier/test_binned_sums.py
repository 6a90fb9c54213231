import gmpy2
import numpy as np
import pytest

from gcmpc.kernel.randomness import Randomness
from gcmpc.paillier import PublicKey
from gcmpc.paillier.binned_sums import BinnedSums, encrypt_rows, owner_shares
from gcmpc.paillier.packing import Dimensions, Packing, Slots, cheapest_packing
from tests.paillier_support import blinding_of, noise_of, paillier_key


def packing_of(shape, depth, breadth):
    return Packing(shape, Slots(2048, shape.bits + shape.rows.bit_length()), depth, breadth)


def draw(shape, seed):
    rng = np.random.default_rng(seed)
    vectors = rng.integers(2**shape.bits, size=(shape.vectors, shape.rows))
    return vectors, np.array([rng.integers(0, n, shape.rows) for n in shape.bins], np.uint16)


def expected(shape, vectors, bins):
    sums = np.zeros((shape.vectors, sum(shape.bins)), np.int64)
    for column, first in enumerate(np.cumsum([0, *shape.bins[:-1]])):
        for row in range(shape.rows):
            sums[:, first + bins[column, row]] += vectors[:, row]
    return sums


def summed(packing, vectors, *own, public=None):
    histogram = BinnedSums(public or paillier_key().public, packing, Randomness())
    histogram.add_rows(encrypt_rows(paillier_key(), packing, vectors, Randomness()), *own)
    return histogram


@pytest.mark.parametrize(
    ("shape", "depth", "breadth"),
    [
        (Dimensions(1, 1, (2,), 1), 1, 1),
        (Dimensions(63, 2, (2, 3), 2), 5, 2),
        (Dimensions(130, 3, (2, 2, 3, 2, 4), 1), 1, 2),
        (Dimensions(150, 5, (2, 2, 2), 2), 2, 3),
        (Dimensions(100, 1, (3,), 1), 21, 1),
    ],
)
def test_the_shares_add_up_to_the_histogram(shape, depth, breadth):
    packing, data = packing_of(shape, depth, breadth), draw(shape, 1)
    replies, shares = summed(packing, *data).replies()
    total = shares + owner_shares(paillier_key(), packing, replies)
    assert np.array_equal(total, expected(shape, *data))


def test_no_slot_passes_the_largest_sum():
    packing, ones = packing_of(Dimensions(63, 2, (2,), 2), 7, 2), np.full((2, 63), 3)
    zeros = np.zeros((1, 63), np.uint16)
    histogram = summed(packing, ones, zeros)
    histogram._random = NoMasks()
    (reply,), _ = histogram.replies()
    assert max(packing.slots.unpack(paillier_key().decrypt(reply))) == 3 * 63


class NoMasks(Randomness):
    def integer(self, bits):
        return 0


def test_every_slot_of_a_reply_is_masked_with_40_bits_to_spare_and_no_mask_repeats():
    shape = Dimensions(20, 1, (2, 2, 2), 1)
    packing = packing_of(shape, 12, 1)
    replies, _ = summed(packing, *draw(shape, 2)).replies()
    slots = [s for reply in replies for s in packing.slots.unpack(paillier_key().decrypt(reply))]
    assert len(replies) > 1
    assert len(slots) == len(replies) * (2047 // (6 + 41))
    assert min(slots).bit_length() > 15
    assert sum(slot.bit_length() >= 6 + 40 for slot in slots) > len(slots) // 6
    assert len({slot >> 6 for slot in slots}) == len(slots)


def test_each_reply_is_rerandomised_over_the_whole_group():
    key, shape = paillier_key(), Dimensions(20, 1, (2, 2), 1)
    histogram = summed(packing_of(shape, 4, 1), *draw(shape, 3))
    # The same sums each time, so only re-randomisation can tell the replies' noise apart.
    noises = [noise_of(key, histogram.replies()[0][0]) for _ in range(24)]
    assert len(set(noises)) == 24
    # Powers of the fixed base all have the Jacobi symbol 1.
    assert {gmpy2.jacobi(noise, key.public.n) for noise in noises} == {1, -1}


def test_each_reply_has_a_full_size_blinding_of_its_own(monkeypatch):
    key, shape = paillier_key(), Dimensions(20, 1, (2, 2, 2), 1)
    # With no noise in the ciphertexts or in the sums' start, all that is left is the reply's own.
    monkeypatch.setattr(key, "encrypt", lambda value, random: key.public.add_plain(1, value))
    monkeypatch.setattr(PublicKey, "zero", lambda self, random: gmpy2.mpz(1))
    replies, _ = summed(packing_of(shape, 20, 1), *draw(shape, 3)).replies()
    blindings = {blinding_of(key, reply) for reply in replies}
    assert len(blindings) == len(replies) == 4
    assert min(blindings).bit_length() > 2048 - 40


class CountingModulus:
    """Stands in for N², and notes the size in words of each product that it reduces."""

    def __init__(self, value):
        self.value, self.sizes = value, []

    def __rmod__(self, product):
        self.sizes.append(round(product.bit_length() / 64))
        return product % self.value


def test_the_multiplications_do_not_depend_on_the_secrets():
    key, shape = paillier_key(), Dimensions(40, 2, (2, 3), 2)
    packing = packing_of(shape, 2, 2)
    vectors, bins = draw(shape, 4)
    ciphertexts = encrypt_rows(key, packing, vectors, Randomness())
    work = []
    for own in ((bins,), (bins * 0,)):
        public = PublicKey(int(key.public.n))
        histogram = BinnedSums(public, packing, Randomness())
        public.square = CountingModulus(public.square)
        histogram.add_rows(ciphertexts, *own)
        work.append(public.square.sizes)
    assert len(work[0]) == len(work[1]) >= shape.rows
    assert min(work[0] + work[1]) >= 127


@pytest.mark.parametrize("rows", [1, 6, 3196, 10**6, 10**9])
@pytest.mark.parametrize(("vectors", "bits"), [(1, 1), (2, 30), (128, 64)])
def test_the_chosen_packing_fits_a_plaintext(rows, vectors, bits):
    packing = cheapest_packing(Dimensions(rows, vectors, (2, 33, 257) * 5, bits), 2048)
    used = packing.outputs_per_reply * packing.breadth * packing.depth + packing.depth - 1
    assert packing.outputs_per_reply >= 1
    assert used * (bits + rows.bit_length() + 41) < 2048
