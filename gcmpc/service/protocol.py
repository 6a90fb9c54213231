"""The two ends of one connection. docs/internals/serving.md has the steps and the argument.

The asker begins each turn. One with requests answers them in three round trips. One with none
shows that the partner is there, and brings a piece of its table if that is new.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import ProtocolError
from gcmpc.histogram.pieces import padded_rows
from gcmpc.histogram.products import Bits, Products
from gcmpc.histogram.streams import Values
from gcmpc.learning.halves import check_halves
from gcmpc.learning.predictions import Predictions
from gcmpc.service import directory
from gcmpc.service.allowance import HOUR, Allowance
from gcmpc.service.directory import Blocks, Directory, Sealed
from gcmpc.service.models import Served
from gcmpc.session import Session
from gcmpc.table.identifiers import Key
from gcmpc.yao import DEFAULT_SCHEME, Engine

Count = Annotated[int, msgspec.Meta(ge=0)]


class Ask(msgspec.Struct):
    requests: Count


class Grant(msgspec.Struct):
    #: So many of the requests, from the first, are within the limit. The others wait `seconds`.
    requests: Count
    seconds: Annotated[int, msgspec.Meta(ge=0, le=HOUR + 1)]
    #: Of a table that has not come whole yet, or 0.
    new_rows: Count


class Answers(NamedTuple):
    """To the requests that were granted."""

    matched: Bits
    predictions: Predictions | None
    seconds_to_wait: int


class _End:
    def __init__(self, session: Session, served: Served, key: Key) -> None:
        shared = {
            "the role of the one party that gives ⟦http⟧": served.asker,
            "⟦explain⟧": served.explain,
            "⟦id_match⟧": key.match,
            "the number of ⟦id⟧ columns": len(key.columns),
        }
        session.agree("serve", shared)
        check_halves(session, served.model)
        self._session, self._channel, self._served = session, session.channel, served
        self._payouts = served.payouts(session)
        self._ring = Products.on(self._channel, session.role).modulo(self._payouts.bits)
        lines = len(self._payouts.values)
        #: (lines, leaves, 1)
        self._values = self._ring.ring(self._payouts.values).reshape(lines, -1, 1)
        # The partner garbles, whatever its role in the model.
        side, scheme = "b" if served.is_asker else "a", session.garbling or DEFAULT_SCHEME
        self._engine = Engine(self._channel, side, session.random, scheme)

    def _slots(self, blocks: Blocks) -> Bits:
        """As (slots, requests)."""
        bits = np.unpackbits(blocks.reshape(len(blocks), -1), axis=1, count=self._served.slots)
        return bits.T.astype(np.bool_)

    def _reveal(self, known: Values, *transferred: Values) -> Predictions | None:
        """From the terms of the sum: (lines, leaves, requests), and others as they travelled."""
        for terms in transferred:
            known = known + terms[:, : known[0].size].reshape(known.shape)
        grouped = known.reshape(*self._payouts.values.shape, -1)
        return self._payouts.reveal(self._ring, grouped.sum(axis=2, dtype=known.dtype))


class AskerEnd(_End):
    """With x its share of the partner's mask of a leaf, y the partner's share, a its own mask,
    and u and v the two shares of the leaf's value, a leaf adds a·(x ⊕ y)·(u + v). That is

        a·x·u  +  y · a·(1 − 2x)·u  +  a·x · (1 − 2y)·v  +  a · y·v,

    and each of the last three is a bit of one party times a value of the other: one transfer.
    """

    def __init__(self, session: Session, served: Served, key: Key) -> None:
        super().__init__(session, served, key)
        self.directory: Directory | None = None
        #: Whether the partner has more of a table to send.
        self.is_behind = True
        self._coming: Directory | None = None
        directory.take_pads(self._engine, directory.hashed([""]), served.blocks)  # the base OTs
        while self.directory is None:
            self.poll()

    def poll(self) -> None:
        if not (rows := self._turn(0).new_rows):
            return
        self._coming = coming = self._coming or Directory(rows, self._served.blocks)
        self._channel.receive_into(piece := coming.room())
        coming.took(piece)
        if coming.is_whole:
            self.directory, self._coming, self.is_behind = coming, None, False

    def ask(self, identifiers: list[str], answers: NDArray[np.bool_]) -> Answers:
        """`answers` are those of this party's own questions, as (questions, requests)."""
        assert self.directory
        grant = self._turn(len(identifiers))
        if not (count := grant.requests):
            return Answers(np.zeros(0, np.bool_), None, grant.seconds)
        ring, forest, streams = self._ring, self._served.forest, self._ring.streams
        # The partner has chosen by y already, which saves a round trip.
        zeros = streams.sender.extend(padded_rows(forest.leaves * count))
        hashes = directory.hashed(identifiers[:count])
        tags, pads = directory.take_pads(self._engine, hashes, self._served.blocks)
        matched, entries = self.directory.find(tags)
        x = forest.from_passes(self._slots(entries ^ pads), np.ones(count, np.bool_), own=False)
        a = forest.allowed(answers[:, :count], matched)  # so a miss reaches no leaf

        both = a & x
        chosen = ring.choose(np.concatenate([_flat(both), _flat(a)]), ahead=False)
        known = self._values * both
        kept, other = streams.pads(ring.offering, len(known), zeros, streams.sender.ones(zeros))
        streams.send(kept - other + _flat(self._values * a - 2 * known), ahead=False)
        taken = np.split(ring.take(chosen, len(known)), 2, axis=1)
        return Answers(matched, self._reveal(known, -kept, *taken), grant.seconds)

    def _turn(self, requests: int) -> Grant:
        self._channel.send(Ask(requests))
        grant = self._channel.receive(Grant)
        if grant.requests > requests or grant.new_rows > directory.most_rows(self._served.blocks):
            raise ProtocolError("the partner passed the limits of a service")
        self.is_behind = grant.new_rows > 0
        return grant


