import itertools
import re
import shutil
import threading
from unittest.mock import Mock

import numpy as np
import pytest
from msgspec.structs import replace

from gcmpc.bp import network, training
from gcmpc.bp.architecture import MAX_NUMBERS
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.files import ADDITIVE, CHECKPOINT, PAPER, SHARE
from gcmpc.bp.options import Options
from gcmpc.errors import Failure, GcmpcError, InputError, PeerError
from gcmpc.session import Session
from gcmpc.session.saving import JointFile
from tests.bp.life import QUICK, clouds, labelled, opened, server, share, train
from tests.sharing.support import all_distinct, looks_uniform
from tests.support import run_sessions

BRIEF = {"hidden": 2, "max_epochs": 2, "stop_below": 0, "refresh_every": 1}
SCHEMES = pytest.mark.parametrize("scheme", ["additive", "paper"])


def accuracy(results, data):
    opened_network = network.reveal({model.label.server: model for _, model in results})
    return np.mean(opened_network.classify(data.values) == data.labels)


def refused(results, message):
    """Every party names the cause itself."""
    for result in results:
        assert isinstance(result, PeerError)
        assert message in result.message


@SCHEMES
def test_two_owners_who_each_hold_one_class_train_together_in_any_order(tmp_path, scheme):
    whole = labelled()
    x, y = clouds()
    one, two = (
        share(
            tmp_path / f"owner{c}",
            scheme,
            3,
            LabelledRows.from_arrays(x[y == c], y[y == c], whole.schema),
        )
        for c in (0, 1)
    )
    before, old = opened(one), one[0].read_bytes()
    seats = [[two[2], one[2]], [one[0], two[0]], [], [two[1], one[1]]]
    results = run_sessions(*(server(own, **QUICK[scheme]) for own in seats))
    assert [report.server for report, _ in results] == [3, 1, 0, 2]
    assert {(r.rows, r.owners, r.converged) for r, _ in results} == {(24, 2, None)}
    assert accuracy(results, whole) == 1
    np.testing.assert_allclose(opened(one)[0], before[0])
    np.testing.assert_allclose(opened(one)[1], before[1], atol=1e-12)
    assert SHARE.load(one[0]).inputs.tobytes() not in old
    assert {path.name for path in one[0].parent.iterdir()} == {p.name for p in one}
    assert one[0].stat().st_mode & 0o777 == 0o600


def test_an_owners_files_are_private_and_hold_fresh_noise(tmp_path):
    data, words = labelled(64), []
    for folder in "ab":
        paths = share(tmp_path / folder, "additive", 3, data)
        assert {path.stat().st_mode & 0o777 for path in paths} == {0o600}
        shares = [SHARE.load(path) for path in paths]
        held = [np.frombuffer(bytes(s.inputs) + bytes(s.targets), np.uint64) for s in shares]
        assert all(looks_uniform(x + y) for x, y in itertools.combinations(held, 2))
        words += held
    assert all_distinct(words)


def test_a_party_that_insists_on_additive_refuses_to_train_under_paper(tmp_path):
    careful = training.Trainer([], None, Options(), scheme="additive")
    servers = [server(path, **BRIEF) for path in share(tmp_path)]
    refused(run_sessions(careful.run, *servers, errors=True)[:1], "files are of the scheme paper")


def test_server_0_refuses_labels_that_pass_the_limit_on_rows(tmp_path):
    def boasting(path):
        trainer = training.Trainer([path], None, Options())
        [(label, stamps)] = trainer.shares.offers
        trainer.shares.offers = [(replace(label, rows=MAX_NUMBERS), stamps)]
        trainer.shares.open = Mock(side_effect=Crash)
        return trainer.run

    error, *_ = run_sessions(server([]), *map(boasting, share(tmp_path)), errors=True)
    assert error.kind is Failure.LIMIT


@SCHEMES
def test_without_refresh_the_files_stay_as_they_are(tmp_path, scheme):
    paths = share(tmp_path, scheme)
    before = [path.read_bytes() for path in paths]
    train(paths, **BRIEF | {"refresh_every": 0})
    assert [path.read_bytes() for path in paths] == before


