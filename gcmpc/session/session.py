"""One party's side of a job: its channels, its meter, and its runtime for shares and circuits."""

import atexit
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, Self

import msgspec
import numpy as np

from gcmpc.circuit import Circuit, Program, Share
from gcmpc.circuit.language.builder import build_for
from gcmpc.circuit.language.stats import estimate_bytes
from gcmpc.disclosure.ledger import Account, Ledger
from gcmpc.errors import Failure, InputError, PeerError, for_two, printable
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import Runtime
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.net.channel import Message
from gcmpc.net.keys.card import Card
from gcmpc.net.meter import Cost
from gcmpc.net.speed import LinkSpeed
from gcmpc.net.transport.probe import measure
from gcmpc.net.transport.socket_channel import SocketChannel, close_all
from gcmpc.progress import Progress, no_progress, notices
from gcmpc.roles import OWNERS, Role, roles_of
from gcmpc.session import kept, settings as shared_settings
from gcmpc.yao import Engine
from gcmpc.yao.authenticated import AuthenticatedEngine

#: A job of so many bytes can afford to time its link.
LARGE_JOB_BYTES = 50e6


@dataclass(frozen=True)
class Result:
    """What this party may see of one run, and what the run cost it.

    Attributes:
        outputs: By name: a Python value for a single element, and otherwise a NumPy array.
            A shared one is a `Share`.
        cost: `and_gates`, `bytes_sent`, `bytes_received`, `rounds` and `seconds`, in all and under
            `phases`.
    """

    outputs: dict[str, Any]
    cost: Cost


class Confirmation(msgspec.Struct):
    pass


