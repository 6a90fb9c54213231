"""Boosted trees among three to five owners, against two owners with the same columns."""

from functools import partial

import msgspec
import numpy as np
import pandas as pd
import pytest

from gcmpc import BoostClassifier, InputError
from gcmpc.boost.model import MODEL_FILE
from gcmpc.boost.open_model import export
from gcmpc.boost.settings import BoostSettings
from gcmpc.boost.training import BoostTraining
from gcmpc.net.speed import ORDINARY
from gcmpc.table import as_table
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.reasons import Asked
from gcmpc.vertical.use.scoring import Scoring
from gcmpc.vertical.use.stability import Stability
from tests.boost.support import columns_of, tables
from tests.support import run_sessions

SMALL = {"trees": 2, "max_depth": 2, "bins": 4}
TWO, THREE = ("u kind", "v w y"), ("u kind", "v", "w y")


def divided(owners, classes=2):
    a, b = tables(rows=96, classes=classes)
    return [{name: (a | b)[name] for name in names.split()} for names in owners]


def train(data, *, checkpoint=None, errors=False, **settings):
    def party(own):
        monotone = {"v": "up"} if "v" in own and settings.get("holdout") else {}
        chosen = BoostSettings(**SMALL | settings)
        return BoostTraining(
            as_table(own), columns_of(own, monotone=monotone), chosen, checkpoint=checkpoint
        ).run

    return run_sessions(*map(party, data), errors=errors)


def use(kind, models, data, **options):
    pairs = zip(models, data, strict=False)
    return run_sessions(*(kind(model, as_table(own), **options).run for model, own in pairs))


def reloaded(model, path):
    MODEL_FILE.save(path, model, replace=True)
    return MODEL_FILE.load(path)


def exported(models):
    first, *others = run_sessions(*(partial(export, model=model) for model in models))
    assert all(each == first for each in others)
    splits = [msgspec.structs.replace(split, owner="a") for split in first.splits]
    trees = [([at is not None and splits[at] for at in t.places], t.values) for t in first.trees]
    return first.base, first.units, trees


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owners", "classes", "settings"),
    [
        (THREE, 2, {"holdout": 0.25, "early_stop": 1, "compare_alone": True}),
        (("u", "kind y", "v w"), 0, {"objective": "squared", "open_splits": True}),
        (("u", "kind", "y", "v", "w"), 3, {"trees": 1, "objective": "softmax"}),
    ],
)
def test_the_model_is_bit_for_bit_that_of_two(owners, classes, settings, tmp_path):
    results = []
    for data in (divided(TWO, classes), divided(owners, classes)):
        shares, holder = train(data, **settings), ["y" in own for own in data].index(True)
        models = [reloaded(share, tmp_path / "share") for share in shares]
        found = use(Prediction, models, data, proba=bool(classes))
        assert [each is not None for each in found] == ["y" in own for own in data]
        columns = found[holder].columns(as_table(data[holder]), ())
        metrics = use(Scoring, models, data)[holder] if classes != 3 else None
        held = shares[holder].audit.holdout
        results.append((exported(models), columns, held and (held.auc, held.log_loss), metrics))
    assert results[0] == results[1]


@pytest.fixture(scope="module")
def trained():
    return train(divided(THREE))


@pytest.mark.slow
def test_a_slow_link_gives_the_same_model_in_under_three_times_the_rounds_of_two(trained):
    def party(own, session):
        session.plan_for([ORDINARY])
        job = BoostTraining(as_table(own), columns_of(own), BoostSettings(**SMALL))
        return job.run(session), session.meter.cost().rounds

    (_, two), (models, three) = (
        zip(*run_sessions(*(partial(party, own) for own in divided(owners))), strict=True)
        for owners in (TWO, THREE)
    )
    assert exported(models) == exported(trained)
    assert max(three) < 3 * max(two)


@pytest.mark.slow
def test_only_the_labels_holder_learns_what_each_partner_is_worth(trained):
    whole = train(divided(("u", "kind v w y")))[1]
    assert [model.partner_importance for model in trained[:2]] == [{}, {}]
    assert all(at is None for model in trained[:2] for t in model.trees for at in t.places)
    worth = {"a": whole.peer_importance + whole.importance["kind"], "b": whole.importance["v"]}
    assert trained[2].partner_importance == pytest.approx(worth, abs=1e-5)
    assert min(worth.values()) > 0


