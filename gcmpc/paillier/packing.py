"""How the scalar products of a histogram are laid out in ciphertexts, and what that costs.

A ciphertext holds `depth` rows of each of `breadth` vectors. The peer keeps a sum for each of the
`depth` positions, and shifts the sums so that each position's own row lands in one slot, as in
the middle coefficient of a product of polynomials. The slots between hold sums of mismatched
rows, which are masked and thrown away. So a greater depth saves encryptions and costs replies.
Every slot takes at most one value from each of the peer's rows, so none overflows.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import prod

from gcmpc.kernel.randomness import Randomness

#: A mask is at least this much longer than what it hides.
STATISTICAL_BITS = 40
#: Packing and grouping make no more running sums than this: about 100 MB with 2048-bit keys.
_MAX_SUMS = 160_000


@dataclass(frozen=True)
class Slots:
    """Many small numbers in one plaintext, each with room for a mask."""

    key_bits: int
    value_bits: int
    #: Further bits of a mask. Then 2 ** margin slots together hide as well as one does without.
    margin: int = 0

    @property
    def mask_bits(self) -> int:
        return self.value_bits + STATISTICAL_BITS + self.margin

    @cached_property
    def width(self) -> int:
        """A value and its mask, and their carry."""
        return self.mask_bits + 1

    @property
    def count(self) -> int:
        """The slots that together stay below any modulus of the key's size."""
        return (self.key_bits - 1) // self.width

    def pack(self, values: Iterable[int]) -> int:
        return sum(value << (slot * self.width) for slot, value in enumerate(values))

    def unpack(self, plaintext: int) -> list[int]:
        return [plaintext >> (at * self.width) & (2**self.width - 1) for at in range(self.count)]

    def draw_masks(self, random: Randomness) -> list[int]:
        """A mask for every slot, since those that are not used hold secrets too."""
        return [random.integer(self.mask_bits) for _ in range(self.count)]


@dataclass(frozen=True)
class Dimensions:
    """The public sizes of a histogram."""

    rows: int
    vectors: int  # the key owner's, of one value a row
    bins: tuple[int, ...]  # of each of the peer's columns
    bits: int  # of a value

    @property
    def outputs(self) -> int:
        """All the rows, and every bin but its column's last, which follows."""
        return 1 + sum(self.bins) - len(self.bins)


@dataclass(frozen=True)
class Packing:
    shape: Dimensions
    slots: Slots
    depth: int
    breadth: int

    @property
    def layers(self) -> int:
        """The ciphertexts that it takes to hold all the vectors of a row."""
        return -(-self.shape.vectors // self.breadth)

    @property
    def outputs_per_reply(self) -> int:
        return (self.slots.count - self.depth + 1) // (self.breadth * self.depth)

    @property
    def replies(self) -> int:
        return -(-self.layers * self.shape.outputs // self.outputs_per_reply)

    def ciphertexts(self, rows: int) -> int:
        return self.layers * -(-rows // self.depth)

    @cached_property
    def groups(self) -> list[slice]:
        """Runs of columns that are summed as one, by the combination of their bins."""
        shape, groups, start = self.shape, [], 0
        most = min(shape.rows // 4, _MAX_SUMS // (self.layers * len(shape.bins)))
        sums = self.depth
        for column, bins in enumerate(shape.bins):
            sums *= bins
            if sums > most and column > start:
                groups.append(slice(start, column))
                start, sums = column, self.depth * bins
        return [*groups, slice(start, len(shape.bins))]

    @property
    def sums(self) -> list[int]:
        """How many running sums the peer keeps for each group."""
        return [self.layers * self.depth * prod(self.shape.bins[group]) for group in self.groups]

    @property
    def owner_cost(self) -> float:
        """The work of the key's owner, in multiplications modulo N²."""
        bits = self.slots.key_bits
        return self.ciphertexts(self.shape.rows) * bits / 32 + self.replies * bits * 0.3

    @property
    def peer_cost(self) -> float:
        binning = self.layers * self.shape.rows * len(self.groups) + 2 * sum(self.sums)
        shifts = ((self.outputs_per_reply - 1) * self.breadth + 1) * self.depth - 1
        return binning + self.replies * (self.slots.key_bits + shifts * self.slots.width)


def cheapest_packing(shape: Dimensions, key_bits: int, parts: int = 1) -> Packing:
    """One whose replies together spend at most one of `parts` of the job's 2^−40."""
    margin = 0
    while True:
        packing = _cheapest(shape, Slots(key_bits, shape.bits + shape.rows.bit_length(), margin))
        needed = (parts * packing.replies * packing.slots.count - 1).bit_length()
        if needed <= margin:
            return packing
        margin = needed


def _cheapest(shape: Dimensions, slots: Slots) -> Packing:
    packings = [
        Packing(shape, slots, depth, breadth)
        for depth in range(1, (slots.count + 1) // 2 + 1)
        for breadth in range(1, min(shape.vectors, (slots.count + 1) // depth - 1) + 1)
    ]
    return min(
        (packing for packing in packings if packing.depth == 1 or sum(packing.sums) <= _MAX_SUMS),
        key=lambda packing: packing.owner_cost + packing.peer_cost,
    )
