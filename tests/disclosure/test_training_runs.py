"""A party that chooses its table tries to read its peer's data off a training and its results."""

from functools import partial

import numpy as np
import pytest

import gcmpc
from gcmpc.disclosure.ledger import Ledger
from gcmpc.errors import InputError, PeerError
from gcmpc.table import format_csv
from tests.support import make_parties, run_clis, run_sessions

SMALL = {"trees": 1, "max_depth": 1, "bins": 2}
boost = partial(gcmpc.BoostClassifier, **SMALL)
opening = partial(boost, open_splits=True)
tree = partial(gcmpc.TreeClassifier, engine="ot", max_depth=1, bins=2)


def tables(rows, columns=1):
    """The curious party's random columns, and the honest one's column and labels."""
    random = np.random.default_rng(3)
    made_up, theirs = random.integers(2, size=(rows, columns)), random.normal(size=(rows, 1))
    return made_up, theirs, random.integers(2, size=rows)


@pytest.fixture
def both(tmp_path):
    """Two organisations, with ledgers. Party b has the label."""

    def run(call, made_up, theirs, y, **options):
        parties = partial(call, x=made_up, y=None), partial(call, x=theirs, y=y)
        return run_sessions(*parties, ledgers=tmp_path, **options)

    return run


@pytest.fixture
def keyed(tmp_path):
    """The same as two commands."""
    peers = make_parties(tmp_path)

    def run(command, curious, honest, options=((), ("--label=y",))):
        commands = []
        for name, cells, own, more in zip("ab", (curious, honest), peers, options, strict=True):
            columns = {column: list(map(str, values)) for column, values in cells.items()}
            (tmp_path / f"{name}.csv").write_text(format_csv(columns))
            commands.append([*command.split(), f"{name}.csv", f"--model={name}", *own, *more])
        return run_clis(*commands, cwd=tmp_path)

    return run


def named(columns):
    return {f"c{index}": column for index, column in enumerate(columns.T)}


@pytest.mark.slow
@pytest.mark.parametrize(("learner", "rows", "columns"), [("boost", 300, 200), ("tree", 100, 500)])
def test_many_columns_on_few_rows_are_refused(keyed, tmp_path, learner, rows, columns):
    made_up, theirs, y = tables(rows, columns)
    rising = [f"--monotone={name}:up" for name in named(made_up)] * (learner == "boost")
    honest = named(theirs) | {"y": y}
    command = f"{learner} train" + " --open-splits" * (learner == "boost")
    for done in keyed(command, named(made_up), honest, (rising, ["--label=y"])):
        assert done.status == 2
        assert f"needs {10 * columns:,}" in done.stderr
        assert "all parties give --allow-small" in done.stderr
    assert not (tmp_path / "a").exists()


@pytest.mark.slow
def test_a_trees_predictions_go_to_the_labels_holder_and_are_counted(keyed, tmp_path):
    made_up, theirs, y = tables(1000, 2)
    data = named(made_up), named(theirs) | {"y": y}
    assert [done.status for done in keyed("tree train --engine=ot --max-depth=1", *data)] == [0, 0]
    curious, honest = keyed("tree predict --json", *data, ((), ()))
    assert (curious.json["predictions"], len(honest.json["predictions"])) == (None, 1000)
    assert gcmpc.budget(tmp_path / "alice.key")[0]["predicted"] == 1000


@pytest.mark.slow
@pytest.mark.parametrize("command", ["tree train --engine=ot", "boost train --trees=1"])
def test_the_classes_do_not_show_a_targets_label(keyed, command):
    honest = {"id": range(1002), "y": ["well", "ill"] * 500 + ["rare", "well"]}
    seen = []
    for target in (1000, 1001):
        curious = {"id": [*range(1000), target], "x": np.arange(1001) % 3}
        seen += keyed(f"{command} --id=id --max-depth=1 --force --json", curious, honest)[:1]
    assert seen[0].json["classes"] == seen[1].json["classes"] == ["ill", "rare", "well"]


@pytest.mark.parametrize("kind", [tree, boost])
def test_nothing_public_shows_what_the_common_rows_hold(kind, tmp_path):
    """The last two customers are unlike the rest in every column, and the last has no label."""
    rest = np.arange(1000)
    theirs = {
        "constant": [1] * 1000 + [2, 2],
        "gaps": [*rest % 2, np.nan, np.nan],
        "empty": [np.nan] * 1000 + [1, 2],
        "text": ["u", "v"] * 500 + ["w", "x"],
        "one text": ["u"] * 1000 + ["w", "x"],
    }
    y = ["no"] * 1000 + ["yes", ""]

    def seen(ids):
        def curious(session):
            model = kind(session).fit({"x": np.arange(1000) % 2}, ids=ids).model_
            return model.classes, [len(message) for message in session.channel.received]

        def honest(session):
            kind(session).fit(theirs, y, ids=range(1002))

        return run_sessions(curious, honest, ledgers=tmp_path, record=True)[0]

    one_class, with_target = seen(rest), seen(rest + 1)
    assert one_class[0] == with_target[0] == ("no", "yes")
    if kind is boost:  # a tree's shape is a result
        assert one_class[1] == with_target[1]


