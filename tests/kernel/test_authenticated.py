import numpy as np
import pytest

from gcmpc.kernel.backends import REFERENCE, available_backends, backend
from tests.kernel.test_extension import (
    COMPILED,
    KEY,
    aes,
    assert_sizes_are_checked,
    noise,
    number,
)

TWEAK = 2**40 + 3
#: Two layers of AND gates that touch, XOR gates, and results in their own operands' slots.
GATES = [(2, 3, 4, 0), (2, 3, 5, 1), (3, 4, 3, 1), (5, 3, 2, 3), (2, 1, 2, 0), (2, 4, 0, 5)]


def gate_arguments(lanes):
    ands = 4 * lanes
    return [
        *(KEY, TWEAK, noise((2,)), np.array(GATES, np.uint32), noise((6, lanes, 2, 2)), lanes),
        *(noise((3, ands + 5, 2)), noise((3, ands + 5, 2)) * np.uint64(3), 5, noise((ands, 2))),
        *(noise((33 * ands,), np.uint8), noise((ands, 2)), noise((ands, 3))),
    ]


def offer_arguments(count):
    return [
        *(KEY, TWEAK, count % 2 == 0, noise((2,))),
        *(noise((3, count + 5, 2)), noise((3, count + 5, 2)) * np.uint64(3), 5),
        *(noise((count,)), noise((count,)), noise((count,), np.uint8)),
    ]


ARGUMENTS = {
    "garble_shares": gate_arguments,
    "evaluate_shares": gate_arguments,
    "offer_triples": offer_arguments,
    "merge_triples": lambda n: [noise((3, n, 2)), ~noise((3, n, 2)), n // 3, noise((n,), np.uint8)],
    "ot_digest": lambda n: [KEY, noise((4 * n, 2)), noise((256, 2))],
}


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("function", ARGUMENTS)
def test_the_kernel_gives_its_references_bytes(name, function):
    for size in 1, 2, 15, 32, 77:
        ours, references = ARGUMENTS[function](size), ARGUMENTS[function](size)
        getattr(backend(name), function)(*ours)
        getattr(backend(REFERENCE), function)(*references)
        assert all(map(np.array_equal, ours, references))
        assert not all(map(np.array_equal, ours, ARGUMENTS[function](size)))


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize("function", ARGUMENTS)
def test_sizes_are_checked(name, function):
    assert_sizes_are_checked(getattr(backend(name), function), ARGUMENTS[function](3))


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    ("function", "place", "value"),
    [
        *(
            (function, place, value)
            for function in ("garble_shares", "evaluate_shares")
            for place, value in [
                (3, np.array([*GATES, (6, 0, 0, 0)], np.uint32)),
                (3, np.array([*GATES, (0, 6, 0, 0)], np.uint32)),
                (3, np.array([*GATES, (0, 0, 6, 0)], np.uint32)),
                (3, np.array([*GATES, (0, 0, 0, 7)], np.uint32)),
                *((5, lanes) for lanes in (-1, 0, 2, 6)),
                *((8, first) for first in (-1, 6)),
            ]
        ),
        *(("offer_triples", 6, first) for first in (-1, 6)),
        *(("merge_triples", 2, shift) for shift in (-1, 3)),
    ],
)
def test_indices_are_checked(name, function, place, value):
    arguments = ARGUMENTS[function](3)
    arguments[place] = value
    with pytest.raises(ValueError, match=r"range|fit"):
        getattr(backend(name), function)(*arguments)


@pytest.mark.parametrize("name", available_backends())
def test_the_digest_is_the_matrix_product(name):
    labels, out = noise((4 * 9, 2)), np.zeros((256, 2), np.uint64)
    backend(name).ot_digest(KEY, labels, out)
    expected = [0] * 256
    for index, label in enumerate(labels):
        line, place = divmod(index, 4)
        for row in range(64):
            expected[4 * row + place] ^= number(label) * (aes(line // 2) >> line % 2 * 64 + row & 1)
    assert list(map(number, out)) == expected


@pytest.mark.parametrize("name", available_backends())
def test_an_offer_is_hashed_under_its_own_tweak_and_side(name):
    def hashed(x, tweak):
        return aes(aes(x) ^ tweak) ^ aes(x)

    for count in 2, 3:
        arguments = offer_arguments(count)
        _, _, side, delta, macs, keys, first, offers, *_ = arguments
        macs[1] = keys[1] = 0
        backend(name).offer_triples(*arguments)
        for index, key in enumerate(map(number, keys[0, first:])):
            tweak = TWEAK + index | side << 64
            both = hashed(key, tweak) ^ hashed(key ^ number(delta), tweak)
            assert offers[index] == both % 2**64
