import numpy as np
import pytest

from gcmpc import InputError
from gcmpc.bp.additive import Schedule, Settings, Sizes, Weights, check_inputs, twin
from gcmpc.kernel.randomness import Prg
from tests.bp.additive.support import blobs


def test_a_step_follows_the_gradient_of_the_cross_entropy(monkeypatch):
    monkeypatch.setattr(twin, "sigmoid", lambda z: 1 / (1 + np.exp(-z)))
    x, d = blobs()
    start = twin.initial_weights(Sizes(24, 4, 3), 5, Prg(bytes(16)))
    end = twin.train(x, d, Settings(hidden=5, rate=1, max_epochs=1), start).weights

    def loss(w, v):
        y = twin.sigmoid(x @ w[:-1] + w[-1])
        h = twin.sigmoid(y @ v[:-1] + v[-1])
        return -np.sum(d * np.log(h) + (1 - d) * np.log(1 - h)) / len(x)

    for layer, moved in zip(start, end, strict=True):
        for index in np.ndindex(layer.shape):
            step, before = moved[index] - layer[index], loss(*start)
            layer[index] += 1e-7
            assert step == pytest.approx((before - loss(*start)) / 1e-7, abs=1e-5)
            layer[index] -= 1e-7


@pytest.mark.parametrize(
    ("name", "method_a"), [("iris", 3.20), ("wine", 1.97), ("sonar", 18.17), ("bcw", 2.82)]
)
def test_the_defaults_come_within_three_points_of_the_paper(shared, name, method_a):
    cells = np.loadtxt(shared / "data" / f"{name}.csv", str, delimiter=",", skiprows=1)
    x, classes = cells[:, :-1].astype(float), np.unique(cells[:, -1], return_inverse=True)[1]
    x, d = (x - x.mean(0)) / (2 * x.std(0)), np.eye(classes.max() + 1)[classes]
    random, wrong = Prg(bytes(16)), []
    for _ in range(4):
        folds = random.permutation(len(x)) % 5
        for test in (folds == fold for fold in range(5)):
            start = twin.initial_weights(Sizes(*x.shape, d.shape[1]), 10, random)
            weights = twin.train(x[~test], d[~test], Settings(), start).weights
            wrong.extend(twin.predict(weights, x[test]) != classes[test])
    assert 100 * np.mean(wrong) < method_a + 3


@pytest.mark.parametrize(("rows", "epochs", "steps"), [(1, 60, 60), (150, 12, 60), (32561, 1, 255)])
def test_the_default_length_suits_the_table(rows, epochs, steps):
    schedule = Schedule(Sizes(rows, 4, 3), Settings())
    assert (schedule.epochs, schedule.steps) == (epochs, steps)


def test_each_epoch_takes_every_row_once_in_a_new_order():
    steps = list(Schedule(Sizes(70, 4, 3), Settings(max_epochs=2)).after(0))
    first, second = np.concatenate([step.rows for step in steps]).reshape(2, 70).tolist()
    assert sorted(first) == sorted(second) == list(range(70))
    assert first != second
    assert [step.number for step in steps if step.refreshes] == [3, 6]


@pytest.mark.parametrize(
    "bad",
    [
        {"hidden": 0},
        {"rate": float("nan")},
        {"momentum": 1},
        {"batch": 0},
        {"max_epochs": 0},
        {"stop_below": -1},
        {"refresh_every": -1},
    ],
)
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(InputError, match=next(iter(bad)).replace("_", "-")):
        Settings(**bad)


def test_what_could_overflow_is_refused():
    with pytest.raises(InputError, match="at most 16,383 inputs"):
        Schedule(Sizes(10, 20_000, 2), Settings())
    with pytest.raises(InputError, match="outside ±256"):
        check_inputs(np.array([[257.0]]))
    with pytest.raises(InputError, match="diverged"):
        twin.train(*blobs(), Settings(hidden=1), Weights(np.full((5, 1), 1e4), np.ones((2, 3))))
