"""A public table at a secret index, as a polynomial in the index's bits.

The coefficients are public, so they cost XOR gates alone. The AND gates make the monomials of
the low bits once, and then one product for each output bit and each monomial of the high bits.
"""

from functools import reduce
from operator import or_

from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist, Word


def read(net: Netlist, index: Word, entries: tuple[int, ...], width: int) -> list[Word]:
    """`entries` has one integer for each value of the unsigned `index`."""
    coefficients = _polynomial(entries)
    n = len(index)
    varying = reduce(or_, coefficients[1:], 0).bit_count()
    split = min(range(n + 1), key=lambda low: 2**low + (2 ** (n - low) - 1) * varying)
    monomials = [ONE]
    for bits in range(1, 1 << split):  # each from its two halves, which keeps the depth low
        places = [place for place in range(split) if bits >> place & 1]
        low = bits & (1 << places[len(places) // 2]) - 1
        high = monomials[bits ^ low] if low else index[places[0]]
        monomials.append(net.and_(monomials[low], high))

    parts = []
    for start in range(0, len(coefficients), len(monomials)):
        terms = list(zip(monomials, coefficients[start : start + len(monomials)], strict=True))
        parts.append(
            [reduce(net.xor, (m for m, c in terms if c >> i & 1), ZERO) for i in range(width)]
        )
    for bit in index[split:]:  # Horner's rule
        parts = [
            [net.xor(x, net.and_(bit, y)) for x, y in zip(without, times, strict=True)]
            for without, times in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts


def _polynomial(entries: tuple[int, ...]) -> list[int]:
    """The Möbius transform, on all the bits of the entries at once."""
    coefficients = list(entries)
    for place in range(len(entries).bit_length() - 1):
        for i in range(len(entries)):
            if i >> place & 1:
                coefficients[i] ^= coefficients[i ^ (1 << place)]
    return coefficients
