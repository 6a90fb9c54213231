"""XGBoost gives an exported model's answers, on seeded tables of everyday values."""

from functools import partial

import numpy as np
import pytest
import xgboost
from msgspec.structs import replace

from gcmpc import BoostRegressor
from gcmpc.boost import open_model
from gcmpc.boost.arithmetic import Units
from gcmpc.boost.open_model import export
from gcmpc.errors import InputError, PeerError
from gcmpc.table import as_table
from gcmpc.vertical.model_share import CompleteTree
from tests.boost.support import in_clear, train
from tests.support import run_sessions

ROWS = 400
CITIES = ["Köln", "KÖLN", "köln", "Bonn", "BONN", "Ulm", "NA", "", "null"]


def everyday(random):
    """Columns, and a signal to which each of them adds."""
    city = random.integers(len(CITIES), size=ROWS)
    numbers = {
        "year": random.integers(1990, 2030, ROWS),
        "price": random.lognormal(11, 1, ROWS).round(2),
        "rate": random.integers(1, 90, ROWS) / 1000,
        "day": random.integers(18_000, 20_000, ROWS),
    }
    ranks = [values.argsort().argsort() / ROWS for values in numbers.values()]
    signal = random.normal(size=4) @ ranks + np.array([1, 0, -1])[city // 3] * 0.5
    numbers["price"][random.random(ROWS) < 0.1] = np.nan
    numbers["day"] = numbers["day"].astype("datetime64[D]")
    return numbers | {"city": np.array(CITIES)[city]}, signal


def opened(cells, y, classes):
    """The model that a training would give, computed in the clear."""
    objective = None if classes else "squared"
    (base, trees), _ = in_clear(cells, {"y": y}, trees=4, max_depth=3, bins=32, objective=objective)
    splits = list(dict.fromkeys(split for tests, _ in trees for split in tests))
    return open_model.OpenModel(
        tuple(map(str, range(classes))),
        Units() if classes else Units.of(y),
        tuple(base),
        tuple(splits),
        tuple(CompleteTree((*map(splits.index, t),), (*v[7:],)) for t, v in trees),
    )


def test_a_view_may_begin_at_any_node():
    cells, signal = everyday(np.random.default_rng(0))
    model = opened(cells, signal, 0)
    whole, part = model.view(0), model.view(0, node=3)
    assert [part.splits[node] for node in (1, 2, 3)] == [whole.splits[node] for node in (3, 6, 7)]
    assert part.values == {node - 8: whole.values[node] for node in range(12, 16)}


def features(cells, names):
    """As the manual says to make them."""
    cells = cells | {"day": cells["day"].astype("datetime64[s]").astype(float)}
    cells |= {f"city={text}": cells["city"] == text for text in CITIES}
    return xgboost.DMatrix(np.column_stack([cells[name] for name in names]), feature_names=names)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("classes", "centre", "size"),
    [(2, 0, 0), (3, 0, 0), (13, 0, 0), (0, 0, 0.01), (0, 4e5, 1e5), (0, 1.7e9, 1e6)],
)
def test_xgboost_gives_the_same_answers_and_contributions(classes, centre, size, seed, tmp_path):
    random = np.random.default_rng(seed)
    cells, signal = everyday(random)
    y = signal.argsort().argsort() * classes // ROWS if classes else centre + size * signal
    opened(cells, y, classes).save(path := tmp_path / "model.json")
    model, booster = open_model.OpenModel.load(path), xgboost.Booster(model_file=path)
    later, _ = everyday(random)
    later["year"] = np.where(random.random(ROWS) < 0.05, np.nan, later["year"])
    for rows in (cells, later):
        ours = model.predict(as_table(rows), proba=bool(classes))
        matrix = features(rows, booster.feature_names)
        theirs, margins = booster.predict(matrix), booster.predict(matrix, output_margin=True)
        if classes:
            assert theirs == pytest.approx(
                ours.fractions[:, 1] if classes == 2 else ours.fractions, abs=1e-5
            )
        else:  # the nearest 32-bit float, but for the leaves' own rounding
            assert theirs == pytest.approx(ours.indices, abs=centre * 2**-24 + size * 1e-5)
        contributions = booster.predict(matrix, pred_contribs=True)
        assert contributions.sum(axis=-1) == pytest.approx(
            margins, rel=1e-6, abs=1e-5 * (size or 1)
        )
    if classes == 13:
        assert np.mean(booster.predict(features(cells, booster.feature_names)).argmax(1) == y) > 0.4


def test_an_older_models_classes_are_exported_in_numeric_order(tmp_path):
    cells, signal = everyday(np.random.default_rng(0))
    model = replace(
        opened(cells, signal.argsort().argsort() * 3 // ROWS, 3), classes=("10", "11", "9")
    )
    model.save(tmp_path / "model.json")
    booster = xgboost.Booster(model_file=tmp_path / "model.json")
    theirs = booster.predict(features(cells, booster.feature_names))
    ours = model.predict(as_table(cells), proba=True).fractions
    assert theirs == pytest.approx(ours[:, [2, 0, 1]], abs=1e-5)


@pytest.mark.parametrize(("x", "y", "what"), [(20240100, 0, "'x'"), (0, 1.7e9, "the label")])
def test_what_32_bits_cannot_hold_is_refused_by_its_owner(x, y, what):
    def party(session, allowed):
        steps, model = np.arange(30), BoostRegressor(session, trees=1, max_depth=1)
        if session.role == "b":
            return model.fit(np.zeros((30, 0))).export()
        return model.fit({"x": x + steps}, y + steps).export(allow_rounding=allowed)

    a, b = run_sessions(*[lambda session: party(session, False)] * 2, errors=True)
    assert (type(a), type(b)) == (InputError, PeerError)
    assert f"the values of {what} apart" in a.message
    a, b = run_sessions(*[lambda session: party(session, True)] * 2)
    assert a == b


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 0])
def test_gains_covers_and_shap_values_are_xgboosts_own(tmp_path, classes):
    random = np.random.default_rng(0)
    x = random.choice(4, (ROWS, 2), p=[0.55, 0.25, 0.15, 0.05])
    y = x @ [2, 1] + random.normal(size=ROWS)
    y = (y > 3).astype(int) if classes else y * 100
    options = {"trees": 2, "max_depth": 2} | ({} if classes else {"objective": "squared"})
    shares = train({"u": x[:, 0]}, {"v": x[:, 1], "y": y}, **options)
    model, _ = run_sessions(*(partial(export, model=each) for each in shares))
    model.save(tmp_path / "open.json")
    assert open_model.OpenModel.load(tmp_path / "open.json") == model
    ours, data = xgboost.Booster(model_file=tmp_path / "open.json"), {"u": x[:, 0], "v": x[:, 1]}
    matrix = xgboost.DMatrix(np.stack([data[n] for n in ours.feature_names], 1), y)
    matrix.feature_names = ours.feature_names
    objective = "binary:logistic" if classes else "reg:squarederror"
    theirs = xgboost.train(
        {"max_depth": 2, "objective": objective, "base_score": y.mean()}, matrix, 2
    )
    for kind in "total_gain", "total_cover":
        expected = theirs.get_score(importance_type=kind)
        assert ours.get_score(importance_type=kind) == pytest.approx(expected, rel=0.03)
    found, expected = (b.predict(matrix, pred_contribs=True) for b in (ours, theirs))
    assert found == pytest.approx(expected, abs=0.06 * y.std())
