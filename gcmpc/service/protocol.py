"""The two ends of one connection. docs/internals/serving.md has the steps and the argument.

The client begins each turn. One with requests answers them. One with none shows that the partner
is there, restocks the transfers, and brings a piece of the partner's table if that is new.
"""

from collections.abc import Callable
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import ProtocolError
from gcmpc.forest.masks import BlindMasks
from gcmpc.mpc.ring import Bits, Ring
from gcmpc.roles import other
from gcmpc.service import directory
from gcmpc.service.checked import REFILL, CheckedCircuits, OtStock
from gcmpc.service.connections import ModelChangedError, PeerStoppedError
from gcmpc.service.directory import HASH_BITS, Blocks, Directory, Sealed
from gcmpc.service.models import Served
from gcmpc.session import Session
from gcmpc.table.identifiers import Key
from gcmpc.vertical.model_share import check_shares
from gcmpc.vertical.use.prediction import Predictions
from gcmpc.yao import DEFAULT_SCHEME
from gcmpc.yao.side import Labels

Count = Annotated[int, msgspec.Meta(ge=0)]
#: Counts requests against the hourly limit: how many may go ahead, and the others' wait in seconds.
Allow = Callable[[int], tuple[int, int]]

_LONGEST_WAIT = 3660


class Ask(msgspec.Struct):
    requests: Count
    stopping: bool = False
    #: The identifier of a new model that the client has at hand.
    offer: str | None = None


class Grant(msgspec.Struct):
    #: So many of the requests, from the first, are within the limit. The others wait `seconds`.
    requests: Count
    seconds: Annotated[int, msgspec.Meta(ge=0, le=_LONGEST_WAIT)]
    #: Of a table that has not come whole yet, or 0.
    new_rows: Count
    stopping: bool = False
    takes_offer: bool = False


class GrantedAnswers(NamedTuple):
    """To the requests that were granted."""

    matched: Bits
    predictions: Predictions | None
    seconds_to_wait: int


