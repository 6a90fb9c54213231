"""What the protocols against a cheating party have in common: the verdict, and shared coins."""

import hashlib
import hmac

import numpy as np

from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import SEED_BYTES, Randomness
from gcmpc.net.channel import Channel
from gcmpc.roles import Role, other

DIGEST_BYTES = 32


def deviation(what: str) -> ProtocolError:
    return ProtocolError(
        f"the peer deviated from the protocol: {what}",
        "No output was released here. Treat it as cheating, and do not simply run the job again:"
        " each run gives a cheater another try.",
    )


def require_equal(own: bytes, peers: bytes, otherwise: str) -> None:
    """Every check ends here. Its time does not show where the two differ."""
    if not hmac.compare_digest(own, peers):
        raise deviation(otherwise)


def exchange_bytes(channel: Channel, data: bytes) -> bytes:
    return channel.exchange_array(np.frombuffer(data, np.uint8)).tobytes()


def toss(channel: Channel, role: Role, random: Randomness) -> bytes:
    """A seed that neither party can foresee or steer: each commits to a half, and then opens it."""
    own = random.take(DIGEST_BYTES)
    promised = exchange_bytes(channel, _commitment(role, own))
    peers = exchange_bytes(channel, own)
    require_equal(_commitment(other(role), peers), promised, "it changed its coin")
    return bytes(x ^ y for x, y in zip(own, peers, strict=True))[:SEED_BYTES]


def _commitment(role: Role, coin: bytes) -> bytes:
    # Without the role, a party could send both messages back and so make the seed 0.
    return hashlib.sha256(b"gcmpc coin" + role.encode() + coin).digest()
