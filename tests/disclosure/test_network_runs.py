"""What a curious server or client gets from `gcmpc bp` with the defaults."""

from functools import partial

import numpy as np
import pytest

from gcmpc import NetworkClassifier
from gcmpc.bp import load_schema, prediction
from gcmpc.bp.files import MODEL, SHARE
from gcmpc.disclosure.ledger import LEDGER_FILE
from gcmpc.errors import Failure, GcmpcError
from tests.bp.life import answering, labelled, server, share, train, trained
from tests.support import run_sessions

PATIENTS = {"name": ["Ann Abel", "Ben Bode"] * 4, "bill": [731_904.0, *range(7)]}
DIAGNOSES = ["asthma", "diabetes"] * 4


def test_no_value_of_the_data_is_in_a_servers_files(tmp_path):
    first, second = (
        NetworkClassifier(servers=2).share(PATIENTS, DIAGNOSES, tmp_path / name) for name in "ab"
    )
    models = [model for _, model in train(first, hidden=2, max_epochs=1)]
    stored = b"".join([*(path.read_bytes() for path in first), *map(MODEL.encode, models)])
    assert not any(word in stored for word in (b"Abel", b"asthma", b"731904", b"bill"))
    # Nor can a server test a guess at the table: the same table has another digest each time.
    digests = [SHARE.load(paths[0]).label.blueprint.schema for paths in (first, second)]
    assert load_schema(draft := tmp_path / "a/schema.toml").digest() == digests[0] != digests[1]
    assert draft.stat().st_mode & 0o777 == 0o600
    for model in models:
        MODEL.save(tmp_path / f"{model.label.server}.model", model)
    assert NetworkClassifier.load(tmp_path).reveal().schema == load_schema(draft)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("shares"), "additive", max_epochs=1)


@pytest.mark.parametrize(
    ("option", "message"),
    [("proba", "does not allow probabilities"), ("allow_client_dealer", "the client to deal")],
)
def test_every_server_must_allow_what_gives_the_weights_away(models, tmp_path, option, message):
    data, proba = labelled(), option == "proba"
    terms = prediction.PredictionTerms(proba=proba)
    client = partial(prediction.ask, schema=data.schema, values=data.values, terms=terms)
    dealer, willing = [answering(models[0])] * proba, answering(models[1], **{option: True})
    for error in run_sessions(client, willing, answering(models[2]), *dealer, errors=True):
        assert message in error.message
        assert option.replace("_", "-") in error.hint.replace("_", "-")
    second = answering(models[2], **{option: True})
    answers = run_sessions(client, willing, second, *dealer, ledgers=tmp_path)[0]
    assert np.shape(answers.fractions) == ((24, 2) if proba else ())
    charged = [LEDGER_FILE.load(path)["a"].predicted for path in tmp_path.glob("*.ledger")]
    assert charged == [24, 24]


IDS = np.arange(40)


def owner(y, **settings):
    def fit(session):
        network = NetworkClassifier(session, hidden=2, max_epochs=1, **settings)
        return network.fit(IDS[:, None] % 7, y, ids=IDS)

    return fit


@pytest.mark.parametrize("metric", [{"holdout": 0.1}, {"stop_below": 0.3}])
def test_no_metric_of_a_few_rows_is_opened_unless_all_allow_it(tmp_path, metric):
    servers = [server(own, **metric) for own in [[], *share(tmp_path, "additive")]]
    for parties in (servers, [owner(IDS % 2, **metric), owner(None, **metric)]):
        for error in run_sessions(*parties, ledgers=tmp_path, errors=True):
            assert error.kind is Failure.LIMIT
    allowing = (owner(y, allow_small=True, **metric) for y in (IDS % 2, None))
    assert run_sessions(*allowing, ledgers=tmp_path)[1].report_.holdout is None


def test_an_owner_of_columns_limits_and_counts_what_its_peer_gets(tmp_path):
    def predicting(y, method):
        return lambda session: getattr(owner(y)(session), method)(IDS[:, None] % 7, ids=IDS)

    holder = predicting(IDS % 2, "predict_proba")
    for error in run_sessions(holder, predicting(None, "predict"), ledgers=tmp_path, errors=True):
        assert error.message == "b does not allow probabilities"
    assert run_sessions(holder, predicting(None, "predict_proba"), ledgers=tmp_path)[1] is None
    assert LEDGER_FILE.load(tmp_path / "b.ledger")["a"].predicted == 40
    with pytest.raises(GcmpcError, match=r"max.peer.rows"):
        run_sessions(owner(IDS % 2), owner(None, max_peer_rows=39), ledgers=tmp_path)
