"""Two owners of different columns."""

import numpy as np
import pytest
from msgspec.structs import replace
from sklearn.model_selection import cross_val_score

from gcmpc import InputError, NetworkClassifier, PeerError
from gcmpc.bp import vertical
from gcmpc.bp.additive import Schedule, Sizes
from gcmpc.bp.options import Options
from gcmpc.bp.vertical import VERTICAL_SHARE, VerticalTraining
from gcmpc.sharing import Party
from gcmpc.sharing.ring import encode
from gcmpc.table import as_table
from gcmpc.table.identifiers import Key
from gcmpc.vertical.settings import OwnColumns
from tests.sharing.support import looks_uniform, spy
from tests.support import ROOT, run_cli, run_sessions

numbers = np.random.default_rng(0)
IDS = np.array([f"c{n}" for n in range(80)])
RICH, NORTH = numbers.integers(0, 2, (2, 80))
BANK = {"income": 3e4 + 4e4 * RICH + numbers.normal(0, 3e3, 80)}
SHOP = {"region": np.array(["south", "north"])[NORTH], "visits": numbers.integers(0, 9, 80)}
# Neither party's columns say anything about the class by themselves.
Y = np.array(["no", "yes"])[RICH ^ NORTH]
AT_SHOP = np.arange(79, 7, -1)
QUICK = {"hidden": 8, "max_epochs": 1, "batch": 40}


def at_shop(column):
    return {name: values[AT_SHOP] for name, values in column.items()}


@pytest.mark.slow
def test_they_learn_what_neither_could_alone(tmp_path):
    def play(x, y, ids):
        def party(session):
            fitted = NetworkClassifier(
                session, hidden=16, activation="relu", max_epochs=25, holdout=0.1
            )
            fitted.fit(x, y, ids=ids).save(path := tmp_path / session.name)
            model = NetworkClassifier.load(path, session)
            found = model.predict(x, ids=ids), model.predict_proba(x, ids=ids)
            return *found, model.score(x, y, ids=ids), fitted.report_

        return party

    shop, (classes, fractions, score, report) = run_sessions(
        play(at_shop(SHOP), None, IDS[AT_SHOP]), play(BANK, Y, IDS)
    )
    assert classes.tolist()[:8] == [None] * 8
    assert score == np.mean(classes[8:] == Y[8:]) > 0.95
    assert np.isnan(fractions[:8]).all()
    assert np.array_equal(fractions[8:, 1] > 0.5, classes[8:] == "yes")
    assert (report.rows, report.holdout.rows, shop[3].holdout) == (72, 7, None)
    assert shop[:2] == (None, None)
    assert np.isnan(shop[2])


def test_no_name_figure_or_weight_reaches_the_peer(monkeypatch):
    revealed = spy(monkeypatch, Party, "reveal")

    def run(x, y):
        def party(x, y):
            def play(session):
                model = NetworkClassifier(session, **QUICK).fit(x, y)
                return model.predict(x), model.model_, session.channel

            return play

        return run_sessions(party(x, y), party(SHOP, None), record=True)

    (_, bank, _), (answers, shop, channel) = run(BANK, Y)
    assert (answers, shop.classes) == (None, ("0", "1"))
    assert b"income" not in b"".join(channel.received) + VERTICAL_SHARE.encode(shop)
    assert all(looks_uniform(np.frombuffer(h.weights, np.uint32), 32) for h in (bank, shop))
    assert sum(value is not None and value.size > 1 for _, value in revealed[None]) == 1
    assert bank.audit.data_digest != shop.audit.data_digest
    assert bank.audit.data_digest.encode() not in b"".join(channel.received)
    assert run({"debt": -(BANK["income"] ** 2)}, RICH)[1][2].lengths == channel.lengths


def test_the_digest_for_auditors_follows_a_partys_cells_labels_and_identifiers():
    def digest(x=BANK["income"], y=Y, ids=IDS):
        table = as_table({"id": ids, "x": x, "y": y})
        return VerticalTraining(
            table, OwnColumns("y", key=Key(("id",), "folded")), Options()
        )._digest

    changed = digest(x=BANK["income"][::-1]), digest(y=Y[::-1]), digest(ids=IDS[::-1])
    assert len({digest(), digest(), *changed}) == 4


@pytest.mark.parametrize(
    ("labels", "hidden", "message"),
    [
        ((Y, Y), 8, "a and b give a --label"),
        ((None, None), 8, "a label is missing"),
        ((Y, None), 9, "hidden"),
    ],
)
def test_parties_that_disagree_are_told(labels, hidden, message):
    with pytest.raises(PeerError, match=message):
        run_sessions(
            lambda session: NetworkClassifier(session, hidden=8).fit(BANK, labels[0]),
            lambda session: NetworkClassifier(session, hidden=hidden).fit(SHOP, labels[1]),
        )


@pytest.mark.slow
def test_cross_validation_is_on_the_same_rows_or_refused():
    def party(x, y, ids):
        def play(session):
            model = NetworkClassifier(session, hidden=8, activation="relu", max_epochs=10)
            scores = model.cross_val_score(x, y, ids=ids, cv=2)
            with pytest.raises(PeerError, match="cannot tell"):
                cross_val_score(
                    model,
                    np.ones((80, 1)),
                    y if y is None else np.sort(y),
                    cv=2,
                    error_score="raise",
                )
            return scores

        return play

    shop = party(at_shop(SHOP), None, IDS[AT_SHOP])
    assert run_sessions(party(BANK, RICH, IDS), shop)[0].min() > 0.9


