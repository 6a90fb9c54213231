"""Where a party's workers listen, and which of the peer's hosts they agree to call."""

import re
import socket
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Annotated, Self, TypeAlias

import msgspec

from gcmpc.cluster.pool import cluster_error
from gcmpc.errors import Failure, InputError, PeerError, ProtocolError, quoted
from gcmpc.net.address import Address, bind
from gcmpc.net.keys import Card
from gcmpc.net.meeting import listens_for
from gcmpc.roles import Role
from gcmpc.session import Session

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
