"""An owner's fixed matrix M times a helper's vectors x, as noisy shares. It sends nothing itself.

A is public and uniform. Once, the owner gives the *hint* H = M·A + w·A₀ + noise, which the secret
weights w on the dummy A₀ make a ring-LWE sample. For each x the helper gives c = A·s + noise + Δ·x.
The shares M·c + w·c₀ and −H·s then add up to Δ·M·x plus noise. The hint is as in SimplePIR
(Henzinger and others, 2023), and the packing as in Cheetah (Huang, Lu, Hong and Ding, 2022).
"""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import Randomness
from gcmpc.lattice import polynomials
from gcmpc.lattice.layout import Layout
from gcmpc.lattice.polynomials import Factors, Small, Wide, add_at, carry, last_coefficients, times

#: The entries of a matrix for some outputs and inputs. The slices may pass its ends.
Entries: TypeAlias = Callable[[slice, slice], NDArray[Any]]


class MatrixOwner:
    """No entry exceeds `peak`. `seed` is public, and stands for A."""

    def __init__(
        self, layout: Layout, seed: bytes, shape: tuple[int, int], entries: Entries, peak: int
    ) -> None:
        self._layout, self._entries, self.peak = layout, entries, peak
        self._weights = np.zeros((layout.groups(shape[0]), layout.degree), np.int8)
        public = _public(layout, seed, range(layout.blocks(shape[1])))
        self._public = Factors(public[:, None], peak)

    def hint(self, groups: slice, random: Randomness) -> Wide:
        """Those polynomials of the hint, as (limbs, groups, N). Each is asked for once."""
        layout = self._layout
        self._weights[groups] = polynomials.ternary(random, *self._weights[groups].shape)
        hint = self._public.dot(partial(self._tiles, groups))[:, 0]
        return _sample(hint, layout.hint_cut, random)

    def share(self, ciphertexts: Factors, groups: slice) -> Wide:
        """Those groups' share, as (limbs, vectors, outputs)."""
        return _results(self._layout, ciphertexts.dot(partial(self._tiles, groups)))

    def dummy_share(self, dummies: Wide, groups: slice) -> Wide:
        """For a height and depth of 1, the part w·c₀ of `share`. The rest is plainly M·c."""
        return last_coefficients(self._weights[groups], dummies).mT

    def _tiles(self, groups: slice, blocks: slice) -> Small:
        """As (blocks, groups, N), with their inputs in reverse. The dummy's are the weights."""
        height, width, count = self._layout.height, self._layout.width, groups.stop - groups.start
        inputs = slice(max(blocks.start - 1, 0) * width, (blocks.stop - 1) * width)
        entries = self._entries(slice(groups.start * height, groups.stop * height), inputs)
        entries = _padded(entries, count * height, inputs.stop - inputs.start)
        turned = entries.reshape(count, height, -1, width)[..., ::-1].transpose(2, 0, 3, 1)
        tiles = turned.reshape(-1, count, width * height)
        tiles = _padded(tiles, len(tiles), count, self._layout.degree)
        return tiles if blocks.start else np.concatenate([self._weights[None, groups], tiles])


class Encrypter:
    """The side of the helper."""

    def __init__(self, layout: Layout, seed: bytes, outputs: int) -> None:
        self._layout, self._seed = layout, seed
        #: The caller fills it with what the owner sends.
        self.hint = np.zeros((layout.limbs, layout.groups(outputs), layout.degree), np.int32)

    def encrypt(
        self, secrets: Small, values: NDArray[Any], blocks: slice, random: Randomness
    ) -> Wide:
        """Those blocks of the ciphertexts, each under its secret: (limbs, count, blocks, N)."""
        public = _public(self._layout, self._seed, range(blocks.start, blocks.stop))
        ciphertexts = times(secrets, public)
        add_plain(self._layout, ciphertexts, values, blocks)
        return _sample(ciphertexts, self._layout.cut, random)

    def share(self, secrets: Small, groups: slice) -> Wide:
        """As the owner's."""
        if self._layout.height == self._layout.depth == 1:
            return -last_coefficients(secrets, self.hint[:, groups])
        return -_results(self._layout, times(secrets, self.hint[:, groups]))


def add_plain(layout: Layout, ciphertexts: Wide, values: NDArray[Any], blocks: slice) -> None:
    """Add Δ times (vectors, inputs) to those blocks of their ciphertexts. The dummy stays 0."""
    first, width = max(blocks.start, 1), layout.width
    count, part = blocks.stop - first, values[:, (first - 1) * width : (blocks.stop - 1) * width]
    shape = ciphertexts.shape[1], layout.depth, count, width
    by_vector = _padded(part, shape[0] * layout.depth, count * width).reshape(shape)
    spread = by_vector.swapaxes(1, 2).reshape(shape[0], count, layout.depth * width)
    add_at(ciphertexts[:, :, first - blocks.start :, :: layout.height], spread, layout.unit)


def _public(layout: Layout, seed: bytes, blocks: range) -> Wide:
    return polynomials.uniform(seed, blocks, layout.limbs, layout.degree)


def _sample(wide: Wide, cut: int, random: Randomness) -> Wide:
    """With fresh noise, and ready to be rounded by dropping its low bits."""
    wide[0] += polynomials.noise(random, wide.shape[1:])
    add_at(wide, 1, cut - 1)
    return carry(wide)


def _results(layout: Layout, products: Wide) -> Wide:
    """Each vector's stretch of a product ends in its results."""
    limbs, count, groups, _ = products.shape
    ends = products.reshape(limbs, count, groups, layout.depth, -1)[..., -layout.height :]
    return ends.swapaxes(2, 3).reshape(limbs, count * layout.depth, -1)


def _padded(array: NDArray[Any], *shape: int) -> NDArray[Any]:
    if array.shape == shape:
        return array
    return np.pad(array, [(0, size - have) for size, have in zip(shape, array.shape, strict=True)])