@pytest.mark.parametrize("kind", [tree, opening])
@pytest.mark.parametrize(
    ("rows", "columns", "floor"), [(999, 1, 1000), (1000, 100, None), (1009, 101, 1010)]
)
def test_the_floors_on_a_training(both, kind, rows, columns, floor):
    found = both(lambda s, x, y: kind(s).fit(x, y), *tables(rows, columns), errors=True)
    for outcome in found:
        assert f"needs {floor:,}" in outcome.message if floor else outcome.model_.rows == rows


def test_a_stop_on_few_rows_does_not_show_whose_label_is_missing(both):
    def call(ids, session, x, y):
        return boost(session).fit(x, y, ids=ids if y is None else range(5))

    for ids in ([0, 1, 2], [0, 1, 4]):
        data = np.arange(3)[:, None], np.arange(5)[:, None], ["no", "yes", "no", "yes", ""]
        curious, honest = both(partial(call, ids), *data, errors=True)
        assert isinstance(curious, PeerError)
        assert "this holds for the others too" in str(honest)


@pytest.mark.parametrize("weights", [[1, 1, 1], [0, 0, 0], [0.01, 0.01, 900]])
def test_no_stop_compares_the_labels_or_weights_of_a_few_rows(both, weights):
    def call(session, x, y):
        model = gcmpc.BoostRegressor(session, **SMALL)
        if y is None:
            return model.fit(x, ids=range(3)).n_trees_
        return model.fit(x, y, [*weights, *[1] * 20], ids=range(23)).n_trees_

    y = [30_000, 30_002, 90_000, *range(20_000, 100_000, 4000)]
    assert both(call, np.arange(3)[:, None], np.arange(23)[:, None], y) == (1, 1)


def test_one_party_cannot_lift_a_floor(both):
    def call(allows, session, x, y):
        return opening(session, allow_small=allows(y)).fit(x, y).model_.rows

    for error in both(partial(call, lambda y: y is None), *tables(30), errors=True):
        assert isinstance(error, PeerError)
        assert "--allow-small is" in error.message
    assert both(partial(call, lambda y: True), *tables(30)) == (30, 30)


def test_rows_that_are_held_out_do_not_fill_the_floor(both):
    found = both(lambda s, x, y: opening(s, holdout=0.9).fit(x, y), *tables(1000), errors=True)
    assert all("rows that are not held out" in error.message for error in found)


@pytest.mark.parametrize("kind", [tree, boost])
def test_metrics_need_200_rows_and_go_to_the_labels_holder(both, kind):
    def call(session, x, y):
        model, few = kind(session).fit(x, y), slice(199)
        with pytest.raises(InputError, match="199 common rows, and a metric needs 200"):
            model.score(x[few], y if y is None else y[few])
        private = model.score(x, y)
        return private, model.set_params(share_score=True).score(x, y)

    (hidden, told), (own, same) = both(call, *tables(1000))
    assert np.isnan(hidden)
    assert told == own == same


def test_held_out_metrics_need_200_rows(both):
    found = both(lambda s, x, y: boost(s, holdout=0.1).fit(x, y), *tables(1000), errors=True)
    assert all("held-out rows, and a metric needs 200" in error.message for error in found)


def test_both_know_of_a_monotone_column(both, caplog):
    def call(session, x, y):
        return opening(session, monotone={0: "up"} if y is None else None).fit(x, y).model_

    assert [model.audit.settings["monotone_at"] for model in both(call, *tables(1000))] == ["a"] * 2
    assert caplog.text.count(" gives --monotone") == 1


def test_a_model_remembers_the_limit_on_the_peers_rows(both, tmp_path):
    def call(session, x, y):
        limit, path = None if y is None else 1000, tmp_path / session.role
        boost(session, max_peer_rows=limit).fit(x, y, ids=range(1000)).save(path)
        model, rows = gcmpc.BoostClassifier.load(session, path), 1001 if y is None else 1000
        model.set_params(max_peer_rows=None).predict(np.zeros((rows, 1)), ids=range(rows))

    for error in both(call, *tables(1000), errors=True):
        assert "--max-peer-rows" in str(error)
    assert not Ledger(tmp_path / "a.ledger").read()["b"].predicted


@pytest.mark.parametrize("kind", [tree, opening])
def test_results_on_hidden_matches_need_exact(both, kind):
    def call(session, x, y):
        model, ids = kind(session, hide_matches=True, allow_small=True), range(30)
        with pytest.raises(
            InputError, match=r"(?s)splits can show which rows.*all parties give --exact"
        ):
            model.fit(x, y, ids=ids)
        model.set_params(exact=True).fit(x, y, ids=ids).set_params(exact=False)
        with pytest.raises(InputError, match="metrics can show which rows"):
            model.metrics(x, y, ids=ids)

    both(call, *tables(30))


def test_epsilon_is_not_taken_for_a_promise_about_the_model():
    with pytest.raises(InputError, match="--epsilon needs --hide-matches"):
        boost(None, epsilon=1).fit([1, 2], [0, 1])
