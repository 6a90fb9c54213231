"""A party's channels to all its peers, and the steps that every job takes on them."""

import atexit
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import cached_property, reduce
from typing import Annotated, Any, Self

import msgspec

from gcmpc.disclosure.ledger import Account, Ledger
from gcmpc.errors import check_limit, for_two, parties_disagree, printable, spelled
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import Runtime
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.net.channel import Channel, Message, close_all
from gcmpc.net.keys import Card
from gcmpc.net.probe import measure
from gcmpc.net.speed import LinkSpeed
from gcmpc.progress import Progress, no_progress
from gcmpc.roles import OWNERS, Role, receivers, roles_of
from gcmpc.yao import Engine

#: A job of so many bytes can afford to time its link.
LARGE_JOB_BYTES = 50e6
MAX_SETTINGS = 1 << 17

_SHOWN_CHARACTERS = 100
_SHOWN_DIFFERENCES = 8
_NOT_GIVEN = "null"


class CommonSettings(msgspec.Struct):
    command: str
    #: As JSON, so that equal values are equal text.
    values: Annotated[dict[str, str], msgspec.Meta(max_length=MAX_SETTINGS)]


class Confirmation(msgspec.Struct):
    pass


class Mesh:
    """A `Session` but for its programs, which build on estimates and on saving, as jobs do."""

    def __init__(
        self,
        name: str,
        role: Role | None,
        channels: Mapping[str, Channel],
        garbling: str | None = None,
        wishes: Mapping[str, Role | None] | None = None,
    ) -> None:
        self.name = name
        self.roles = _assigned({**dict.fromkeys(channels), **(wishes or {}), name: role})
        self.role = self.roles[name]
        #: Every party's name and role, this one's included, in the order that all of them share.
        self.names, self.parties = sorted(self.roles), roles_of(len(self.roles))
        #: Whether only the peer's wish gave this party another role than its name does.
        self.role_is_peers_choice = not role and self.role != self.parties[self.names.index(name)]
        #: The channel to each peer, by its name and by its role.
        self.channels = dict(sorted(channels.items()))
        self.peers = dict(sorted((self.roles[peer], c) for peer, c in channels.items()))
        #: Every party's card by name, this one's included.
        self.cards: dict[str, Card] = {}
        #: None where one user runs all the parties.
        self.ledger: Ledger | None = None
        self.garbling = garbling
        self.random = Randomness()
        #: Where protocols report progress. The command line shows it; by default nothing does.
        self.progress: Progress = no_progress
        first = next(iter(channels.values()))
        self.meter, self.watch = first.meter, first.watch

    @property
    def channel(self) -> Channel:
        """The channel to the one peer of a two-party job."""
        self.require_two("this job")
        return next(iter(self.channels.values()))

    @property
    def speed(self) -> LinkSpeed:
        """That of the slowest link between any two parties."""
        return next(iter(self.peers.values())).speed

    @cached_property
    def runtime(self) -> Runtime:
        """What computes on shares with all the peers. Its parties are the roles."""
        count, hint = len(self.parties), "Run the job among fewer of them."
        check_limit(count, len(OWNERS), f"there are {count} parties", hint)
        if self.garbling:
            self.require_two("⟦garbling⟧")
        return Runtime(Pairwise(self.role, self.peers, self.random, self.garbling))

    @property
    def engine(self) -> Engine:
        """What garbles circuits with the one peer."""
        return self.runtime.link.engine

    @property
    def is_local(self) -> bool:
        """Whether one user holds all the tables, and so needs no consent to their sizes."""
        return self.ledger is None

    @property
    def account(self) -> Account:
        """What this party has given to the one peer."""
        return Account(self.ledger, self.channel.peer)

    @property
    def accounts(self) -> dict[str, Account]:
        """What it has given to each peer, by role."""
        return {role: Account(self.ledger, channel.peer) for role, channel in self.peers.items()}

    def require_two(self, what: str) -> None:
        """Refuse a third party, in the name of what cannot take one."""
        if len(self.names) > 2:
            raise for_two(what, self.names)

    def gather(
        self, own: Message, to: str = "both", instead: Message | None = None
    ) -> dict[str, Message]:
        """Send every peer a message, and return all parties' by role, this one's included.

        With `to`, that role alone gets `own`, and the others get the message `instead`.
        """
        for role, channel in self.peers.items():
            channel.send(own if role in receivers(to, self.parties) else instead or type(own)())
        kind = type(own)
        return {p: own if p == self.role else self.peers[p].receive(kind) for p in self.parties}

    def agree(self, command: str, settings: Mapping[str, object]) -> None:
        """Compare settings with every peer. On a difference, each raises and names both values."""
        own = {name: _as_text(value) for name, value in settings.items()}
        # Everything is read before anything is judged, so that each party can name the difference.
        with self.meter.phase("settings"):
            told = self.gather(CommonSettings(command, own))
        for role, channel in self.peers.items():
            require_same(channel.peer, {"the command": (command, told[role].command)})
            theirs = told[role].values
            pairs = {n: (own.get(n, _NOT_GIVEN), theirs.get(n, _NOT_GIVEN)) for n in own | theirs}
            require_same(channel.peer, pairs)

    def expect(self, size: float) -> None:
        """All parties call this before they move about `size` bytes, which all reckon alike.

        If that is much, they time each link whose rate was only presumed.
        """
        if size > LARGE_JOB_BYTES and self.speed.is_presumed:
            with self.meter.phase("timing the link"):
                round_trip, links = self.speed.round_trip, self.channels.items()
                self.plan_for([measure(c, round_trip, first=self.name < peer) for peer, c in links])

    def plan_for(self, speeds: Iterable[LinkSpeed]) -> None:
        """Choose protocols for the slowest of all parties' links, so that all choose alike."""
        speed = reduce(LinkSpeed.slower, speeds)
        if len(self.peers) > 1:
            speed = reduce(LinkSpeed.slower, self.gather(speed).values())
        for channel in self.peers.values():
            channel.speed = speed

    def confirm(self) -> None:
        """Return once every party has come this far, such as past the writing of its file."""
        self.gather(Confirmation())

    def check(self) -> None:
        """Raise if a peer is lost. For long work that does not touch the channels."""
        self.watch.check()

    def close(self, error: BaseException | None = None) -> None:
        """Hang up. With an `error`, the peers first hear its kind."""
        atexit.unregister(self.close)
        self.watch.alerted = None
        close_all(self.channels.values(), error)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        self.close(error)


