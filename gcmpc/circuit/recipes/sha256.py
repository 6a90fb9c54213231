"""SHA-256's compression function, as FIPS 180-4 defines it."""

import gmpy2

from gcmpc.circuit.compile.netlist import ZERO, Netlist, Word, constant, resized
from gcmpc.circuit.recipes.digits import tally
from gcmpc.circuit.recipes.logic import in_one, in_pieces, xor_of
from gcmpc.circuit.recipes.sums import majority


def _root_bits(number: int, degree: int) -> int:
    """The first 32 bits after the point of its square or cube root."""
    return int(gmpy2.iroot(number << 32 * degree, degree)[0]) % 2**32


_PRIMES = [n for n in range(2, 312) if all(n % divisor for divisor in range(2, n))]
_ROUND_CONSTANTS = [_root_bits(prime, 3) for prime in _PRIMES]
FIRST_STATE = b"".join(_root_bits(prime, 2).to_bytes(4) for prime in _PRIMES[:8])


def _sigma(net: Netlist, x: Word, *rotations: int, shift: int = 32) -> Word:
    return xor_of(net, *(x[n:] + x[:n] for n in rotations), x[shift:] + [ZERO] * shift)


def compress(net: Netlist, state: Word, block: Word) -> list[Word]:
    before, w = in_pieces(resized(state, 256), 32), in_pieces(resized(block, 512), 32)
    while len(w) < 64:
        mixed = _sigma(net, w[-2], 17, 19, shift=10), _sigma(net, w[-15], 7, 18, shift=3)
        w.append(tally(net, 32, [*mixed, w[-7], w[-16]]))
    a, b, c, d, e, f, g, h = before
    for word, k in zip(w, _ROUND_CONSTANTS, strict=True):
        chosen = list(map(net.mux, e, f, g))
        most = [majority(net, *bits) for bits in zip(a, b, c, strict=True)]
        t = tally(net, 32, [h, _sigma(net, e, 6, 11, 25), chosen, constant(k, 32), word])
        new_a, new_e = tally(net, 32, [t, _sigma(net, a, 2, 13, 22), most]), tally(net, 32, [d, t])
        a, b, c, d, e, f, g, h = new_a, a, b, c, new_e, e, f, g
    after = zip(before, (a, b, c, d, e, f, g, h), strict=True)
    return [in_one([tally(net, 32, pair) for pair in after])]
