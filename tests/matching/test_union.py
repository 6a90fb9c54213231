import msgspec
import numpy as np
import pytest

from gcmpc.matching import align_rows, buckets
from gcmpc.ot.source import OtSource
from tests.matching.support import PAIRS, OnThreads, ids
from tests.support import run_sessions

pytestmark = pytest.mark.usefixtures("small_buckets")


def party(own, **options):
    return lambda session: (align_rows(session, own, exact=True, **options), session.channel)


def align(a, b, **options):
    return run_sessions(party(a, **options), party(b, **options), record=True)


def assert_aligned(a, b, **options):
    (of_a, _), (of_b, _) = align(a, b, **options)
    pairs = [
        (a[i] if i >= 0 else None, b[j] if j >= 0 else None)
        for i, j in zip(of_a.rows, of_b.rows, strict=True)
    ]
    expected = {(x if x in a else None, x if x in b else None) for x in {*a, *b}}
    assert (set(pairs), len(pairs)) == (expected, len(expected))
    assert of_a.common == of_b.common == len(set(a) & set(b)) == sum(of_a.present & of_b.present)
    assert (of_a.peer_rows, of_b.peer_rows) == (len(b), len(a))


@pytest.mark.parametrize(("a", "b"), PAIRS)
def test_each_identifier_of_the_union_has_one_row(a, b):
    assert_aligned(a, b[::-1])


def test_workers_take_the_buckets():
    assert_aligned(ids(0, 700), ids(300, 800), site=OnThreads())


def test_lengths_depend_on_the_three_counts_alone():
    one, other = align(ids(0, 300), ids(200, 600)), align(ids(700, 1000), ids(400, 800))
    for (_, first), (_, second) in zip(one, other, strict=True):
        assert first.lengths == second.lengths


def test_neither_party_can_work_out_a_pseudonym(repeatable):
    """One party's draws are fixed, and the other's salt and its part of the public seed."""
    a, b = party(ids(0, 20)), party(ids(10, 40))
    for parties in (repeatable(a), repeatable(b, 2)), (repeatable(a, 2), repeatable(b)):
        first, second = (run_sessions(*parties, record=True)[1][1].sent[-1] for _ in range(2))
        assert len(np.unique(np.frombuffer(first + second, np.uint64))) == 2 * 2 * 40


def test_pseudonyms_cross_in_the_clear_only_as_the_sorted_union():
    (_, a), (_, b) = align(ids(0, 20), ids(10, 40))
    traffic = b"".join(a.sent + b.sent[:-1])
    assert not any(word.tobytes() in traffic for word in np.frombuffer(b.sent[-1], np.uint64))
    pseudonyms = np.frombuffer(b.sent[-1], np.uint64).reshape(-1, 2).tolist()
    assert pseudonyms == sorted(pseudonyms)


def test_the_opened_bits_are_shuffled_over_all_buckets(monkeypatch, repeatable):
    opened, choose, own = [], OtSource.receive, ids(0, 600)

    def spy(self, bits, **options):
        if len(bits) == len(own):
            opened.append(bits.copy())
        return choose(self, bits, **options)

    def run(theirs):
        return run_sessions(repeatable(party(own), 2), repeatable(party(theirs)), record=True)

    monkeypatch.setattr(OtSource, "receive", spy)
    salts = [msgspec.msgpack.decode(channel.sent[0])["salt"] for _, channel in run(ids(0, 601))]
    in_order = np.argsort(buckets.digests(b"".join(sorted(salts)), own)[:, 0])
    for _ in range(2):  # with those salts, the common identifiers fill the first buckets
        run([own[row] for row in in_order[:300]] + ids(1000, 1301))
    assert 110 < opened[-1][:300].sum() < 190
    assert 220 < (opened[-1] != opened[-2]).sum() < 380