def _assigned(wishes: Mapping[str, Role | None]) -> dict[str, Role]:
    """Each party gets the role that it asks for. The others take the rest, by their names."""
    names, roles = sorted(wishes), roles_of(len(wishes))
    for wish in filter(None, map(wishes.get, names)):
        asking = [name for name in names if wishes[name] == wish]
        if len(asking) > 1 or wish not in roles:
            claims = " and ".join(f"{printable(wish)} at {name}" for name in asking)
            raise parties_disagree(
                f"the parties disagree: role is {claims}",
                f"One party has each of the roles {', '.join(roles)}. "
                "Check each party's ⟦role⟧, or its model file.",
            )
    free = (role for role in roles if role not in wishes.values())
    return {name: wishes[name] or next(free) for name in names}


def require_same(
    peer: str,
    pairs: Mapping[str, tuple[str, str]],
    hint: str = "Agree on one value, and start all parties again.",
) -> None:
    """`pairs` has each setting's value here and at the peer."""
    differing = [(name, here, there) for name, (here, there) in pairs.items() if here != there]
    if differing:
        parts = "; ".join(
            f"{_shown(spelled(name))} is {_shown(here)} here and {_shown(there)} at {peer}"
            for name, here, there in differing[:_SHOWN_DIFFERENCES]
        )
        raise parties_disagree(f"the parties disagree: {parts}", hint)


def _shown(text: str) -> str:
    return "not given" if text == _NOT_GIVEN else printable(text, _SHOWN_CHARACTERS)


def _as_text(value: object) -> str:
    """Equal values give equal text. A long one is cut, and ends in the digest of the whole."""
    text = _json(value)
    if len(text) > _SHOWN_CHARACTERS:
        digest = hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
        text = f"{text[: _SHOWN_CHARACTERS // 2]}… with the digest {digest}"
    return printable(text)


def _json(value: object) -> str:
    return json.dumps(_plain(value), sort_keys=True, ensure_ascii=False, default=_plain)


def _plain(value: Any) -> object:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {k if isinstance(k, str) else _json(k): _plain(v) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, set | frozenset):
        return sorted(value, key=_json)
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))  # addresses differ between processes
