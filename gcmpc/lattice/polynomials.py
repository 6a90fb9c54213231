"""Polynomials modulo X^N + 1 and a power of two, and the random ones of ring-LWE.

A *small* polynomial is an integer array (..., N). A *wide* one is int64 (limbs, ..., N), with
limbs of 26 bits, the lowest first. Limbs have room for sums and signs until they are carried.
"""

from collections.abc import Iterable
from functools import cache
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Randomness

Small: TypeAlias = NDArray[Any]
Wide: TypeAlias = NDArray[np.int64]

LIMB_BITS = 26
LIMB_MASK = (1 << LIMB_BITS) - 1
#: Noise is the number of heads in so many tosses, less 22. Its deviation is 3.28, and its mean −½.
NOISE_COINS = 43
#: Percival (2003, theorem 5.1) bounds the error of a product by FFT by |x|·|y|·2^-45 at our sizes,
#: in Euclidean norms. Up to this sum of |x|·|y| it is under 1/4, so rounding is exact.
EXACT_NORM = 1 << 43
#: Coefficients that are too large for that are multiplied in pieces of so many bits.
PIECE_BITS = 14
_MAX_TERMS = 32  # each addition of spectra has an error too


def dot(pairs: Iterable[tuple[Small, Wide]], peak: int = 1) -> Wide:
    """The sum of the products of (I, N) small and (limbs, K, N) carried polynomials.

    It is (limbs, K, I, N), and exact. No small coefficient may exceed `peak`.
    """
    if peak > 1 << 18:
        pairs = [(small.astype(np.int64), wide) for small, wide in pairs]
        low = dot([(small & (1 << PIECE_BITS) - 1, wide) for small, wide in pairs], 1 << PIECE_BITS)
        high = dot([(small >> PIECE_BITS, wide) for small, wide in pairs], -(-peak >> PIECE_BITS))
        return carry(low + (high << PIECE_BITS))
    total: Any = 0
    rest = iter(pairs)
    for small, wide in rest:
        terms = EXACT_NORM // (peak * wide.shape[-1] << LIMB_BITS)
        if is_halved := terms < 4:
            terms = EXACT_NORM // (peak * wide.shape[-1] << LIMB_BITS // 2)
        spectra = _product_spectrum(small, wide, is_halved)
        for pair in islice(rest, min(terms, _MAX_TERMS) - 1):
            spectra += _product_spectrum(*pair, is_halved)
        part = np.rint(from_spectrum(spectra)).astype(np.int64)
        total = total + (part[0] + (part[1] << LIMB_BITS // 2) if is_halved else part)
        carry(total)
    return np.asarray(total)


def _product_spectrum(small: Small, wide: Wide, is_halved: bool) -> NDArray[np.complex128]:
    if is_halved:
        wide = np.stack([wide & LIMB_MASK >> LIMB_BITS // 2, wide >> LIMB_BITS // 2])
    return spectrum(wide)[..., None, :] * spectrum(small)


def spectrum(polynomials: NDArray[Any]) -> NDArray[np.complex128]:
    """The values at half of the roots of X^N + 1. Those at the other half are their conjugates."""
    half = polynomials.shape[-1] // 2
    folded = np.empty((*polynomials.shape[:-1], half), np.complex128)
    folded.real, folded.imag = polynomials[..., :half], polynomials[..., half:]
    folded *= _twist(half)
    return np.fft.fft(folded, out=folded)


def from_spectrum(spectra: NDArray[np.complex128]) -> NDArray[np.float64]:
    """The coefficients before rounding. It spoils `spectra`."""
    folded = np.fft.ifft(spectra, out=spectra)
    folded *= _twist(folded.shape[-1]).conj()
    return np.concatenate([folded.real, folded.imag], axis=-1)


@cache
def _twist(half: int) -> NDArray[np.complex128]:
    return np.exp(0.5j * np.pi * np.arange(half) / half)


def last_coefficients(small: Small, wide: NDArray[Any]) -> Wide:
    """The last coefficient of each product of `dot`, as (limbs, K, I), for ternary polynomials.

    No sum reaches 2^53, so floating point is exact.
    """
    return np.asarray(wide.astype(float) @ small[:, ::-1].T.astype(float)).astype(np.int64)


def carry(wide: Wide) -> Wide:
    """Reduce in place, so that each limb has its 26 bits."""
    for at in range(1, len(wide)):
        wide[at] += wide[at - 1] >> LIMB_BITS
    wide &= LIMB_MASK
    return wide


def add_at(wide: Wide, values: Any, place: int) -> None:
    """Add unsigned values of up to 64 bits, times 2^place."""
    for at, limb in enumerate(wide):
        if -LIMB_BITS < (shift := at * LIMB_BITS - place) < 64:
            limb += (_shifted(np.asarray(values, np.uint64), -shift) & LIMB_MASK).view(np.int64)


def bits_from(wide: Wide, place: int) -> NDArray[np.uint64]:
    """The 64 bits of carried coefficients from `place` up."""
    shifts = [(limb, at * LIMB_BITS - place) for at, limb in enumerate(wide.view(np.uint64))]
    return np.asarray(sum(_shifted(limb, n) for limb, n in shifts if -LIMB_BITS < n < 64))


def _shifted(values: NDArray[np.uint64], up: int) -> NDArray[np.uint64]:
    return np.asarray(values << up if up >= 0 else values >> -up)


def uniform(seed: bytes, which: range, limbs: int, degree: int) -> Wide:
    """Those polynomials of the public sequence that `seed` stands for."""
    words = np.empty((len(which), limbs, degree), np.uint32)
    backend().expand_labels(seed, which.start * limbs * degree // 4, words.view(np.uint64))
    return (words & LIMB_MASK).swapaxes(0, 1).astype(np.int64)


def ternary(random: Randomness, count: int, degree: int) -> NDArray[np.int8]:
    """Secrets with an odd sum. They are units, so their product with a uniform one is uniform."""
    secrets = np.zeros((count, degree), np.int8)
    while (even := np.flatnonzero(secrets.sum(axis=1) % 2 == 0)).size:
        secrets[even] = (_words(random, (len(even), degree)) % 3).astype(np.int8) - 1
    return secrets


def noise(random: Randomness, shape: tuple[int, ...]) -> NDArray[np.int8]:
    heads = np.bitwise_count(_words(random, shape) >> 64 - NOISE_COINS)
    return np.asarray(heads.view(np.int8) - (NOISE_COINS + 1) // 2)


def _words(random: Randomness, shape: tuple[int, ...]) -> NDArray[np.uint64]:
    words = np.empty(shape, np.uint64)
    backend().expand_labels(random.take(STREAM_SEED_BYTES), 0, words)
    return words