def test_shares_that_do_not_belong_together_are_refused_by_name(tmp_path):
    a, b = share(tmp_path / "a", servers=3), share(tmp_path / "b", servers=3)
    other_schema = share(tmp_path / "c", servers=3, data=labelled(seed=1))
    other_scheme, other_count = share(tmp_path / "d", "additive", 3), share(tmp_path / "e")
    for seats, message in [
        ([a[0], a[1], b[2]], "different sharings"),
        ([[a[0], b[0]], [a[1], b[1]], a[2]], "different sharings"),
        ([a[0], a[1], other_schema[2]], "different schemas"),
        ([a[0], a[1], other_scheme[2]], "different schemes, paper and additive"),
        ([a[0], other_count[1], a[2]], "among 3 and 2 servers"),
        ([a[0], a[1], a[1]], "server 2's share is given twice: by c and by d"),
        ([a[0], a[2]], "server 2 is missing"),
        ([a[0]], "server 2 and server 3 are missing"),
        ([*a, []], "a and e have no share"),
        ([[], []], "no party has a share"),
    ]:
        refused(train(seats, errors=True), message)
    refused(run_sessions(*map(server, a), errors=True), "server 0 is missing")
    for own, message in [
        ([a[0], a[0]], "server 1's share is given twice"),
        ([a[0], b[1]], "is for server"),
        ([a[0], other_schema[0]], "different schemas"),
    ]:
        with pytest.raises(InputError, match=message):
            training.Trainer(own, None, Options())


def test_shares_from_before_and_after_a_refresh_are_refused(tmp_path):
    paths = share(tmp_path / "now")
    shutil.copytree(tmp_path / "now", tmp_path / "copy")
    copies = sorted((tmp_path / "copy").iterdir())
    train(paths, **BRIEF)
    refused(train([paths[0], copies[1]], errors=True), "before and after a refresh")
    train(copies, **BRIEF)
    refused(train([paths[0], copies[1]], errors=True), "different refreshes")


def test_settings_are_compared_with_their_defaults_filled_in(tmp_path):
    one, two = share(tmp_path)
    run_sessions(server([], **BRIEF), server(one, rate=0.01, **BRIEF), server(two, **BRIEF))
    results = run_sessions(server([]), server(one, max_epochs=7), server(two), errors=True)
    refused(results, "max-epochs is")


@pytest.mark.parametrize(
    "settings", [{"hidden": 0}, {"hidden": 2.5}, {"rate": float("nan")}, {"max_epochs": 10**30}]
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings)).replace("_", "-")):
        Options(**settings)


@SCHEMES
def test_converged_is_said_only_below_theta(tmp_path, scheme, caplog):
    paths = share(tmp_path, scheme)
    [(report, model), *_] = train(paths, **BRIEF | {"stop_below": 1e-4, "rate": 0.001})
    assert (report.converged, model.label.converged, report.epochs) == (False, False, 2)
    assert "did not converge" in caplog.text
    [(report, _), *_] = train(paths, **QUICK[scheme] | {"stop_below": 0.3, "max_epochs": 60})
    assert report.converged is True
    assert report.epochs < 60
    assert ("not private" in caplog.text) == (scheme == "paper")


def test_a_paper_training_that_overflows_leaves_no_model(tmp_path):
    paths = share(tmp_path / "shares")
    damaged = SHARE.load(paths[0])
    huge = np.full(48, np.inf).view(np.uint8).data
    SHARE.save(paths[0], replace(damaged, inputs=huge), replace=True)
    seats = [server(own, tmp_path / f"{q}.model") for q, own in enumerate([[], *paths])]
    for result in run_sessions(*seats, errors=True):
        assert "diverged" in result.message
    assert not list(tmp_path.glob("*.model"))


def test_a_training_that_diverges_leaves_no_model_and_no_checkpoint(tmp_path):
    wild = {"rate": 1000, "momentum": 0.99, "max_epochs": 33, "checkpoint": tmp_path}
    paths = [[], *share(tmp_path / "shares", "additive")]
    seats = [server(own, tmp_path / f"{q}.model", hidden=2, **wild) for q, own in enumerate(paths)]
    for error in run_sessions(*seats, errors=True):
        assert (error.exit_status, "diverged" in error.message) == (2, True)
    assert not [*tmp_path.glob("*.model"), *tmp_path.glob("*.checkpoint")]


