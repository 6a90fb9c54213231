import math

import numpy as np
import pytest

from gcmpc.vertical import on_workers
from gcmpc.vertical.on_workers import ProbedCells, closer_probes, first_probes


def select(pieces, bins):
    pieces, passes = [np.sort(piece) for piece in pieces], []
    whole = sorted(np.concatenate(pieces))
    ranks = [math.ceil(k * len(whole) / bins) - 1 for k in range(1, bins + 1)]

    def again(brackets):
        passes.append([closer_probes(piece, brackets) for piece in pieces])
        return passes[-1]

    found = ProbedCells([first_probes(piece, bins) for piece in pieces], again).at(ranks)
    assert found.tolist() == [whole[rank] for rank in ranks]
    return passes


@pytest.mark.parametrize("seed", range(40))
def test_the_values_are_those_of_one_sort(seed, monkeypatch):
    monkeypatch.setattr(on_workers, "PROBES", 8)
    rng = np.random.default_rng(seed)
    values = rng.normal(size=rng.integers(1, 5000)).round(seed % 4)
    values[rng.random(len(values)) < rng.choice([0, 0.5, 0.95])] = rng.choice([-9.0, 0.0, 9.0])
    if seed % 3 == 0:
        values.sort()
    edges = np.sort(rng.integers(0, len(values) + 1, 6))
    select([*np.split(values, edges), values[:0]], int(rng.choice([2, 7, 32])))


def test_a_small_part_of_the_values_travels_in_two_passes_and_one_piece_needs_one():
    values = np.random.default_rng(0).random((3, 400_000))
    (second,) = select(values, 32)
    assert sum(len(probes.values) for probes in second) < values.size / 100
    assert select(values[:1], 33) == []