@pytest.mark.slow
def test_reasons_are_those_of_two(trained):
    def reasons(models, data):
        jobs = []
        for model, own in zip(models, data, strict=True):
            codes = {name: "risk" for name in ("kind", "v") if name in own and "y" not in own}
            jobs.append(Prediction(model, as_table(own), asked=Asked(True, 2, codes)).run)
        columns = run_sessions(*jobs)[-1].columns(as_table(data[-1]), ())
        return {name: list(values) for name, values in columns.items()}

    pair = divided(("u kind v", "w y"))
    found = reasons(trained, divided(THREE))
    assert found == reasons(train(pair), pair)
    assert "risk" in found["reason_1"]


@pytest.mark.slow
def test_a_partners_codes_reach_only_the_receiver(trained):
    def party(model, own, codes):
        job = Prediction(model, as_table(own), asked=Asked(reasons=1, codes=codes))
        return lambda s: (job.run(s), b"".join(b"".join(c.received) for c in s.peers.values()))[1]

    codes = {"u": "OF-PARTY-A"}, {"v": "OF-PARTY-B"}, {}
    heard = run_sessions(*map(party, trained, divided(THREE), codes), record=True)
    assert [data.count(b"OF-PARTY") for data in heard] == [0, 0, 2]


@pytest.mark.slow
def test_a_search_ends_with_the_same_settings_at_all(tmp_path):
    def party(own, session):
        label, columns = own.get("y"), pd.DataFrame(own).drop(columns="y", errors="ignore")
        learner = BoostClassifier(session, trees=1, max_depth=1, allow_small=True)
        found = learner.search({"bins": [2, 8]}, columns, label, ids=range(96), cv=2)
        return learner.bins, [mean for _, mean in found]

    parties = (partial(party, own) for own in divided(THREE))
    a, b, (bins, means) = run_sessions(*parties, ledgers=tmp_path)
    assert a[0] == b[0] == bins == [2, 8][np.argmax(means)]
    assert np.isnan([a[1], b[1]]).all()


@pytest.mark.slow
def test_only_the_receiver_hears_how_stable_the_others_columns_are(trained):
    data = divided(THREE)
    data[0]["u"] = data[0]["u"] + 1
    a, b, c = use(Stability, trained, data)
    assert (a["score"], a["peer_worst"], b["score"], b["peer_worst"]) == (None,) * 4
    assert c["peer_worst"] == round(a["columns"]["u"], 3) > 0.1
    assert c["score"] >= 0


@pytest.mark.slow
def test_a_model_needs_all_its_shares(trained):
    with pytest.raises(InputError, match="shared among 3 parties, and there are 2"):
        use(Prediction, trained[:2], divided(THREE))


@pytest.mark.slow
def test_no_share_is_saved_unless_all_are_and_a_checkpoint_goes_on(trained, tmp_path, caplog):
    def party(own, out):
        job = BoostTraining(
            as_table(own), columns_of(own), BoostSettings(**SMALL), checkpoint=tmp_path
        )
        return partial(job.run, out=tmp_path / out)

    data, files = divided(THREE), ["a.model", "b.model", "c.model"]
    a, b, c = run_sessions(*map(party, data, [*files[:2], "absent/c.model"]), errors=True)
    assert isinstance(c, InputError)
    assert all("gave up" in error.message for error in (a, b))
    assert not list(tmp_path.glob("*.model"))

    fewer = train([data[0], data[1] | data[2]], checkpoint=tmp_path, errors=True)
    assert "the number of parties has changed" in fewer[0].message
    run_sessions(*map(party, data, files))
    assert "Going on from the checkpoint, after tree 2" in caplog.text
    assert exported([MODEL_FILE.load(tmp_path / file) for file in files]) == exported(trained)


def test_two_labels_are_refused_by_name():
    data = [own | {"y": np.arange(96) % 2} if at else own for at, own in enumerate(divided(THREE))]
    for error in train(data, errors=True):
        assert "b and c give a" in error.message
