"""Random oblivious transfer from public-key operations, in Ed25519's prime-order subgroup.

`send` and `receive` are for semi-honest parties: Chou and Orlandi, "The Simplest Protocol for
Oblivious Transfer" (2015). `transfer` holds against a cheater: Masny and Rindal, "Endemic Oblivious
Transfer" (2019). In both, one point of the sender's serves every transfer, so each hash takes its
index, as McQuoid, Rosulek and Roy require ("Batching Base Oblivious Transfers", 2021).
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from nacl import bindings as sodium
from numpy.typing import NDArray

from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import SEED_BYTES, Randomness
from gcmpc.net.channel import Channel
from gcmpc.roles import ROLES, Role, other

POINT_BYTES = 32
NEUTRAL = (1).to_bytes(POINT_BYTES, "little")


def send(channel: Channel, count: int, random: Randomness) -> tuple[NDArray[np.uint64], bytes]:
    """Both keys of each transfer, as (2, count, 2), and the digest of the transcript."""
    secret = random_scalar(random)
    offer = sodium.crypto_scalarmult_ed25519_base_noclamp(secret)
    channel.send_array(_as_array([offer]))
    replies = _checked(channel.receive_array((count, POINT_BYTES), np.uint8))
    transcript = hashlib.sha256(b"".join([b"gcmpc base OT", offer, *replies])).digest()

    shift = sodium.crypto_scalarmult_ed25519_noclamp(secret, offer)
    if_zero = [sodium.crypto_scalarmult_ed25519_noclamp(secret, reply) for reply in replies]
    if_one = [sodium.crypto_core_ed25519_sub(point, shift) for point in if_zero]
    return np.stack([_keys(transcript, if_zero), _keys(transcript, if_one)]), transcript


def receive(
    channel: Channel, choices: NDArray[np.uint8], random: Randomness
) -> tuple[NDArray[np.uint64], bytes]:
    """The key that each bit of `choices` selects, as (count, 2), and the transcript's digest."""
    secrets = [random_scalar(random) for _ in choices]
    blinds = [sodium.crypto_scalarmult_ed25519_base_noclamp(secret) for secret in secrets]
    (offer,) = _checked(channel.receive_array((1, POINT_BYTES), np.uint8))
    # Both candidates are computed, so that the time does not count the ones among the choices.
    replies = [
        (blind, sodium.crypto_core_ed25519_add(blind, offer))[choice]
        for blind, choice in zip(blinds, choices.tolist(), strict=True)
    ]
    channel.send_array(_as_array(replies))
    transcript = hashlib.sha256(b"".join([b"gcmpc base OT", offer, *replies])).digest()

    shared = [sodium.crypto_scalarmult_ed25519_noclamp(secret, offer) for secret in secrets]
    return _keys(transcript, shared), transcript


def transfer(
    channel: Channel, role: Role, choices: NDArray[np.uint8], random: Randomness
) -> tuple[NDArray[np.uint64], NDArray[np.uint64], bytes]:
    """Both directions at once: the keys of `send`, those of `receive`, and the digest.

    The chooser sends two points that stand for two public keys, and can know one's secret alone.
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
    both = np.stack([_keys(transcript + role.encode(), offered[bit::2]) for bit in (0, 1)])
    return both, _keys(transcript + peer.encode(), chosen), transcript


def hash_to_point(data: bytes) -> bytes:
    """A uniform point of the subgroup whose logarithm nobody knows."""
    digest = hashlib.sha512(data).digest()
    return sodium.crypto_core_ed25519_add(
        sodium.crypto_core_ed25519_from_uniform(digest[:32]),
        sodium.crypto_core_ed25519_from_uniform(digest[32:]),
    )


def deviation(what: str) -> ProtocolError:
    return ProtocolError(
        f"the peer deviated from the protocol: {what}",
        "No output was released here. Treat it as cheating, and do not simply run the job again:"
        " each run gives a cheater another try.",
    )


def random_scalar(random: Randomness) -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(random.take(64))


def exchange_points(channel: Channel, points: Sequence[bytes]) -> list[bytes]:
    return _checked(channel.exchange_array(_as_array(points)))


def _as_array(points: Sequence[bytes]) -> NDArray[np.uint8]:
    return np.frombuffer(b"".join(points), np.uint8).reshape(-1, POINT_BYTES)


def _checked(received: NDArray[np.uint8]) -> list[bytes]:
    points = [row.tobytes() for row in received]
    if not all(map(sodium.crypto_core_ed25519_is_valid_point, points)):
        raise deviation("it sent a point outside the group")
    return points


def _pad(salt: bytes, index: int, bit: int, partner: bytes) -> bytes:
    place = (2 * index + bit).to_bytes(4, "little")
    return hash_to_point(b"gcmpc endemic OT" + salt + place + partner)


def _keys(transcript: bytes, points: Sequence[bytes]) -> NDArray[np.uint64]:
    keys = b"".join(
        hashlib.sha256(transcript + index.to_bytes(4, "little") + point).digest()[:SEED_BYTES]
        for index, point in enumerate(points)
    )
    return np.frombuffer(keys, np.uint64).reshape(-1, 2)