def test_two_trainings_cannot_rewrite_the_same_shares(tmp_path):
    paths = share(tmp_path)
    other_run = JointFile(paths[1], SHARE)
    other_run.lock(exclusive=False)
    assert "in use by another training" in train(paths, errors=True, **BRIEF)[2].message
    train(paths, **BRIEF | {"refresh_every": 0})
    other_run.release()


def test_server_0_cannot_make_the_servers_stamp_their_shares_apart(tmp_path):
    def two_faced(session):
        def other_nonce(index, data):
            return re.sub(rb"(nonce..)[0-9a-f]{32}", rb"\g<1>" + b"0" * 32, data)

        session.channels["b"].tamper = other_nonce
        return server([], **BRIEF)(session)

    paths = share(tmp_path)
    servers = [server(path, **BRIEF) for path in paths]
    results = run_sessions(two_faced, *servers, record=True, errors=True)
    assert SHARE.load(paths[0]).stamp == SHARE.load(paths[1]).stamp
    refused(results, "the run's identifier")


class Crash(BaseException):
    pass


@pytest.fixture
def crashing(monkeypatch):
    """`crashing(job, n)` is a job that dies just before or after its nth file or confirmation."""
    monkeypatch.setattr(ADDITIVE, "steps_between_writes", 1)
    monkeypatch.setattr(PAPER, "steps_between_writes", 24)
    state = threading.local()

    def tick():
        state.left = getattr(state, "left", np.inf) - 1
        if state.left < 0:
            raise Crash  # and again in any clean-up, which a dead process would not do

    def watched(method):
        def call(*args, **kwargs):
            tick()
            result = method(*args, **kwargs)
            tick()
            return result

        return call

    for name in ("_prepare", "_commit", "remove"):
        monkeypatch.setattr(JointFile, name, watched(getattr(JointFile, name)))
    monkeypatch.setattr(Session, "confirm", watched(Session.confirm))

    def crashing(job, count):
        def doomed(session):
            state.left = count
            return job(session)

        return doomed

    return crashing


@pytest.mark.slow
def test_after_a_crash_at_any_point_the_next_run_recovers(tmp_path, crashing):
    data = labelled(12)
    first, second = share(tmp_path / "a", data=data), share(tmp_path / "b", data=data)
    truth = opened(first)
    settings = BRIEF | {"max_epochs": 2, "refresh_every": 12, "checkpoint": tmp_path / "saved"}
    seats = [[], [first[0], second[0]], [first[1], second[1]]]
    jobs = [
        server(own, tmp_path / f"{q}.model", force=True, **settings) for q, own in enumerate(seats)
    ]
    split_files, resumed = 0, set()
    for count in itertools.count():
        results = run_sessions(jobs[0], crashing(jobs[1], count), jobs[2], errors=True)
        if not isinstance(results[1], Crash):
            break
        assert all(isinstance(result, PeerError | tuple) for result in results[::2])
        split_files += SHARE.load(second[0]).stamp != SHARE.load(second[1]).stamp
        resumed.add(run_sessions(*jobs)[0][0].resumed_from)
        for paths in (first, second):
            np.testing.assert_allclose(np.hstack(opened(paths)), np.hstack(truth), atol=1e-9)
        network.load_models(tmp_path)
        assert not [*tmp_path.rglob("*.next"), *(tmp_path / "saved").iterdir()]
    assert split_files
    assert resumed == {0, 24, 48}


def test_leftovers_beside_a_share_are_cleared_away(tmp_path):
    paths, earlier = share(tmp_path / "now"), share(tmp_path / "earlier")
    paths[0].with_suffix(".share.next").write_bytes(paths[0].read_bytes()[:-9])
    shutil.copy(earlier[1], paths[1].with_suffix(".share.next"))
    train(paths, **BRIEF)
    assert sorted((tmp_path / "now").iterdir()) == paths


def test_a_full_disk_on_one_server_changes_nothing_on_any(tmp_path, monkeypatch):
    paths = share(tmp_path)
    before, prepare = [path.read_bytes() for path in paths], JointFile._prepare

    def full(file, body):
        if body.label.server == 2:
            raise InputError("no space left", kind=Failure.WRITE)
        prepare(file, body)

    monkeypatch.setattr(JointFile, "_prepare", full)
    results = train(paths, errors=True, **BRIEF)
    assert [result.exit_status for result in results] == [3, 3, 2]
    assert [path.read_bytes() for path in paths] == before