def test_the_peer_does_not_hear_that_the_model_diverged():
    def party(name, x, offset):
        def play(session):
            model = NetworkClassifier.load(ROOT / "tests/formats/bp/divided" / name, session)
            weights = np.frombuffer(model.model_.weights, np.uint64) + encode(offset)
            model.model_ = replace(model.model_, weights=weights.tobytes())
            return model.predict(x, ids=IDS)

        return play

    error, peer = run_sessions(
        party("a-1.model", BANK, 1e3), party("b-1.model", SHOP, 0), errors=True
    )
    assert ("diverged" in error.message, peer) == (True, None)


def test_only_the_rows_of_the_training_set_a_scale():
    """The shop's unmatched half lies far off, and is too large to pass for outliers."""
    visits = np.where(np.arange(80) < 40, SHOP["visits"], 999_999 + np.arange(80))

    def bank(session):
        NetworkClassifier(session, **QUICK).fit(BANK["income"][:40, None], Y[:40], ids=IDS[:40])

    shop = run_sessions(
        bank, lambda s: NetworkClassifier(s, **QUICK).fit({"visits": visits}, ids=IDS)
    )[1].model_
    [column] = shop.scaling
    assert (column.mean, column.sd) == pytest.approx((visits[:40].mean(), visits[:40].std()), 0.01)


def test_a_person_is_held_out_whole(monkeypatch):
    trained = spy(monkeypatch, vertical, "NetworkLearner")
    person, ids = np.arange(80) // 4, {"customer": np.arange(80) // 4, "month": np.arange(80) % 4}

    def party(y):
        settings = QUICK | {"holdout": 0.27, "person": "customer"}
        return lambda s: NetworkClassifier(s, **settings).fit(person[:, None], y, ids=ids).report_

    assert run_sessions(party(Y), party(None))[0].holdout.rows == 24
    (_, [own, _], _, settings), _ = next(c for c in trained[None] if c[0][0].name == "a")
    schedule, persons = Schedule(Sizes(80, 2, 2), settings), own.digits.words[:, 0]
    assert not {*persons[schedule.held_out]} & {*persons[schedule.rows]}
    with pytest.raises(InputError, match="person"):
        run_sessions(*[lambda s: NetworkClassifier(s, holdout=0.2).fit(BANK, Y, ids=ids)] * 2)


@pytest.mark.parametrize("allow_drift", [False, True])
def test_a_column_in_another_unit_stops_both_unless_its_owner_allows_it(allow_drift):
    def party(name, x):
        path = ROOT / "tests/formats/bp/divided" / name
        load = NetworkClassifier.load
        return lambda s: load(path, s).set_params(allow_drift=allow_drift).predict(x, ids=IDS)

    in_thousands = {"income": BANK["income"] / 1000}
    bank, shop = run_sessions(
        party("a-2.model", in_thousands), party("b-2.model", SHOP), errors=True
    )
    if allow_drift:
        assert (len(bank), shop) == (80, None)
    else:
        assert "'income' is not as in training" in bank.message
        assert (bank.exit_status, shop.exit_status) == (2, 3)


@pytest.mark.parametrize("version", [1, 2])
def test_the_kept_model_shares_still_predict(version):
    def party(name, x):
        path = ROOT / "tests/formats/bp/divided" / name
        return lambda s: NetworkClassifier.load(path, s).predict(x, ids=IDS)

    classes, _ = run_sessions(party(f"a-{version}.model", BANK), party(f"b-{version}.model", SHOP))
    assert np.mean(classes == Y) > 0.95


@pytest.mark.slow
def test_the_commands(tmp_path):
    for name, columns in [
        ("bank", {"id": IDS, **BANK, "y": Y}),
        ("shop", at_shop({"id": IDS, **SHOP})),
    ]:
        lines = [columns, *zip(*columns.values(), strict=True)]
        (tmp_path / name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    both = ["bank", "shop", "--local", "--model", "a", "--model", "b", "--json"]
    settings = ["--label", "a:y", "--id", "id", "--hidden", "4,3", "--max-epochs", "1"]
    trained = run_cli("bp", "train", *both, *settings, cwd=tmp_path).json
    assert (trained["rows"], trained["hidden"]) == (72, [4, 3])
    shown = run_cli("bp", "show", "b", "--json", cwd=tmp_path).json
    assert (shown["role"], shown["layers"]) == ("b", [4, 4, 3, 2])
    assert shown["audit"]["settings"]["hidden"] == "4,3"
    assert (
        NetworkClassifier.load(tmp_path / "b").audit_.data_digest == shown["audit"]["data_digest"]
    )
    asked = run_cli("bp", "predict", *both, "--proba", "--out", "out.csv", cwd=tmp_path).json
    assert (asked["unmatched"], asked["parties"]["b"].keys()) == (8, {"rows", "cost"})
    assert (tmp_path / "out.csv").stat().st_mode & 0o777 == 0o600
    assert (
        (tmp_path / "out.csv").read_text().startswith("id,prediction,proba_no,proba_yes\nc0,,,\n")
    )
