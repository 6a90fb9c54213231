"""Training and scoring with hidden matches, of trees and of boosting."""

import re
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

import gcmpc
from gcmpc.boost import settings as boost_settings, training as boosting
from gcmpc.errors import InputError, PeerError
from gcmpc.session.saving import Checkpoint
from gcmpc.table import as_table, format_csv
from gcmpc.table.identifiers import Key
from gcmpc.tree import plain, training
from gcmpc.tree.open_tree import OpenTree
from gcmpc.vertical import pairing
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.inputs.features import feature_of, read_column
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.boost import support
from tests.support import run_cli, run_sessions
from tests.tree import trees

KEY, HIDE = Key(("id",)), Consent(hide_matches=True, exact=True)
ROWS = 120


def tables(classes=2, common=range(30, ROWS)):
    """Row i of both has the same identifier just if it is `common`."""
    a, b = support.tables(ROWS, classes)
    ids = np.arange(ROWS)
    return a | {"id": np.where(np.isin(ids, common), ids, ids + 1000)}, b | {"id": ids}


def columns(cells, **more):
    return OwnColumns("y" if "y" in cells else None, key=KEY, **more)


def tree_job(cells, consent=HIDE, depth=3, engine="ot", **more):
    settings = trees.settings_of(engine=engine, criterion="gini", max_depth=depth, bins=6)
    return training.TreeTraining(as_table(cells), columns(cells), settings, consent=consent, **more)


def boost_job(cells, consent=HIDE, weight=None, **settings):
    settings = boost_settings.BoostSettings(**support.SMALL | settings)
    own = columns(cells, weight=weight if "y" in cells else None)
    return boosting.BoostTraining(as_table(cells), own, settings, consent=consent)


def models(job, a, b, **options):
    return run_sessions(job(a, **options).run, job(b, **options).run)


@pytest.mark.parametrize("engine", ["ot", pytest.param("paillier", marks=pytest.mark.slow)])
def test_the_tree_is_the_reference_on_the_common_rows_with_whole_tables_thresholds(
    engine, monkeypatch
):
    a, b = tables(classes=3)
    whole, common = as_table(a | b), as_table(a | b).take(np.arange(30, ROWS))
    monkeypatch.setattr(
        plain, "feature_of", lambda c, bins: feature_of(read_column(whole, c.name, False), bins)
    )
    own = {"a": ("u", "kind"), "b": ("v", "w")}
    own = {role: [read_column(common, name, False) for name in own[role]] for role in own}
    settings = trees.settings_of(criterion="gini", max_depth=3, bins=6)
    expected = OpenTree(("0", "1", "2"), plain.train(own, b["y"][30:], "012", settings))
    halves = models(tree_job, a, {name: cells[::-1] for name, cells in b.items()}, engine=engine)
    assert trees.opened(halves).as_json() == expected.as_json()
    assert [half.rows for half in halves] == [90, 90]
    assert len(halves[0].leaves) > 4


@pytest.mark.parametrize(
    ("classes", "weight", "settings"),
    [
        (2, None, {"holdout": 0.3, "row_sample": 0.8, "early_stop": 2}),
        pytest.param(0, "n", {"objective": "squared"}, marks=pytest.mark.slow),
        pytest.param(3, None, {}, marks=pytest.mark.slow),
        pytest.param(2, None, {"engine": "paillier", "trees": 2}, marks=pytest.mark.slow),
    ],
)
def test_the_boosted_model_is_the_reference_on_the_common_rows(classes, weight, settings):
    a, b = tables(classes, range(5, ROWS))  # the union's 125 rows take as many bits as 120
    b |= {"n": np.arange(ROWS) % 3 + 1.0} if weight else {}
    private = None, {"weight": weight}
    expected, _ = support.in_clear(a, b, private, np.arange(ROWS) >= 5, KEY, **settings)
    assert support.opened(*models(boost_job, a, b, weight=weight, **settings)) == expected


@pytest.mark.slow
def test_workers_give_the_reference_boosted_model_on_the_common_rows():
    from gcmpc.cluster.dask_pool import local_client

    a, b = tables(2, range(5, ROWS))
    expected, _ = support.in_clear(a, b, present=np.arange(ROWS) >= 5, key=KEY)

    def party(cells, client, session):
        x = {name: column for name, column in cells.items() if name not in ("id", "y")}
        model = gcmpc.boost.BoostClassifier(session, client=client, **support.SMALL)
        return (
            model.set_params(hide_matches=True, exact=True)
            .fit(x, cells.get("y"), ids=cells["id"])
            .model_
        )

    with local_client(2) as client:
        halves = run_sessions(partial(party, a, client), partial(party, b, None))
    assert support.opened(*halves) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("job", "scoring", "classes"),
    [
        (tree_job, Scoring, 2),
        (boost_job, Scoring, 2),
        (partial(boost_job, objective="squared"), Scoring, 0),
    ],
)
def test_scores_equal_those_with_revealed_matches(job, scoring, classes):
    a, b = tables(classes, range(0, ROWS, 3))
    halves = models(job, *tables(classes))
    shown, hidden = (
        support.use(scoring, halves, a, b, **how)[1]
        for how in ({"ids": Ids(("id",))}, {"consent": HIDE})
    )
    assert hidden == shown
    assert (hidden.rows, hidden.majority) == (40, None)


