"""`Party`: how values get into shares and out of them."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gcmpc.circuit import Fixed, NumberType
from gcmpc.errors import InputError, printable
from gcmpc.mpc.dealer import WORDS, Dealt, blank
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.protocol import Digits, ShareProtocol
from gcmpc.mpc.ring import Shape, Values
from gcmpc.session import Session
from gcmpc.sharing.array import Shared, as_typed, each
from gcmpc.sharing.ring import FRACTION, check_servers, decode, encode


class Party:
    """The dealer, or one of the servers. All of them make the same calls in the same order.

    Without a `dealer`, two to five parties are all servers, and their products come from OT.
    `among` names those who take part, if some of the session's parties do not.
    """

    def __init__(
        self, session: Session, dealer: str | None = None, *, among: Collection[str] | None = None
    ) -> None:
        self.name, self.dealer, self.meter = session.name, dealer, session.meter
        #: Every party's name, the dealer's too.
        self.names = sorted(among or session.names)
        channels = {name: session.channels[name] for name in self.names if name != self.name}
        self._check_names([] if dealer is None else [dealer])
        self.servers = sorted({self.name, *channels} - {dealer})
        check_servers(len(self.servers))
        #: What the protocol calls each party.
        self._called = dict(zip(self.names, self.names, strict=True))
        self.protocol: ShareProtocol
        if dealer is not None:
            self.protocol = Dealt(self.name, self.servers, channels, session.random)
        elif self.names == session.names:
            self.protocol = session.runtime.protocol
            self._called = session.roles
        else:
            self.protocol = Pairwise(self.name, channels, session.random)

    @property
    def is_dealer(self) -> bool:
        """Whether this party deals, and so holds no share."""
        return self.name == self.dealer

    def _check_names(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self.names:
                hint = f"The parties are {printable(', '.join(self.names))}."
                raise InputError(f"no party is called '{printable(name)}'", hint)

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
        elements = blank(tuple(shape)) if values is None else _shaped(encode(values), shape)
        if kind:
            words = _words(elements, kind)
            elements = np.left_shift(words, FRACTION - kind.fraction)
        if owner == self.dealer and isinstance(self.protocol, Dealt):
            elements = self.protocol.deal(shape, lambda: elements)
        shared = Shared(self.protocol, self.protocol.rerandomise(elements))
        if kind and isinstance(self.protocol, Pairwise):
            shared.digits = Digits(words, kind, (self._called[owner],))
        return shared

    def constant(self, values: ArrayLike) -> Shared:
        """An array that every party knows."""
        return Shared(self.protocol, self.protocol.constant(encode(values)))

    def from_share(self, share: Values | None, shape: Shape) -> Shared:
        """Take up a share from `split` or `Shared.to_share`. The dealer passes None."""
        if self.is_dealer:
            if share is not None:
                raise InputError("the dealer must hold no share")
            return Shared(self.protocol, blank(tuple(shape)))
        if not isinstance(share, np.ndarray) or share.dtype != np.uint64:
            raise InputError("a server's share is an array of uint64", "Make shares with split().")
        return Shared(self.protocol, _shaped(share, shape))

    def uniform(self, shape: Shape) -> Shared:
        """Numbers uniform in [-1, 1) that nobody knows, not even the dealer."""
        drawn = Shared(self.protocol, self.protocol.random.array(shape))
        return each(as_typed, drawn, Fixed(FRACTION + 1, FRACTION))

    def reveal(
        self, value: Shared, to: str | Collection[str] | None = None
    ) -> NDArray[np.float64] | None:
        """Open an array to the parties named, by default the servers. The others get None."""
        receivers = self.servers if to is None else [to] if isinstance(to, str) else to
        self._check_names(receivers)
        opened = self.protocol.reveal(WORDS, value.share, [self._called[n] for n in receivers])
        return None if opened is None else decode(opened, value.fraction)

    def refresh(self, *values: Shared) -> None:
        """Replace every seed, and then the shares of `values`, so that older ones do not fit."""
        self.protocol.reseed()
        for value in values:
            value.refresh()


def _words(elements: Values, kind: NumberType) -> Values:
    """The nearest numbers of a type, as whole multiples of its last place."""
    if kind.fraction > FRACTION or kind.bits - kind.fraction > 64 - FRACTION:
        raise InputError(f"a shared array cannot hold {kind}")
    whole = np.rint(decode(elements) * 2**kind.fraction).astype(np.int64)
    if np.any((whole >> (kind.bits - kind.signed)) + (whole < 0) * kind.signed):
        raise InputError(f"the array has a number that does not fit in {kind}")
    return np.asarray(whole).view(np.uint64)


def _shaped(elements: Values, shape: Shape) -> Values:
    if elements.shape != tuple(shape):
        raise InputError(f"the array has shape {elements.shape}, but {shape} was announced")
    return elements
