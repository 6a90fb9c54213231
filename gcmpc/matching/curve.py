"""Matching rows by identifier: private set intersection by Diffie-Hellman.

From Meadows (1986) and Huberman, Franklin and Hogg (1999), run in both directions at once. Each
party sends H(x)^k for its identifiers and raises the peer's points to its own k, so that a common
identifier ends as the same point on both sides.

Deviations: the powers are X25519, on the Montgomery form of the curve. It costs a third of
Ed25519's checked product, and needs no such check: its scalars clear the cofactor, the curve's
twist is secure, and libsodium refuses a point of small order. The second powers go back as
128-bit digests, whose order is the agreed order of the rows.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Any

import gmpy2
import msgspec
import numpy as np
from nacl import bindings as sodium
from nacl.exceptions import CryptoError
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError, PeerError, ProtocolError
from gcmpc.progress import Progress
from gcmpc.session import Session
from gcmpc.session.batches import Spread
from gcmpc.table.limits import MAX_ROWS

POINT_BYTES = 32
TAG_BYTES = 16
SALT_BYTES = 16
#: Rows in a message. Three of them are well within what a channel may send ahead.
MESSAGE_ROWS = 16_384
#: Rows in one call of the function that `spread` maps.
CHUNK_ROWS = 512

_PRIME = gmpy2.mpz(2**255 - 19)


class Offer(msgspec.Struct):
    rows: Annotated[int, msgspec.Meta(ge=0, le=MAX_ROWS)]
    salt: Annotated[bytes, msgspec.Meta(min_length=SALT_BYTES, max_length=SALT_BYTES)]


def hash_to_curve(salt: bytes, identifier: str) -> bytes:
    """A point whose logarithm nobody knows, as X25519's u-coordinate."""
    text = identifier.encode(errors="surrogatepass")
    digest = hashlib.blake2b(text, key=salt, person=b"gcmpc identifier").digest()
    point = sodium.crypto_core_ed25519_add(
        sodium.crypto_core_ed25519_from_uniform(digest[:32]),
        sodium.crypto_core_ed25519_from_uniform(digest[32:]),
    )
    # RFC 7748's map. libsodium's own would first check this point, at the cost of a product.
    y = int.from_bytes(point, "little") % 2**255
    return int(gmpy2.divm(1 + y, 1 - y, _PRIME)).to_bytes(POINT_BYTES, "little")


def blind(secret: bytes, salt: bytes, identifiers: Sequence[str]) -> bytes:
    return b"".join(sodium.crypto_scalarmult(secret, hash_to_curve(salt, x)) for x in identifiers)


def tag(secret: bytes, points: bytes) -> bytes:
    """The digests of the peer's points, once they are raised to this party's secret too."""
    try:
        raised = [sodium.crypto_scalarmult(secret, point) for point in _cut(points, POINT_BYTES)]
    except CryptoError:
        raise ProtocolError("the peer sent a point of small order while matching rows") from None
    return b"".join(hashlib.blake2b(point, digest_size=TAG_BYTES).digest() for point in raised)


def match_rows(
    session: Session,
    identifiers: Sequence[str],
    *,
    progress: Progress | None = None,
    spread: Spread = map,
) -> NDArray[np.intp]:
    """This party's rows that the peer has too, in an order that the two share and neither chose.

    `identifiers` is as `Table.identifiers` gives it. Each party learns which of its identifiers
    are common, and how many the other has.
    """
    if len(set(identifiers)) < len(identifiers):
        raise InputError(
            "an identifier repeats", "Keep one row for each.", kind=Failure.IDENTIFIERS
        )
    shuffle = session.random.permutation(len(identifiers))
    with session.meter.phase("matching"):
        shuffled = [identifiers[row] for row in shuffle.tolist()]
        theirs = _tag_peer(session, shuffled, progress or session.progress, spread)
        mine = session.channel.exchange_array(theirs, (len(identifiers) * TAG_BYTES,))
    tags = [side.view(f"S{TAG_BYTES}") for side in (mine, theirs)]
    _, common, _ = np.intersect1d(tags[0], tags[1], return_indices=True)
    if not len(common):
        raise PeerError(
            f"the two tables have no common rows: none of these {len(identifiers):,} identifiers "
            f"is among the peer's {len(tags[1]):,}",
            "Check that both give ⟦id⟧ for the same identifier, written alike. Identifiers are "
            "text, so 007 is not 7.",
            kind=Failure.IDENTIFIERS,
        )
    return np.asarray(shuffle[common])


def _tag_peer(
    session: Session, shuffled: list[str], progress: Progress, spread: Spread
) -> NDArray[np.uint8]:
    """Stream this party's blinded points out, and the peer's in. Returns the tags of the peer's."""
    channel, secret = session.channel, session.random.take(POINT_BYTES)
    offer = Offer(len(shuffled), session.random.take(SALT_BYTES))
    peer = channel.exchange(offer)
    salt = b"".join(sorted([offer.salt, peer.salt]))
    done = 0

    def work(function: Callable[[Any], bytes], chunks: list[Any], row_bytes: int) -> bytes:
        nonlocal done
        results = []
        for result in spread(function, chunks):
            session.check()
            results.append(result)
            done += len(result) // row_bytes
            progress("Matching rows", done / (offer.rows + peer.rows))
        return b"".join(results)

    tags = bytearray()  # grows with what the peer sends, never with what it claims
    # Each step takes the peer's message of the step before, which has had time to arrive.
    for start in range(0, max(offer.rows, peer.rows + MESSAGE_ROWS), MESSAGE_ROWS):
        if own := shuffled[start : start + MESSAGE_ROWS]:
            points = work(partial(blind, secret, salt), list(_cut(own, CHUNK_ROWS)), POINT_BYTES)
            channel.send_array(np.frombuffer(points, np.uint8), ahead=start > 0)
        if start and (count := min(MESSAGE_ROWS, peer.rows + MESSAGE_ROWS - start)) > 0:
            points = channel.receive_array((count * POINT_BYTES,), np.uint8).tobytes()
            chunks = list(_cut(points, CHUNK_ROWS * POINT_BYTES))
            tags += work(partial(tag, secret), chunks, TAG_BYTES)
    return np.frombuffer(tags, np.uint8)


def _cut(items: Sequence[Any], size: int) -> Iterator[Any]:
    return (items[start : start + size] for start in range(0, len(items), size))
