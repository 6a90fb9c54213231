"""A worker's end of a link: a TLS channel of its own to one worker of the peer's.

Each end makes a throw-away key, which never leaves the worker. The cards travel over the
coordinators' channel. A link takes each call once and in turn, so a task that Dask runs again is
refused, and no mask or pad is ever sent twice.
"""

import re
import socket
import threading
import weakref
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated, Any, NamedTuple, NoReturn, Self, TypeAlias

import msgspec

from gcmpc.cluster.pool import cluster_error, held_notices
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError, quoted
from gcmpc.mpc import Runtime
from gcmpc.net.address import Address, bind
from gcmpc.net.keys import Card, Identity
from gcmpc.net.meeting import listens_for, meet
from gcmpc.net.meter import Figures
from gcmpc.net.speed import LOOPBACK, LinkSpeed
from gcmpc.net.transport.threads import start_thread
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Load, Work

#: How long the two ends wait for each other. Their tasks start at the same moment.
MEETING_SECONDS = 10.0
#: The rows are cut into this many equal shards, so this many links can work at once.
MAX_SHARDS = 1024

Network: TypeAlias = IPv4Network | IPv6Network
Hosts: TypeAlias = str | Iterable[str] | None

_PORTS = re.compile(r"(?P<host>.*):(?P<first>[0-9]{1,5})(?:-(?P<last>[0-9]{1,5}))?")


@dataclass(frozen=True)
class WorkerHosts:
    """Where a party's workers listen, or else call. `at` works out what is not stated."""

    #: What the peer is told to dial. None is the address at which it reached the coordinator.
    offered: str | None = None
    bound: str | None = None
    #: Empty for any free port.
    ports: range = range(0)
    #: What they may call, in place of the peer's own host.
    allowed: Sequence[Network] = ()
    #: The coordinator's own address, for the workers on its machine. Empty if the workers call.
    own_host: str = ""

    @classmethod
    def parse(cls, address: str | None, bound: str | None, allow: Hosts = None) -> Self:
        if bound is not None:
            bound = _host(bound, "⟦worker_listen⟧", "Write a host alone, such as 10.0.0.5.")
        if address is None:
            return cls(bound=bound, allowed=allowed_networks(allow))
        example = "example.org:7710-7719"
        hint = f"Write HOST:FIRST-LAST, such as {example}, or :7710-7719 for the ports alone."
        parts = _PORTS.fullmatch(address.strip())
        ports = parts and range(int(parts["first"]), int(parts["last"] or parts["first"]) + 1)
        if not (parts and ports and ports[0] > 0 and ports[-1] < 65536):
            raise InputError(f"⟦worker_address⟧ cannot be {quoted(address, 80)}", hint)
        offered = _host(parts["host"], "⟦worker_address⟧", hint) if parts["host"] else None
        if offered and _is_wildcard(offered):
            hint = f"Give the host that the peer calls, and ⟦worker_listen {offered}⟧."
            raise InputError(f"the peer cannot call ⟦worker_address {offered}⟧", hint)
        return cls(offered, bound, ports, allowed_networks(allow))

    def toward(self, session: Session, peer_has_address: bool) -> Self:
        """Whose workers listen: an address decides, or else the way that the coordinators met."""
        listens, cards = bool(self.ports), session.cards
        if listens == peer_has_address:
            both = [cards[name] for name in (session.name, session.channel.peer) if cards]
            listens = listens_for(*both) if both else session.role == "a"
        return replace(self, own_host=session.channel.local_host) if listens else self

    def at(self, host: str | None) -> Self:
        """For a worker on another machine, or with None on the coordinator's."""
        bound = self.bound or self.offered or host or self.own_host
        return replace(self, offered=self.offered or host, bound=bound)

    def bind(self) -> list[socket.socket]:
        assert self.bound
        for port in self.ports or [0]:
            try:
                return bind(Address(self.bound, port))
            except InputError as error:
                problem = error.message
        raise cluster_error(
            f"a worker {problem}",
            "Give ⟦worker_address⟧ free ports. Behind a NAT, give the workers' own address "
            "with ⟦worker_listen HOST⟧.",
        )


def allowed_networks(allowed: Hosts) -> list[Network]:
    networks: list[Network] = []
    hint = "Write a host, such as workers.example.org, or a network, such as 10.2.0.0/16."
    listed = allowed if allowed is None or isinstance(allowed, str) else ",".join(allowed)
    for text in [] if listed is None else map(str.strip, listed.split(",")):
        try:
            networks.append(ip_network(text.strip("[]"), strict=False))
        except ValueError:
            if not (found := _looked_up(_host(text, "⟦allow_workers⟧", hint))):
                problem = f"no host {quoted(text, 80)} for ⟦allow_workers⟧"
                raise InputError(problem, hint) from None
            networks += [ip_network(_ip(host)) for host in found]
    return networks


class Endpoint(msgspec.Struct):
    card: str
    host: str | None = None
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 0

    def as_card(self, role: Role, coordinator: str | None, allowed: Sequence[Network] = ()) -> Card:
        """`coordinator` is the IP address of the peer's, or None if the peer's workers dial."""
        try:
            card = replace(Card.parse(self.card), name=f"worker-{role}", address=None)
            if coordinator is None:
                return card
            address = Address.parse(str(Address(self.host or coordinator, self.port)))
        except InputError:
            raise ProtocolError("the peer sent a bad card or address for a worker") from None
        return replace(card, address=_callable(address, coordinator, allowed))


