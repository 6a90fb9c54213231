"""Base OT against a cheating party, in both directions at once.

Masny and Rindal, "Endemic Oblivious Transfer" (2019), on Diffie-Hellman in Ed25519's prime-order
subgroup. The chooser sends a pair of points that stands for two public keys, of which it can know
the secret of one alone. One point of the sender's serves every transfer, so each hash takes the
transfer's index, as McQuoid, Rosulek and Roy require ("Batching Base Oblivious Transfers", 2021).
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from nacl import bindings as sodium
from numpy.typing import NDArray

from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.ot.base import POINT_BYTES, hashed_keys, random_scalar
from gcmpc.ot.checks import deviation, exchange_bytes
from gcmpc.roles import ROLES, Role, other

NEUTRAL = (1).to_bytes(POINT_BYTES, "little")


def transfer(
    channel: Channel, role: Role, choices: NDArray[np.uint8], random: Randomness
) -> tuple[NDArray[np.uint64], NDArray[np.uint64], bytes]:
    """Both keys of each OT that this party offers, (2, count, 2); the key that each of its
    `choices` selects from the peer's, (count, 2); and the digest of the transcript.
    """
    peer, secret = other(role), random_scalar(random)
    offers = {role: sodium.crypto_scalarmult_ed25519_base_noclamp(secret)}
    (offers[peer],) = exchange_points(channel, [offers[role]])
    salts = {sender: sender.encode() + offers["a"] + offers["b"] for sender in ROLES}

    secrets = [random_scalar(random) for _ in choices]
    pairs: dict[Role, list[bytes]] = {role: []}
    for index, choice in enumerate(choices.tolist()):
        public = sodium.crypto_scalarmult_ed25519_base_noclamp(secrets[index])
        decoy = sodium.crypto_scalarmult_ed25519_base_noclamp(random_scalar(random))
        hidden = sodium.crypto_core_ed25519_sub(public, _pad(salts[peer], index, choice, decoy))
        pairs[role] += ((hidden, decoy), (decoy, hidden))[choice]
    pairs[peer] = exchange_points(channel, pairs[role])
    transcript = hashlib.sha256(b"".join([salts["a"], *pairs["a"], *pairs["b"]])).digest()

    offered = []
    for at, point in enumerate(pairs[peer]):
        pad = _pad(salts[role], at // 2, at % 2, pairs[peer][at ^ 1])
        public = sodium.crypto_core_ed25519_add(point, pad)
        if public == NEUTRAL:  # which two valid points can stand for, and sodium raises on
            raise deviation("it chose the neutral point as a key")
        offered.append(sodium.crypto_scalarmult_ed25519_noclamp(secret, public))
    chosen = [sodium.crypto_scalarmult_ed25519_noclamp(own, offers[peer]) for own in secrets]
    both = np.stack([hashed_keys(transcript + role.encode(), offered[bit::2]) for bit in (0, 1)])
    return both, hashed_keys(transcript + peer.encode(), chosen), transcript


def hash_to_point(data: bytes) -> bytes:
    """A uniform point of the subgroup whose logarithm nobody knows."""
    digest = hashlib.sha512(data).digest()
    return sodium.crypto_core_ed25519_add(
        sodium.crypto_core_ed25519_from_uniform(digest[:32]),
        sodium.crypto_core_ed25519_from_uniform(digest[32:]),
    )


def exchange_points(channel: Channel, points: Sequence[bytes]) -> list[bytes]:
    data = exchange_bytes(channel, b"".join(points))
    received = [data[at : at + POINT_BYTES] for at in range(0, len(data), POINT_BYTES)]
    if not all(map(sodium.crypto_core_ed25519_is_valid_point, received)):
        raise deviation("it sent a point outside the group")
    return received


def _pad(salt: bytes, index: int, bit: int, partner: bytes) -> bytes:
    place = (2 * index + bit).to_bytes(4, "little")
    return hash_to_point(b"gcmpc endemic OT" + salt + place + partner)