def test_a_crash_between_model_files_is_noticed(tmp_path, crashing):
    paths, settings = share(tmp_path / "shares"), BRIEF | {"refresh_every": 0, "force": True}
    jobs = [server(own, tmp_path / f"{q}.model", **settings) for q, own in enumerate([[], *paths])]
    run_sessions(*jobs)
    run_sessions(*jobs[:2], crashing(jobs[2], 1), errors=True)
    with pytest.raises(GcmpcError, match="different trainings"):
        network.load_models(tmp_path)


@pytest.fixture
def interrupted(tmp_path, monkeypatch):
    """Shares, with the checkpoints of a run that was stopped as it wrote its models."""

    def interrupted(scheme, **settings):
        paths = share(tmp_path / "shares", scheme)
        with monkeypatch.context() as patch:
            patch.setattr(ADDITIVE, "steps_between_writes", 3)
            patch.setattr(PAPER, "steps_between_writes", 100)
            patch.setattr(training.Trainer, "_save_model", Mock(side_effect=Crash))
            train(paths, errors=True, checkpoint=tmp_path / "saved", **settings)
        return paths

    return interrupted


@SCHEMES
@pytest.mark.parametrize("refresh_every", [0, None])
def test_a_training_goes_on_from_its_checkpoint(tmp_path, interrupted, scheme, refresh_every):
    settings = QUICK[scheme] | {"refresh_every": refresh_every}
    paths = interrupted(scheme, **settings)
    step = CHECKPOINT.load(tmp_path / "saved/server1.checkpoint").stamp.count
    results = train(paths, checkpoint=tmp_path / "saved", **settings)
    report = results[0][0]
    assert report.steps / 2 < report.resumed_from == step <= report.steps
    assert accuracy(results, labelled()) == 1
    assert not list((tmp_path / "saved").iterdir())


def test_a_checkpoint_of_another_job_is_refused_and_kept(tmp_path, interrupted):
    settings = QUICK["paper"] | {"max_epochs": 8}
    paths, saved = interrupted("paper", **settings), tmp_path / "saved"
    changed = train(paths, errors=True, checkpoint=saved, **settings | {"rate": 0.1})
    assert "rate was 1.0, and now it is 0.1" in changed[1].message
    other_data = train(share(tmp_path / "other"), errors=True, checkpoint=saved, **settings)
    assert "the data has changed" in other_data[1].message
    for folder, message in [(None, "--checkpoint is given at b"), (tmp_path, "none at c")]:
        jobs = server([]), server(paths[0], checkpoint=saved), server(paths[1], checkpoint=folder)
        refused(run_sessions(*jobs, errors=True), message)
    assert train(paths, checkpoint=saved, **settings)[0][0].resumed_from


def test_a_resumed_training_repeats_nothing_random(tmp_path, interrupted):
    settings = BRIEF | {"max_epochs": 4, "refresh_every": 0}
    paths = interrupted("additive", **settings)

    def resumed(copy):
        shutil.copytree(tmp_path / "saved", tmp_path / copy)

        def dealer(session):
            assert server([], **settings)(session)[0].resumed_from == 3
            entries = [e for channel in session.channels.values() for e in channel.transcript]
            return {e.data for e in entries if e.is_array and len(e.data) >= 16}

        servers = [server(path, checkpoint=tmp_path / copy, **settings) for path in paths]
        return run_sessions(dealer, *servers, record=True)[0]

    first, second = resumed("one"), resumed("two")
    assert first
    assert not first & second


def test_the_dealer_receives_one_shared_bit_in_a_whole_training(tmp_path):
    def dealer(session):
        server([], **BRIEF)(session)
        return [
            e for c in session.channels.values() for e in c.transcript if e.direction == "received"
        ]

    servers = [server(p, checkpoint=tmp_path, **BRIEF) for p in share(tmp_path, "additive")]
    received = run_sessions(dealer, *servers, record=True)[0]
    assert [len(entry.data) for entry in received if entry.is_array] == [8, 8]
    assert max(len(entry.data) for entry in received) < 400  # labels and settings
