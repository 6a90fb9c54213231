"""Random oblivious transfer from public-key operations, in Ed25519's prime-order subgroup.

Chou and Orlandi, "The Simplest Protocol for Oblivious Transfer" (2015), for semi-honest parties.
One point of the sender's serves every transfer, so each key hashes its index and the whole
transcript with the shared point.
"""

import hashlib
from collections.abc import Sequence

import numpy as np
from nacl import bindings as sodium
from numpy.typing import NDArray

from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import SEED_BYTES, Randomness
from gcmpc.net.channel import Channel

POINT_BYTES = 32


def send(channel: Channel, count: int, random: Randomness) -> tuple[NDArray[np.uint64], bytes]:
    """Both keys of each transfer, as (2, count, 2), and the digest of the transcript."""
    secret = random_scalar(random)
    offer = sodium.crypto_scalarmult_ed25519_base_noclamp(secret)
    _send_points(channel, [offer])
    replies = _receive_points(channel, count)
    transcript = _digest(offer, replies)

    shift = sodium.crypto_scalarmult_ed25519_noclamp(secret, offer)
    if_zero = [sodium.crypto_scalarmult_ed25519_noclamp(secret, reply) for reply in replies]
    if_one = [sodium.crypto_core_ed25519_sub(point, shift) for point in if_zero]
    return np.stack([hashed_keys(transcript, if_zero), hashed_keys(transcript, if_one)]), transcript


def receive(
    channel: Channel, choices: NDArray[np.uint8], random: Randomness
) -> tuple[NDArray[np.uint64], bytes]:
    """The key that each bit of `choices` selects, as (count, 2), and the transcript's digest."""
    secrets = [random_scalar(random) for _ in choices]
    blinds = [sodium.crypto_scalarmult_ed25519_base_noclamp(secret) for secret in secrets]
    (offer,) = _receive_points(channel, 1)
    # Both candidates are computed, so that the time does not count the ones among the choices.
    replies = [
        (blind, sodium.crypto_core_ed25519_add(blind, offer))[choice]
        for blind, choice in zip(blinds, choices.tolist(), strict=True)
    ]
    _send_points(channel, replies)
    transcript = _digest(offer, replies)

    shared = [sodium.crypto_scalarmult_ed25519_noclamp(secret, offer) for secret in secrets]
    return hashed_keys(transcript, shared), transcript


def random_scalar(random: Randomness) -> bytes:
    return sodium.crypto_core_ed25519_scalar_reduce(random.take(64))


def _send_points(channel: Channel, points: Sequence[bytes]) -> None:
    channel.send_array(np.frombuffer(b"".join(points), np.uint8))


def _receive_points(channel: Channel, count: int) -> list[bytes]:
    points = [row.tobytes() for row in channel.receive_array((count, POINT_BYTES), np.uint8)]
    if not all(map(sodium.crypto_core_ed25519_is_valid_point, points)):
        raise ProtocolError(
            "The peer sent a point outside the group of the oblivious transfer.",
            "Check that both parties run the same version of gcmpc.",
        )
    return points


def _digest(offer: bytes, replies: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"gcmpc base OT" + offer + b"".join(replies)).digest()


def hashed_keys(transcript: bytes, points: Sequence[bytes]) -> NDArray[np.uint64]:
    keys = b"".join(
        hashlib.sha256(transcript + index.to_bytes(4, "little") + point).digest()[:SEED_BYTES]
        for index, point in enumerate(points)
    )
    return np.frombuffer(keys, np.uint64).reshape(-1, 2)
