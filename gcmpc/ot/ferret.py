"""Silent correlated OT: Yang, Weng, Lan, Zhang and Wang, "Ferret" (2020), semi-honest.

A round stretches a few OTs into millions. Some of the few grow half-trees, which give one noisy
place in each run of outputs. The others are the secret of an LPN instance with a local code. The
last outputs of a round seed the next. docs/internals/silent-ot.md has the argument.

Two deviations. The choices of the trees' OTs are the places of the noise, so the receiver sends
nothing. Four instances share each round's code, so that one cache miss serves four OTs.
"""

from abc import ABC, abstractmethod
from collections import deque
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import Randomness
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.kernel.reference.trees import LANES
from gcmpc.net.channel import Channel
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import CotReceiver, CotSender, aligned_blocks, mark


class Parameters(NamedTuple):
    """An instance of LPN with regular noise: a secret of `k` bits, and n = trees · 2^depth."""

    k: int
    trees: int
    depth: int

    @property
    def seeding(self) -> int:
        """The OTs that a round uses up."""
        return LANES * (self.k + self.trees * self.depth)


#: Sets of emp-ot (July 2026), at 128 bits. More trees or more depth at the same k would be weaker.
FIRST = Parameters(1 << 16, 850, 10)
LATER = Parameters(1 << 18, 1520, 12)


class _Round:
    """The outputs of one round, of which any tree's can be made at any time."""

    def __init__(self, parameters: Parameters, seeding: Blocks, seed: bytes, delta: Blocks) -> None:
        k, trees, self._depth = parameters
        self._seed, self._delta = seed, delta
        #: What the sender's trees put here goes to the receiver, whose trees read it.
        self.sums = np.empty((trees, self._depth - 1, LANES, 2), np.uint64)
        self._secret = seeding[: LANES * k]
        self._labels = seeding[LANES * k :].reshape(trees, self._depth, LANES, 2)
        self.tree_size = LANES << self._depth
        #: The trees that are still to be handed out. Those after them seed the next round.
        self.unused = range(trees - -(-LATER.seeding // self.tree_size))
        self.size = len(self.unused) * self.tree_size

    def grow(self, tree: int, out: Blocks) -> None:
        backend().grow_tree(self._seed, tree, self._delta, self._labels[tree], self.sums[tree], out)

    def fill(self, first: int, out: Blocks) -> None:
        """The outputs of whole trees, one tree at a time while its leaves are in the cache."""
        for tree, leaves in enumerate(out.reshape(-1, self.tree_size, 2), first):
            self.grow(tree, leaves)
            backend().add_parities(self._seed, tree << self._depth, self._secret, leaves)

    def next_seeding(self) -> Blocks:
        out = aligned_blocks((len(self.sums) - self.unused.stop) * self.tree_size)
        self.fill(self.unused.stop, out)
        return out[: LATER.seeding]


class _Stream(ABC):
    """Making it starts the first round, from the `seeding` OTs."""

    def __init__(self, channel: Channel, nonces: Nonces, seeding: Blocks) -> None:
        self._channel, self._nonces, self._spare = channel, nonces, aligned_blocks(0)
        self._rounds = deque([self._start(FIRST, seeding)])
        #: The OTs that can be taken with no further message.
        self.stock = self._rounds[0].size

    @abstractmethod
    def _start(self, parameters: Parameters, seeding: Blocks) -> _Round: ...

    def reserve(self, count: int) -> None:
        """See to a stock of `count` OTs. If it is short, the sender sends and the receiver waits.

        Both call this at the same point among their messages. Taking OTs calls it too, so it is
        needed only where a party runs ahead of its peer, or takes OTs in both directions.
        """
        while self.stock < count:
            self._rounds.append(self._start(LATER, self._rounds[-1].next_seeding()))
            self.stock += self._rounds[-1].size

    def random(self, count: int) -> Blocks:
        """The next labels, as (count, 2): the sender's zeros, which end in 0, or the receiver's,
        which end in its random choices."""
        self.reserve(count)
        self.stock -= count
        labels, filled = self._spare, len(self._spare)
        if filled < count:
            labels = aligned_blocks(count + (LANES << LATER.depth))
            labels[:filled] = self._spare
        while filled < count:
            while not self._rounds[0].unused:
                self._rounds.popleft()
            current = self._rounds[0]
            trees = min(len(current.unused), -(-(count - filled) // current.tree_size))
            end = filled + trees * current.tree_size
            current.fill(current.unused.start, labels[filled:end])
            current.unused, filled = current.unused[trees:], end
        self._spare = labels[count:filled]
        if count > len(self._spare):  # or a few labels would keep a large array alive
            self._spare = self._spare.copy()
        return labels[:count]


class FerretSender(_Stream):
    """The side that holds Δ. It takes over that of `base`, whose lowest bit must be 1.

    `nonces` are public, and the same on both sides.
    """

    def __init__(self, channel: Channel, base: CotSender, nonces: Nonces) -> None:
        if not base.delta[0] & 1:
            raise ValueError("the lowest bit of Δ must be 1")
        self.delta, self.ones, labels = base.delta, base.ones, aligned_blocks(FIRST.seeding)
        labels[:] = base.extend(len(labels))
        mark(labels)
        super().__init__(channel, nonces, labels)

    def extend(self, count: int) -> Blocks:
        """The zero labels of the next `count` OTs, whose choices the receiver gives."""
        labels = self.random(count)
        flips = self._channel.receive_array((-(-count // 8),), np.uint8)
        backend().add_delta(labels, flips, self.delta)
        return labels

    def _start(self, parameters: Parameters, seeding: Blocks) -> _Round:
        started = _Round(parameters, seeding, self._nonces.key(), self.delta)
        leaves = aligned_blocks(started.tree_size)
        for tree in range(parameters.trees):  # and again later, which is cheaper than to keep them
            started.grow(tree, leaves)
        self._channel.send_array(started.sums)
        return started


class FerretReceiver(_Stream):
    """The side that chooses."""

    def __init__(
        self, channel: Channel, base: CotReceiver, nonces: Nonces, random: Randomness
    ) -> None:
        labels = aligned_blocks(FIRST.seeding)
        choices = random.array((len(labels) // 8,), np.uint8)
        labels[:] = base.choose(choices, len(labels))
        mark(labels, choices)
        super().__init__(channel, nonces, labels)

    def choose(self, choices: NDArray[np.uint8], count: int, *, ahead: bool = False) -> Blocks:
        """The label zero ⊕ choice·Δ of the next `count` OTs, for one bit each on the wire."""
        labels = self.random(count)
        flips = np.packbits(labels.view(np.uint8)[:, 0] & 1, bitorder="little")
        flips ^= choices.reshape(-1)[: len(flips)]
        flips[-1:] &= 0xFF >> -count % 8  # the bits past the last OT have no mask
        self._channel.send_array(flips, ahead=ahead)
        return labels

    def _start(self, parameters: Parameters, seeding: Blocks) -> _Round:
        started = _Round(parameters, seeding, self._nonces.key(), np.empty(0, np.uint64))
        self._channel.receive_into(started.sums)
        return started
