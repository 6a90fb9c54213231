"""The powers of one base modulo the square of a prime p, from a table for each digit.

An entry is kept as u · (1 + tp), with u and t below p. A product of entries multiplies the u,
which are half as long as the modulus, and only adds the t, since (1 + sp)(1 + tp) ≡ 1 + (s + t)p.
"""

from typing import Any

import gmpy2
import numpy as np
from numpy.typing import NDArray

_MAX_TABLE_BYTES = 50_000_000
_ENTRY_COST = 3  # in the multiplications that using it takes


def digit_bits(bits: int, uses: int) -> int:
    """The quickest width, for an exponent and a prime of so many bits."""
    fitting = (w for w in range(9, 16) if (-(-bits // w) << w) * bits // 4 <= _MAX_TABLE_BYTES)
    return min([8, *fitting], key=lambda w: -(-bits // w) * (uses + (_ENTRY_COST << w)))


class Powers:
    """For exponents as long as the prime, in digits of this width."""

    def __init__(self, base: Any, prime: Any, width: int) -> None:
        self.width, self._prime, self._square = width, prime, prime * prime
        self._bits = bits = -(-prime.bit_length() // 64) * 64
        digits = -(-prime.bit_length() // width)
        # Arrays: as separate numbers, the entries take twice the memory and miss the cache.
        self._t, self._u = tables = np.empty((2, digits << width, bits // 32), "<u4")
        self._starts = np.arange(digits) << width
        for start in self._starts:
            for table, numbers in zip(tables, _powers(base, prime, 1 << width), strict=True):
                packed = gmpy2.pack(numbers, bits).to_bytes(bits // 8 << width, "little")
                table[start : start + (1 << width)].flat = np.frombuffer(packed, table.dtype)
            base = gmpy2.powmod(base, 1 << width, self._square)

    def power(self, digits: NDArray[np.intp]) -> Any:
        """The lowest digit comes first."""
        chosen, square = self._starts[: len(digits)] + digits, self._square
        sums = self._t.take(chosen, axis=0).sum(axis=0, dtype=np.uint64).tolist()
        power = 1 + (gmpy2.pack(sums[::2], 64) + (gmpy2.pack(sums[1::2], 64) << 32)) * self._prime
        joined = gmpy2.mpz.from_bytes(self._u.take(chosen, axis=0).tobytes(), "little")
        for u in gmpy2.unpack(joined, self._bits):
            power = power * u % square
        return power


def _powers(base: Any, p: Any, count: int) -> tuple[list[Any], list[Any]]:
    """The t and the u of each of the first powers."""
    carry, base_u = divmod(base, p)
    base_inverse = gmpy2.invert(base_u, p)
    base_t = carry * base_inverse % p
    ts, us, t, u, inverse = [], [], 0, 1, 1
    for _ in range(count):
        ts.append(t)
        us.append(u)
        carry, u = divmod(u * base_u, p)
        inverse = inverse * base_inverse % p
        t = (t + base_t + carry * inverse) % p
    return ts, us