def _callable(address: Address, coordinator: str, allowed: Sequence[Network]) -> Address:
    """The peer may not turn a worker on the services of its own machine or link. The name is
    looked up once, so that what is called is what was checked.
    """
    hint = "The peer gives ⟦worker_address⟧ with a host that this party can reach."
    if not (found := _looked_up(address.host)):
        problem = f"the peer's workers are at {address}, and no such host is known here"
        raise PeerError(problem, hint, kind=Failure.CLUSTER)
    host, there, peer = found[0], _ip(found[0]), _ip(coordinator)
    inward = there.is_link_local or (there.is_loopback and not peer.is_loopback)
    if there != peer and (inward or there.is_unspecified or there.is_multicast):
        problem = f"the peer's workers claim to be at {address}, which cannot be the peer's"
        raise PeerError(problem, hint, kind=Failure.CLUSTER)
    if not any(there in network for network in allowed or [ip_network(peer)]):
        raise PeerError(
            f"the peer's workers are at {host}, where this party was not told to expect them",
            "Calling any host that the peer names would let it probe your network. If that "
            f"host is the peer's, give ⟦allow_workers {host}⟧ here, or its whole network.",
            kind=Failure.CLUSTER,
        )
    return Address(host, address.port)


def _looked_up(host: str) -> list[str]:
    with suppress(OSError):
        return [str(entry[4][0]) for entry in socket.getaddrinfo(host, None)]
    return []


def _ip(host: str) -> IPv4Address | IPv6Address:
    address = ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address


def _is_wildcard(host: str) -> bool:
    with suppress(ValueError):
        return _ip(host).is_unspecified
    return False


def _host(text: str, option: str, hint: str) -> str:
    try:
        return Address.parse(str(Address(text.strip().strip("[]"), 1))).host
    except InputError:
        raise InputError(f"{quoted(text, 80)} in {option} is not a host", hint) from None


@dataclass(frozen=True, repr=False)
class StepOrder:
    step: int
    work: Work[Any]
    batches: Sequence[range]
    #: For those of the batches that are new to the link.
    loads: Mapping[range, Load]


class StepRows(msgspec.Struct):
    step: int
    batches: Annotated[list[tuple[int, int]], msgspec.Meta(max_length=MAX_SHARDS)]


class StepResult(NamedTuple):
    results: list[Any]  # one for each batch
    spent: Figures
    #: What the reading of the rows had to tell the user.
    notices: list[str]


class WorkerLink:
    """Dask holds this as a task's result, so it ends with the coordinator's connection."""

    def __init__(self) -> None:
        self._batches: dict[range, Batch] = {}
        #: The one call that is allowed next: a method's name, or an order's number.
        self._turn: str | int | None = "open"
        self._lock = threading.Lock()
        self.rows_done, self._stopped = 0.0, False

    def __reduce__(self) -> NoReturn:
        """Dask would spill it to disk or copy it to another worker, with its seeds."""
        raise TypeError("a link never leaves its worker's memory")

    def open(self, role: Role, hosts: WorkerHosts) -> Endpoint:
        self._take_turn("open")
        self._sockets = hosts.bind() if hosts.own_host else []
        address = Address.of(self._sockets[0]) if self._sockets else None
        self._role, self._identity = role, Identity.generate(f"worker-{role}", address)
        card = replace(self._identity.card, address=None).text()
        self._turn = "connect"
        return Endpoint(card, hosts.offered, address.port) if address else Endpoint(card)

    def connect(self, peer: Card | None, timeout: float, speed: LinkSpeed = LOOPBACK) -> bool:
        """Meet the peer's end, if it has one. Either way, the port is free afterwards."""
        self._take_turn("connect")
        if peer is None:
            for sock in self._sockets:
                sock.close()
            return False
        wait = min(MEETING_SECONDS, timeout)
        channels = meet(self._identity, [peer], listen=self._sockets, timeout=timeout, wait=wait)
        self._channel = channels[peer.name]
        self._channel.speed = speed
        self._runtime = Runtime.between_two(self._channel, self._role)
        # In a thread, since Dask lets go of a result in its event loop, which must not wait.
        weakref.finalize(self, start_thread, "link", self._channel.close).atexit = False
        self._turn = 0
        return True

    def run(self, order: StepOrder) -> StepResult:
        self._take_turn(order.step)
        try:
            self._channel.meter.reset()
            step = StepRows(order.step, [(rows.start, rows.stop) for rows in order.batches])
            if self._channel.exchange(step) != step:
                raise ProtocolError("the peer's worker is on other rows")
            with held_notices() as notices:
                for rows, load in order.loads.items():
                    self._batches[rows] = Batch(self._runtime, load())
            results, before = [], 0
            for rows in order.batches:
                report = partial(self._note, before, len(rows))
                results.append(order.work(self._batches[rows], report))
                before += len(rows)
        except Exception as error:
            self._batches.clear()
            self._channel.close(error)
            raise
        self._turn, self.rows_done = order.step + 1, 0
        return StepResult(results, self._channel.meter.cost(), notices)

    def stop(self) -> None:
        self._stopped = True

    def _take_turn(self, turn: str | int) -> None:
        with self._lock:
            if turn != self._turn:
                raise PeerError("a worker was started again")
            self._turn = None

    def _note(self, before: int, rows: int, done: float) -> None:
        if self._stopped:
            raise PeerError("the job was stopped", kind=Failure.INTERRUPTED)
        self.rows_done = before + rows * done