class Session:
    """One party's side of a connection, made by `connect` or `run_local`.

    Leaving its `with` block on an error tells the peers the error's kind.

    Attributes:
        name: This party's name.
        names: Every party's name, in the order that all of them share.
        role: "a" or "b", and "c" to "e" for further parties.
        roles: Every party's role, by name.
    """

    def __init__(
        self,
        name: str,
        role: Role | None,
        channels: Mapping[str, SocketChannel],
        garbling: str | None = None,
        wishes: Mapping[str, Role | None] | None = None,
    ) -> None:
        self.name = name
        self.roles = _assigned({**dict.fromkeys(channels), **(wishes or {}), name: role})
        self.role = self.roles[name]
        #: Whether only the peer's wish gave this party another role than its name does.
        self.role_is_peers_choice = False
        self.channels = dict(sorted(channels.items()))
        #: Every party's role, and the channel to each peer by its role, in the roles' order.
        self.parties = roles_of(len(self.roles))
        self.peers = dict(sorted((self.roles[peer], c) for peer, c in channels.items()))
        #: Every party's name, this one's included, in the order that all of them share.
        self.names = sorted([name, *channels])
        #: Every party's card by name, this one's included.
        self.cards: dict[str, Card] = {}
        #: None where one user runs all the parties.
        self.ledger: Ledger | None = None
        self.garbling = garbling
        self.random = Randomness()
        #: Where protocols report progress. The command line shows it; by default nothing does.
        self.progress: Progress = no_progress
        self._runtime: Runtime | None = None
        first = next(iter(channels.values()))
        self.meter, self.watch = first.meter, first.watch

    @property
    def channel(self) -> SocketChannel:
        """The channel to the one peer of a two-party job."""
        self.require_two("this job")
        return next(iter(self.channels.values()))

    @property
    def speed(self) -> LinkSpeed:
        """That of the slowest link between any two parties."""
        return next(iter(self.peers.values())).speed

    @property
    def runtime(self) -> Runtime:
        """What computes on shares with all the peers. Its parties are the roles."""
        if self._runtime is None:
            if len(self.parties) > len(OWNERS):
                raise InputError(
                    f"there are {len(self.parties)} parties, and the limit is {len(OWNERS)}",
                    "Run the job among fewer of them.",
                    kind=Failure.LIMIT,
                )
            if self.garbling:
                self.require_two("⟦garbling⟧")
            self._runtime = Runtime(Pairwise(self.role, self.peers, self.random, self.garbling))
        return self._runtime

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

    def gather(self, own: Message) -> dict[str, Message]:
        """Send every peer a message, and return all parties' by role, this one's included."""
        for channel in self.peers.values():
            channel.send(own)
        kind = type(own)
        return {p: own if p == self.role else self.peers[p].receive(kind) for p in self.parties}

    def agree(self, command: str, settings: Mapping[str, object]) -> None:
        """Compare settings with every peer. On a difference, each raises and names both values."""
        with self.meter.phase("settings"):
            shared_settings.agree(self.channels, command, settings)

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

    def run(
        self,
        program: Callable[..., object] | Circuit,
        inputs: Mapping[str, Any] | None = None,
        /,
        **parameters: Any,
    ) -> Result:
        """Run a program, or a circuit that is built already, on this party's own inputs.

        The parties first compare the circuit and the parameters, and both stop on a difference.

        With `malicious=True` from both parties, the outputs stay right and the inputs private even
        if the peer cheats. A caught cheat raises `PeerError` and closes the session.

        Examples:
            >>> import gcmpc
            >>> def richer(c):
            ...     a, b = (c.input(role, gcmpc.UInt(32), owner=role) for role in "ab")
            ...     c.output("a_is_richer", a > b)
            >>> gcmpc.run_local(
            ...     lambda session: session.run(richer, {"a": 900}).outputs,
            ...     lambda session: session.run(richer, {"b": 700}).outputs,
            ... )[1]
            {'a_is_richer': 1}
        """
        malicious = _asks_for_malicious(program, parameters)
        if malicious:
            self.require_two("⟦malicious⟧")
        if isinstance(program, Circuit):
            if parameters:
                raise InputError("a circuit that is built already takes no parameters")
            circuit = program
        else:
            circuit = build_for(self.parties, program, parameters)
            parameters = _defaults(program) | parameters
        inputs = inputs or {}
        circuit.check_parties(self.parties)
        if malicious:
            kept.refuse_shares(circuit)
            self._refuse_peers_choice_of_role()
        bare = kept.bare_inputs(circuit, self.role, inputs)  # refuses before anything is sent
        before = self.meter.cost()
        mode = {"⟦malicious⟧": malicious or None}
        self.agree("run", {**parameters, **mode, "the circuit's digest": circuit.digest()})
        if (size := estimate_bytes(circuit.plan())) > LARGE_JOB_BYTES:
            from gcmpc.session.run_estimate import announce_run  # which imports this module

            self.expect(size)  # the link's rate chooses the back end
            announce_run(self, circuit.plan(), malicious)
        with self.meter.phase("circuit"):
            has_shares = kept.has_shares(circuit)
            run = kept.meet(circuit, self.channel, self.role, inputs) if has_shares else b""
            outputs = self._compute(circuit, bare, malicious)
        return Result(
            kept.outputs(circuit, self.role, run, outputs), self.meter.cost().since(before)
        )

    def _refuse_peers_choice_of_role(self) -> None:
        """The roles decide who sees which output, and who sees it first."""
        if self.role_is_peers_choice:
            raise PeerError(
                f"the peer chose the roles, and left this party role {self.role}",
                f"With ⟦malicious⟧ that needs your consent: give ⟦role {self.role}⟧ if you agree.",
                kind=Failure.DISAGREEMENT,
            )

    def _compute(self, circuit: Circuit, bare: dict[str, Any], malicious: bool) -> dict[str, Any]:
        report = partial(self.progress, "circuit")
        if not malicious:
            return self.runtime.run(circuit, bare, report)
        try:
            engine = AuthenticatedEngine(self.channel, self.role, self.random)
            return engine.run(circuit, bare, report)
        except BaseException as error:
            self.close(error)  # a cheater gets no second try, even if the caller goes on
            raise

    def keep(self, shares: Mapping[kept.File, Share], *, replace: bool = False) -> None:
        """Write each share to its file, in step with the peer, which calls this too.

        No file appears before both parties have written all theirs. `Share.load` reads one.
        """
        from gcmpc.session.saving import save_together  # which imports this module

        with self.meter.phase("saving"):
            save_together(kept.drafts(shares, replace), self.confirm)
            self.confirm()

    def close(self, error: BaseException | None = None) -> None:
        """Hang up. With an `error`, the peers first hear its kind."""
        atexit.unregister(self.close)
        self.watch.on_failure = None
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
            raise PeerError(
                f"the parties disagree: role is {claims}",
                f"One party has each of the roles {', '.join(roles)}. "
                "Check each party's ⟦role⟧, or its model file.",
                kind=Failure.DISAGREEMENT,
            )
    free = (role for role in roles if role not in wishes.values())
    return {name: wishes[name] or next(free) for name in names}


def _asks_for_malicious(program: Program | Circuit, parameters: dict[str, Any]) -> bool:
    """Takes `malicious` out of the parameters, unless the program has one of that name.

    Such a program still gets its value, and True also turns the mode on: it is never off unasked.
    """
    value = parameters.get("malicious", False)
    named = () if isinstance(program, Circuit) else inspect.signature(program).parameters.values()
    if any(p.name == "malicious" or p.kind is p.VAR_KEYWORD for p in named):
        on = isinstance(value, int | np.bool_) and bool(value == 1)
        if not isinstance(value, int | np.bool_):
            notices.warning("The program gets ⟦malicious⟧. Only True also turns on that mode.")
        return on
    if not isinstance(parameters.pop("malicious", False), bool | np.bool_):
        raise InputError(f"⟦malicious⟧ is {printable(repr(value), 40)}", "Give True or False.")
    return bool(value)


def _defaults(program: Callable[..., object]) -> dict[str, Any]:
    """So that a parameter left out equals its default given."""
    parameters = inspect.signature(program).parameters.values()
    return {p.name: p.default for p in parameters if p.default is not p.empty}
