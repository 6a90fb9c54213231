"""An oblivious pseudorandom function, for one bucket of items at a time.

The receiver learns the function's value at each of its own items, and the sender can work it
out anywhere. From Pinkas, Rosulek, Trieu and Yanai, "PSI from PaXoS" (2020), with the pseudorandom
code C of Kolesnikov, Kumaresan, Rosulek and Trieu (2016). The receiver puts C(x) for each x in an
OKVS D, whose cells are its choices in an OT extension. It gets T, and the sender Q = T ⊕ D·Δ. Then
F(y) = H(y, Q(y) ⊕ C(y)·Δ), which is H(y, T(y)) at the receiver's items, and elsewhere depends on Δ.

One deviation: the extension is SoftSpoken's, where a bit of the code covers four bits of Δ. Two
codewords then need to differ in 32 places only, and have 192 bits.
"""

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.matching import okvs
from gcmpc.matching.blocks import aes_hash
from gcmpc.mpc.link import Link
from gcmpc.ot import seeds
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import LABEL_BITS, TILE

#: The bits of Δ under one bit of the code.
K = 4
#: The code's 32-bit words. Each has a 128-bit Δ and an extension of its own.
WORDS = 6
WORD_BITS = LABEL_BITS // K


class OprfReceiver:
    def __init__(self, link: Link) -> None:
        self._channel, self._random = link.channel, link.random
        link.ot.reserve(WORDS * LABEL_BITS, 0)
        keys = np.concatenate(link.ot.send(WORDS * LABEL_BITS))
        self._nonces = link.ot.nonces.branch()
        self._seeds = np.split(seeds.send(self._channel, keys, K, self._nonces), WORDS)

    def evaluate(self, items: Blocks, *, ahead: bool = False) -> Blocks:
        """The values of a new function at these distinct items. It sends and never receives."""
        places, code, last_key = _public_hashes(self._nonces, items)
        table = okvs.encode(places, code, self._random)
        cells, tiles = table.shape[1], -(-table.shape[1] // TILE)
        labels = np.empty((WORDS, tiles * TILE, 2), np.uint64)
        sums = np.empty((WORDS, tiles, WORD_BITS, TILE // 8), np.uint8)
        zeros = np.zeros(tiles * TILE // 8, np.uint8)
        for word, own in enumerate(self._seeds):
            stretch = _stretch(self._nonces, tiles)
            backend().ot_choose(*stretch, own, zeros, sums[word], labels[word])
            sums[word] ^= _by_bit(_word(table, word), tiles)
        self._channel.send_array(sums, ahead=ahead)
        read = [okvs.decode(plane[None, :cells], places) for plane in labels]
        return aes_hash(last_key, np.concatenate([items[None], *read]))


class OprfSender:
    def __init__(self, link: Link, peer_items: int) -> None:
        self._channel, self._cells = link.channel, okvs.cell_count(peer_items)
        self._deltas = link.random.array((WORDS, 2))
        holes = np.unpackbits(self._deltas.view(np.uint8), bitorder="little")
        link.ot.reserve(0, len(holes))
        (keys,) = link.ot.receive(holes == 0)(1)
        self._nonces = link.ot.nonces.branch()
        punctured = seeds.receive(self._channel, keys, holes.reshape(-1, K), self._nonces)
        self._seeds = np.split(punctured, WORDS)

    def evaluate(self, items: Blocks) -> Blocks:
        """The same function at `items`. It only receives."""
        places, code, last_key = _public_hashes(self._nonces, items)
        cells, tiles = self._cells, -(-self._cells // TILE)
        sums = self._channel.receive_array((WORDS, tiles, WORD_BITS, TILE // 8), np.uint8)
        labels = np.empty((tiles * TILE, 2), np.uint64)
        planes = [items[None]]
        for word, (own, delta) in enumerate(zip(self._seeds, self._deltas, strict=True)):
            backend().ot_extend(*_stretch(self._nonces, tiles), own, delta, sums[word], labels)
            planes.append(okvs.decode(labels[None, :cells], places))
            backend().add_code(_word(code, word), delta, planes[-1])
        return aes_hash(last_key, np.concatenate(planes))


def both_ways(link: Link, peer_items: int, receives_first: bool) -> tuple[OprfReceiver, OprfSender]:
    """An OPRF in each direction. Just one of the two parties `receives_first`."""
    if receives_first:
        return OprfReceiver(link), OprfSender(link, peer_items)
    sender = OprfSender(link, peer_items)
    return OprfReceiver(link), sender


def _public_hashes(nonces: Nonces, items: Blocks) -> tuple[Blocks, Blocks, bytes]:
    """The items' keys in the OKVS, their codewords, and the key of H."""
    places, *code = (aes_hash(nonces.key(), items) for _ in range(3))
    return places, np.stack(code), nonces.key()


def _stretch(nonces: Nonces, tiles: int) -> tuple[bytes, int, int]:
    return nonces.key(), nonces.counters(tiles * TILE // LABEL_BITS), K


def _word(code: Blocks, word: int) -> NDArray[np.uint32]:
    return np.ascontiguousarray(code.view(np.uint32)[word // 4, :, word % 4])


def _by_bit(words: NDArray[np.uint32], tiles: int) -> NDArray[np.uint8]:
    """As the extension lays out its choices: (tiles, the 32 bits, a tile's cells packed)."""
    columns = np.zeros((4, 1, tiles * TILE), np.uint8)
    columns[:, 0, : len(words)] = words.view(np.uint8).reshape(-1, 4).T
    bits = columns & (1 << np.arange(8, dtype=np.uint8))[:, None]
    return np.packbits(bits, bitorder="little").reshape(WORD_BITS, tiles, -1).swapaxes(0, 1)
