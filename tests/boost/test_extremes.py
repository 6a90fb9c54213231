"""One extreme or irrelevant row sets no scale."""

import numpy as np
import pytest
from msgspec.structs import replace

from gcmpc.boost.arithmetic import Units
from gcmpc.boost.settings import BoostSettings
from gcmpc.errors import InputError
from gcmpc.table import as_table
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.boost.support import in_clear, opened, train, trainings, use

Z = np.arange(100) % 10
Y = 10.0 + 5 * Z
EXACT = {"objective": "squared", "rate": 1, "l2": 0, "trees": 6, "max_depth": 3, "bins": 16}
WEIGHTED = {"weight": "w"}, None


def but_first(value, rest):
    return np.concatenate([[value], rest[1:]])


def predicted(a, b, private=(None, None), **settings):
    models = train(a, b, private, **settings)
    return models, use(Prediction, models, a, b)[0].indices


def test_a_label_of_weight_0_sets_no_range():
    a = {"y": but_first(999_999_999, Y), "w": but_first(0, np.ones(100))}
    assert predicted(a, {"z": Z}, WEIGHTED, **EXACT)[1] == pytest.approx(Y, abs=2)


def test_rows_of_weight_0_take_no_thresholds():
    x = np.concatenate([np.arange(20), 100 + np.arange(380)])
    a = {"x": x, "y": (x >= 10) * 1, "w": (x < 20) * 1}
    _, found = predicted(a, {"z": x % 2}, WEIGHTED, trees=1, max_depth=1, min_child_weight=0.1)
    assert found[:20].tolist() == [0] * 10 + [1] * 10


def test_an_extreme_label_widens_the_steps_and_the_metrics_are_those_of_the_true_labels():
    a, b = {"y": but_first(1e7, Y + 0.3)}, {"z": but_first(-1, Z)}
    models, found = predicted(a, b, **EXACT)
    assert opened(*models) == in_clear(a, b, **EXACT)[0]
    assert found == pytest.approx(a["y"], abs=3)  # with 20 bits a step would be 8
    rmse = use(Scoring, models, a, b)[0].rmse
    assert rmse == pytest.approx(np.sqrt(np.mean((found - a["y"]) ** 2)), abs=0.02)
    coarse = replace(models[0], units=Units.of(but_first(1e9, Y)))  # as 0.2.0 could store
    with pytest.raises(InputError, match="the rounding would hide its errors"):
        Scoring(coarse, as_table(a))


@pytest.mark.parametrize(
    ("label", "weight", "settings", "cause"),
    [
        (999_999_999, 1, {}, "is 999,999,999 on row 0, so far from the others"),
        (-1e30, 1, {}, "on row 0, so far from the others"),
        (999_999_999, 0, {"holdout": 0.99}, "on row 0, so far from the others"),
        (10, 1e6, {}, "on row 0 is over 10,000 times the usual one"),
    ],
)
def test_a_row_that_leaves_the_others_no_digits_is_refused(label, weight, settings, cause):
    a = {"y": but_first(label, Y), "w": but_first(weight, np.ones(100))}
    with pytest.raises(InputError, match=cause):
        trainings(a, {"z": Z}, BoostSettings(objective="squared", **settings), WEIGHTED)
