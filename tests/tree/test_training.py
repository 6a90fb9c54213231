"""Bad input to a training, from the user and from the peer."""

import random

import numpy as np
import pytest

from gcmpc.errors import GcmpcError, InputError, PeerError
from gcmpc.mpc import Runtime
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.tree import training
from gcmpc.tree.open_tree import export
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.use.prediction import Prediction
from gcmpc.vertical.use.scoring import Scoring
from tests.support import mutations, run_sessions
from tests.tree.trees import TABLE_1, opened, settings_of, train, trainer

CELLS = {"x": [1, 2, 3, 4], "y": ["up", "down", "up", "Up"], "same": ["k"] * 4}


@pytest.mark.parametrize(
    ("columns", "settings", "cause"),
    [
        ({"label": "z"}, {}, "has no column 'z'"),
        ({"ignore": ("z",)}, {}, "has no column 'z'"),
        ({"categorical": ("z",)}, {}, "has no column 'z'"),
        ({"label": "same"}, {}, "only one class"),
        ({"label": "same", "positive": "K"}, {}, "only one class"),
        ({"label": "y", "positive": "left"}, {}, "is never 'left'"),
        ({"label": "same", "key": Key(("x",))}, {}, "only one class"),
        ({"label": "y", "positive": "left", "key": Key(("x",))}, {}, "is never 'left'"),
        ({"label": "y"}, {"target": "a & b"}, "Name its true value with --positive"),
        ({}, {"target": "a & b"}, "--target needs a --label"),
        ({"positive": "up"}, {}, "--positive needs a --label"),
        ({"label": "x"}, {"criterion": "l3"}, "three classes, and the label has 4"),
        ({"label": "y"}, {"criterion": "l3", "target": "a"}, "a formula has two"),
        ({"key": Key(("y",))}, {}, "repeats"),
        ({}, {"criterion": "chi"}, "--criterion cannot be 'chi'"),
        ({}, {"max_depth": 51}, "--max-depth cannot be 51"),
        ({}, {"max_depth": None}, "--max-depth cannot be None"),
        ({}, {"min_leaf": 0}, "--min-leaf cannot be 0"),
        ({}, {"bins": 1}, "--bins cannot be 1"),
        ({}, {"key_bits": 1024}, "--key-bits cannot be 1024"),
    ],
)
def test_bad_input_is_refused_before_the_peer_is_met(columns, settings, cause):
    with pytest.raises(InputError, match=cause):
        TreeTraining(as_table(CELLS), OwnColumns(**columns), settings_of(**settings))


@pytest.mark.parametrize(
    ("a", "b", "cause"),
    [
        ({"x": [1, 2]}, {"y": [1, 2]}, "a label is missing"),
        ({"label": [1, 2]}, {"label": [1, 2]}, "no --target joins them"),
        ({"x": [1, 2, 3]}, {"label": [1, 2]}, "differ in length"),
        ({"id": [1, 2]}, {"label": [1, 2]}, "--id is"),
        ({"id": [1, 2]}, {"id": [3, 4], "label": [1, 2]}, "no common rows"),
    ],
)
def test_both_parties_name_a_disagreement(a, b, cause):
    for error in run_sessions(trainer(a, settings_of()), trainer(b, settings_of()), errors=True):
        assert isinstance(error, PeerError)
        assert cause in error.message


@pytest.mark.parametrize(
    "change", [{"engine": "paillier"}, {"target": "a | b"}, {"bins": 8}, {"criterion": "gini"}]
)
def test_settings_must_be_the_same(change):
    settings = settings_of(target="a & b"), settings_of(**{"target": "b and a"} | change)
    for error in run_sessions(*map(trainer, TABLE_1, settings), errors=True):
        assert error.message.count("here and") == 1
        assert f"--{min(change)} is" in error.message


def test_ignored_categorical_and_positive():
    a = {"leak": [0, 1, 0, 0, 1, 0], "code": [10, 20, 30, 10, 20, 30]}
    b = {"label": ["low", "HIGH", "mid", "low", "high", "mid"]}
    models = run_sessions(
        trainer(a, settings_of(), ignore=("LEAK",), categorical=("code",)),
        trainer(b, settings_of(), positive="High"),
    )
    tree = opened(models).as_json()["tree"]
    assert (tree["column"], tree["op"], tree["value"]) == ("code", "=", "20")
    assert (tree["yes"]["class"], tree["no"]["class"]) == ("1", "0")


@pytest.mark.parametrize("limit", ["MAX_ROWS", "MAX_COUNTS", "MAX_NODES"])
def test_a_job_past_a_limit_is_refused_before_any_counting(monkeypatch, limit):
    settings = settings_of(target="a & b")
    monkeypatch.setattr(training, limit, 5)

    def party(cells):
        def play(session):
            with pytest.raises(InputError, match="the limit is 5"):
                trainer(cells, settings)(session)
            return list(session.meter.cost().phases)

        return play

    assert run_sessions(*map(party, TABLE_1)) == (["settings", "binning"],) * 2


@pytest.mark.parametrize(("rows", "notices"), [(300, 0), (600_000, 2)])
def test_a_long_paillier_job_points_to_the_other_engine(monkeypatch, caplog, rows, notices):
    monkeypatch.setattr(Rows, "loader", None)  # the job goes no further
    cells = {"x": np.arange(rows) % 50}
    tables = cells, cells | {"label": np.arange(rows) % 2}
    run_sessions(*(trainer(t, settings_of(engine="paillier")) for t in tables), errors=True)
    assert caplog.text.count("--engine ot") == notices


def test_no_file_appears_unless_both_can_be_written(tmp_path):
    def party(path):
        return lambda s: s.save(path, b"x", secret=True, replace=False)

    a, b = run_sessions(party(tmp_path / "a"), party(tmp_path / "absent" / "b"), errors=True)
    assert (type(a), type(b)) == (PeerError, InputError)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("job", ["train", "predict", "score", "export"])
def test_a_peers_damaged_message_gives_only_our_own_errors(job):
    models, generator = train(*TABLE_1, target="a & b", max_depth=1), random.Random(job)

    def party(index, victim):
        def play(session):
            def tamper(number, data):
                return next(mutations(data, generator, 1)) if (index, number) == victim else data

            session.channel.tamper = tamper
            model, table = models[index], as_table(TABLE_1[index])
            {
                "train": trainer(TABLE_1[index], settings_of(target="a & b", max_depth=1)),
                "predict": Prediction(model, table, proba=True).run,
                "score": Scoring(model, table, full=False).run,
                "export": lambda session: export(session, model, proba=True),
            }[job](session)
            return len(session.channel.sent)

        return play

    sent = run_sessions(party(0, None), party(1, None), record=True)
    for victim in [(1, number) for number in range(1, 5)] + [(0, sent[0] - 1), (0, sent[0] - 2)]:
        for outcome in run_sessions(
            party(0, victim), party(1, victim), record=True, errors=True, timeout=5
        ):
            assert isinstance(outcome, int | GcmpcError)


def test_a_peer_cannot_grow_more_leaves_than_there_are_rows(monkeypatch):
    def always_split(runtime, circuit, inputs):
        totals = inputs["totals"]
        first = np.zeros(len(totals), int)
        return {"a.owns": first == 0, "b.owns": first != 0, "a.split": first, "chosen": totals}

    monkeypatch.setattr(Runtime, "run", always_split)
    with pytest.raises(PeerError, match="more leaves than the rows"):
        train(*TABLE_1, target="a & b", max_depth=6)
