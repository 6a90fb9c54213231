"""From a key and cards to a session: the meeting, the greeting, and the choice of roles."""

import atexit
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import msgspec

from gcmpc.disclosure.ledger import Ledger, Spending
from gcmpc.disclosure.limits import checked_epsilon
from gcmpc.errors import InputError, quoted
from gcmpc.interrupts import Interrupted
from gcmpc.net import meeting
from gcmpc.net.address import Address
from gcmpc.net.channel import DEFAULT_TIMEOUT, Channel, close_all
from gcmpc.net.keys import Card, Identity
from gcmpc.net.probe import glance
from gcmpc.net.speed import LinkSpeed
from gcmpc.roles import Role, roles_of
from gcmpc.session.mesh import require_same
from gcmpc.session.session import Session
from gcmpc.stored import FilePath
from gcmpc.version import VERSION
from gcmpc.yao.schemes import DEFAULT_SCHEME, check_garbling

MIN_TIMEOUT = 1.0  # several heartbeats


class Greeting(msgspec.Struct):
    """Every later version must be able to read `version`, so all else has a default."""

    version: str
    parties: Annotated[list[str], msgspec.Meta(max_length=meeting.MAX_PARTIES)] = []
    garbling: str = ""
    role: Annotated[str, msgspec.Meta(max_length=3)] | None = None
    plan_for: LinkSpeed | None = None

    def compare(self, theirs: "Greeting", peer: str) -> None:
        versions = {"the version of gcmpc": (self.version, theirs.version)}
        require_same(peer, versions, "Install the same version on all machines.")
        parties = {"the list of parties": (", ".join(self.parties), ", ".join(theirs.parties))}
        require_same(peer, parties, "Give each party the cards of all the others.")
        schemes = self.garbling or DEFAULT_SCHEME, theirs.garbling or DEFAULT_SCHEME
        require_same(peer, {"garbling": schemes})


@dataclass(frozen=True)
class Contacts:
    """A party's key, its peers' cards and its place to listen, read and checked."""

    identity: Identity
    cards: list[Card]
    listen: meeting.Listen = None
    ledger: Ledger | None = None
    plan_for: LinkSpeed | None = None

    @classmethod
    def load(
        cls,
        key: FilePath | Identity,
        peers: Iterable[FilePath | Card] | FilePath | Card,
        listen: str | meeting.Listen = None,
        ledger: FilePath | None = None,
    ) -> Self:
        identity = key if isinstance(key, Identity) else Identity.load(key)
        if isinstance(peers, str | os.PathLike | Card):
            peers = [peers]
        cards = [peer if isinstance(peer, Card) else Card.load(peer) for peer in peers]
        meeting.check_cards(identity.card, cards)
        listen = Address.parse(listen) if isinstance(listen, str) else listen
        return cls(identity, cards, listen, Ledger.of(identity.path, ledger))

    @property
    def names(self) -> list[str]:
        return sorted(card.name for card in [self.identity.card, *self.cards])

    def tell(self, error: BaseException) -> None:
        """Try for ten seconds to tell the peers that this party has failed, and the kind."""
        with suppress(Interrupted):  # which only cuts this wait short
            meeting.tell_peers(self.identity, self.cards, error, self.listen)

    def connect(
        self, role: Role | None, timeout: float, garbling: str | None, wait: float | None = None
    ) -> Session:
        check_options(role, timeout, len(self.cards) + 1)
        name, asked = self.identity.card.name, "" if garbling is None else check_garbling(garbling)
        own = Greeting(VERSION, self.names, asked, role, self.plan_for)
        greetings = {name: own}

        def greet(channel: Channel) -> None:
            theirs = greetings[channel.peer] = channel.exchange(own)
            own.compare(theirs, channel.peer)
            if not (own.plan_for or theirs.plan_for):
                channel.speed = glance(channel, first=name < channel.peer)

        channels = meeting.meet(
            self.identity, self.cards, listen=self.listen, timeout=timeout, wait=wait, greet=greet
        )
        wishes = {party: greeting.role for party, greeting in greetings.items()}
        scheme = max(greeting.garbling for greeting in greetings.values()) or None
        stated = [greeting.plan_for for greeting in greetings.values() if greeting.plan_for]
        try:
            session = Session(name, role, channels, scheme, wishes)
            session.plan_for(stated or [channel.speed for channel in channels.values()])
        except BaseException as error:
            close_all(channels.values(), error)
            raise
        session.cards = {card.name: card for card in [self.identity.card, *self.cards]}
        session.ledger = self.ledger
        session.meter.reset()
        atexit.register(session.close)  # or a script with no `with` could lose its last messages
        return session


def connect(
    key: FilePath | Identity,
    peers: Iterable[FilePath | Card] | FilePath | Card,
    *,
    role: Role | None = None,
    listen: str | meeting.Listen = None,
    timeout: float = DEFAULT_TIMEOUT,
    garbling: str | None = None,
    ledger: FilePath | None = None,
    plan_for: str | None = None,
) -> Session:
    """Meet the holders of the cards in `peers`. Use the session in a `with` block.

    The roles a, b and so on go in the order of the names, unless a party's `role` says otherwise.
    `listen` is HOST:PORT to bind in place of the card's address. `timeout` bounds the wait for a
    peer that is absent or silent. `garbling` names the scheme, which all must share. `ledger` is
    the file that counts what the peers are given, if it is not to stand beside the key.
    `plan_for`, such as "100:40", states the link's Mbit/s and round trip in ms. Without it the
    parties measure their link. They choose protocols by it, and the results are the same.
    """
    contacts = replace(Contacts.load(key, peers, listen, ledger), plan_for=stated_link(plan_for))
    return contacts.connect(role, timeout, garbling)


def budget(
    key: FilePath,
    peer: FilePath | None = None,
    *,
    add: float | None = None,
    ledger: FilePath | None = None,
) -> list[dict[str, Any]]:
    """What a key has given to each peer, or to the holder of the card `peer`.

    Each entry has the peer's `name`, the epsilon `spent` and `left`, `delta`, and the rows
    `matched`, the rows `predicted` and the `lookups`. `add` first raises that peer's budget.
    """
    book = Ledger.of(Identity.load(key).path, ledger)
    name = None if peer is None else Card.load(peer).name
    if add is not None:
        if name is None:
            raise InputError("⟦add⟧ needs a peer", "Give the card of the peer whose budget it is.")
        with book.changing(name) as spent:
            spent.budget += checked_epsilon(add, "add")
    entries = book.read() if name is None else {name: book.read().get(name, Spending())}
    return [
        {"name": name, "spent": float(spent.epsilon), "left": float(spent.left)}
        | {part: getattr(spent, part) for part in ("delta", "matched", "predicted", "lookups")}
        for name, spent in sorted(entries.items())
    ]


def check_options(role: str | None, timeout: float, parties: int = 2) -> None:
    *first, last = roles = roles_of(parties)
    if role not in (*roles, None):
        hint = f"The roles of {parties} parties are {', '.join(first)} and {last}."
        raise InputError(f"there is no role {quoted(role, 40)}", hint)
    if not timeout >= MIN_TIMEOUT:
        hint = f"Give {MIN_TIMEOUT:g} s or more."
        raise InputError(f"a time-out of {timeout:g} s is too short", hint)


def stated_link(plan_for: str | None) -> LinkSpeed | None:
    return None if plan_for is None else LinkSpeed.parse(plan_for)
