"""Additive shares of a scalar product: Algorithm 1 of Kikuchi, Ito, Ushida, Tsuda and Yamaoka,
"Order-Isomorphism Function for approximate entropy in Privacy-Preserving Decision Tree Learning".

The key's owner sends E(x_i), and its peer returns Π E(x_i)^{y_i} · E(mask). Deviations:

- The mask is added, and is 40 bits longer than the product, so the shares add up as integers.
- The reply is re-randomised.
- The exponents are y_i + 2^bits, which are never negative; the key's owner takes that offset out.
- The powers are taken together, digit by digit, in a time that does not depend on the digits.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.paillier.keys import Ciphertext, Modulus, PrivateKey, PublicKey
from gcmpc.paillier.packing import STATISTICAL_BITS

_BLOCK = 256  # ciphertexts in a message
_MAX_DIGIT_BITS = 8


@dataclass(frozen=True)
class Bounds:
    """What is public: the vectors' length, and that |x_i| < 2^x_bits and |y_i| < 2^y_bits."""

    length: int
    x_bits: int
    y_bits: int

    @property
    def product_bits(self) -> int:
        """Of the product with the offset exponents, when it is lifted above zero."""
        return self.length.bit_length() + self.x_bits + self.y_bits + 2

    def spare_bits(self, key_bits: int) -> int:
        """What the masked product leaves of a plaintext. Below zero, it could overflow."""
        return key_bits - 1 - (self.product_bits + STATISTICAL_BITS + 1)


def owner_share(
    channel: Channel, key: PrivateKey, x: Sequence[int], bounds: Bounds, random: Randomness
) -> int:
    channel.send(Modulus.of(key.public))
    for start in range(0, len(x), _BLOCK):
        block = [key.encrypt(value, random) for value in x[start : start + _BLOCK]]
        channel.send_array(key.public.to_array(block))
    (reply,) = key.public.receive(channel, 1)
    return key.decrypt(reply) - (sum(x) << bounds.y_bits)


def peer_share(
    channel: Channel, key_bits: int, y: Sequence[int], bounds: Bounds, random: Randomness
) -> int:
    key = channel.receive(Modulus).checked(key_bits)
    blocks = (key.receive(channel, len(y[at : at + _BLOCK])) for at in range(0, len(y), _BLOCK))
    product = _weighted_sum(key, chain.from_iterable(blocks), y, bounds, random)
    lift = 1 << (bounds.product_bits - 1)
    mask = lift + random.integer(bounds.product_bits + STATISTICAL_BITS)
    reply = key.rerandomise(key.add_plain(product, mask), key.draw_blinding(random))
    channel.send_array(key.to_array([reply]))
    return -mask


def _weighted_sum(
    key: PublicKey, x: Iterable[Ciphertext], y: Sequence[int], bounds: Bounds, random: Randomness
) -> Ciphertext:
    """Pippenger's buckets: one for each value of each digit of the weights, zero included."""
    width = min(range(1, _MAX_DIGIT_BITS + 1), key=lambda bits: (len(y) + (2 << bits)) / bits)
    zero, square, terms = key.zero(random), key.square, []
    by_digit = {shift: [zero] * (1 << width) for shift in range(0, bounds.y_bits + 1, width)}
    for ciphertext, value in zip(x, y, strict=True):
        weight = value + (1 << bounds.y_bits)
        for shift, buckets in by_digit.items():
            digit = weight >> shift & len(buckets) - 1
            buckets[digit] = buckets[digit] * ciphertext % square
    for shift, buckets in by_digit.items():
        weighted = from_top = buckets[-1]
        for bucket in reversed(buckets[1:-1]):
            from_top = from_top * bucket % square
            weighted = weighted * from_top % square
        terms.append((shift, weighted))
    return key.shifted_sum(terms)
