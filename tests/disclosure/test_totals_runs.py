"""A curious party chooses its table, and runs `join` and `match` with the defaults."""

import numpy as np
import pytest
from scipy import stats

import gcmpc
from gcmpc.disclosure.ledger import Ledger
from gcmpc.disclosure.noise import Release
from gcmpc.errors import InputError, PeerError
from gcmpc.matching import align_rows, buckets
from gcmpc.mpc import Runtime
from tests.support import run_sessions


@pytest.fixture
def between(tmp_path):
    """Two organisations, each with its ledger. Returns each one's result or error."""
    return lambda *parties, **options: run_sessions(
        *parties, ledgers=tmp_path, errors=True, **options
    )


def joining(table, **options):
    return lambda session: gcmpc.join(session, table, **{"ids": "id"} | options)


def spent(folder, name, peer):
    return Ledger(folder / f"{name}.ledger").read()[peer]


def test_amounts_that_double_spell_out_nobodys_diagnosis(between):
    diagnoses = np.arange(400) % 2
    clinic = joining({"id": range(400), "diagnosis": diagnoses}, by="diagnosis")
    table = {"id": range(400), "x": [2.0**i if i < 40 else 0 for i in range(400)]}
    refused, _ = between(joining(table, sum="x"), clinic)
    assert "needs a bound" in refused.message
    right = []
    for _ in range(5):
        groups, _ = between(joining(table, sum="x", bound={"x": (0, 2**39)}), clinic)
        total = int(groups[1].sums["x"])
        right += [(total >> i & 1) == diagnoses[i] for i in range(40)]
    assert np.mean(right) < 0.66


