import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from gcmpc.kernel.backends import REFERENCE, available_backends, backend

SEED, NO_DELTA = bytes(range(16)), np.empty(0, np.uint64)
each_backend = pytest.mark.parametrize("name", available_backends())


def words(*shape):
    return np.random.default_rng(shape).integers(1 << 64, size=shape, dtype=np.uint64)


def grown(name, depth, first=7):
    """The sender's sums and leaves, the receiver's leaves, its choices, and Δ."""
    delta, zeros = words(2) | np.uint64(1), words(3, depth, 4, 2)
    choices = zeros[..., :1] & 1
    zeros[..., :1] ^= choices
    sums = np.empty((3, depth - 1, 4, 2), np.uint64)
    sent, received = np.zeros((2, 3, 1 << depth, 4, 2), np.uint64)
    grow, chosen = backend(name).grow_tree, zeros ^ choices * delta
    for tree in range(3):
        grow(SEED, first + tree, delta, zeros[tree], sums[tree], sent[tree])
        grow(SEED, first + tree, NO_DELTA, chosen[tree], sums[tree], received[tree])
    return sums, sent, received, choices[..., 0], delta


@each_backend
@pytest.mark.parametrize("depth", [1, 2, 4, 5, 10])
def test_the_leaves_differ_by_delta_at_the_opposite_of_the_choices(name, depth):
    _, sent, received, choices, delta = outputs = grown(name, depth)
    assert not (sent[..., 0] & 1).any()
    for tree, lane in np.ndindex(3, 4):
        hole = sum((1 - int(bit)) << level for level, bit in enumerate(choices[tree, :, lane]))
        sent[tree, hole, lane] ^= delta
    assert np.array_equal(sent, received)
    assert all(map(np.array_equal, outputs[::2], grown(REFERENCE, depth)[::2]))


@each_backend
def test_each_tree_has_its_own_key(name):
    assert not np.isin(grown(name, 4, first=7)[0], grown(name, 4, first=8)[0]).any()


@each_backend
def test_a_row_gains_the_ten_terms_that_aes_names(name):
    secret, out, first = words(256, 4, 2), words(192, 4, 2), 640
    counters = b"".join(i.to_bytes(16, "little") for i in range(1600, 1600 + 480))
    stream = Cipher(algorithms.AES128(SEED), modes.ECB()).encryptor().update(counters)
    terms = np.frombuffer(stream, "<u4").reshape(192, 10) // 64 % 256
    expected = out ^ np.bitwise_xor.reduce(secret[terms], axis=1)
    backend(name).add_parities(SEED, first, secret, out)
    assert np.array_equal(out, expected)


@pytest.mark.parametrize("name", available_backends()[:-1])
def test_buffers_of_a_wrong_size_are_refused(name):
    kernel = backend(name)
    for secret, out in (words(255, 4, 2), words(64, 4, 2)), (words(256, 4, 2), words(63, 4, 2)):
        with pytest.raises(ValueError, match=r"secret|out"):
            kernel.add_parities(SEED, 0, secret, out)
    with pytest.raises(ValueError, match="leaves"):
        kernel.grow_tree(SEED, 0, NO_DELTA, words(4, 4, 2), words(3, 4, 2), words(15, 4, 2))
