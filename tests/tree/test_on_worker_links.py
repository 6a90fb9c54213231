"""What links send: fresh at each attempt, and of lengths that the rows' values do not change."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from gcmpc.forest import routing
from gcmpc.forest.splits import PackedSplit
from gcmpc.forest.trees import ROOT, Tree
from gcmpc.mpc import Runtime
from gcmpc.session.batches import Batch
from gcmpc.tree.rows import count_level
from tests.support import run_pair
from tests.tree.trees import plan_of, shard_of

ROWS = 64
PLAN = plan_of(ROWS, {"a": (2,), "b": (2,)}, ((0,), (1,)))


def counting(role, plan=PLAN):
    def work(batch, report):
        shard = shard_of(batch.values[:-1], batch.values[-1])
        count_level(plan, {}, [ROOT], Batch(batch.runtime, shard), report)

    return work


def descending(role):
    tree = Tree({ROOT: PackedSplit(0)} if role == "a" else {}, [2, 3], np.ones((1, 2), np.uint64))

    def work(batch, report):
        router = routing.Router(batch.runtime, batch.values)
        batch.runtime.reveal(routing.reach(router, [tree], 8), "b")

    return work


def attempt(work, seed):
    def play(role, channel):
        values = np.random.default_rng(seed).integers(0, 2, (2, ROWS), np.uint16)
        values[-1] *= role == "a"
        work(role)(Batch(Runtime.between_two(channel, role), values), lambda done: None)
        return channel

    return run_pair(partial(play, "a"), partial(play, "b"), record=True)


@pytest.mark.parametrize("work", [counting, descending])
def test_a_second_attempt_repeats_no_message_and_other_rows_give_the_same_lengths(work):
    for first, again, other in zip(*(attempt(work, seed) for seed in (0, 0, 1)), strict=True):
        arrays = {e.data for e in first.transcript if e.is_array and len(e.data) >= 16}
        assert arrays
        assert not arrays & set(again.sent)
        assert first.lengths == other.lengths


def test_a_batch_spends_only_its_part_of_pailliers_statistical_margin(monkeypatch):
    given, real = [], Runtime.histogram
    monkeypatch.setattr(Runtime, "histogram", lambda *a: given.append(a[1].parts) or real(*a))
    attempt(partial(counting, plan=replace(PLAN, rows=2 * ROWS + 1)), 0)
    assert given == [3, 3]
