"""Polynomials modulo X^N + 1 and a power of two, and the random ones of ring-LWE.

A *small* polynomial is an integer array (..., N). A *wide* one is int64 (limbs, ..., N), with
limbs of 26 bits, the lowest first. Limbs have room for sums and signs until they are carried.
"""

from collections.abc import Callable
from functools import cache, reduce
from operator import iadd
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import STREAM_SEED_BYTES, Randomness

Small: TypeAlias = NDArray[Any]
Wide: TypeAlias = NDArray[np.int64]
Spectra: TypeAlias = NDArray[np.complex128]

LIMB_BITS = 26
LIMB_MASK = (1 << LIMB_BITS) - 1
#: Noise is the number of heads in so many tosses, less 22. Its deviation is 3.28, and its mean −½.
NOISE_COINS = 43
#: Percival (2003, theorem 5.1) bounds the error of a product by FFT by |x|·|y|·2^-45 at our sizes,
#: in Euclidean norms. Up to this sum of |x|·|y| it is under 1/4, so rounding is exact.
EXACT_NORM = 1 << 43
#: Coefficients that are too large for that are multiplied in pieces of so many bits.
PIECE_BITS = 14
_HALF_BITS = LIMB_BITS // 2
#: Adding so many products of spectra has an error under 1/5 too. A quarter of them suit the cache.
_MAX_TERMS = 128


class Factors:
    """Carried polynomials (limbs, K, terms, N), made ready for many exact sums of products.

    No coefficient of the small polynomials that they meet may exceed `peak`.
    """

    def __init__(self, wide: Wide, peak: int = 1) -> None:
        limbs, count, terms, degree = wide.shape
        self._pieces = 1
        while peak > 1 << 18:
            peak, self._pieces = max(-(-peak >> PIECE_BITS), 1 << PIECE_BITS), self._pieces + 1
        step = EXACT_NORM // (peak * degree << LIMB_BITS)
        if step < min(terms, 4):
            step = EXACT_NORM // (peak * degree << _HALF_BITS)
            wide = np.stack([wide & (1 << _HALF_BITS) - 1, wide >> _HALF_BITS])
        self._shape, lines = (-1, limbs, count), wide.reshape(-1, terms, degree)
        #: The terms of each exact sum, in runs with their spectra as (roots, terms, lines).
        self._sums = [
            [(run, np.ascontiguousarray(spectrum(lines[:, run]).T)) for run in runs]
            for runs in (_runs(part, _MAX_TERMS // 4) for part in _runs(slice(0, terms), step))
        ]

    def dot(self, small: Callable[[slice], Small]) -> Wide:
        """The sums as (limbs, K, I, N). `small` gives a run of the terms, as (terms, I, N)."""
        pairs = ([(small(run), spectra) for run, spectra in runs] for runs in self._sums)
        return carry(np.asarray(sum(self._sum(each, self._pieces) for each in pairs)))

    def _sum(self, pairs: list[tuple[Small, Spectra]], pieces: int) -> Wide:
        if pieces > 1:
            low = self._sum([(x & (1 << PIECE_BITS) - 1, y) for x, y in pairs], 1)
            high = carry(self._sum([(x >> PIECE_BITS, y) for x, y in pairs], pieces - 1))
            return low + (high << PIECE_BITS)
        # At each root, the sums are one product of small matrices.
        at_roots = reduce(iadd, (np.ascontiguousarray(spectrum(x).T) @ y for x, y in pairs))
        sums = _rounded(np.ascontiguousarray(at_roots.T))
        low, *halves = sums.reshape(*self._shape, *sums.shape[1:])
        return carry(low + (halves[0] << _HALF_BITS)) if halves else np.asarray(low)


def _runs(terms: slice, step: int) -> list[slice]:
    starts = range(terms.start, terms.stop, step := min(step, _MAX_TERMS))
    return [slice(at, min(at + step, terms.stop)) for at in starts]


def times(secrets: Small, wide: NDArray[Any]) -> Wide:
    """Each of (I, N) ternary polynomials times each of (limbs, K, N): (limbs, I, K, N)."""
    return carry(_rounded(spectrum(wide)[:, None] * spectrum(secrets)[:, None]))


def _rounded(spectra: Spectra) -> Wide:
    values = from_spectrum(spectra)
    return np.rint(values, out=values).astype(np.int64)


def spectrum(polynomials: NDArray[Any]) -> Spectra:
    """The values at half of the roots of X^N + 1. Those at the other half are their conjugates."""
    half = polynomials.shape[-1] // 2
    folded = np.empty((*polynomials.shape[:-1], half), np.complex128)
    folded.real, folded.imag = polynomials[..., :half], polynomials[..., half:]
    folded *= _twist(half)
    return np.fft.fft(folded, out=folded)


def from_spectrum(spectra: Spectra) -> NDArray[np.float64]:
    """The coefficients before rounding. It spoils `spectra`."""
    folded = np.fft.ifft(spectra, out=spectra)
    folded *= _twist(folded.shape[-1]).conj()
    return np.concatenate([folded.real, folded.imag], axis=-1)


@cache
def _twist(half: int) -> Spectra:
    return np.exp(0.5j * np.pi * np.arange(half) / half)


def last_coefficients(secrets: Small, wide: NDArray[Any]) -> Wide:
    """The last coefficient of each product of `times`, as (limbs, I, K).

    No sum reaches 2^53, so floating point is exact.
    """
    return np.asarray(secrets[:, ::-1].astype(float) @ wide.astype(float).mT).astype(np.int64)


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
