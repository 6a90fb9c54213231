"""AES as FIPS 197 defines it, with 32 AND gates for each S-box.

The S-box inverts in GF(2^8), seen as a tower of quadratic extensions with normal bases (Canright,
2005). That takes three products in GF(2^4), of 9 gates each, and one inverse there, of 5 (Boyar
and Peralta, 2010). Each change of basis is worked out here from the field's own arithmetic.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import xor

from gcmpc.circuit.compile.netlist import ZERO, Netlist, Word, constant, resized
from gcmpc.circuit.recipes.logic import in_one, in_pieces, xor_of


def _double(x: int) -> int:
    return x << 1 ^ 0x11B * (x >> 7)


def _times(x: int, y: int) -> int:
    return x * (y & 1) ^ _times(_double(x), y >> 1) if y else 0


def _affine(x: int) -> int:
    """The linear part of the S-box's last step."""
    spread = reduce(xor, (x << places for places in range(5)))
    return spread & 255 ^ spread >> 8


#: Each level's basis over the one below: two conjugates whose sum is 1. Of all such choices, this
#: one fits the inverse's five gates with the fewest XOR gates.
_W, _Z, _Y = (0xBC, 0xBD), (0x5C, 0x5D), (0xFF, 0xFE)
_NIBBLE = tuple(_times(z, w) for z in _Z for w in _W)
_BYTE = tuple(_times(y, x) for y in _Y for x in _NIBBLE)
_STANDARD = tuple(1 << place for place in range(8))


def _matrix(function: Callable[[int], int], old: Sequence[int], new: Sequence[int]) -> list[int]:
    """The coordinates in the new basis of each old basis element's image."""
    span = [0]
    for element in new:
        span += [x ^ element for x in span]
    return [span.index(function(element)) for element in old]


_TO_TOWER = _matrix(lambda x: x, _STANDARD, _BYTE)
_TIMES_NORM = _matrix(lambda x: _times(x, _times(*_Z)), _W, _W)
_SQUARE_TIMES_NORM = _matrix(lambda x: _times(_times(x, x), _times(*_Y)), _NIBBLE, _NIBBLE)
_AFFINE_FROM_TOWER = _matrix(_affine, _BYTE, _STANDARD)
_DOUBLE = _matrix(_double, _STANDARD, _STANDARD)


def _linear(net: Netlist, word: Word, matrix: list[int]) -> Word:
    terms = list(zip(word, matrix, strict=True))
    places = range(len(word))
    return [reduce(net.xor, (bit for bit, x in terms if x >> i & 1), ZERO) for i in places]


def _product(net: Netlist, a: Word, b: Word) -> Word:
    """In GF(2), GF(2^2) or GF(2^4), from three products in the level below."""
    if not (half := len(a) // 2):
        return [net.and_(*a, *b)]
    both = _product(net, xor_of(net, a[:half], a[half:]), xor_of(net, b[:half], b[half:]))
    if half == 2:
        both = _linear(net, both, _TIMES_NORM)
    low, high = _product(net, a[:half], b[:half]), _product(net, a[half:], b[half:])
    return xor_of(net, low + high, both + both)


def _nibble_inverse(net: Netlist, x: Word) -> Word:
    a, b, c, d = x
    ac = net.and_(a, c)
    fourth = net.xor(b, net.and_(net.xor(a, b), net.xor(d, ac)))
    second = net.xor(d, net.and_(net.xor(c, d), net.xor(b, ac)))
    shared = net.and_(d, net.xor(net.xor(d, ac), second))
    first = net.xor(shared, net.xor(c, second))
    third = net.xor(net.and_(fourth, net.xor(net.xor(d, ac), shared)), net.xor(a, b))
    return [first, second, third, fourth]


def substitute(net: Netlist, byte: Word) -> Word:
    tower = _linear(net, byte, _TO_TOWER)
    low, high = tower[:4], tower[4:]
    square = _linear(net, xor_of(net, low, high), _SQUARE_TIMES_NORM)
    scale = _nibble_inverse(net, xor_of(net, _product(net, low, high), square))
    inverse = _product(net, scale, high) + _product(net, scale, low)
    return xor_of(net, _linear(net, inverse, _AFFINE_FROM_TOWER), constant(0x63, 8))


def round_keys(net: Netlist, key: Word, bits: int) -> list[Word]:
    columns = in_pieces(resized(key, bits), 32)
    length, rcon = len(columns), 1
    for index in range(length, 4 * (length + 7)):
        last = in_pieces(columns[-1], 8)
        if index % length == 0:
            last = [substitute(net, byte) for byte in last[1:] + last[:1]]
            last[0], rcon = xor_of(net, last[0], constant(rcon, 8)), _double(rcon)
        elif length > 6 and index % length == 4:
            last = [substitute(net, byte) for byte in last]
        columns.append(xor_of(net, columns[-length], in_one(last)))
    return [in_one(columns[start : start + 4]) for start in range(0, len(columns), 4)]


def cipher_round(net: Netlist, block: Word, key: Word, is_last: bool) -> list[Word]:
    state = [substitute(net, byte) for byte in in_pieces(resized(block, 128), 8)]
    state = [state[5 * index % 16] for index in range(16)]  # ShiftRows
    if not is_last:
        state = [byte for i in range(0, 16, 4) for byte in _mixed(net, state[i : i + 4])]
    return [xor_of(net, in_one(state), resized(key, 128))]


def _mixed(net: Netlist, column: list[Word]) -> list[Word]:
    """2a + 3b + c + d is 2(a + b) + b + (c + d)."""
    pairs = [xor_of(net, column[i - 1], column[i]) for i in (1, 2, 3, 0)]
    doubled = [_linear(net, pair, _DOUBLE) for pair in pairs]
    return [xor_of(net, doubled[i], column[i - 3], pairs[i - 2]) for i in range(4)]
