import hashlib
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from nacl import bindings as sodium

from gcmpc.errors import Failure, GcmpcError, PeerError, ProtocolError
from gcmpc.matching import curve
from gcmpc.matching.curve import match_rows
from tests.support import mutations, run_sessions


def ids(start, stop):
    return [f"customer {i:05}" for i in range(start, stop)]


@pytest.fixture(autouse=True)
def small_messages(monkeypatch):
    monkeypatch.setattr(curve, "MESSAGE_ROWS", 16)
    monkeypatch.setattr(curve, "CHUNK_ROWS", 5)


def match(a, b, **options):
    """Each party's common identifiers in the agreed order, and its session."""

    def party(own):
        return lambda session: ([own[row] for row in match_rows(session, own, **options)], session)

    return run_sessions(party(a), party(b), record=True)


def points_sent(session, rows):
    data = b"".join(session.channel.sent[1:-1])
    assert len(data) == 32 * rows
    return [data[i : i + 32] for i in range(0, len(data), 32)]


@pytest.mark.parametrize(
    ("a", "b"),
    [(ids(0, 70), ids(40, 57)), (ids(3, 4), ids(0, 48)), (["007", "7", "é"], ["é", "07", "7"])],
)
def test_both_find_the_common_rows_in_one_order(a, b):
    (found_a, _), (found_b, _) = match(a, b[::-1])
    assert found_a == found_b
    assert sorted(found_a) == sorted(set(a) & set(b))


def test_the_order_comes_from_neither_file():
    first, second = (match(ids(0, 30), ids(0, 30))[0][0] for _ in range(2))
    assert len({tuple(first), tuple(second), tuple(ids(0, 30))}) == 3


def test_no_common_rows_stops_both():
    parties = [lambda s: match_rows(s, ids(0, 3)), lambda s: match_rows(s, ids(3, 9))]
    for error in run_sessions(*parties, errors=True):
        assert isinstance(error, PeerError)
        assert "no common rows" in error.message
        assert error.kind is Failure.IDENTIFIERS


def test_the_hash_is_the_sum_of_two_mapped_points():
    for text in ids(0, 20):
        digest = hashlib.blake2b(text.encode(), key=b"salt", person=b"gcmpc identifier").digest()
        halves = map(sodium.crypto_core_ed25519_from_uniform, [digest[:32], digest[32:]])
        # libsodium's conversion also checks that the point is in the subgroup of prime order.
        point = sodium.crypto_sign_ed25519_pk_to_curve25519(sodium.crypto_core_ed25519_add(*halves))
        assert curve.hash_to_curve(b"salt", text) == point


def test_points_are_blinded_by_a_fresh_secret_and_shuffled_as_one_list():
    own, secrets = ids(0, 64), []

    def spy(function, chunks):
        if function.func is curve.blind and chunks[0][0] in own and len(chunks[0]) > 1:
            secrets.append(function.args)
        return map(function, chunks)

    for _ in range(2):
        (_, session), _ = match(own, ids(0, 1), spread=spy)
    assert sum(x != y for x, y in zip(secrets[0][0], secrets[-1][0], strict=True)) > 24
    secret, salt = secrets[-1]
    sent = points_sent(session, 64)
    assert not {curve.hash_to_curve(salt, text) for text in own} & set(sent)
    assert not any(secret in data or b"customer" in data for data in session.channel.sent)
    # Shuffling within each message would keep every row among its own sixteen.
    positions = [sent.index(curve.blind(secret, salt, [text])) for text in own]
    assert sum(row // 16 != position // 16 for row, position in enumerate(positions)) > 24


def test_lengths_depend_on_the_row_counts_alone():
    one = match(ids(0, 40), ids(39, 60))
    other = match([text * 9 for text in ids(0, 40)], [text * 9 for text in ids(0, 21)])
    for (_, first), (_, second) in zip(one, other, strict=True):
        assert first.channel.lengths == second.channel.lengths


def test_rounds_do_not_grow_with_the_rows():
    for _, session in match(ids(0, 200), ids(100, 300)):
        assert session.meter.cost().rounds <= 3


def test_work_can_be_spread_and_reports_progress():
    reports = []
    with ThreadPoolExecutor(2) as pool:
        (found, _), _ = match(
            ids(0, 40),
            ids(30, 50),
            spread=lambda function, chunks: pool.map(pickle.loads(pickle.dumps(function)), chunks),
            progress=lambda task, done: reports.append(done),
        )
    assert sorted(found) == ids(30, 40)
    assert (min(reports) < 0.1, reports.count(1)) == (True, 2)


def against(tamper):
    def breaker(session):
        session.channel.tamper = tamper
        return match_rows(session, ids(0, 4))

    return run_sessions(lambda s: match_rows(s, ids(2, 6)), breaker, record=True, errors=True)[0]


def test_a_point_of_small_order_and_a_huge_count_are_refused():
    assert isinstance(against(lambda i, data: bytes(len(data)) if i == 1 else data), ProtocolError)
    huge = msgspec.msgpack.encode({"rows": 2**40, "salt": bytes(16)})
    assert isinstance(against(lambda i, data: data if i else huge), ProtocolError)


def test_damaged_messages_give_an_error_or_valid_rows():
    draw = random.Random(3)
    for target in [0, 1, 2] * 8:
        result = against(lambda i, d, at=target: next(mutations(d, draw, 1)) if i == at else d)
        assert isinstance(result, GcmpcError) or set(result) <= set(range(4))
