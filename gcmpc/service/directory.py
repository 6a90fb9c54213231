"""The partner's table as the client holds it: for each row a tag, and its slots under a pad.

An entry is AES of the identifier's hash under one key for each of its blocks, XOR the slots. The
first block has no slots in it, and is the tag. Only the partner has the keys.
"""

from collections.abc import Callable
from functools import cache
from typing import TypeAlias

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from gcmpc.circuit import Circuit, UInt, elementwise
from gcmpc.circuit.compile.clear import evaluate
from gcmpc.circuit.compile.netlist import Netlist, Word
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.recipes import aes
from gcmpc.circuit.recipes.logic import in_one, in_pieces
from gcmpc.errors import check_limit
from gcmpc.kernel.randomness import Randomness
from gcmpc.matching.blocks import sort_order
from gcmpc.matching.buckets import digests
from gcmpc.service import limits
from gcmpc.service.checked import OtStock
from gcmpc.service.served import Served
from gcmpc.table import Table

#: Any shape that ends in the 16 bytes of a block.
Blocks: TypeAlias = NDArray[np.uint8]

HASH_BITS = 128

_PIECE_BYTES = 1 << 20
_CHUNK_ROWS = 1 << 13  # whose bits stay in the cache


def hashed(identifiers: list[str]) -> Blocks:
    return digests(b"gcmpc serve", identifiers).view(np.uint8)


def most_rows(blocks: int) -> int:
    return limits.DIRECTORY_BYTES // (16 + 16 * blocks)


def _piece_rows(blocks: int) -> int:
    return _PIECE_BYTES // (16 + 16 * blocks)


