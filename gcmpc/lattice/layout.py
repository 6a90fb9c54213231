"""A product's parameters, from public sizes: the ring, the packing, and the bits that travel."""

from dataclasses import dataclass
from functools import lru_cache
from math import sqrt

from gcmpc.lattice.polynomials import LIMB_BITS, NOISE_COINS

#: The degree for a modulus of 1, 2, 3 and 4 limbs. For 128 bits with ternary secrets, the security
#: guidelines of 2024 (Bossuat and others) allow moduli of 26, 53 and 106 bits at these degrees.
DEGREES = (1024, 2048, 4096, 4096)
#: Either part of the noise passes so many deviations with a chance under 2^-86. So 2^45 results,
#: which is more than any job has, are all right but with a chance of 2^-40.
DEVIATIONS = 11


@dataclass(frozen=True)
class Layout:
    """A polynomial of the matrix holds a tile of `height` outputs and `width` inputs.

    One of a ciphertext holds those inputs of `depth` vectors.
    """

    bits: int  # of a result
    limbs: int
    height: int
    depth: int
    #: The low bits of a ciphertext, and of a hint, that are rounded away.
    cut: int
    hint_cut: int

    @classmethod
    def fitting(
        cls, bits: int, square_sum: int, height: int = 1, depth: int = 1
    ) -> "Layout | None":
        """The smallest ring whose noise stays under a quarter of a result's unit, if there is one.

        The squares of the entries that make one result add up to `square_sum` at most. A result
        may be the sum of two products, one in each direction.
        """
        for limbs, degree in enumerate(DEGREES, 1):
            limit, terms = 2.0 ** (limbs * LIMB_BITS - bits - 2), height * square_sum + 2 * degree
            cut = _largest_cut(terms, 7 / 8 * limit)
            hint_cut = _largest_cut(2 * degree, limit - _noise_bound(terms, cut))
            if cut and hint_cut and height * depth <= degree:
                return cls(bits, limbs, height, depth, cut, hint_cut)
        return None

    @property
    def degree(self) -> int:
        return DEGREES[self.limbs - 1]

    @property
    def width(self) -> int:
        return self.degree // (self.height * self.depth)

    @property
    def unit(self) -> int:
        """The place of a result's lowest bit."""
        return self.limbs * LIMB_BITS - self.bits

    def groups(self, outputs: int) -> int:
        """The polynomials of a hint."""
        return -(-outputs // self.height)

    def blocks(self, inputs: int) -> int:
        """The polynomials of a ciphertext, of which the first is the dummy."""
        return 1 + -(-inputs // self.width)

    def ciphertexts(self, vectors: int) -> int:
        return -(-vectors // self.depth)

    def size(self, outputs: int, inputs: int, vectors: int) -> float:
        """The bytes of the hint and of the ciphertexts of so many vectors."""
        modulus = self.limbs * LIMB_BITS
        hint = self.groups(outputs) * (modulus - self.hint_cut)
        ciphertext = self.blocks(inputs) * (modulus - self.cut)
        return self.degree * (hint + self.ciphertexts(vectors) * ciphertext) / 8

    def work(self, outputs: int, inputs: int, vectors: int) -> float:
        """About a party's seconds on a core with AVX2, as both the owner and the helper."""
        groups, blocks, count = self.groups(outputs), self.blocks(inputs), self.ciphertexts(vectors)
        tiles = groups * blocks * (1 + count * self.limbs / 24)
        return self.degree * (15e-9 * tiles + 30e-9 * self.limbs * (count + 1) * (groups + blocks))

    def memory(self, outputs: int) -> int:
        """The bytes that a party holds: the peer's hint, and its own weights."""
        return self.groups(outputs) * self.degree * (4 * self.limbs + 1)


def tilings(bits: int, square_sum: int, vectors: int = 1) -> list[Layout]:
    """The layouts of every height, and of every depth that so many vectors can use."""
    powers = [1 << n for n in range(DEGREES[-1].bit_length())]
    shapes = [(height, depth) for height in powers for depth in powers if depth < 2 * vectors]
    return [found for shape in shapes if (found := Layout.fitting(bits, square_sum, *shape))]


def _noise_bound(terms: int, cut: int) -> float:
    """Fresh noise has the mean −½ and a rounding error +½. Both are strictly subgaussian."""
    return DEVIATIONS * sqrt(terms * (NOISE_COINS / 4 + (4**cut - 1) / 12))


@lru_cache(maxsize=256)  # all depths of a height ask the same
def _largest_cut(terms: int, limit: float) -> int:
    cut = 0
    while _noise_bound(terms, cut + 1) < limit:
        cut += 1
    return cut
