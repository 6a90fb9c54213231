"""The one source of OTs on a link, in both directions, from one run of the base OTs.

The 128 base OTs seed a stream in which the second party is the OT sender. Every other stream takes
its 128 seeding OTs, hashed, from a stream in the opposite direction, with no curve operation.
On a slow link, a direction that has been asked for many OTs goes on with silent ones.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from gcmpc.kernel.randomness import Randomness
from gcmpc.kernel.reference.aes import Blocks
from gcmpc.net.channel import Channel
from gcmpc.net.speed import MBIT, LinkSpeed
from gcmpc.ot import base
from gcmpc.ot.ferret import FerretReceiver, FerretSender
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import DEFAULT_K, LABEL_BITS, CotReceiver, CotSender, seed_choices

#: It takes the width and gives the receiver's pads, so that they need no memory meanwhile.
ChosenPads = Callable[[int], Blocks]

#: Below this rate, the four bytes of a SoftSpoken OT take longer than the work of a silent one.
SILENT_RATE = 2500 * MBIT
#: So many SoftSpoken OTs cost the bytes of a first silent round.
SILENT_DEMAND = 400_000


class SenderStream(Protocol):
    """As `CotSender`. Its `extend` receives and never sends."""

    delta: Blocks

    def extend(self, count: int) -> Blocks: ...

    def ones(self, zeros: Blocks) -> Blocks: ...


class ReceiverStream(Protocol):
    """As `CotReceiver`. It sends and never receives."""

    def choose(self, choices: NDArray[np.uint8], count: int, *, ahead: bool = False) -> Blocks: ...


class OtCost(NamedTuple):
    """One random OT: its bytes, and a party's seconds with the hashing, on a core with VAES."""

    size: float
    seconds: float


def is_silent(speed: LinkSpeed, demand: float) -> bool:
    return speed.rate < SILENT_RATE and demand > SILENT_DEMAND


def ot_cost(speed: LinkSpeed, demand: float = float("inf")) -> OtCost:
    """What each of so many OTs in one direction will cost on that link."""
    return OtCost(0.045, 16e-9) if is_silent(speed, demand) else OtCost(4, 10e-9)


class OtSource:
    """One party's side. Both make theirs at once, and just one of them `is_first`.

    `reserve` comes before any use of `sender`, `receiver`, `send` or `receive`.
    """

    sender: SenderStream
    receiver: ReceiverStream

    def __init__(self, channel: Channel, is_first: bool, random: Randomness) -> None:
        self._channel, self._is_first, self._random = channel, is_first, random
        self._has_both_ways = False
        self._demand_sent = self._demand_received = 0
        self._delta = self._random.array((2,))
        self._delta[0] |= 1  # as silent OT needs
        if is_first:
            keys, transcript = base.send(channel, LABEL_BITS, random)
        else:
            keys, transcript = base.receive(channel, seed_choices(self._delta), random)
        #: Public AES keys, to which both parties have contributed. They hide nothing.
        self.nonces = Nonces(transcript)
        ways = self.nonces.branch(), self.nonces.branch()
        self._sent, self._received = ways if is_first else ways[::-1]
        seeding = keys, DEFAULT_K, self.nonces.branch()
        if is_first:
            self.receiver = self._seeding_receiver = CotReceiver(channel, *seeding)
        else:
            self.sender = self._seeding_sender = CotSender(channel, self._delta, *seeding)

    @property
    def is_silent_both_ways(self) -> bool:
        """Then drawn OTs need no message once they are reserved. The peer knows it too."""
        return (
            self._has_both_ways
            and isinstance(self.sender, FerretSender)
            and isinstance(self.receiver, FerretReceiver)
        )

    def reserve(self, sent: int, received: int) -> None:
        """Make ready for at most so many OTs as the sender and as the receiver.

        Both parties call it at the same place in their messages, with none of them unread.
        """
        self._start_both_ways()
        self._demand_sent += sent
        self._demand_received += received
        if self._is_first:
            self._reserve_sent(sent)
        self._reserve_received(received)
        if not self._is_first:
            self._reserve_sent(sent)

    def _reserve_sent(self, count: int) -> None:
        channel, first = self._channel, self._seeding_sender
        if self.sender is first and is_silent(channel.speed, self._demand_sent):
            self.sender = FerretSender(channel, first, self._sent.branch())
        if isinstance(self.sender, FerretSender):
            self.sender.reserve(count)

    def _reserve_received(self, count: int) -> None:
        channel, first = self._channel, self._seeding_receiver
        if self.receiver is first and is_silent(channel.speed, self._demand_received):
            self.receiver = FerretReceiver(channel, first, self._received.branch(), self._random)
        if isinstance(self.receiver, FerretReceiver):
            self.receiver.reserve(count)

    def send(self, count: int, width: int = 1, *, drawn: bool = False) -> list[Blocks]:
        """The sender's two pads of each OT, each as (width, count, 2). It sends nothing.

        The receiver calls `receive`, or `draw` if the choices are `drawn`.
        """
        if drawn and isinstance(self.sender, FerretSender):
            zeros = self.sender.random(count)
        else:
            zeros = self.sender.extend(count)
        return self._sent.branch().hash(zeros, self.sender.ones(zeros), width=width)

    def receive(self, choices: NDArray[np.bool_], *, ahead: bool = False) -> ChosenPads:
        """The receiver's side of `send`. It only sends."""
        packed = np.packbits(choices, bitorder="little")
        return self._pads(self.receiver.choose(packed, choices.size, ahead=ahead))

    def draw(self, count: int) -> tuple[NDArray[np.bool_], ChosenPads]:
        """As `receive`, with secret random choices. Silent OTs need no message for that."""
        if isinstance(self.receiver, FerretReceiver):
            labels = self.receiver.random(count)
            return (labels.view(np.uint8)[:, 0] & 1).view(np.bool_), self._pads(labels)
        choices = (self._random.array((count,), np.uint8) & 1).view(np.bool_)
        return choices, self.receive(choices)

    def _pads(self, labels: Blocks) -> ChosenPads:
        nonces = self._received.branch()
        return lambda width: nonces.hash(labels, width=width)[0]

    def new_sender(self, delta: Blocks, k: int = DEFAULT_K) -> CotSender:
        """A stream of its own under a given Δ, as a garbled circuit needs. It takes two flights."""
        if not self._is_first:
            self._start_both_ways()
        choices = np.packbits(seed_choices(delta), bitorder="little")
        (keys,) = self.nonces.hash(self._seeding_receiver.choose(choices, LABEL_BITS))
        return CotSender(self._channel, delta, keys[0], k, self.nonces.branch())

    def new_receiver(self, k: int = DEFAULT_K) -> CotReceiver:
        """The peer's side of `new_sender`."""
        if self._is_first:
            self._start_both_ways()
        zeros = self._seeding_sender.extend(LABEL_BITS)
        keys = np.concatenate(self.nonces.hash(zeros, self._seeding_sender.ones(zeros)))
        return CotReceiver(self._channel, keys, k, self.nonces.branch())

    def _start_both_ways(self) -> None:
        """The second stream waits until it is needed: garbling alone saves a round trip."""
        if self._has_both_ways:
            return
        self._has_both_ways = True
        if self._is_first:
            self.sender = self._seeding_sender = self.new_sender(self._delta)
        else:
            self.receiver = self._seeding_receiver = self.new_receiver()
