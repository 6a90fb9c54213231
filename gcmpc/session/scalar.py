"""`gcmpc.scalar_product`: the checks around the Paillier protocol."""

import operator
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
import numpy as np

from gcmpc.errors import InputError, ProtocolError, parties_disagree, past_limit, printable
from gcmpc.paillier import MAX_KEY_BITS, MIN_KEY_BITS, PrivateKey, check_key_bits
from gcmpc.paillier.product import Bounds, owner_share, peer_share
from gcmpc.session.session import Session

_keys: WeakKeyDictionary[Session, PrivateKey] = WeakKeyDictionary()


class ElementBits(msgspec.Struct):
    bits: int


def scalar_product(
    session: Session,
    vector: Iterable[Any],
    *,
    bits: int | None = None,
    key_bits: int = MIN_KEY_BITS,
) -> int:
    """This party's share of the scalar product of its integers with the peer's.

    The two shares add up to the product, and either alone looks random. The peer learns the
    vector's length and `bits`, a bound of this party's choice: every |element| < 2 ** bits. It
    defaults to half of what the key has room for, about 1,000. A smaller one is quicker.

    Examples:
        >>> import gcmpc
        >>> def party(session):
        ...     vector = [3, -1, 4] if session.role == "a" else [2, 7, 1]
        ...     return gcmpc.scalar_product(session, vector, bits=8)
        >>> sum(gcmpc.run_local(party, party))
        3
    """
    check_key_bits(key_bits)
    values = _integers(vector)
    room = Bounds(len(values), 0, 0).spare_bits(key_bits)
    bits = room // 2 if bits is None else operator.index(bits)
    if not 0 < bits < room:
        hint = "For larger elements, both parties give a larger `key_bits`."
        raise InputError(f"`bits` is {bits}, and must be from 1 to {room - 1}", hint)
    for place, value in enumerate(values):
        if value.bit_length() > bits:
            raise past_limit(
                f"element {place} of the vector has {value.bit_length()} bits, and with more than "
                f"{bits} the scalar product could overflow",
                f"The two parties' `bits` may add up to {room}. A larger `key_bits` gives more.",
            )
    with session.meter.phase("scalar product"):
        session.agree("scalar product", {"length": len(values), "key_bits": key_bits})
        peer_bits = session.channel.exchange(ElementBits(bits)).bits
        if not 0 < peer_bits < MAX_KEY_BITS:
            raise ProtocolError("the peer sent an impossible size for its elements")
        if bits + peer_bits > room:
            raise parties_disagree(
                f"the scalar product could overflow: this party's elements have {bits} bits and "
                f"the peer's {peer_bits}, and the key has room for {room} in all",
                "Give a smaller `bits`, or both a larger `key_bits`.",
            )
        if session.role == "b":
            bounds = Bounds(len(values), peer_bits, bits)
            return peer_share(session.channel, key_bits, values, bounds, session.random)
        if session not in _keys or _keys[session].public.bits != key_bits:
            _keys[session] = PrivateKey(key_bits, session.random)
        bounds = Bounds(len(values), bits, peer_bits)
        return owner_share(session.channel, _keys[session], values, bounds, session.random)


def _integers(vector: Iterable[Any]) -> list[int]:
    if not np.iterable(vector):
        raise InputError("the vector is not a sequence", "Give a list or an array of integers.")
    values = [int(element) if isinstance(element, np.bool_) else element for element in vector]
    for place, element in enumerate(values):
        try:
            values[place] = operator.index(element)
        except TypeError:
            raise InputError(
                f"element {place} of the vector is not an integer: {printable(repr(element), 40)}",
                "Give a flat list of integers. Scale fractions up and round them first.",
            ) from None
    return values
