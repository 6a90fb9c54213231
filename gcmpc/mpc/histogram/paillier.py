"""The back end `paillier`: the scalar products of Kikuchi, Ito, Ushida, Tsuda and Yamaoka.

Each party has a key and plays both parts at once. It encrypts its own masks, and sums the peer's
ciphertexts into its own columns' bins. Unlike in the paper, what is encrypted does not depend on
the tree, so one ciphertext serves all the tests and many nodes: see `gcmpc.paillier.packing`.
"""

from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np

from gcmpc.mpc.histogram import pieces
from gcmpc.mpc.histogram.masked import MaskedHistogram
from gcmpc.mpc.histogram.pieces import Bins, Columns, block_of
from gcmpc.mpc.link import WINDOW_BYTES, Job, Link, Report
from gcmpc.mpc.ring import Ring, Values
from gcmpc.paillier.binned_sums import BinnedSums, encrypt_rows, owner_shares
from gcmpc.paillier.keys import MIN_KEY_BITS, Modulus, PrivateKey
from gcmpc.paillier.packing import Dimensions, Packing, cheapest_packing

_MULTIPLICATION_SECONDS = 6e-6  # modulo N², for a key of 2048 bits
_SETUP_MULTIPLICATIONS = 50_000  # the primes, and the table of powers

#: For the vectors of each pass, a packing for each party that has columns.
_Passes: TypeAlias = dict[range, dict[str, Packing]]


@dataclass(frozen=True)
class _Sizes:
    bins: Bins
    rows: int
    bits: int
    key_bits: int
    parts: int = 1  # these rows are at least one in so many of the job's

    def passes(self, vectors: range, done: int) -> _Passes:
        """One, or two where the vectors that do not fill a ciphertext are better packed alone."""
        whole = self._pass(vectors, done + 1)
        slots = min((p.slots.count for p in whole[vectors].values()), default=1)
        cut = len(vectors) // slots * slots
        if cut in (0, len(vectors)):
            return whole
        two = self._pass(vectors[:cut], done + 1) | self._pass(vectors[cut:], done + 2)
        return min(whole, two, key=self.cost)

    def _pass(self, vectors: range, number: int) -> _Passes:
        # Pass n spends 1 / (n·(n + 1)) of these rows' margin, and those add up to less than 1.
        parts, rows = self.parts * number * (number + 1), pieces.padded_rows(self.rows)
        sizes = {r: Dimensions(rows, len(vectors), b, self.bits) for r, b in self.bins.items()}
        packed = {r: cheapest_packing(s, self.key_bits, parts) for r, s in sizes.items() if s.bins}
        return {vectors: packed}

    def cost(self, passes: _Passes) -> float:
        """That of the busiest party, which sums its own columns and encrypts for the others'."""
        each = [pair for packings in passes.values() for pair in packings.items()]
        return max(sum(p.peer_cost if o == r else p.owner_cost for o, p in each) for r in self.bins)


def estimate_seconds(bins: Bins, rows: int, bits: int, vectors: int, key_bits: int) -> float:
    """Roughly how long so many vectors take, with one core for each party."""
    sizes, each = _Sizes(bins, rows, bits, key_bits), min(vectors, pieces.PASS_VECTORS)
    cost = vectors / each * sizes.cost(sizes.passes(range(each), 0))
    scale = float((key_bits / MIN_KEY_BITS) ** 1.6)
    return (_SETUP_MULTIPLICATIONS + cost) * _MULTIPLICATION_SECONDS * scale


class PaillierHistogram(MaskedHistogram):
    def __init__(self, link: Link, ring: Ring, columns: Columns) -> None:
        super().__init__(link, ring, columns)
        key_bits, self._passes_done = columns.key_bits, 0
        self._sizes = _Sizes(columns.bins, columns.rows, self._ring.bits, key_bits, columns.parts)
        self._key = PrivateKey(key_bits, link.random)
        self._peer_key = link.channel.exchange(Modulus.of(self._key.public)).checked(key_bits)

    def _mask_sums(self, passes: list[range], report: Report) -> Values:
        link, key, peer_key, owners = self._link, self._key, self._peer_key, self._owners
        planned: _Passes = {}
        for vectors in passes:
            planned |= self._sizes.passes(vectors, self._passes_done + len(planned))
        self._passes_done += len(planned)
        shares = {part: np.zeros((len(part), len(owners)), np.uint64) for part in planned}
        theirs = {part: each[link.peer] for part, each in planned.items() if link.peer in each}
        key.expect(sum(p.ciphertexts(p.shape.rows) for p in theirs.values()))
        # The shortest blocks: two are under way at once, well within what a channel allows.
        blocks = pieces.blocks(self._columns.rows, pieces.BLOCK_VALUES)
        steps, sums, replies = list(product(planned.items(), blocks)), {}, []

        def job(at: int) -> Job:
            (vectors, packings), block = steps[at]
            report(at / len(steps))
            if packing := packings.get(link.peer):
                values = self._masks(vectors, block) & self._ring.mask
                ciphertexts = encrypt_rows(key, packing, values, link.random)
                link.channel.send_array(key.public.to_array(ciphertexts), ahead=at > 0)
            yield
            if packing := packings.get(link.me):
                if block is blocks[0]:
                    sums[vectors] = BinnedSums(peer_key, packing, link.random)
                ciphertexts = peer_key.receive(link.channel, packing.ciphertexts(len(block)))
                sums[vectors].add_rows(ciphertexts, block_of(self._columns.own, block))
                if block is blocks[-1]:
                    more, shares[vectors][:, owners == link.me] = sums.pop(vectors).replies()
                    replies.extend(more)

        link.pipeline(job, range(len(steps)), WINDOW_BYTES)  # so each is just one block ahead
        shape = sum(p.replies for p in theirs.values()), key.public.ciphertext_bytes
        received = link.channel.exchange_array(peer_key.to_array(replies), shape)
        for vectors, packing in theirs.items():
            own, received = np.split(received, [packing.replies])
            sealed = key.public.from_array(own)
            shares[vectors][:, owners == link.peer] = owner_shares(key, packing, sealed)
        return np.concatenate(list(shares.values())).astype(self._ring.dtype)
