"""The bounds that docs/internals/matching.md states, worked out for whole jobs."""

from math import ceil, comb, log, log2

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp
from scipy.stats import binom

from gcmpc.matching import oprf, sizes
from gcmpc.table.limits import MAX_ROWS

LARGER = 1, 2, 4, 5, 40, 300, 1000, 3000, 10_000, 2**15, 2**15 + 1, 2**20, MAX_ROWS
OWN = 1, 50, 10**3, 10**5, 10**6, 10**7, 4 * 10**7, MAX_ROWS


def log_choose(n, k):
    return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)


def likeliest(third):
    """The chance of the likeliest cell, since 24 bits do not divide evenly."""
    return ceil(2**24 / third) / 2**24


def cuckoo_fails(items, third):
    """log2 of the expected sets of k items that cover k - 1 bins, each at least twice."""
    k = np.arange(4, items + 1.0)
    ways = [(k - 1) * log(np.expm1(z) - z) - 3 * k * log(z) for z in np.linspace(2, 4, 21)]
    sets = log_choose(items, k) + log_choose(3 * third, k - 1)
    each = 3 * gammaln(k + 1) + np.min(ways, axis=0) + 3 * k * log(likeliest(third))
    return logsumexp(np.append(sets + each, -1000)) / log(2)


def okvs_fails(items, third):
    """log2 of the expected sets of keys that take every cell an even number of times."""
    k = np.arange(2, items + 1.0, 2)
    z = np.sqrt(k / third + (k / third) ** 2 / 3)  # any z gives a bound
    even = gammaln(k + 1) + third * np.log(np.cosh(z)) + k * np.log(likeliest(third) / z)
    return logsumexp(np.append(log_choose(items, k) + 3 * even, -1000)) / log(2) - 7 * 8


@pytest.mark.parametrize(("larger", "own"), sorted({(n, min(n, m)) for n in LARGER for m in OWN}))
def test_no_table_fails_more_often_than_stated(larger, own):
    buckets = sizes.bucket_count(larger)
    capacity = sizes.capacity(own, buckets)
    assert buckets * binom.sf(capacity, own, 1 / buckets) <= 2**-45
    assert log2(buckets) + cuckoo_fails(capacity, sizes.cuckoo_third(capacity, buckets)) <= -43
    for keys in capacity, 3 * capacity:
        assert log2(buckets) + okvs_fails(keys, sizes.okvs_third(keys)) <= -46


def test_every_codeword_hides_128_bits_of_delta():
    length, needed = oprf.WORDS * oprf.WORD_BITS, 128 // oprf.K
    too_close = sum(comb(length, places) for places in range(needed)) / 2**length
    buckets = sizes.bucket_count(MAX_ROWS)
    evaluations = 5 * buckets * sizes.capacity(MAX_ROWS, buckets)  # in the union, the most
    assert evaluations * too_close <= 2**-43


@pytest.mark.parametrize("comparisons", [1, 2, 2**20, 2**42 - 1])
def test_a_false_match_is_rare(comparisons):
    assert comparisons / 2 ** sizes.tag_bits(comparisons) <= 2**-42
