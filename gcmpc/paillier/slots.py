"""Many small numbers in one plaintext, each with room for a mask."""

from collections.abc import Iterable
from dataclasses import dataclass

from gcmpc.kernel.randomness import Randomness

#: A mask is at least this much longer than what it hides.
STATISTICAL_BITS = 40


@dataclass(frozen=True)
class Slots:
    key_bits: int
    value_bits: int
    #: Further bits of a mask. Then 2 ** margin slots together hide as well as one does without.
    margin: int = 0

    @property
    def mask_bits(self) -> int:
        return self.value_bits + STATISTICAL_BITS + self.margin

    @property
    def width(self) -> int:
        """A value and its mask, and their carry."""
        return self.mask_bits + 1

    @property
    def count(self) -> int:
        """The slots that together stay below any modulus of the key's size."""
        return (self.key_bits - 1) // self.width

    def pack(self, values: Iterable[int]) -> int:
        width = self.width
        return sum(value << (slot * width) for slot, value in enumerate(values))

    def unpack(self, plaintext: int) -> list[int]:
        width = self.width
        return [plaintext >> (slot * width) & ((1 << width) - 1) for slot in range(self.count)]

    def draw_masks(self, random: Randomness) -> list[int]:
        """A mask for every slot, since those that are not used hold secrets too."""
        return [random.integer(self.mask_bits) for _ in range(self.count)]
