import random
from types import SimpleNamespace

import numpy as np
import pytest

from gcmpc.errors import GcmpcError
from gcmpc.kernel import backends
from gcmpc.kernel.randomness import Randomness
from gcmpc.ot import OtReceiver, OtSender, base, seeds
from gcmpc.ot.hashing import Nonces
from gcmpc.ot.softspoken import KS, mark
from tests.support import mutations, run_pair

RANDOM = Randomness()


def transfer(deltas, calls, k=4, tamper=None, **options):
    """A stream for each Δ, and in each a call for each array of choice bits."""

    def send(channel):
        sender = OtSender(channel, RANDOM)
        streams = (sender.correlated(delta, k) for delta in deltas)
        return [[stream.extend(len(bits)) for bits in calls] for stream in streams], channel

    def receive(channel):
        if tamper:
            channel.tamper = tamper
        receiver = OtReceiver(channel, RANDOM)
        streams = (receiver.correlated(k) for _ in deltas)
        packed = [(np.packbits(bits, bitorder="little"), len(bits)) for bits in calls]
        return [[stream.choose(*call) for call in packed] for stream in streams], channel

    return run_pair(send, receive, record=True, **options)


def random_bits(count):
    return RANDOM.array((count,), np.uint8) & 1


def assert_uniform(data):
    bits = np.unpackbits(np.frombuffer(data, np.uint8))
    assert abs(bits.mean() - 0.5) < 4 / np.sqrt(bits.size)
    words = np.frombuffer(data, np.uint64)
    assert len(np.unique(words)) == len(words)


@pytest.mark.parametrize("name", backends.available_backends())
@pytest.mark.parametrize("k", KS)
def test_each_label_is_the_zero_label_plus_choice_times_delta(name, k, monkeypatch):
    monkeypatch.setenv(backends.SETTING, name)
    deltas = np.array([*RANDOM.array((2, 2)), (1, 0), (2**64 - 1, 2**64 - 1)], np.uint64)
    calls = [random_bits(count) for count in (1, 7, 128, 0, 511, 512, 513, 5001)]
    (zeros, _), (labels, _) = transfer(deltas, calls, k)
    for delta, stream_zeros, stream_labels in zip(deltas, zeros, labels, strict=True):
        for bits, zero, label in zip(calls, stream_zeros, stream_labels, strict=True):
            assert np.array_equal(label, zero ^ bits[:, None] * delta)


@pytest.mark.parametrize("k", KS)
@pytest.mark.parametrize("bit", [0, 1])
def test_no_label_or_message_repeats_across_calls_and_streams(k, bit):
    deltas, calls = np.full((3, 2), 1, np.uint64), [np.full(1024, bit, np.uint8)] * 3
    (zeros, sender), (_, receiver) = transfer(deltas, calls, k)
    assert_uniform(np.array(zeros).tobytes())
    assert_uniform(b"".join(sender.sent + receiver.sent))


def test_lengths_do_not_depend_on_choices_or_delta():
    lengths = [
        transfer(np.full((2, 2), word, np.uint64), [np.full(700, bit, np.uint8)])[0][1].lengths
        for word, bit in [(1, 0), (2**64 - 1, 1)]
    ]
    assert lengths[0] == lengths[1]


@pytest.mark.parametrize(("k", "bytes_each"), [(1, 16), (2, 8), (4, 4)])
def test_bytes_for_each_ot(k, bytes_each):
    _, (_, receiver) = transfer(RANDOM.array((1, 2)), [random_bits(4096)], k)
    assert len(receiver.sent[-1]) == 4096 * bytes_each


def test_a_further_stream_takes_one_round_trip_and_no_base_ot(monkeypatch):
    calls, send = [], base.send
    monkeypatch.setattr(base, "send", lambda *arguments: calls.append(1) or send(*arguments))
    senders = [transfer(RANDOM.array((count, 2)), [random_bits(9)])[0][1] for count in (1, 4)]
    assert senders[1].meter.cost().rounds - senders[0].meter.cost().rounds == 3
    assert len(calls) == 2


def test_streams_are_seeded_with_hashed_keys(monkeypatch):
    seen, send = [], seeds.send
    monkeypatch.setattr(
        seeds, "send", lambda c, keys, *rest: seen.append(keys) or send(c, keys, *rest)
    )
    transfer(RANDOM.array((2, 2)), [])
    assert len(seen) == 3
    assert_uniform(b"".join((keys[0] ^ keys[1]).tobytes() for keys in seen))