class PartnerEnd(_End):
    """`news` gives a table to send, if there is one that it has not given before."""

    def __init__(
        self,
        session: Session,
        served: Served,
        key: Key,
        news: Callable[[], Sealed | None],
        allowance: Allowance,
    ) -> None:
        super().__init__(session, served, key)
        self._news, self._allowance = news, allowance
        self._keys: Blocks | None = None
        self._going: Sealed | None = None
        unused = session.random.array((1 + served.blocks, 16), np.uint8)
        directory.give_pads(self._engine, unused, unused[None, 1:])  # the base OTs

    def listen(self) -> int:
        """Wait for the next turn, and return its number of requests."""
        requests = self._channel.receive(Ask).requests
        if requests > (0 if self._keys is None else self._served.batch):
            raise ProtocolError("the asker passed the limits of a service")
        return requests

    def reply(self, requests: int, on_grant: Callable[[int], None] = lambda count: None) -> None:
        """`on_grant` hears how many are answered, before the asker learns anything of them."""
        self._going = going = self._going or self._news()
        count, seconds = self._allowance.take(requests)
        on_grant(count)
        self._channel.send(Grant(count, seconds, going.rows if going else 0))
        if count:
            self._answer(count)
        elif going and not requests:
            self._channel.send_array(going.next_piece())
            if going.is_whole:
                self._keys, self._going = going.keys, None

    def _answer(self, count: int) -> None:
        assert self._keys is not None
        ring, forest = self._ring, self._served.forest
        masks = self._session.random.array((count, self._served.blocks, 16), np.uint8)
        y = forest.from_passes(self._slots(masks), np.zeros(count, np.bool_), own=True)
        chosen = ring.choose(_flat(y), ahead=False)
        directory.give_pads(self._engine, self._keys, masks)
        selected = self._values * y
        values = np.concatenate([_flat(self._values - 2 * selected), _flat(selected)], axis=1)
        offered = np.split(ring.offer(values), 2, axis=1)
        self._reveal(np.zeros_like(selected), ring.take(chosen, len(values)), *offered)


def _flat(array: Values) -> Values:
    """(..., leaves, requests) with the last two as one axis, padded for the kernel."""
    flat = array.reshape(*array.shape[:-2], -1)
    padded = np.zeros((*flat.shape[:-1], padded_rows(flat.shape[-1])), array.dtype)
    padded[..., : flat.shape[-1]] = flat
    return padded
