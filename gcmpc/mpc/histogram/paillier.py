"""The back end `paillier`: the scalar products of Kikuchi, Ito, Ushida, Tsuda and Yamaoka.

Each party has a key and plays both parts at once. It encrypts its own masks, and sums the peer's
ciphertexts into its own columns' bins. Unlike in the paper, what is encrypted does not depend on
the tree, so one ciphertext serves all the tests and many nodes: see `gcmpc.paillier.packing`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gcmpc.mpc.histogram.pieces import (
    BLOCK_VALUES,
    PASS_VECTORS,
    Bins,
    Columns,
    Masks,
    Report,
    blocks,
    padded_rows,
    total_bins,
)
from gcmpc.mpc.link import Link
from gcmpc.mpc.ring import Ring, Values
from gcmpc.paillier.binned_sums import BinnedSums, encrypt_rows, owner_shares
from gcmpc.paillier.keys import MIN_KEY_BITS, Modulus, PrivateKey
from gcmpc.paillier.packing import Packing, Shape, cheapest_packing
from gcmpc.roles import ROLES

_MULTIPLICATION_SECONDS = 6e-6  # modulo N², for a key of 2048 bits
_SETUP_MULTIPLICATIONS = 50_000  # the primes, and the table of powers


class _Pass(NamedTuple):
    vectors: range
    packings: dict[str, Packing]  # by the owner of the columns. A party may have none

    def cost(self, role: str) -> float:
        return sum(p.peer_cost if own == role else p.owner_cost for own, p in self.packings.items())


@dataclass(frozen=True)
class _Sizes:
    bins: Bins
    rows: int
    bits: int
    key_bits: int
    parts: int = 1  # these rows are at least one in so many of the job's

    def passes(self, vectors: range, done: int) -> list[_Pass]:
        """One, or two where the vectors that do not fill a ciphertext are better packed alone."""
        whole = self._pass(vectors, done + 1)
        slots = min((p.slots.count for p in whole.packings.values()), default=1)
        cut = len(vectors) // slots * slots
        if cut in (0, len(vectors)):
            return [whole]
        two = [self._pass(vectors[:cut], done + 1), self._pass(vectors[cut:], done + 2)]
        return min([whole], two, key=_cost)

    def _pass(self, vectors: range, number: int) -> _Pass:
        # Pass n spends 1 / (n·(n + 1)) of these rows' margin, and those add up to less than 1.
        parts, rows = self.parts * number * (number + 1), padded_rows(self.rows)
        shapes = {role: Shape(rows, len(vectors), self.bins[role], self.bits) for role in ROLES}
        packings: dict[str, Packing] = {
            r: cheapest_packing(s, self.key_bits, parts) for r, s in shapes.items() if s.bins
        }
        return _Pass(vectors, packings)


def _cost(passes: list[_Pass]) -> float:
    return max(sum(each.cost(role) for each in passes) for role in ROLES)


def estimate_seconds(bins: Bins, rows: int, bits: int, vectors: int, key_bits: int) -> float:
    """Roughly how long so many vectors take, with one core for each party."""
    size = min(vectors, PASS_VECTORS)
    cost = vectors / size * _cost(_Sizes(bins, rows, bits, key_bits).passes(range(size), 0))
    scale = float((key_bits / MIN_KEY_BITS) ** 1.6)
    return (_SETUP_MULTIPLICATIONS + cost) * _MULTIPLICATION_SECONDS * scale


class PaillierBackend:
    def __init__(self, link: Link, ring: Ring, columns: Columns) -> None:
        own, key_bits = columns.own, columns.key_bits
        self._link, self._ring, self._bins, self._own = link, ring, columns.bins, own
        self._sizes = _Sizes(columns.bins, own.shape[1], ring.bits, key_bits, columns.parts)
        self._passes_done = 0
        self._key = PrivateKey(key_bits, link.random)
        self._peer_key = link.channel.exchange(Modulus.of(self._key.public)).checked(key_bits)
        # The shortest blocks: two are under way at once, well within what a channel allows.
        self._blocks = blocks(own.shape[1], BLOCK_VALUES)

    def share(self, masks: Masks, passes: list[range], report: Report) -> Values:
        link, role, key = self._link, self._link.me, self._key
        planned: list[_Pass] = []
        for vectors in passes:
            planned += self._sizes.passes(vectors, self._passes_done + len(planned))
        self._passes_done += len(planned)
        passes, packings = [p.vectors for p in planned], [p.packings for p in planned]
        shares = [np.zeros((len(part), total_bins(self._bins)), np.uint64) for part in passes]
        cut = sum(self._bins["a"])
        place = {"a": slice(0, cut), "b": slice(cut, None)}
        theirs = [p[link.peer] for p in packings if link.peer in p]
        key.expect(sum(p.ciphertexts(p.shape.rows) for p in theirs))
        sending = self._send_blocks(masks, passes, [p.get(link.peer) for p in packings])
        next(sending, None)  # one block ahead, so that neither party waits for the other's
        replies = []
        for index, packing in enumerate(p.get(role) for p in packings):
            sums = packing and BinnedSums(self._peer_key, packing, link.random)
            for done, block in enumerate(self._blocks, index * len(self._blocks)):
                report(done / (len(passes) * len(self._blocks)))
                next(sending, None)
                if packing and sums:
                    due = packing.ciphertexts(len(block))
                    ciphertexts = self._peer_key.receive(link.channel, due)
                    sums.add_rows(ciphertexts, block.of(self._own))
            if sums:
                more, shares[index][:, place[role]] = sums.replies()
                replies += more
        shape = sum(p.replies for p in theirs), key.public.ciphertext_bytes
        received = link.channel.exchange_array(self._peer_key.to_array(replies), shape)
        for part, packed in zip(shares, theirs, strict=False):
            own, received = (
                key.public.from_array(received[: packed.replies]),
                received[packed.replies :],
            )
            part[:, place[link.peer]] = owner_shares(key, packed, own)
        return np.concatenate(shares).astype(self._ring.dtype)

    def _send_blocks(
        self, masks: Masks, passes: list[range], packings: list[Packing | None]
    ) -> Iterator[None]:
        """Encrypts and sends one more block at each step."""
        link, ahead = self._link, False
        for vectors, packing in zip(passes, packings, strict=True):
            for block in self._blocks if packing else ():
                assert packing
                values = masks.values(vectors, block) & self._ring.mask
                ciphertexts = encrypt_rows(self._key, packing, values, link.random)
                link.channel.send_array(self._key.public.to_array(ciphertexts), ahead=ahead)
                ahead = True
                yield
