import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import msgspec
import numpy as np
import pytest

from gcmpc.errors import Failure, GcmpcError, InputError, PeerError, ProtocolError
from gcmpc.kernel.backends import SETTING
from gcmpc.matching import align_rows, buckets, match_rows, sizes
from tests.matching.support import PAIRS, OnThreads, ids
from tests.support import mutations, run_sessions

pytestmark = pytest.mark.usefixtures("small_buckets")


def match(a, b, **options):
    """Each party's common identifiers in the agreed order, and its session."""

    def party(own):
        return lambda session: ([own[row] for row in match_rows(session, own, **options)], session)

    return run_sessions(party(a), party(b), record=True)


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_both_find_the_common_rows_in_one_order(a, b):
    (found_a, _), (found_b, _) = match(a, b[::-1])
    assert found_a == found_b
    assert sorted(found_a) == sorted(set(a) & set(b))


@pytest.mark.parametrize("rows", [2**15, 2**15 + 1])
def test_around_a_whole_bucket(rows, monkeypatch):
    monkeypatch.undo()
    (found, _), _ = match(ids(0, rows), ids(5, rows + 5))
    assert sorted(found) == ids(5, rows)


def test_the_numpy_kernel_matches_too(monkeypatch):
    monkeypatch.setenv(SETTING, "numpy")
    a, b = run_sessions(lambda s: align_rows(s, ids(0, 9)), lambda s: align_rows(s, ids(5, 12)))
    assert (a.present & b.present).sum() == 4


def test_the_order_comes_from_neither_party(repeatable):
    def party(session):
        return tuple(match_rows(session, ids(0, 30)))

    for parties in (party, repeatable(party)), (repeatable(party), party):
        orders = {run_sessions(*parties)[0] for _ in range(2)}
        assert len(orders | {tuple(range(30))}) == 3


@pytest.mark.parametrize("function", [match_rows, partial(align_rows, exact=True)])
@pytest.mark.parametrize("own", [[], ids(0, 3)])
def test_no_common_rows_stops_both(function, own):
    parties = [lambda s: function(s, own), lambda s: function(s, ids(3, 9))]
    for error in run_sessions(*parties, errors=True):
        assert isinstance(error, PeerError)
        assert "no common rows" in error.message
        assert error.kind is Failure.IDENTIFIERS


def test_a_repeated_identifier_is_refused():
    parties = [lambda s: match_rows(s, ["x", "y", "x"]), lambda s: match_rows(s, ["x"])]
    own, theirs = run_sessions(*parties, errors=True)
    assert isinstance(own, InputError)
    assert "repeats" in own.message
    assert isinstance(theirs, PeerError)


def test_a_bucket_that_overflows_is_an_error_and_loses_no_row(monkeypatch):
    monkeypatch.setattr(sizes, "capacity", lambda rows, buckets: 100)
    with pytest.raises(InputError, match="did not fit"):
        match(ids(0, 600), ids(0, 600))


def test_tags_are_sent_sorted_so_that_their_places_say_nothing():
    _, (_, session) = match(ids(0, 40), ids(0, 200))
    tags = np.frombuffer(session.channel.sent[-1], np.uint8).reshape(200, -1)
    firsts = tags[:, :8].copy().view(np.uint64).ravel().tolist()
    assert firsts == sorted(firsts)


def test_no_identifier_and_no_hash_of_one_is_sent():
    (_, a), (_, b) = match(ids(0, 40), ids(20, 70))
    salts = [msgspec.msgpack.decode(s.channel.sent[0])["salt"] for s in (a, b)]
    traffic = b"".join(a.channel.sent + b.channel.sent)
    hashes = buckets.digests(b"".join(sorted(salts)), ids(0, 70))
    assert not any(word.tobytes() in traffic for word in hashes.ravel())
    assert b"customer" not in traffic


def test_lengths_depend_on_the_row_counts_alone():
    one = match(ids(0, 700), ids(699, 1000))
    other = match([text * 9 for text in ids(0, 700)], [text * 9 for text in ids(0, 301)])
    for (_, first), (_, second) in zip(one, other, strict=True):
        assert first.channel.lengths == second.channel.lengths


def test_rounds_do_not_grow_with_the_rows():
    few, many = (match(ids(0, rows), ids(0, rows)) for rows in (600, 3000))
    for (_, first), (_, second) in zip(few, many, strict=True):
        assert first.meter.cost().rounds == second.meter.cost().rounds


def test_work_can_be_spread_and_reports_progress():
    reports = []
    with ThreadPoolExecutor(2) as pool:
        (found, _), _ = match(
            ids(0, 400),
            ids(300, 500),
            spread=lambda function, chunks: pool.map(pickle.loads(pickle.dumps(function)), chunks),
            progress=lambda task, done: reports.append(done),
        )
    assert sorted(found) == ids(300, 400)
    assert (min(reports) < 0.1, reports.count(1)) == (True, 2)


@pytest.mark.parametrize("rows", [257, 1500])
def test_workers_take_the_buckets(rows):
    (found, session), (theirs, _) = match(ids(0, rows), ids(200, 400), site=OnThreads())
    assert found == theirs
    assert sorted(found) == ids(200, min(rows, 400))
    assert sum(map(len, session.channel.sent + session.channel.received)) < 10_000


def against(function, tamper, own):
    def breaker(session):
        session.channel.tamper = tamper
        return function(session, ids(0, 4))

    return run_sessions(lambda s: function(s, own), breaker, record=True, errors=True)[0]


def test_a_huge_count_is_refused():
    huge = msgspec.msgpack.encode({"rows": 2**40, "salt": bytes(16), "has_site": False})
    result = against(match_rows, lambda i, data: data if i else huge, ids(0, 3))
    assert isinstance(result, ProtocolError)


@pytest.mark.slow
@pytest.mark.parametrize("function", [match_rows, align_rows])
@pytest.mark.parametrize("own", [ids(2, 5), ids(2, 7)])
def test_damaged_messages_give_an_error_or_valid_rows(function, own):
    draw, indices = random.Random(3), []
    against(function, lambda index, data: indices.append(index) or data, own)
    for at in {*indices[:7], *indices[-4:]}:

        def tamper(index, data, at=at):
            return next(mutations(data, draw, 1)) if index == at else data

        if not isinstance(result := against(function, tamper, own), GcmpcError):
            assert set(getattr(result, "rows", result)) <= set(range(-1, len(own)))