@pytest.mark.parametrize(
    ("job", "scoring"),
    [
        (partial(tree_job, depth=1), Scoring),
        pytest.param(partial(boost_job, holdout=0.3), Scoring, marks=pytest.mark.slow),
    ],
)
def test_nothing_shows_which_rows_are_common(job, scoring, caplog):
    def party(cells, session):
        found = job(cells).run(session)
        model = getattr(found, "model", found)
        scoring(model, as_table(cells), consent=HIDE, full=False).run(session)
        return session.channel.lengths, model.rows, model.audit.data_digest

    def seen(common):
        caplog.clear()
        a, b = run_sessions(*(partial(party, t) for t in tables(2, common)), record=True)
        return a[0], b, sorted(caplog.messages)  # A's identifiers differ, and so its digest

    first = seen(range(80))
    assert first == seen(range(40, ROWS))
    assert "Matched 80 of your 120 rows, and did not reveal which." in first[-1]


def test_a_difference_is_named():
    a, b = tables()
    for error in run_sessions(
        tree_job(a).run, tree_job(b, consent=Consent(exact=True)).run, errors=True
    ):
        assert isinstance(error, PeerError)
        assert "hide_matches is" in str(error).replace("-", "_")


def test_a_checkpoint_of_hidden_matches_serves_no_other_job(tmp_path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "clear", lambda *_: None)
    a, b = tables(common=range(ROWS))
    models(tree_job, a, b, checkpoint=tmp_path)
    jobs = (tree_job(t, consent=Consent(exact=True), checkpoint=tmp_path).run for t in (a, b))
    assert "matches was given" in " ".join(map(str, run_sessions(*jobs, errors=True)))


def test_what_needs_the_matches_is_refused():
    a, b = tables()
    with pytest.raises(InputError, match=r"compare.alone needs to know"):
        boost_job(b, holdout=0.3, compare_alone=True)
    with pytest.raises(InputError, match=r"hide.matches needs"):
        training.TreeTraining(as_table(a), OwnColumns(), trees.settings_of(), consent=HIDE)
    half = models(tree_job, a, b, depth=1)[0]
    for use in (Prediction, Scoring):
        with pytest.raises(InputError, match="would reveal the common rows"):
            use(half, as_table(a))
        use(replace(half, settings={}), as_table(a))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["TreeClassifier", "BoostClassifier", "BoostRegressor"])
def test_the_estimators_hide_or_refuse(name, tmp_path):
    kind, small = getattr(gcmpc, name), {"engine": "ot"} if "Tree" in name else {"trees": 1}

    def party(cells, session):
        ids, y, path = cells.pop("id"), cells.pop("y", None), tmp_path / session.role
        kind(session, hide_matches=True, exact=True, max_depth=1, **small).fit(
            cells, y, ids=ids
        ).save(path)
        model = kind.load(session, path).set_params(exact=True)
        refused = [partial(model.predict, cells), partial(model.cross_val_score, cells, y)]
        if "Regressor" in name:
            refused.append(partial(model.score, cells, y))
        else:
            assert model.score(cells, y, ids=ids) > 0.55
        for call in refused:
            with pytest.raises(InputError, match="needs to know the common rows"):
                call(ids=ids)
        return model.set_params(hide_matches=False).predict(cells, ids=ids)

    assert len(run_sessions(*(partial(party, cells) for cells in tables()))[1]) == ROWS


@pytest.mark.slow
@pytest.mark.parametrize(("group", "small"), [("tree", "--engine=ot"), ("boost", "--trees=2")])
def test_the_commands_hide_matches(group, small, tmp_path):
    for name, cells in zip("ab", tables(), strict=True):
        (tmp_path / f"{name}.csv").write_text(format_csv({n: c.tolist() for n, c in cells.items()}))
    both = [
        "a.csv",
        "b.csv",
        "--local",
        "--model=a",
        "--model=b",
        "--hide-matches",
        "--exact",
        "--json",
    ]
    for command in (["train", "--id=id", "--label=b:y", "--max-depth=2", small], ["score"]):
        done = run_cli(group, *command, *both, cwd=tmp_path)
        assert "did not reveal which" in done.stderr
        assert set(re.findall(r'"rows": ?(\d+)', done.stdout)) == {"90"}


def test_a_partys_mask_is_never_sent(monkeypatch):
    masks, align_rows = {}, pairing.align_rows

    def watched(session, *arguments, **options):
        alignment = align_rows(session, *arguments, **options)
        masks[session.role] = alignment.present
        return alignment

    def party(cells, session):
        model = tree_job(cells, depth=1).run(session)
        trained = masks[session.role]
        Scoring(model, as_table(cells), consent=HIDE, full=False).run(session)
        sent = b"".join(session.channel.sent)
        for mask in (trained, ~trained, masks[session.role], ~masks[session.role]):
            for form in (mask, np.packbits(mask)[:-1], np.packbits(mask, bitorder="little")[:-1]):
                assert form.tobytes() not in sent

    monkeypatch.setattr(pairing, "align_rows", watched)
    run_sessions(*(partial(party, cells) for cells in tables(2, range(60))), record=True)