def test_each_connections_base_ots_have_choices_of_their_own(monkeypatch):
    seen, receive = [], base.receive
    monkeypatch.setattr(base, "receive", lambda *args: seen.append(args[1]) or receive(*args))
    for _ in range(3):
        transfer(RANDOM.array((1, 2)), [])
    assert_uniform(np.packbits(seen).tobytes())


@pytest.mark.parametrize("k", KS)
def test_every_seed_but_the_holes_is_transferred(k):
    keys, holes = RANDOM.array((2, 128, 2)), random_bits(128)
    everything, punctured = run_pair(
        lambda channel: seeds.send(channel, keys, k, Nonces(b"n")),
        lambda channel: seeds.receive(
            channel, keys[1 - holes, range(128)], holes.reshape(-1, k), Nonces(b"n")
        ),
    )
    assert_uniform(everything.tobytes())
    for tree, known, hole in zip(
        everything, punctured, holes.reshape(-1, k) @ 2 ** np.arange(k), strict=True
    ):
        assert np.array_equal(known[1:], tree[np.arange(1, 1 << k) ^ hole])
        assert not np.isin(tree[hole], known).any()


def test_no_key_or_counter_of_a_stream_comes_twice(monkeypatch):
    kernel, calls = backends.backend(), []
    choose = kernel.ot_choose
    monkeypatch.setattr(kernel, "ot_choose", lambda *args: calls.append(args[:2]) or choose(*args))
    transfer(RANDOM.array((1, 2)), [random_bits(count) for count in (1, 1024, 5)])
    keys, (_, first, second, third) = zip(*calls, strict=True)
    assert len(set(keys)) == 4
    assert (second - first, third - second) == (512 // 128, 1024 // 128)


def test_each_connection_has_keys_of_its_own(monkeypatch):
    kernel, keys = backends.backend(), []
    choose = kernel.ot_choose
    monkeypatch.setattr(kernel, "ot_choose", lambda *args: keys.append(args[0]) or choose(*args))
    for _ in range(2):
        transfer(RANDOM.array((1, 2)), [random_bits(1)])
    assert len(set(keys)) == len(keys) == 4


@pytest.mark.parametrize("k", [2, 4])
def test_each_sum_of_seeds_is_masked_by_a_key_of_its_own(k):
    """Both sums of a level in the clear would give away the hole's seed, and so every choice."""
    keys, change = RANDOM.array((2, 2, 128 // k, k, 2))
    change[:, :, 0] = 0  # these keys are the trees' first nodes
    sent = []
    for used in (keys, keys ^ change):
        seeds.send(SimpleNamespace(send_array=sent.append), used, k, Nonces(b"n"))
    assert np.array_equal(sent[0] ^ sent[1], change[:, :, 1:])


def test_equal_labels_hash_apart():
    nonces, labels = Nonces(b"n"), np.zeros((100, 2), np.uint64)
    hashes = [source.hash(labels, width=3) for source in (nonces, nonces, nonces.branch())]
    assert_uniform(np.array(hashes).tobytes())


def test_wrong_arguments_are_refused():
    with pytest.raises(ValueError, match="k is 3"):
        OtReceiver(None, RANDOM).correlated(3)
    with pytest.raises(ValueError, match="2 bytes do not hold 17 choices"):
        run_pair(
            lambda channel: OtSender(channel, RANDOM).correlated(RANDOM.array((2,))),
            lambda channel: OtReceiver(channel, RANDOM).correlated().choose(random_bits(2), 17),
        )


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_message_gives_a_gcmpc_error_or_a_result(seed):
    def tamper(index, data):
        return next(mutations(data, random.Random(seed), 1)) if index == seed % 3 else data

    for result in transfer(RANDOM.array((1, 2)), [random_bits(9)], tamper=tamper, errors=True):
        assert isinstance(result, GcmpcError | tuple)


def test_marking_replaces_each_labels_lowest_bit_and_no_other():
    labels, bits = RANDOM.array((64, 2)), random_bits(64)
    expected = labels & ~np.array([1, 0], np.uint64)
    mark(zeros := labels.copy())
    assert np.array_equal(zeros, expected)
    mark(labels, np.packbits(bits, bitorder="little"))
    expected[:, 0] += bits
    assert np.array_equal(labels, expected)
