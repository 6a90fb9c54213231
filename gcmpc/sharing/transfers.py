"""Shares of Σ bit · addend between two parties, with one correlated OT for each bit.

This is Gilboa's product (1999). One transfer carries a whole row of addends, as in SecureML, and
the bits may be XOR shares. Both directions run at once.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import SEED_BYTES, Randomness
from gcmpc.net.channel import SEND_AHEAD_BYTES, Channel
from gcmpc.ot import OtReceiver, OtSender
from gcmpc.ot.hashing import Nonces
from gcmpc.sharing.ring import Ring

_PAD_BYTES = 16
_BLOCK_BYTES = SEND_AHEAD_BYTES // 4  # what a party sends before it reads
_CACHE_BYTES = 1 << 19
_COLUMNS = 512  # the most addends in one transfer
_PADS_PER_KEY = 1 << 16  # a guess at Δ can be tested against all of them at once

Array = NDArray[Any]


@dataclass(frozen=True)
class Terms:
    """One party's side of a sum."""

    bits: int
    #: Whether this party's bits select the peer's addends, and whether the peer's select its own.
    chooses: bool
    offers: bool
    #: From a part of the other operand, the addends for each bit, along a new first axis.
    addends: Callable[[Array], Array]
    #: Whether the bit that selects is the XOR of both parties' bits.
    xor: bool = False
    dtype: type[np.unsignedinteger[Any]] = np.uint64


class Transfers:
    """Both parties make theirs at once, since that runs the base OTs."""

    def __init__(self, channel: Channel, index: int, random: Randomness) -> None:
        self._channel = channel
        delta = random.array((2,))
        if index:
            self._receiver = OtReceiver(channel, random).correlated()
        self._sender = OtSender(channel, random).correlated(delta)
        if not index:
            self._receiver = OtReceiver(channel, random).correlated()
        seed = random.array((SEED_BYTES,), np.uint8)
        nonces = Nonces((seed ^ channel.exchange_array(seed)).tobytes())
        ways = nonces.branch(), nonces.branch()
        self._offered, self._chosen = ways[index], ways[1 - index]

    def each(self, words: Ring, operand: Array, terms: Terms) -> Array:
        """For each element, the sum of the addends that its word's bits select."""
        words, operand = np.broadcast_arrays(words, operand)
        shape, words, operand = words.shape, words.reshape(1, -1), operand.reshape(-1)
        total = np.empty(operand.size, terms.dtype)
        for part in _slices(operand.size, _BLOCK_BYTES // (_PAD_BYTES * terms.bits)):
            addends = terms.addends(operand[part])[None, :, :, None]
            total[part] = self._block(words[:, part], addends, terms).reshape(-1)
        return total.reshape(shape)

    def matrix(self, words: Ring, operand: Array, terms: Terms) -> Array:
        """As `words @ operand`, for two matrices."""
        lanes = _PAD_BYTES // np.dtype(terms.dtype).itemsize
        padded = np.pad(operand, ((0, 0), (0, -operand.shape[1] % lanes)))
        total = np.zeros((len(words), padded.shape[1]), terms.dtype)
        for columns in _slices(padded.shape[1], _COLUMNS):
            planes = padded[:, columns].shape[1] // lanes
            term_bytes = planes * terms.bits * _PAD_BYTES
            for inner in _slices(len(padded), _CACHE_BYTES // term_bytes):
                tile = padded[inner, columns]
                addends = terms.addends(tile).reshape(terms.bits, len(tile), planes, lanes)
                addends = np.ascontiguousarray(addends.transpose(2, 0, 1, 3))
                for rows in _slices(len(words), _BLOCK_BYTES // (term_bytes * len(tile))):
                    sums = np.einsum("pmkl->mpl", self._block(words[rows, inner], addends, terms))
                    total[rows, columns] += sums.reshape(len(sums), -1)
        return total[:, : operand.shape[1]]

    def _block(self, words: Ring, addends: Array, terms: Terms) -> Array:
        """From words[m, k] and addends[plane, bit, k, lane], shares [plane, m, k, lane]."""
        planes, width, inner, lanes = addends.shape
        bits = (words[:, None] >> np.arange(width, dtype=np.uint64)[:, None] & 1).astype(np.uint8)
        if terms.chooses:
            chosen = self._receiver.choose(np.packbits(bits, bitorder="little"), bits.size)
        factors = np.repeat(bits.astype(terms.dtype), lanes).reshape(*bits.shape, lanes)
        total = np.zeros((planes, len(words), inner, lanes), terms.dtype)
        pieces = _slices(len(words), _CACHE_BYTES // (planes * width * inner * _PAD_BYTES))

        def pads(nonces: Nonces, rows: slice, *labels: Ring) -> list[Array]:
            own = [each.reshape(len(words), -1)[rows].reshape(-1, 2) for each in labels]
            shape = planes, len(words[rows]), width, inner, -1
            hashes = _hashed(nonces, own, planes)
            return [each.view(terms.dtype).reshape(shape)[..., :lanes] for each in hashes]

        if terms.offers:
            zeros = self._sender.extend(bits.size)
            ones = self._sender.ones(zeros)
            for rows in pieces:
                pad, other = pads(self._offered, rows, zeros, ones)
                if terms.xor:  # (a ^ b) · v = a · v + b · (v - 2 · a · v)
                    local = addends[:, None] * factors[rows]
                    pad -= local
                total[:, rows] -= pad.sum(2, terms.dtype)
                if terms.xor:
                    pad -= local
                pad += addends[:, None]
                pad -= other
                self._channel.send_array(np.ascontiguousarray(pad))
        if terms.chooses:
            for rows in pieces:
                (pad,) = pads(self._chosen, rows, chosen)
                correction = self._channel.receive_array(pad.shape, terms.dtype)
                correction *= factors[rows]
                correction += pad
                total[:, rows] += correction.sum(2, terms.dtype)
        return total


def _hashed(nonces: Nonces, labels: list[Ring], planes: int) -> list[Ring]:
    parts = [
        nonces.hash(*(each[part] for each in labels), width=planes)
        for part in _slices(len(labels[0]), _PADS_PER_KEY // planes)
    ]
    if len(parts) == 1:
        return parts[0]
    return [np.concatenate(each, axis=1) for each in zip(*parts, strict=True)]


def _slices(count: int, step: int) -> list[slice]:
    step = max(1, step)
    return [slice(start, start + step) for start in range(0, count, step)]
