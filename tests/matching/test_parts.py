import numpy as np
import pytest

from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.matching import membership as module, okvs
from gcmpc.matching.blocks import find, sort_order
from gcmpc.matching.membership import membership
from gcmpc.matching.oprf import OprfReceiver, OprfSender
from gcmpc.matching.sizes import Bucketing
from gcmpc.ot import source
from tests.kernel.test_extension import noise
from tests.matching.support import looks_uniform
from tests.support import on_runtime, run_pair, run_runtimes

#: Δ, and a scalar for each base OT. The public keys follow from those.
SET_UP_DRAWS = 1 + 128


def twice(repeatable, known, secret):
    """The second party's results, where it draws afresh only after the base OTs."""

    def started(runtime):
        assert runtime.link.ot
        return secret(runtime)

    parties = repeatable(on_runtime(known, "a")), repeatable(on_runtime(started, "b"), SET_UP_DRAWS)
    return [run_pair(*parties)[1] for _ in range(2)]


def test_blocks_that_share_a_first_word_are_sorted_and_found():
    blocks = np.array([[5, 2], [9, 0], [5, 1], [1, 7]], np.uint64)
    ordered = blocks[sort_order(blocks)]
    assert ordered.tolist() == sorted(blocks.tolist())
    wanted = np.array([[5, 2], [5, 3], [0, 0], [9, 0], [10, 0], [5, 1]], np.uint64)
    assert find(wanted, ordered).tolist() == [2, -1, -1, 3, -1, 1]


@pytest.mark.parametrize("count", [1, 2, 100, 5000])
def test_an_okvs_gives_back_its_values(count):
    keys, values = noise((count, 2)), noise((3, count, 2))
    assert np.array_equal(okvs.decode(okvs.encode(keys, values, Randomness()), keys), values)


def test_an_okvs_solves_what_peeling_leaves_and_fails_only_on_dependent_keys():
    keys, values = noise((300, 2)), noise((2, 300, 2))
    keys[:200, 0] = np.tile(keys[:50, 0], 4)  # in fours with the same main cells
    keys[:200, 1] &= ~np.uint64(255)
    assert np.array_equal(okvs.decode(okvs.encode(keys, values, Randomness()), keys), values)
    keys[1] = keys[0]
    with pytest.raises(InputError, match="did not fit"):
        okvs.encode(keys, values, Randomness())


def test_an_okvs_does_not_show_which_cells_its_keys_use():
    assert looks_uniform(okvs.encode(noise((50, 2)), noise((1, 50, 2)), Randomness()))


def test_the_prf_agrees_at_the_receivers_items_and_is_new_each_time():
    items = noise((700, 2))

    def receive(runtime):
        receiver = OprfReceiver(runtime.link)
        return [receiver.evaluate(items[:400]) for _ in range(2)]

    def send(runtime):
        sender = OprfSender(runtime.link, 400)
        return [sender.evaluate(items) for _ in range(2)]

    received, sent = map(np.array, run_runtimes(receive, send))
    assert np.array_equal(received, sent[:, :400])
    assert len(np.unique(sent)) == sent.size


def test_the_prf_is_unknown_elsewhere_whatever_the_receiver_knows(repeatable):
    items = noise((200, 2))

    def send(runtime):
        sender = OprfSender(runtime.link, 100)
        return sender._deltas, sender.evaluate(items)

    runs = twice(repeatable, lambda runtime: OprfReceiver(runtime.link).evaluate(items[:100]), send)
    (delta, values), (other_delta, other_values) = runs
    assert (delta.view(np.uint16) != other_delta.view(np.uint16)).sum() >= 45
    assert looks_uniform(values[100:] ^ other_values[100:])


def receiving(plan, items, words):
    none = np.zeros((0, words), np.uint64)
    return lambda t: membership(t, plan, OprfReceiver(t.link), items, none, words - 1)


def sending(plan, items, values):
    def party(t):
        oprf = OprfSender(t.link, plan.capacities["a"])
        return membership(t, plan, oprf, items, values, values.shape[1] - 1)

    return party


@pytest.mark.parametrize("buckets", [1, 3000])  # with targets of one word, and of two
def test_membership_is_shared_and_neither_share_shows_it(buckets, monkeypatch):
    items, values, compared = noise((900, 2)), np.arange(1800, dtype=np.uint64).reshape(-1, 3), {}
    distances, plan = module._distances, Bucketing({"a": 500, "b": 600})
    plan.buckets = buckets

    def spy(link, targets, bits):
        compared[link.me] = np.unpackbits(targets, axis=1, count=bits, bitorder="little").T
        return distances(link, targets, bits)

    monkeypatch.setattr(module, "_distances", spy)
    own, theirs = run_runtimes(
        receiving(plan, items[:500], 3),
        sending(plan, items[300:], values),
    )
    common = own.bins[300:]
    assert np.flatnonzero((own.matched ^ theirs.matched).share).tolist() == sorted(common)
    assert np.array_equal((own.values + theirs.values)[:2, common].T, values[:200, :2])
    assert np.array_equal((own.values ^ theirs.values)[2, common], values[:200, 2])
    bits, bins = compared["a"].shape
    assert buckets * bins / 2**bits <= 2**-42  # the chance of a false match
    differ = compared["a"] ^ compared["b"]
    assert looks_uniform(np.packbits(differ[:, own.bins[:300]]))
    assert looks_uniform(own.values[:, common].copy())
    assert looks_uniform(np.packbits(compared["a"][:, common]))
    assert looks_uniform(np.packbits(own.matched.share))


@pytest.mark.parametrize("silent", [False, True])
@pytest.mark.parametrize("bits", [47, 63, 64, 65])
def test_targets_have_shares_of_every_distance(bits, silent, monkeypatch):
    """Each job takes two bits, so the last of an odd number has OTs in one direction only."""
    monkeypatch.setattr(module, "JOB_PADS", 1)
    monkeypatch.setattr(source, "is_silent", lambda *_: silent)
    own = noise((129, 2)).view(np.uint8)
    theirs = own ^ np.packbits(np.tri(129, 128, -1, bool), axis=1, bitorder="little")

    def party(t):
        shares = module._distances(t.link, own if t.me == "a" else theirs, bits)
        assert t.link.has_silent_ot == silent
        return shares

    distances = sum(run_runtimes(party)) % 2 ** bits.bit_length()
    assert distances.tolist() == [min(row, bits) for row in range(129)]


def test_the_senders_targets_and_masks_are_its_own(repeatable):
    items, plan = noise((10, 2)), Bucketing({"a": 10, "b": 10})
    first, second = twice(repeatable, receiving(plan, items, 2), sending(plan, items, items))
    assert looks_uniform(first.values ^ second.values)