class Entries:
    """The partner's rows in the clear: the identifiers' hashes, and a bit for each slot."""

    def __init__(self, served: Served, table: Table) -> None:
        problem = f"{table.source} has {table.rows:,} rows for this model"
        hint = "Serve a part of the rows, or a smaller model."
        check_limit(table.rows, most_rows(served.blocks), problem, hint)
        names, answers = served.answers(table)
        passes = np.empty((8 * answers.shape[1], 16 * served.blocks), np.uint8)
        for start in range(0, len(passes), _CHUNK_ROWS):
            part = answers[:, start // 8 : (start + _CHUNK_ROWS) // 8]
            slots = served.paths.own_slots(part)
            by_byte = np.zeros((passes.shape[1], 8 * part.shape[1]), np.uint8)
            for bit in range(8):
                bits = np.unpackbits(slots[bit::8], axis=1)
                by_byte[: len(bits)] |= bits * np.uint8(0x80 >> bit)
            passes[start : start + _CHUNK_ROWS] = by_byte.T
        self.served, self.hashes = served, hashed(names)
        self.passes = passes[: table.rows].reshape(table.rows, -1, 16)
        # Sealing takes long, and a reload must not hold up the requests.
        self._sealed = [Sealed(self)]

    def __len__(self) -> int:
        return len(self.hashes)

    def sealed(self) -> "Sealed":
        """Under keys that have not been used."""
        return self._sealed.pop() if self._sealed else Sealed(self)


class Sealed:
    """Entries under fresh keys, for one connection. They leave in the order of their tags."""

    def __init__(self, entries: Entries) -> None:
        self.rows, self._blocks = entries.passes.shape[:2]
        self.keys: Blocks = Randomness().array((1 + self._blocks, 16), np.uint8)
        self._hashes, self._passes, self._sent = entries.hashes, entries.passes, 0
        self.round_keys = _round_keys(self.keys)
        self._order = sort_order(_encrypted(self.keys[0], entries.hashes).view(np.uint64))

    @property
    def is_whole(self) -> bool:
        return self._sent == len(self._order)

    def next_piece(self) -> Blocks:
        rows = self._order[self._sent : self._sent + _piece_rows(self._blocks)]
        self._sent += len(rows)
        hashes = self._hashes.take(rows, axis=0)
        piece = np.stack([_encrypted(key, hashes) for key in self.keys], axis=1)
        piece[:, 1:] ^= self._passes.take(rows, axis=0)
        return piece


class Directory:
    """What the client has received of a `Sealed`."""

    def __init__(self, rows: int, blocks: int) -> None:
        self.rows, self._blocks, self._received = rows, blocks, 0
        self._entries = np.empty((rows, 1 + blocks, 16), np.uint8)
        self._firsts = np.empty(rows, np.uint64)

    @property
    def is_whole(self) -> bool:
        return self._received == self.rows

    def receive_piece(self, receive_into: Callable[[Blocks], None]) -> None:
        rows = slice(self._received, self._received + _piece_rows(self._blocks))
        receive_into(piece := self._entries[rows])
        self._firsts[rows] = piece.view(np.uint64)[:, 0, 0]
        self._received += len(piece)

    def find(self, tags: Blocks) -> tuple[NDArray[np.bool_], Blocks]:
        """Whether each tag is there, and its entry or else a neighbour's, in the same steps."""
        first = np.searchsorted(self._firsts, tags.view(np.uint64)[:, 0])
        # Two tags may share their first half.
        near = self._entries[np.minimum(first + np.arange(2)[:, None], self.rows - 1)]
        same = (near[:, :, 0] == tags).all(axis=-1)
        return same.any(axis=0), near[same.argmax(axis=0), np.arange(len(tags)), 1:]


class Pads:
    """AES of the client's `hashes` under the partner's keys, as a garbled circuit.

    The partner gives its `secrets`: the round keys, and masks of (requests, blocks, 16). The client
    has nothing until `reveal`.
    """

    def __init__(self, stock: OtStock, hashes: Blocks, blocks: int, *secrets: Blocks) -> None:
        self._stock, self._plan, self._blocks = stock, _plan(len(hashes), blocks), blocks
        inputs = {}
        if secrets:
            inputs = {"keys": secrets[0], "masks": _words(np.insert(secrets[1], 0, 0, axis=1))}
        bits = np.unpackbits(_words(hashes), bitorder="little").view(np.bool_)
        self._colours, *_ = stock.garble(self._plan, stock.settle(stock.client, bits), inputs)

    def reveal(self, count: int) -> tuple[Blocks, Blocks]:
        """For the first `count` hashes: the tag, and the pad XOR the partner's mask."""
        words = self._stock.decode(self._plan, self._colours[: count * (1 + self._blocks)])
        found = _words(words).reshape(count, -1, 16)
        return found[:, 0].copy(), found[:, 1:]


@cache
def _plan(count: int, blocks: int) -> Plan:
    c = Circuit()
    keys = c.input("keys", UInt(11 * 128), owner="a", shape=(1, 1 + blocks))
    masks = c.input("masks", UInt(128), owner="a", shape=(count, 1 + blocks))
    hashes = c.input("hashes", UInt(128), owner="b", shape=(count, 1))
    c.output("blocks", elementwise(_masked_aes, [keys, hashes, masks])[0], to="b")
    return c.plan()


def _masked_aes(net: Netlist, words: list[Word]) -> list[Word]:
    """All rounds as one recipe, whose tables are then one message."""
    (first, *keys), block, mask = in_pieces(words[0], 128), words[1], words[2]
    state = list(map(net.xor, block, first))
    for key in keys:
        [state] = aes.cipher_round(net, state, key, key is keys[-1])
    return [list(map(net.xor, state, mask))]


def _round_keys(keys: Blocks) -> Blocks:
    """The partner expands its keys in the clear, which saves a fifth of the gates."""
    c = Circuit()
    given = c.input("keys", UInt(128), owner="a", shape=len(keys))
    c.output("rounds", elementwise(_schedule, [given])[0], to="a")
    return evaluate(c.plan(), {"keys": _words(keys)})["rounds"]


def _schedule(net: Netlist, words: list[Word]) -> list[Word]:
    return [in_one(aes.round_keys(net, words[0], 128))]


def _words(blocks: Blocks) -> Blocks:
    """A circuit has a string's last byte first."""
    return np.ascontiguousarray(blocks.reshape(-1, 16)[:, ::-1])


def _encrypted(key: Blocks, hashes: Blocks) -> Blocks:
    # AES is a pseudorandom function of distinct blocks here, which is what ECB computes.
    cipher = Cipher(algorithms.AES128(key.tobytes()), modes.ECB()).encryptor()
    return np.frombuffer(cipher.update(hashes.tobytes()), np.uint8).reshape(-1, 16)
