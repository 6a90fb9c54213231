import numpy as np
import pytest

from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.matching import membership, store
from gcmpc.matching.blocks import find, sort_order
from gcmpc.matching.buckets import Plan
from gcmpc.matching.membership import Helper, Owner, equal
from gcmpc.matching.oprf import Asker, KeyHolder
from gcmpc.matching.shuffle import permute
from tests.kernel.test_extension import noise
from tests.matching.support import looks_uniform, on_transfers, run_transfers
from tests.support import run_pair


def twice(repeatable, known, secret):
    """The second party's results, where it draws afresh only after its part of the public seed."""
    parties = repeatable(on_transfers(known)), repeatable(on_transfers(secret), 1)
    return [run_pair(*parties)[1] for _ in range(2)]


def test_blocks_that_share_a_first_word_are_sorted_and_found():
    blocks = np.array([[5, 2], [9, 0], [5, 1], [1, 7]], np.uint64)
    ordered = blocks[sort_order(blocks)]
    assert ordered.tolist() == sorted(blocks.tolist())
    wanted = np.array([[5, 2], [5, 3], [0, 0], [9, 0], [10, 0], [5, 1]], np.uint64)
    assert find(wanted, ordered).tolist() == [2, -1, -1, 3, -1, 1]


@pytest.mark.parametrize("count", [1, 2, 100, 5000])
def test_a_store_gives_back_its_values(count):
    keys, values = noise((count, 2)), noise((3, count, 2))
    assert np.array_equal(store.decode(store.encode(keys, values, Randomness()), keys), values)


def test_a_store_solves_what_peeling_leaves_and_fails_only_on_dependent_keys():
    keys, values = noise((300, 2)), noise((2, 300, 2))
    keys[:200, 0] = np.tile(keys[:50, 0], 4)  # in fours with the same main cells
    keys[:200, 1] &= ~np.uint64(255)
    assert np.array_equal(store.decode(store.encode(keys, values, Randomness()), keys), values)
    keys[1] = keys[0]
    with pytest.raises(InputError, match="did not fit"):
        store.encode(keys, values, Randomness())


def test_a_store_does_not_show_which_cells_its_keys_use():
    assert looks_uniform(store.encode(noise((50, 2)), noise((1, 50, 2)), Randomness()))


def test_the_prf_agrees_at_the_askers_items_and_is_new_each_time():
    items = noise((700, 2))

    def ask(transfers):
        asker = Asker(transfers)
        return [asker.ask(items[:400]) for _ in range(2)]

    def hold(transfers):
        holder = KeyHolder(transfers)
        return [holder.evaluate(items, 400) for _ in range(2)]

    asked, held = map(np.array, run_transfers(ask, hold))
    assert np.array_equal(asked, held[:, :400])
    assert len(np.unique(held)) == held.size


def test_the_prf_is_unknown_elsewhere_whatever_the_asker_knows(repeatable):
    items = noise((200, 2))

    def hold(transfers):
        holder = KeyHolder(transfers)
        return holder._deltas, holder.evaluate(items, 100)

    runs = twice(repeatable, lambda transfers: Asker(transfers).ask(items[:100]), hold)
    (delta, values), (other_delta, other_values) = runs
    assert (delta.view(np.uint16) != other_delta.view(np.uint16)).sum() >= 45
    assert looks_uniform(values[100:] ^ other_values[100:])


@pytest.mark.parametrize(("dtype", "vectors"), [(np.uint8, 1), (np.uint64, 1), (np.uint64, 5)])
def test_products_add_up_and_show_nothing(dtype, vectors, monkeypatch):
    monkeypatch.setattr("gcmpc.matching.transfers.CHUNK", 512)
    bits, values = noise((1300,), np.uint8) & 1, noise((vectors, 1300), dtype) % 3
    (chosen, seen), offered = run_transfers(
        lambda t: (t.choose_products(bits, vectors, dtype), t.channel.received[-1]),
        lambda t: t.offer_products(values),
        record=True,
    )
    assert np.array_equal(chosen + offered, values * bits)
    assert looks_uniform(seen)
    assert looks_uniform(chosen)


@pytest.mark.parametrize("bits", [2, 3, 8, 63, 64, 70])
def test_equality_sees_every_bit_up_to_the_last(bits):
    flips = np.concatenate([np.eye(128, dtype=bool), np.tri(128, dtype=bool)])
    own = noise((256, 16), np.uint8)
    theirs = own ^ np.packbits(flips, axis=1, bitorder="little")
    a, b = run_transfers(
        lambda t: equal(t, own, bits, chooses=True), lambda t: equal(t, theirs, bits, chooses=False)
    )
    assert (a ^ b).tolist() == (~flips[:, :bits].any(axis=1)).tolist()


@pytest.mark.parametrize("buckets", [1, 3000])  # with targets of one word, and of two
def test_membership_is_shared_and_neither_share_shows_it(buckets, monkeypatch):
    items, values, compared = noise((900, 2)), np.arange(1800, dtype=np.uint64).reshape(-1, 3), {}

    def spy(transfers, own, bits, *, chooses):
        compared[chooses] = own
        return equal(transfers, own, bits, chooses=chooses)

    monkeypatch.setattr(membership, "equal", spy)
    (own, bins), theirs = run_transfers(
        lambda t: Owner(t, Plan(buckets, 500, 600, True)).share(items[:500], 3),
        lambda t: Helper(t, Plan(buckets, 600, 500, False)).share(items[300:], values),
    )
    assert np.flatnonzero(own.matched ^ theirs.matched).tolist() == sorted(bins[300:])
    assert np.array_equal((own.values + theirs.values)[:, bins[300:]].T, values[:200])
    assert looks_uniform(own.values[:, bins[300:]].copy())
    assert looks_uniform(compared[True][bins[300:], :8].copy())
    assert looks_uniform(np.packbits(own.matched))


def test_shuffled_shares_are_those_of_the_shuffled_bits_at_every_size():
    counts = [*range(1, 36), 1000, 1025]
    sources = [np.argsort(noise((count,))) for count in counts]
    zeros = [np.zeros(count, np.uint8) for count in counts]
    bits = [noise((count,), np.uint8) >> 7 for count in counts]
    a, b = run_transfers(
        lambda t: [permute(t, *each) for each in zip(zeros, sources, strict=True)],
        lambda t: [permute(t, each, None) for each in bits],
    )
    for own, theirs, plain, order in zip(a, b, bits, sources, strict=True):
        assert np.array_equal(own ^ theirs, plain[order])
    assert looks_uniform(np.packbits(a[-1]))


def test_the_key_that_is_not_chosen_is_unknown_to_the_chooser(repeatable):
    def offer(transfers):
        transfers.offer_keys(8)
        return transfers._sender().delta.view(np.uint8)

    first, second = twice(repeatable, lambda t: t.choose_keys(np.zeros(8, np.uint8)), offer)
    assert (first != second).sum() >= 12


def test_the_helpers_targets_and_masks_are_its_own(repeatable):
    items, plan = noise((10, 2)), Plan(1, 10, 10, True)
    first, second = twice(
        repeatable,
        lambda t: Owner(t, plan).share(items, 2),
        lambda t: Helper(t, plan).share(items, items).values,
    )
    assert looks_uniform(first ^ second)