class _End:
    def __init__(self, session: Session, served: Served, key: Key) -> None:
        shared = {
            "the role of the one party that gives ⟦http⟧": served.client,
            "⟦proba⟧": served.proba,
            "⟦explain⟧": served.asked.explain,
            "⟦reasons⟧": served.asked.reasons,
            "⟦id_match⟧": key.match,
            "the number of ⟦id⟧ columns": len(key.columns),
        }
        session.agree("serve", shared)
        check_shares(session, served.model)
        self._session, self._channel, self._served = session, session.channel, served
        self._stock = OtStock(self._channel, session.role, session.random)
        self._circuits = CheckedCircuits(self._stock, session.garbling or DEFAULT_SCHEME)
        self._payouts = served.payouts(session, self._circuits)
        # From here on, all products take checked transfers.
        ot = session.runtime.link.ot
        ot.reserve(0, 0)
        ot.sender = ot.receiver = self._stock

    def _reserve(self, requests: int) -> None:
        """Enough transfers for the hashes, the leaves, and each score's bits and reasons."""
        lines, scores, leaves = self._payouts.values.shape
        blind = forest.ots if isinstance(forest := self._served.forest, BlindMasks) else 0
        clients = requests * (HASH_BITS + blind + 64 * lines + scores * (2 * leaves + 65))
        partners = requests * (blind + scores * leaves)
        both = (clients, partners) if requests else (REFILL // 4,) * 2
        self._stock.reserve(*both[:: 1 if self._served.is_client else -1])

    def _slots(self, blocks: Blocks) -> Bits:
        """As (slots, requests)."""
        bits = np.unpackbits(blocks.reshape(len(blocks), -1), axis=1, count=self._served.slots)
        return bits.T.astype(np.bool_)

    def _add_leaves(self, reaches: Bits, allowed: Bits | None = None) -> Predictions | None:
        """The answers, from (leaves, requests) bits.

        With x and y the client's and the partner's shares in `reaches`, a the client's `allowed`,
        and u and v the shares of a leaf's value, the leaf adds a·(x ⊕ y)·(u + v). That is

            y · a·(1 − 2x)·u  +  a·x · (u + (1 − 2y)·v)  +  a · y·v,

        where each term is one party's bit times shared values, and all three go at once.
        """
        runtime, payouts, client = self._session.runtime, self._payouts, self._served.client
        own = Ring(payouts.bits).of(payouts.values).reshape(len(payouts.values), -1, 1)
        selected = own * reaches
        flipped, none = own - 2 * selected, np.zeros_like(selected)
        if allowed is None:
            bits, terms = [reaches] * 3, [none, flipped, selected]
        else:
            bits, terms = (
                [reaches, allowed & reaches, allowed],
                [flipped * allowed, none + own, none],
            )
        factors = runtime.private(bits, [other(client), client, client])
        leaves = (factors * runtime.arithmetic(np.stack(terms, axis=1), payouts.bits)).sum(axis=1)
        return payouts.reveal(leaves.reshape(*payouts.values.shape, -1).sum(axis=2))


class ClientEnd(_End):
    def __init__(self, session: Session, served: Served, key: Key) -> None:
        super().__init__(session, served, key)
        self.directory: Directory | None = None
        #: Whether the partner has more of a table to send.
        self.is_behind = True
        self._coming: Directory | None = None
        while self.directory is None:
            self.poll()

    def poll(self, offer: str | None = None) -> None:
        self._begin(0, offer)
        if not (rows := self._grant(0).new_rows):
            return
        self._coming = coming = self._coming or Directory(rows, self._served.blocks)
        self._channel.receive_into(piece := coming.room())
        coming.took(piece)
        if coming.is_whole:
            self.directory, self._coming, self.is_behind = coming, None, False

    def ask(self, identifiers: list[str], answers: NDArray[np.bool_]) -> GrantedAnswers:
        """`answers` are those of this party's own questions, as (questions, requests)."""
        assert self.directory
        self._begin(len(identifiers))
        hashes = directory.choose_hashes(self._circuits, identifiers)
        grant = self._grant(len(identifiers))
        if not (count := grant.requests):
            return GrantedAnswers(np.zeros(0, np.bool_), None, grant.seconds)
        forest = self._served.forest
        tags, pads = directory.take_pads(self._circuits, hashes, count, self._served.blocks)
        matched, entries = self.directory.find(tags)
        slots, everyone = self._slots(entries ^ pads), np.ones(count, np.bool_)
        if isinstance(forest, BlindMasks):
            x = forest.reached(
                self._session.runtime, forest.passes(answers[:, :count], everyone), slots
            )
            a = np.broadcast_to(matched, x.shape)
        else:
            x = forest.from_passes(slots, everyone, own=False)
            a = forest.allowed(answers[:, :count], matched)  # so a miss reaches no leaf
        return GrantedAnswers(matched, self._add_leaves(x, a), grant.seconds)

    def stop(self) -> None:
        self._channel.send(Ask(0, stopping=True))

    def _begin(self, requests: int, offer: str | None = None) -> None:
        self._channel.send(Ask(requests, offer=offer))
        self._reserve(requests)

    def _grant(self, requests: int) -> Grant:
        grant = self._channel.receive(Grant)
        if grant.stopping:
            raise PeerStoppedError(f"{self._channel.peer} has stopped")
        if grant.takes_offer:
            raise ModelChangedError("both have a new model")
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
        allow: Allow,
    ) -> None:
        super().__init__(session, served, key)
        self._news, self._allow = news, allow
        self._keys: Blocks | None = None
        self._going: Sealed | None = None

    def turn(self, stopping: Callable[[], bool] = lambda: False, offer: str | None = None) -> None:
        """Wait for the client's next turn. Requests are counted before anything is answered."""
        ask = self._channel.receive(Ask)
        if ask.stopping:
            raise PeerStoppedError(f"{self._channel.peer} has stopped")
        if (requests := ask.requests) > (0 if self._keys is None else self._served.batch):
            raise ProtocolError("the client passed the limits of a service")
        self._reserve(requests)
        offered = self._stock.extend(HASH_BITS * requests) if requests else None
        if stopping():
            self._channel.send(Grant(0, 0, 0, stopping=True))
            raise PeerStoppedError("this party has stopped")
        if offer and offer == ask.offer:
            self._channel.send(Grant(0, 0, 0, takes_offer=True))
            raise ModelChangedError("both have a new model")
        self._going = going = self._going or self._news()
        count, seconds = self._allow(requests) if requests else (0, 0)
        self._channel.send(Grant(count, min(seconds, _LONGEST_WAIT), going.rows if going else 0))
        if count and offered is not None:
            self._answer(count, offered)
        elif going and not requests:
            self._channel.send_array(going.next_piece())
            if going.is_whole:
                self._keys, self._going = going.keys, None

    def _answer(self, count: int, hashes: Labels) -> None:
        assert self._keys is not None
        masks = self._session.random.array((count, self._served.blocks, 16), np.uint8)
        directory.give_pads(self._circuits, hashes, self._keys, masks)
        passes, forest = self._slots(masks), self._served.forest
        if isinstance(forest, BlindMasks):
            none = np.zeros((forest.peer_slots, count), np.bool_)
            self._add_leaves(forest.reached(self._session.runtime, passes, none))
        else:
            self._add_leaves(forest.from_passes(passes, np.zeros(count, np.bool_), own=True))
