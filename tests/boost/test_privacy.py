"""What each party can see: its circuits' outputs, its file, and the lengths of the messages."""

from dataclasses import replace

import numpy as np
import pytest

from gcmpc.boost import circuits
from gcmpc.boost.arithmetic import LABEL_FRACTION, Scale, Units
from gcmpc.boost.model import MODEL_FILE
from gcmpc.boost.settings import BoostSettings
from gcmpc.mpc import Runtime
from gcmpc.table import as_table
from gcmpc.vertical.training.examples import BatchRows
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from tests.boost.support import in_clear, opened, tables, train, trainings
from tests.support import run_sessions

SETTINGS = BoostSettings(trees=2, max_depth=1, bins=4)
SCALE = Scale.of(SETTINGS, 100, 2, weighted=False)


def receivers(circuit):
    return {
        name: port.party for name, port in circuit.outputs.items() if name not in circuit._leaving
    }


def test_the_circuits_open_owners_tests_and_importance_and_nothing_else():
    choice = circuits.split_circuit((2, 2), 1, SCALE, None, ())
    assert receivers(choice) == {"a.split": "a", "b.split": "b"}
    for blind, left in (("a",), {"b.split": "b"}), (("a", "b"), {}):
        assert receivers(circuits.split_circuit((2, 2), 1, SCALE, None, blind)) == left
    assert (
        receivers(circuits.base_circuit(SCALE)) == receivers(circuits.tree_circuit(SCALE, 1)) == {}
    )
    assert receivers(circuits.importance_circuit([2, 1], "b")) == {"b": "b"}
    assert receivers(circuits.improvement_circuit(1)) == {"better": "both"}


@pytest.mark.parametrize("winner", [1, 3])
def test_a_party_learns_nothing_of_the_peers_test(winner):
    circuit = circuits.split_circuit((2, 2), 1, SCALE, None, ())
    inputs = {name: np.zeros(port.shape, int) for name, port in circuit.inputs.items()}
    inputs["a.difference"][0, winner] = 1 << 35
    found = circuit.evaluate(inputs)
    assert (found["a.split"][0], found["b.split"][0]) == ((2, 0) if winner == 1 else (0, 2))


def recorded(seed, monotone):
    a, b = tables(64, seed=seed)
    b["weight"] = np.arange(64) * 1000.0**seed + 1
    jobs = trainings(a, b, SETTINGS, ({"monotone": monotone}, {"weight": "weight"}))

    def party(job, data):
        def play(session):
            model = job.run(session)
            Prediction(model, as_table(data), proba=True, asked=Asked(True, 2)).run(session)
            return model, session.channel

        return play

    return run_sessions(*map(party, jobs, (a, b)), record=True)


def test_a_half_holds_nothing_of_the_peers_columns_or_of_the_labels_units():
    a, b = tables(64, classes=0)
    b = {"secret name": b["v"], "y": b["y"]}
    x, y = train(a, b, objective="squared", trees=1, max_depth=1)
    assert b"secret name" in MODEL_FILE.encode(y)
    assert b"secret name" not in MODEL_FILE.encode(x)
    assert x.units is None

    def party(model, data):
        return lambda s: (Prediction(model, as_table(data)).run(s), s.channel.received)[1]

    heard, _ = run_sessions(party(x, a), party(y, b), record=True)
    assert not any(b"centre" in message for message in heard)


def test_the_units_that_a_peer_may_get_do_not_give_the_largest_label():
    assert len({Units.of(np.array([0.0, top])) for top in range(1_400_000, 1_800_000, 999)}) == 1


def test_every_label_fits_its_units():
    rng = np.random.default_rng(0)
    for ends in rng.normal(size=(2000, 2)) * 10.0 ** rng.integers(-9, 12, (2000, 1)):
        for labels in ends, ends + 1000 * ends[0], ends[:1]:
            assert abs(Units.of(labels).whole(labels)).max() < 1 << LABEL_FRACTION


@pytest.mark.slow
def test_probabilities_of_many_classes_open_only_the_scores_differences(monkeypatch):
    a, b = tables(64, classes=3)
    halves, seen, real = train(a, b, trees=1, max_depth=1), [], Runtime.reveal
    monkeypatch.setattr(Runtime, "reveal", lambda *a, **k: seen.append(real(*a, **k)) or seen[-1])
    jobs = (Prediction(h, as_table(d), proba=True) for h, d in zip(halves, (a, b), strict=True))
    run_sessions(*(job.run for job in jobs))
    [scores] = (values for values in seen if values is not None)
    assert not scores[0].any()


def test_a_node_that_may_not_split_takes_the_best_test_all_the_same():
    a, b = tables()
    (_, [(free, _)]), _ = in_clear(a, b, trees=1, min_child_weight=0)
    _, [(dead, shrunk)] = opened(*train(a, b, trees=1, min_child_weight=40))
    assert dead == free
    assert len(set(shrunk)) == 1


def test_a_batch_takes_no_more_than_its_rows_part_of_the_statistical_margin(monkeypatch):
    parts, real, start = [], Runtime.histogram, BatchRows.__init__
    monkeypatch.setattr(Runtime, "histogram", lambda *a: parts.append(a[1].parts) or real(*a))
    monkeypatch.setattr(BatchRows, "__init__", lambda *a: start(*a[:2], replace(a[2], rows=130)))
    train(*tables(40), trees=1)
    assert parts == [4, 4]