def test_runs_that_differ_by_one_member_show_no_salary_and_end_with_the_budget(between, tmp_path):
    salaries, everyone = np.random.default_rng(0).integers(30_000, 90_000, 1800), np.arange(1800)
    employer = joining({"id": everyone, "pay": salaries}, sum="pay", bound={"pay": (0, 100_000)})

    def totals(size, left_out=-1):
        ids = everyone[everyone % size != left_out]
        return between(joining({"id": ids, "g": ids // size}, by="g"), employer)

    assert len(totals(11)[0]) < 4  # of 164, each of which passes about once in 10,000 runs
    whole = np.array([group.sums["pay"] for group in totals(90)[0]])
    errors = [
        whole - [g.sums["pay"] for g in totals(90, at)[0]] - salaries[at::90] for at in range(8)
    ]
    assert np.median(np.abs(errors)) > 5 * salaries.std()
    for error in totals(90, 8):
        assert "budget" in error.message
    assert spent(tmp_path, "b", "a").epsilon == 10


def test_with_no_common_row_no_name_and_no_number_of_groups_leaves(between):
    def run(names):
        def curious(session):
            return gcmpc.join(session, {"id": ["nobody"]}, ids="id"), session.channel

        return between(curious, joining({"id": range(200), "name": names}, by="name"), record=True)[
            0
        ]

    groups, channel = run([f"patient {i}" for i in range(200)])
    assert groups == []
    assert b"patient" not in b"".join(channel.received)
    assert channel.lengths == run(["x"] * 200)[1].lengths


def test_a_name_that_is_not_shown_is_not_opened(between, monkeypatch):
    """Nor does the place of a name among the padding tell of the others."""
    opened, reveal = [], Runtime.reveal

    def spy(self, array, to):
        opened.append(words := reveal(self, array, to))
        return words

    monkeypatch.setattr(Runtime, "reveal", spy)
    table = {"id": range(101), "g": ["common"] * 100 + ["rare"]}
    for _ in range(3):
        between(joining({"id": range(101)}), joining(table, by="g"))
    seen = [words.T.tobytes() for words in opened if words is not None]
    assert {names.strip(b"\0") for names in seen} == {b"common\1"}
    assert len({names.index(b"common") for names in seen}) > 1


def test_the_noise_is_the_peers_secret(between, monkeypatch):
    drawn, draw = [], Release.draw

    def spy(self, random, groups):
        drawn.append((random, noise := draw(self, random, groups)))
        return noise

    def party(session):
        return gcmpc.join(session, {"id": range(99)}, ids="id", to="a", epsilon=0.5), session.random

    monkeypatch.setattr(Release, "draw", spy)
    ((total,), _), (_, peers_randomness) = between(party, party)
    assert drawn == [(peers_randomness, total.count - 99)]


def test_the_one_amount_among_ten_rows_drowns(between):
    shop = joining({"id": range(10), "x": [437.21] + [None] * 9}, sum="x", bound={"x": (0, 500)})
    guesses = [between(joining({"id": range(10)}), shop)[0][0].sums["x"] for _ in range(10)]
    assert np.median(np.abs(np.subtract(guesses, 437.21))) > 125  # what guessing 250 is off by


@pytest.mark.parametrize(
    "job", [gcmpc.match, lambda s, ids: gcmpc.join(s, {"id": ids}, ids="id", exact=True)]
)
def test_a_list_of_all_candidates_is_refused_before_any_transfer(between, tmp_path, job):
    def bank(session):
        with pytest.raises(InputError, match=r"limit is 100,000(.|\n)*--max-peer-rows 100001"):
            job(session, list(range(2000)))
        return session.channel.sent

    curious, sent = between(lambda s: job(s, np.arange(100_001)), bank, record=True)
    assert isinstance(curious, PeerError)
    assert sum(map(len, sent)) < 1000


def test_matched_rows_are_counted_and_the_limit_is_the_owners_to_lift(between, tmp_path):
    few, many = ["a", "b"], [*"abcdefg"]
    _, refused = between(
        lambda s: gcmpc.match(s, many), lambda s: gcmpc.match(s, few, max_peer_rows=6)
    )
    assert refused.exit_status == 2
    between(lambda s: gcmpc.match(s, many), lambda s: gcmpc.match(s, few, max_peer_rows=7))
    assert (spent(tmp_path, "a", "b").matched, spent(tmp_path, "b", "a").matched) == (2, 7)


def test_only_the_party_whose_peer_receives_pays_and_a_stop_refunds_nothing(
    between, tmp_path, monkeypatch
):
    def die(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(buckets.Buckets, "run", die)
    between(*[joining({"id": [1]}, to="a", epsilon=2.5)] * 2)
    assert spent(tmp_path, "b", "a").epsilon == 2.5
    assert not (tmp_path / "a.ledger").exists()


@pytest.mark.slow
def test_the_count_of_hidden_matches_hardly_tells_whether_a_target_is_a_customer():
    """With ε = 1, no guess is right over 73% of the time."""

    def curious(session):
        return [align_rows(session, ["known 1", "known 2", "target", *"abcdefgh"]) for _ in truth]

    def bank(session):
        others = [f"known {i}" for i in range(1, 11)]
        return [align_rows(session, [*others, "target" if is_one else "else"]) for is_one in truth]

    truth = np.arange(200) % 2 == 0
    ours, theirs = run_sessions(curious, bank)
    counts = np.array([alignment.common for alignment in ours])
    assert counts.tolist() == [alignment.common for alignment in theirs]
    assert [(a.present & b.present).sum() for a, b in zip(ours, theirs, strict=True)] == [
        *(2 + truth)
    ]
    assert 0.5 < np.mean((counts > 2) == truth) < 0.76
    assert np.mean(abs(counts - 2 - truth) <= ours[0].margin) > 0.9


def released(groups, size, extra=0, **options):
    """Counts and sums less their true values. Each odd group has one more person, with `extra`."""
    ids = np.arange(groups * size + (groups // 2 if extra else 0))
    group = np.append(ids[: groups * size] // size, np.arange(1, groups, 2))[: len(ids)]
    paid = np.where(ids < groups * size, 1, extra)
    options |= {"max_groups": groups}
    found, _ = run_sessions(
        joining({"id": ids, "g": group}, by="g", **options),
        joining({"id": ids, "paid": paid}, sum="paid", bound={"paid": (0, 100)}, **options),
    )
    assert len(found) == groups
    return np.array([[g.count, g.sums["paid"]] for g in found], float).T - size, found[0].margins


@pytest.mark.slow
def test_released_figures_have_two_of_opendps_draws_and_their_margins_cover_them():
    dp = pytest.importorskip("opendp.prelude")
    dp.enable_features("contrib")
    (counts, sums), margins = released(1000, 45, epsilon=2)
    space = dp.vector_domain(dp.atom_domain(T="i64")), dp.l1_distance(T="i64")
    for errors, sensitivity, margin in (counts, 1, margins["count"]), (sums, 100, margins["paid"]):
        mechanism = dp.m.make_laplace(*space, scale=float(sensitivity))
        assert mechanism.map(sensitivity) == 1  # half of ε
        theirs = np.add(*(mechanism([0] * 10_000) for _ in range(2)))
        assert stats.ks_2samp(errors, theirs).pvalue > 1e-5
        assert 0.85 < errors.std() / theirs.std() < 1.17
        assert 0.92 < np.mean(abs(errors) <= margin) < 0.99


def test_an_audit_on_neighbouring_tables_finds_no_more_than_epsilon():
    """Each group is a trial. One draw must do, since a party knows its own."""
    (counts, sums), _ = released(2000, 30, extra=10**6, epsilon=2, to="a")
    looks_present = (counts >= 1) & (sums >= 100)
    without, with_ = (stats.binomtest(int(looks_present[at::2].sum()), 1000) for at in range(2))
    least, most = with_.proportion_ci(0.9999).low, without.proportion_ci(0.9999).high
    assert 0.7 < np.log(least / most) <= 2
