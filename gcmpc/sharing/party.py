"""`Party`: how values get into shares and out of them."""

from collections.abc import Collection, Mapping
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcmpc.circuit import NumberType
from gcmpc.errors import InputError, printable
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.sharing.array import Shared
from gcmpc.sharing.pair import Digits, Pair
from gcmpc.sharing.ring import FRACTION, Ring, Shape, blank, check_servers, decode, encode
from gcmpc.sharing.roles import Dealer, Member, Server


class Mesh(Protocol):
    """A named party with a channel to each of the others, as a `Session` is."""

    @property
    def name(self) -> str: ...

    @property
    def channels(self) -> Mapping[str, Channel]: ...

    @property
    def random(self) -> Randomness: ...


class Party:
    """The dealer, or one of the servers. All of them make the same calls in the same order.

    Without a `dealer`, the session has just two parties, and their products come from OT.
    """

    def __init__(self, session: Mesh, dealer: str | None = None) -> None:
        self.name = session.name
        self.dealer = dealer
        self._channels = channels = session.channels
        #: Every party's name, the dealer's too.
        self.names = sorted([self.name, *channels])
        self._check_names([] if dealer is None else [dealer])
        self.servers = sorted({self.name, *channels} - {dealer})
        check_servers(len(self.servers))
        self.meter = next(iter(channels.values())).meter
        self.role: Member | Pair
        if dealer is None:
            if len(self.servers) != 2:
                raise InputError(
                    f"without a dealer there must be 2 servers, not {len(self.servers)}",
                    "Name one party as the dealer.",
                )
            [channel] = channels.values()
            self.role = Pair(self.servers.index(self.name), channel, session.random)
        elif self.is_dealer:
            self.role = Dealer([channels[name] for name in self.servers], session.random)
        else:
            peers = {i: channels[name] for i, name in enumerate(self.servers) if name != self.name}
            self.role = Server(
                self.servers.index(self.name), channels[dealer], peers, session.random
            )

    @property
    def is_dealer(self) -> bool:
        """Whether this party deals, and so holds no share."""
        return self.name == self.dealer

    def _check_names(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.names:
                raise InputError(
                    f"no party is called '{printable(name)}'",
                    f"The parties are {printable(', '.join(self.names))}.",
                )

    def input(
        self, values: ArrayLike | None, owner: str, shape: Shape, kind: NumberType | None = None
    ) -> Shared:
        """Share an array of `owner`'s. Only its shape is public; the others pass None.

        The array is rounded to `kind`, and must fit. Without a dealer, a product with it then
        costs in proportion to that type's bits.
        """
        self._check_names([owner])
        if (values is not None) != (owner == self.name):
            raise InputError(f"this input is for {printable(owner)} to give, and for nobody else")
        elements = blank(shape) if values is None else _shaped(encode(values), shape)
        if kind:
            words = _words(elements, kind)
            elements = np.left_shift(words, FRACTION - kind.fraction)
        if owner == self.dealer and not isinstance(self.role, Pair):
            elements = self.role.deal(shape, lambda: elements)
        shared = Shared(self.role, self.role.rerandomise(elements))
        if kind and isinstance(self.role, Pair):
            shared.digits = Digits(words, kind, (self.servers.index(owner),))
        return shared

    def constant(self, values: ArrayLike) -> Shared:
        """An array that every party knows."""
        return Shared(self.role, self.role.constant(encode(values)))

    def from_share(self, share: Ring | None, shape: Shape) -> Shared:
        """Take up a share from `split` or `Shared.to_share`. The dealer passes None."""
        if self.is_dealer:
            if share is not None:
                raise InputError("the dealer must hold no share")
            return Shared(self.role, blank(shape))
        if not isinstance(share, np.ndarray) or share.dtype != np.uint64:
            raise InputError("a server's share is an array of uint64", "Make shares with split().")
        return Shared(self.role, _shaped(share, shape))

    def uniform(self, shape: Shape) -> Shared:
        """Numbers uniform in [-1, 1) that nobody knows, not even the dealer."""
        from gcmpc.sharing.functions import wrap_to_unit

        return wrap_to_unit(Shared(self.role, self.role.random.array(shape)))

    def reveal(
        self, value: Shared, to: str | Collection[str] | None = None
    ) -> NDArray[np.float64] | None:
        """Open an array to the parties named, by default the servers. The others get None."""
        receivers = self.servers if to is None else [to] if isinstance(to, str) else to
        self._check_names(receivers)
        # The shares themselves could tell a receiver, above all the dealer, more than their sum.
        share = self.role.rerandomise(value.elements)
        result = None
        for receiver in sorted(set(receivers)):
            if receiver == self.name:
                result = decode(self._gather(share), value.fraction)
            elif not self.is_dealer:
                self._channels[receiver].send_array(share)
        return result

    def _gather(self, share: Ring) -> Ring:
        total = np.zeros(share.shape, np.uint64) if self.is_dealer else share.copy()
        for server in self.servers:
            if server != self.name:
                total += self._channels[server].receive_array(share.shape, np.uint64)
        return total

    def refresh(self, *values: Shared) -> None:
        """Replace every seed, and then the shares of `values`, so that older ones do not fit."""
        self.role.reseed()
        for value in values:
            value.refresh()


def _words(elements: Ring, kind: NumberType) -> Ring:
    """The nearest numbers of a type, as whole multiples of its last place."""
    if kind.fraction > FRACTION or kind.bits - kind.fraction > 64 - FRACTION:
        raise InputError(f"a shared array cannot hold {kind}")
    whole = np.rint(decode(elements) * 2**kind.fraction).astype(np.int64)
    if np.any((whole >> (kind.bits - kind.signed)) + (whole < 0) * kind.signed):
        raise InputError(f"the array has a number that does not fit in {kind}")
    return np.asarray(whole).view(np.uint64)


def _shaped(elements: Ring, shape: Shape) -> Ring:
    if elements.shape != tuple(shape):
        raise InputError(f"the array has shape {elements.shape}, but {shape} was announced")
    return elements
