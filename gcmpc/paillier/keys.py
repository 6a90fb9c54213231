"""Paillier keys, which `phe` holds and decrypts with, and their owner's fast encryption.

The encryption is that of Damgård, Jurik and Nielsen, "A generalization of Paillier's public-key
system with applications to electronic voting": (1 + mN) · h^a, for a fixed base h = (−x²)^N and
an exponent half as long as N. Only the key's owner encrypts so, which lets it work modulo p² and
q² apart, and keep h to itself.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import gmpy2
import msgspec
import numpy as np
from numpy.typing import NDArray
from phe import PaillierPrivateKey, PaillierPublicKey

from gcmpc.errors import InputError, ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.paillier.powers import Powers, digit_bits
from gcmpc.settings import KEY_BITS

MIN_KEY_BITS, MAX_KEY_BITS = KEY_BITS[0], KEY_BITS[-1]

#: A `gmpy2.mpz` below N².
Ciphertext: TypeAlias = Any


def check_key_bits(bits: int) -> None:
    if bits not in KEY_BITS:
        raise InputError(
            f"a Paillier key cannot have {bits} bits",
            f"Choose a multiple of 16 from {MIN_KEY_BITS} to {MAX_KEY_BITS}, such as 2048 or 3072.",
        )


class PublicKey:
    """What a party can do with the ciphertexts of a key that it may not own."""

    def __init__(self, modulus: int) -> None:
        self.n = gmpy2.mpz(modulus)
        self.square = self.n * self.n
        self.bits = modulus.bit_length()
        self.ciphertext_bytes = self.bits // 4

    def add_plain(self, ciphertext: Ciphertext, plaintext: int) -> Ciphertext:
        # Adding N changes no result, and keeps a plaintext of zero from being quicker.
        return ciphertext * (1 + (plaintext % self.n + self.n) * self.n) % self.square

    def draw_blinding(self, random: Randomness) -> int:
        return 1 + random.below(int(self.n) - 1)

    def rerandomise(self, ciphertext: Ciphertext, blinding: int) -> Ciphertext:
        """The same plaintext, with no trace of how the ciphertext was computed."""
        return ciphertext * gmpy2.powmod(blinding, self.n, self.square) % self.square

    def zero(self, random: Randomness) -> Ciphertext:
        """What a sum starts from. Starting from 1 would be quicker while the sum is empty."""
        return self.rerandomise(1, self.draw_blinding(random))

    def shifted_sum(self, terms: Sequence[tuple[int, Ciphertext]]) -> Ciphertext:
        """The sum of each plaintext times 2 ** shift, for (shift, ciphertext) in rising order."""
        above, total = terms[-1]
        for shift, term in reversed(terms[:-1]):
            total = gmpy2.powmod(total, 1 << (above - shift), self.square) * term % self.square
            above = shift
        return gmpy2.powmod(total, 1 << above, self.square)

    def to_array(self, ciphertexts: Sequence[Ciphertext]) -> NDArray[np.uint8]:
        size = self.ciphertext_bytes
        joined = b"".join(ciphertext.to_bytes(size, "little") for ciphertext in ciphertexts)
        return np.frombuffer(joined, np.uint8).reshape(len(ciphertexts), size)

    def from_array(self, array: NDArray[np.uint8]) -> list[Ciphertext]:
        ciphertexts = [gmpy2.mpz.from_bytes(row.tobytes(), "little") for row in array]
        if not all(0 < ciphertext < self.square for ciphertext in ciphertexts):
            raise ProtocolError("the peer sent a Paillier ciphertext that is out of range")
        return ciphertexts

    def receive(self, channel: Channel, count: int) -> list[Ciphertext]:
        return self.from_array(channel.receive_array((count, self.ciphertext_bytes), np.uint8))


class PrivateKey:
    """A key pair whose primes are 3 modulo 4, with gcd(p − 1, q − 1) = 2."""

    def __init__(self, bits: int, random: Randomness) -> None:
        check_key_bits(bits)
        p = q = _prime(bits // 2, random)
        while gmpy2.gcd(p - 1, q - 1) != 2:
            q = _prime(bits // 2, random)
        self.phe = PaillierPrivateKey(PaillierPublicKey(p * q), p, q)
        self.public = PublicKey(p * q)
        self._squares = gmpy2.mpz(p * p), gmpy2.mpz(q * q)
        self._crt_factor = gmpy2.invert(*self._squares)
        self._base = -(self.public.draw_blinding(random) ** 2) % self.public.n
        self._tables: list[Powers] = []  # of h, modulo p² and q²

    def expect(self, encryptions: int) -> None:
        """Make the tables that suit so many encryptions: larger ones cost more, and save more."""
        width = digit_bits(self.public.bits // 2, encryptions)
        if not self._tables or width > self._tables[0].width:
            self._tables = [
                Powers(gmpy2.powmod(self._base, self.public.n, prime**2), prime, width)
                for prime in map(gmpy2.isqrt, self._squares)
            ]

    def encrypt(self, plaintext: int, random: Randomness) -> Ciphertext:
        if not self._tables:
            self.expect(1)
        tables, (p_square, q_square) = self._tables, self._squares
        exponent = gmpy2.mpz.from_bytes(random.take(self.public.bits // 16), "little")
        digits = np.fromiter(gmpy2.unpack(exponent, tables[0].width), np.intp)
        at_p, at_q = (table.power(digits) for table in tables)
        noise = at_p + (at_q - at_p) * self._crt_factor % q_square * p_square
        return self.public.add_plain(noise, plaintext)

    def decrypt(self, ciphertext: Ciphertext) -> int:
        return int(self.phe.raw_decrypt(int(ciphertext)))


def _prime(bits: int, random: Randomness) -> int:
    """The two top bits are set, so that the product of two has exactly twice the bits."""
    while not gmpy2.is_prime(candidate := random.integer(bits) | 3 << (bits - 2) | 3):
        pass
    return candidate


class Modulus(msgspec.Struct):
    n: bytes

    @classmethod
    def of(cls, key: PublicKey) -> "Modulus":
        return cls(key.n.to_bytes(key.bits // 8, "little"))

    def checked(self, bits: int) -> PublicKey:
        n = int.from_bytes(self.n, "little")
        if n.bit_length() != bits or n % 2 == 0:
            raise ProtocolError(f"the peer's Paillier modulus is not an odd number of {bits} bits")
        return PublicKey(n)
