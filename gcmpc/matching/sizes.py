"""The size of every table and tag, from the two row counts alone.

Each keeps one kind of failure rare enough for a whole job to stay under 2^-40.
`docs/internals/matching.md` has the bounds, and `tests/matching/test_sizes.py` works them out.
"""

from collections.abc import Mapping
from math import isqrt

import gmpy2

from gcmpc.errors import InputError, past_limit
from gcmpc.kernel.reference.cells import WAYS
from gcmpc.roles import Role

#: The larger table has at most this many identifiers in a bucket, on average.
BUCKET_ROWS = 1 << 15
#: The chance of a false match is at most 2 to the minus this.
FALSE_MATCH_BITS = 42


class Bucketing:
    """What is public about the buckets. All is by role."""

    def __init__(self, rows: Mapping[Role, int]) -> None:
        self.rows, self.buckets = rows, bucket_count(max(rows.values()))
        self.capacities = {role: capacity(count, self.buckets) for role, count in rows.items()}
        #: Of two with as many rows, a is the smaller. That one takes the heavier part.
        self.smaller, *_, self.larger = sorted(rows, key=rows.__getitem__)

    def bins(self, role: Role) -> int:
        """Of a bucket's cuckoo table."""
        return WAYS * cuckoo_third(self.capacities[role], self.buckets)


def bucket_count(rows: int) -> int:
    return max(-(-rows // BUCKET_ROWS), 1)


def capacity(rows: int, buckets: int) -> int:
    """What each of a party's buckets is padded to."""
    mean = -(-rows // buckets)
    return max(min(mean + isqrt(80 * mean) + 28, rows), 1)


def cuckoo_third(items: int, buckets: int) -> int:
    """A third of a cuckoo table's bins. A small one fails mostly by four items in three bins."""
    return max(items * 435 // 1000 + 256, int(gmpy2.iroot(items**4 * buckets << 49, 9)[0]) + 1)


def okvs_third(items: int) -> int:
    """A third of an OKVS's main cells."""
    return (items * 5 // 4 + 8 * isqrt(items)) // 3 + 32


def tag_bits(comparisons: int) -> int:
    return FALSE_MATCH_BITS + comparisons.bit_length()


def bad_luck() -> InputError:
    return past_limit(
        "the identifiers did not fit their hash tables, which happens once in 10^12 runs",
        "Run the job again. Each run hashes them afresh.",
    )
