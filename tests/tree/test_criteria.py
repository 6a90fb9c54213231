"""The integer criteria against their real definitions, and the gates against the integers."""

import math

import numpy as np
import pytest

from gcmpc.circuit import Circuit, UInt, elementwise
from gcmpc.tree import circuits, criteria

SCALES = {"gini": 4**criteria.GINI_TERMS, "entropy": 2**criteria.LOG_FRACTION_BITS}


def true_score(criterion, counts):
    n = sum(counts)
    if criterion == "gini":
        return n - sum(c * c for c in counts) / n
    return n * math.log2(n) - sum(c * math.log2(c) for c in counts if c)


def random_counts(random, classes, bits, size):
    """Large and small, even and lopsided."""
    weights = random.dirichlet(np.full(classes, 0.5), size)
    counts = (weights * 2 ** random.uniform(1, bits, (size, 1))).astype(np.int64)
    return counts[counts.sum(axis=1) > 0]


def test_the_papers_measures():
    assert criteria.l2(np.array([[1, 4], [3, 3], [5, 0]])).tolist() == [2, 6, 0]
    assert criteria.l2(np.array([2, 7, 3])) == 10
    assert criteria.l3(np.array([[2, 7, 3], [0, 9, 9]])).tolist() == [6, 0]


def test_l2_and_entropy_can_disagree():
    a, b = np.array([[0, 1], [6, 1]]), np.array([[2, 2], [4, 0]])
    assert (criteria.l2(a).sum(), criteria.l2(b).sum()) == (2, 4)
    per_row = [criteria.entropy(test).sum() / SCALES["entropy"] / 8 for test in (a, b)]
    assert per_row == pytest.approx([0.518, 0.500], abs=0.0005)


@pytest.mark.parametrize("classes", [2, 3, 100])
@pytest.mark.parametrize("criterion", SCALES)
def test_errors_lie_within_a_thousandth_of_the_rows_of_each_other(criterion, classes):
    """Then the chosen test's true score is within 0.001·n of the best."""
    counts = random_counts(np.random.default_rng(classes), classes, 32, 3000)
    if classes == 2:
        counts = np.concatenate([counts, np.argwhere(np.ones((40, 40)))[1:]])
    true = np.array([true_score(criterion, row) for row in counts.tolist()])
    errors = (criteria.CHILD_SCORES[criterion](counts) / SCALES[criterion] - true) / counts.sum(1)
    assert np.ptp(errors) < 0.001


@pytest.mark.parametrize("criterion", SCALES)
def test_a_class_of_one_in_a_thousand_still_ranks_the_tests(criterion):
    telling, idle = np.array([[[49_910, 90], [49_990, 10]], [[49_950, 50], [49_950, 50]]])
    score = criteria.CHILD_SCORES[criterion]
    assert score(telling).sum() < score(idle).sum()


def test_the_logarithms_errors_for_every_mantissa():
    counts = np.arange(1 << 20, 1 << 21)
    assert np.ptp(criteria.fixed_log(counts) / SCALES["entropy"] - np.log2(counts)) < 0.00035


def test_no_platform_rounds_the_table_of_logarithms_differently():
    exact = np.log2(1 + np.arange(65) / 64) * SCALES["entropy"]
    assert np.abs(exact - criteria.LOG_TABLE).max() < 0.499


@pytest.mark.parametrize(
    ("criterion", "classes", "bits"),
    [
        *((name, 2, bits) for name in ("l2", "gini", "entropy") for bits in (2, 9, 16, 32)),
        *((name, 3, 17) for name in criteria.CHILD_SCORES),
        *((name, 8, 5) for name in ("l2", "gini", "entropy")),
    ],
)
def test_the_gates_rank_tests_exactly_as_the_integers_do(criterion, classes, bits):
    random = np.random.default_rng(bits)
    totals = random.multinomial(2**bits - 1, np.full(classes, 1 / classes))
    shares = np.clip(random.uniform(-0.2, 1.2, (500, classes)), 0, 1) ** random.uniform(
        1, 9, (500, 1)
    )
    yes = (totals * shares).astype(np.int64)
    c = Circuit()
    counts = c.input("yes", UInt(bits), owner="a", shape=yes.shape)
    node = c.input("node", UInt(bits), owner="b", shape=(classes + 1,))
    [rank] = elementwise(circuits._rank, [*counts.transpose(), *node], criterion, 1)
    c.output("rank", rank, to="both")
    ranks = c.evaluate({"yes": yes, "node": [*totals, totals.sum()]})["rank"]

    eligible = (yes.sum(axis=1) > 0) & (yes.sum(axis=1) < totals.sum())
    assert ((ranks >> rank.type.bits - 1 == 0) == eligible).all()
    score = criteria.CHILD_SCORES[criterion]
    scores, ranks = (score(yes) + score(totals - yes))[eligible], ranks[eligible]
    factor = {"l2": 2, "l3": 3, "gini": 2 if classes == 2 else 1, "entropy": 1}[criterion]
    assert (scores - scores.min() == factor * (ranks - ranks.min())).all()
