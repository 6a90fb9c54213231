"""Division of shares among more than two parties, whose sum can wrap several times."""

import numpy as np

from gcmpc.mpc.arrays import Arithmetic
from gcmpc.mpc.protocol import ShareProtocol
from gcmpc.mpc.ring import Ring, Values

#: The bits to which the remainders are kept, where the divisor is no power of two.
_FRACTION = 8


def divide(
    protocol: ShareProtocol, ring: Ring, share: Values, divisor: int, result: Ring
) -> Values:
    """As `ShareProtocol.divide`: each party divides its share, and two carries mend the sum."""
    own, count = (share.reshape(-1) & ring.mask).astype(np.uint64), len(protocol.holders)
    weight, left = divmod(1 << ring.bits, divisor)
    total = result.of(own // divisor)
    needed = max(result.bits - (weight & -weight).bit_length() + 1, 2 * _FRACTION * bool(left))
    if needed > 0:
        # The top bit of x is 0, so what the lower places carry cannot change the number of wraps.
        top = min((count - 2).bit_length() + 1, ring.bits)
        highest = (own >> ring.bits - top) + protocol.constant(np.array(1 << top - 1, np.uint64))
        wraps = _carry(protocol, highest, top, count, Ring(needed))
        total = total - result.of(wraps) * (weight & result.mask)
    if left:
        rest = (own % divisor / divisor * 2**_FRACTION).astype(np.uint64) + (1 << _FRACTION)
        rest -= wraps.astype(np.uint64) * ((left << _FRACTION) // divisor)
        total += rounded_carry(protocol, rest, _FRACTION, 2 * count, result) - result.of(1)
    elif divisor > 1:
        total += rounded_carry(protocol, own % divisor, divisor.bit_length() - 1, count, result)
    return np.asarray(total).reshape(share.shape)


def rounded_carry(
    protocol: ShareProtocol, own: Values, places: int, most: int, result: Ring
) -> Values:
    """As `_carry`, rounded down or up without bias."""
    offset = protocol.constant(protocol.random.array(own.shape) & (1 << places) - 1)
    return _carry(protocol, np.add(own, offset), places, most, result)


def _carry(protocol: ShareProtocol, own: Values, places: int, most: int, result: Ring) -> Values:
    """Shares of the sum of the parties' numbers over 2^places, which is at most `most`."""
    digits = Arithmetic(protocol, own, places + most.bit_length()).to_boolean(places)
    each = digits.to_arithmetic(result.bits).share
    return result.of(sum(digit << place for place, digit in enumerate(each)))
