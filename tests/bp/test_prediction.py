import random

import numpy as np
import pytest
from msgspec.structs import replace

from gcmpc.bp import Network, network, prediction
from gcmpc.bp.architecture import MAX_NUMBERS
from gcmpc.bp.files import MODEL
from gcmpc.bp.roster import tell_all
from gcmpc.errors import Failure, GcmpcError, InputError, PeerError
from gcmpc.sharing.ring import encode
from tests.bp.life import answering, client, labelled, server, share, trained
from tests.support import mutations, run_sessions


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return {s: trained(tmp_path_factory.mktemp(s), s) for s in ("additive", "paper")}


@pytest.fixture
def question():
    return labelled(10, seed=5, schema=labelled().schema)


@pytest.mark.parametrize("scheme", ["additive", "paper"])
@pytest.mark.parametrize("with_server_0", [True, False])
def test_the_client_gets_the_classes(models, question, scheme, with_server_0, caplog):
    present = reversed(models[scheme][not with_server_0 :])
    servers = [answering(model, allow_client_dealer=not with_server_0) for model in present]
    rows, classes, *_ = run_sessions(servers[0], client(question, scheme), *servers[1:])
    assert (rows, classes.tolist()) == (10, question.labels.tolist())
    assert ("not private" in caplog.text) == (scheme == "paper")


def test_the_client_alone_sees_rows_and_answers(models, question):
    def watched(job):
        return lambda session: (job(session), session.channels)[1]

    def arrays(channel, direction):
        return [e.data for e in channel.transcript if e.is_array and e.direction == direction]

    def run():
        jobs = [client(question), *map(answering, models["additive"])]
        of_client, of_server_0, *_ = run_sessions(*map(watched, jobs), record=True)
        assert not any(arrays(channel, "received") for channel in of_server_0.values())
        shares = [arrays(of_client[s], way) for s in "cd" for way in ("sent", "received")]
        return np.frombuffer(b"".join(data for [data] in shares), np.int64)

    both = np.concatenate([run(), run()])
    assert len(set(both.tolist())) == len(both)
    assert np.abs(both).min() > 2**30  # a value in the clear would be below 2^25


def test_parties_that_do_not_belong_together_are_refused_by_name(models, question, tmp_path):
    zero, one, two = map(answering, models["paper"])
    other = answering(trained(tmp_path, "paper", max_epochs=1)[2])
    for parties, message in [
        ([client(question), zero, one, other], "come from different trainings"),
        ([client(question), zero, one], "server 2 is missing"),
        ([client(question), one, one, two], "server 1's model is given twice"),
        ([client(labelled(seed=1)), one, two], "schema of a is not the one"),
        ([zero, one, two], "no party asks"),
        ([client(question), client(question), one, two], "a and b all ask"),
    ]:
        for result in run_sessions(*parties, errors=True):
            assert isinstance(result, PeerError)
            assert message in result.message


@pytest.mark.parametrize("scheme", [None, "additive"])
def test_a_client_sends_nothing_to_paper_unless_it_names_it(models, question, scheme):
    def careful(session):
        with pytest.raises(PeerError, match="files are of the scheme paper"):
            client(question, scheme)(session)
        return [entry for channel in session.channels.values() for entry in channel.transcript]

    entries = run_sessions(careful, *map(answering, models["paper"]), record=True, errors=True)[0]
    assert not any(entry.is_array for entry in entries)


def test_servers_refuse_a_question_that_passes_the_limit_on_rows(models, question):
    def boasting(session):
        session.agree("bp predict", {})
        terms, schema = prediction.PredictionTerms(), question.schema.digest()
        tell_all(session, prediction.Attendance(terms, None, schema, MAX_NUMBERS))

    _, *errors = run_sessions(boasting, *map(answering, models["additive"]), errors=True)
    assert [error.kind for error in errors] == [Failure.LIMIT] * 3


def test_a_model_that_diverged_gives_no_answers_and_no_weights(models, question):
    zero, one, two = models["additive"]
    one = replace(one, weights=(one.share + encode(1000.0)).tobytes())
    result = run_sessions(client(question), *map(answering, [zero, one, two]), errors=True)[0]
    assert "diverged" in result.message
    with pytest.raises(InputError, match="diverged"):
        network.reveal({1: one, 2: two})


def test_the_servers_do_not_hear_that_the_model_diverged(models, question):
    def listening(model):
        def job(session):
            answering(model)(session)
            session.confirm()
            with pytest.raises(PeerError) as end:
                session.channels["a"].receive_array((1,), np.uint8)
            return end.value.message, session.channels["a"].lengths

        return job

    def asking(session):
        client(question)(session)
        session.confirm()

    zero, one, two = models["additive"]
    wild = replace(one, weights=(one.share + encode(1000.0)).tobytes())
    (nothing, *usual), (error, *heard) = (
        run_sessions(asking, *map(listening, [zero, first, two]), record=True, errors=True)
        for first in (one, wild)
    )
    assert (nothing, "diverged" in error.message) == (None, True)
    assert heard == usual


@pytest.mark.parametrize("scheme", ["additive", "paper"])
def test_revealed_weights_work_with_numpy_alone(models, question, scheme, tmp_path, caplog):
    network.reveal(dict(enumerate(models[scheme]))).save(tmp_path / "net.npz")
    assert ("not private" in caplog.text) == (scheme == "paper")
    with np.load(tmp_path / "net.npz") as net:
        x = (question.values - net["centres"]) / net["widths"]
        y = 1 / (1 + np.exp(-(x @ net["hidden_weights"] + net["hidden_biases"])))
        classes = net["classes"][(y @ net["output_weights"] + net["output_biases"]).argmax(1)]
    expected = [str(label) for label in question.labels]
    assert (
        classes.tolist() == expected == Network.load(tmp_path / "net.npz").predict(question.values)
    )


def test_reveal_needs_every_servers_file_of_one_training(models, tmp_path):
    zero, one, two, other = paths = [tmp_path / f"{name}.model" for name in "012x"]
    for path, model in zip(paths, [*models["paper"], models["additive"][2]], strict=True):
        MODEL.save(path, model)
    assert list(network.load_models([two, one])) == [1, 2]
    for files, error, message in [
        ([zero, one], InputError, "server 2 is missing"),
        ([one, one, two], InputError, "server 1's model is given twice"),
        ([one, other], PeerError, "different trainings"),  # scripts know its exit status
    ]:
        with pytest.raises(error, match=message):
            network.load_models(files)


@pytest.mark.parametrize("job", ["train", "ask", "answer"])
def test_a_peers_mutated_labels_end_in_a_result_or_a_refusal(models, question, tmp_path, job):
    if job == "train":
        zero, one, two = (
            server(own, max_epochs=1, refresh_every=0) for own in [[], *share(tmp_path)]
        )
        bad, others = one, [zero, two]
    else:
        one, two = (answering(model, allow_client_dealer=True) for model in models["paper"][1:])
        asking = client(question, "paper")
        bad, others = (asking, [one, two]) if job == "ask" else (one, [asking, two])
    for seed in range(25):

        def mutate(index, data, seed=seed):
            if index != 1:
                return data
            spot = random.Random(seed).randrange(len(data))
            nudged = data[:spot] + bytes([data[spot] ^ 1]) + data[spot + 1 :]
            return nudged if seed % 2 else next(mutations(data, random.Random(seed), 1))

        def tampering(session):
            for channel in session.channels.values():
                channel.tamper = mutate
            return bad(session)

        for result in run_sessions(tampering, *others, record=True, errors=True, timeout=5):
            assert isinstance(result, GcmpcError) or not isinstance(result, BaseException)
