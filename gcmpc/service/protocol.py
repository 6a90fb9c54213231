"""The two ends of one connection. docs/internals/serving.md has the steps and the argument.

The client begins each turn. One with requests answers them. One with none shows that the partner
is there, restocks the transfers, and brings a piece of the partner's table if that is new.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from gcmpc.errors import PeerError, ProtocolError
from gcmpc.mpc.ring import Bits
from gcmpc.roles import other
from gcmpc.service import directory
from gcmpc.service.checked import REFILL, OtStock
from gcmpc.service.directory import HASH_BITS, Blocks, Directory, Sealed
from gcmpc.service.paths import ranked
from gcmpc.service.served import Served
from gcmpc.session import Session
from gcmpc.vertical.model_share import check_shares
from gcmpc.vertical.use.prediction import Predictions, Predictor

Count = Annotated[int, msgspec.Meta(ge=0)]
#: Counts requests against the hourly limit: how many may go ahead, and the others' wait in seconds.
Allow = Callable[[int], tuple[int, int]]

_LONGEST_WAIT = 3660


class PeerStoppedError(PeerError):
    """A connection ends in order, since one party has been told to stop."""


class ModelChangedError(PeerStoppedError):
    """A connection ends in order, since both parties have the same new model at hand."""


class Ask(msgspec.Struct):
    requests: Count
    stopping: bool = False
    #: The identifier of a new model that the client has at hand.
    offer: str | None = None


class Grant(msgspec.Struct):
    #: So many of the requests, from the first, are within the limit. The others wait `seconds`.
    requests: Count = 0
    seconds: Annotated[int, msgspec.Meta(ge=0, le=_LONGEST_WAIT)] = 0
    #: Of a table that has not come whole yet, or 0.
    new_rows: Count = 0
    stopping: bool = False
    takes_offer: bool = False


class GrantedAnswers(NamedTuple):
    """To the requests that were granted."""

    matched: Bits
    predictions: Predictions | None
    seconds_to_wait: int


class _End:
    def __init__(self, session: Session, served: Served) -> None:
        model, client = served.model, served.client
        shared = {
            "the role of the one party that gives ⟦http⟧": served.client,
            "⟦proba⟧": served.proba,
            "⟦explain⟧": served.asked.explain,
            "⟦reasons⟧": served.asked.reasons,
            "⟦id_match⟧": served.key.match,
            "the number of ⟦id⟧ columns": len(served.key.columns),
        }
        session.agree("serve", shared)
        check_shares(session, served.model)
        self._session, self._channel, self._served = session, session.channel, served
        self._stock = OtStock(session, served.client)
        self._predictor = Predictor(session, model, client, served.proba, served.asked)
        forest = self._predictor.forest
        self._values = session.runtime.arithmetic(forest.leaves, forest.bits)
        session.runtime.link.ot.reserve(0, 0)  # so that no request waits for the base OTs

    def _reserve(self, requests: int) -> None:
        """Enough transfers for the hashes, the paths, and each score's bits and reasons."""
        paths, (lines, outputs, _) = self._served.paths, self._values.shape
        clients = HASH_BITS + paths.bins + paths.leaves + 64 * lines + 65 * outputs
        both = requests * clients, requests * (paths.bins + paths.leaves)
        self._stock.reserve(*both if requests else (REFILL // 4,) * 2)

    def _answer(self, partners: Blocks, clients: Bits, matched: Bits) -> Predictions | None:
        """From shares of the partner's entries, of the client's slots, and of who was found."""
        served, values = self._served, self._values
        bits = np.unpackbits(partners.reshape(len(partners), -1), axis=1, count=served.slots)
        slots = {served.client: clients, other(served.client): bits.T != 0}
        leaves = served.paths.reach(self._stock, slots, matched, values.reshape(len(values), -1))
        sums, rank = leaves.reshape(*values.shape, -1).sum(axis=2), partial(ranked, self._stock)
        return self._predictor.predictions(self._predictor.open(self._session.runtime, sums, rank))


class ClientEnd(_End):
    def __init__(self, session: Session, served: Served) -> None:
        super().__init__(session, served)
        self.directory = self._coming = Directory(0, served.blocks)
        #: Whether the partner has more of a table to send.
        self.is_behind = True
        while not self.directory.rows:
            self.poll()

    def poll(self, offer: str | None = None) -> None:
        self._channel.send(Ask(0, offer=offer))
        self._reserve(0)
        if not (rows := self._grant(0).new_rows):
            return
        if self._coming.is_whole:
            self._coming = Directory(rows, self._served.blocks)
        self._coming.receive_piece(self._channel.receive_into)
        if self._coming.is_whole:
            self.directory, self.is_behind = self._coming, False

    def ask(self, identifiers: list[str], answers: Bits) -> GrantedAnswers:
        """`answers` are those of this party's own splits, as (splits, requests)."""
        self._channel.send(Ask(len(identifiers)))
        self._reserve(len(identifiers))
        pads = directory.Pads(self._stock, directory.hashed(identifiers), self._served.blocks)
        grant = self._grant(len(identifiers))
        if not (count := grant.requests):
            return GrantedAnswers(np.zeros(0, np.bool_), None, grant.seconds)
        tags, masked = pads.reveal(count)
        matched, entries = self.directory.find(tags)
        own = self._served.paths.own_slots(answers[:, :count])
        return GrantedAnswers(matched, self._answer(entries ^ masked, own, matched), grant.seconds)

    def stop(self) -> None:
        self._channel.send(Ask(0, stopping=True))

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
        self, session: Session, served: Served, news: Callable[[], Sealed | None], allow: Allow
    ) -> None:
        super().__init__(session, served)
        self._news, self._allow = news, allow
        self._keys: Blocks | None = None
        self._going: Sealed | None = None

    def turn(self, stopping: Callable[[], bool] = lambda: False, offer: str | None = None) -> None:
        """Wait for the client's next turn. Requests are counted before anything is revealed."""
        ask, served = self._channel.receive(Ask), self._served
        if ask.stopping:
            raise PeerStoppedError(f"{self._channel.peer} has stopped")
        if (requests := ask.requests) > (0 if self._keys is None else served.batch):
            raise ProtocolError("the client passed the limits of a service")
        self._reserve(requests)
        if requests and self._keys is not None:  # the client evaluates while the ledger is written
            masks = self._session.random.array((requests, served.blocks, 16), np.uint8)
            unknown = np.zeros((requests, 16), np.uint8)
            pads = directory.Pads(self._stock, unknown, served.blocks, self._keys, masks)
        if stopping():
            self._channel.send(Grant(stopping=True))
            raise PeerStoppedError("this party has stopped")
        if offer and offer == ask.offer:
            self._channel.send(Grant(takes_offer=True))
            raise ModelChangedError("both have a new model")
        self._going = going = self._going or self._news()
        count, seconds = self._allow(requests) if requests else (0, 0)
        self._channel.send(Grant(count, min(seconds, _LONGEST_WAIT), going.rows if going else 0))
        if count:
            pads.reveal(count)
            none = np.zeros((len(served.paths.slots[served.client]), count), np.bool_)
            self._answer(masks[:count], none, np.zeros(count, np.bool_))
        elif going and not requests:
            self._channel.send_array(going.next_piece())
            if going.is_whole:
                self._keys, self._going = going.round_keys, None
