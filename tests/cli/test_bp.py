import hashlib
import time

import numpy as np
import pytest

from gcmpc.bp.files import SHARE
from gcmpc.net.keys import Card, Identity
from tests.bp.life import clouds, opened, share
from tests.support import finish, make_parties, run_cli, run_clis, start_cli

LEAK = "not private"


def write_table(path, rows=24, seed=0):
    x, y = clouds(rows, seed)
    lines = [f"r{i},{u},{v},{'pq'[c]}" for i, ((u, v), c) in enumerate(zip(x, y, strict=True))]
    path.write_text("\n".join(["id,u,v,class", *lines]))


@pytest.mark.slow
def test_the_life_of_a_model_in_separate_terminals(tmp_path):
    def run(*commands):
        return run_clis(
            *(["bp", *command.split(), *peers] for command, peers in commands), cwd=tmp_path
        )

    for seed, name in enumerate(["north", "south", "new"]):
        write_table(tmp_path / f"{name}.csv", 12, seed)
    assert run(("schema north.csv --label class --ignore id --out s.toml", []))[0].status == 0
    sharing = "share {0}.csv --label class --servers 2 --schema s.toml --out {0}"
    for owner in run((sharing.format("north"), []), (sharing.format("south"), [])):
        assert (owner.status, owner.stderr) == (0, "")
    ann, ben, cat = make_parties(tmp_path, ["ann", "ben", "cat"])
    training = "train --hidden 3 --max-epochs 14 --json --model"
    reports = run(
        (f"{training} ann.model south/server2.share north/server2.share", ann),
        (f"{training} ben.model", ben),
        (f"{training} cat.model north/server1.share south/server1.share", cat),
    )
    assert [(r.json["server"], r.json["rows"]) for r in reports] == [(2, 24), (0, 24), (1, 24)]
    assert reports[0].json["cost"]["and_gates"] > 0
    Identity.generate("zoe", None).save(tmp_path / "zoe")
    zoe = ["--key=zoe.key", *(f"--peer={name}.card" for name in ("ann", "ben", "cat"))]
    client, *servers = run(
        ("predict new.csv --schema s.toml --id id --out out.csv --json", zoe),
        *(
            (f"predict --model {n}.model --json --peer zoe.card", p)
            for n, p in [("ann", ann), ("ben", ben), ("cat", cat)]
        ),
    )
    expected = "id,prediction\n" + "".join(f"r{i},{'pq'[i % 2]}\n" for i in range(12))
    assert (client.json["accuracy"], (tmp_path / "out.csv").read_text()) == (1, expected)
    assert all(server.json.keys() == {"server", "rows", "cost"} for server in servers)
    revealed, shown, text = run(
        ("reveal cat.model ann.model --out w.npz --json", []),
        ("show ben.model --json", []),
        ("show cat.model", []),
    )
    audit = revealed.json["audit"]
    sharings = [SHARE.load(path).label.sharing for path in tmp_path.glob("*/server1.share")]
    assert audit["data_digest"] == hashlib.sha256("".join(sorted(sharings)).encode()).hexdigest()
    cards = {name: Card.load(tmp_path / f"{name}.card") for name in ("ann", "ben", "cat")}
    assert audit["fingerprints"] == {name: card.fingerprint for name, card in cards.items()}
    assert [audit["settings"][name] for name in ("hidden", "max_epochs", "batch")] == ["3", 14, 32]
    assert (shown.json["server"], shown.json["layers"]) == (0, [2, 3, 2])
    assert shown.json["audit"] == audit | {"date": shown.json["audit"]["date"]}
    assert all(audit[field] in text.stdout for field in ("date", "version", "data_digest"))
    assert run(("predict new.csv --model w.npz --id id", []))[0].stdout == expected
    assert {(tmp_path / n).stat().st_mode & 0o777 for n in ("ann.model", "w.npz")} == {0o600}


@pytest.mark.slow
def test_the_scheme_paper_warns_at_every_step(tmp_path):
    write_table(tmp_path / "t.csv")
    table, quick = "t.csv --label class --ignore id --servers 2 --scheme paper", "--rate 0.5 --json"
    shared, trained, asked, evaluated = (
        run_cli("bp", *command.split(), cwd=tmp_path)
        for command in [
            f"share {table} --out shares",
            f"train shares --local --model model {quick}",
            "predict t.csv --local --model model --json --scheme paper",
            f"evaluate {table} --folds 3 --trials 2 {quick}",
        ]
    )
    assert [run.stderr.count(LEAK) for run in (shared, trained, asked, evaluated)] == [1] * 4
    assert "comes from the data" in shared.stderr
    assert trained.json["converged"] is True
    assert asked.json["predictions"] == ["p", "q"] * 12
    assert (evaluated.json["converged"], evaluated.json["test_error"]) == (6, 0)


@pytest.mark.slow
def test_additive_classifies_iris(shared):
    arguments = "--label", "class", "--folds", 2, "--servers", 2, "--json"
    run = run_cli("bp", "evaluate", shared / "data/iris.csv", *arguments)
    assert run.json["test_error"] < 15
    assert run.json["cost"]["and_gates"] > 0
    assert LEAK not in run.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("share t.csv --label class --servers 1 --out new", "at least 2 servers"),
        ("share t.csv --label class --servers 2 --out .", "exists already"),
    ],
)
def test_a_refusal_changes_no_file(tmp_path, command, message):
    write_table(tmp_path / "t.csv")
    (tmp_path / "server2.share").write_text("precious")
    run = run_cli("bp", *command.split(), cwd=tmp_path)
    assert (run.status, message in run.stderr) == (2, True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["server2.share", "t.csv"]


@pytest.mark.slow
def test_when_a_server_is_killed_the_others_stop_and_the_training_can_go_on(tmp_path):
    paths = share(tmp_path / "shares")
    truth = np.hstack(opened(paths))
    options = f"--hidden 2 --stop-below 0 --max-epochs 50 --checkpoint {tmp_path} --json".split()
    commands = [
        ["bp", "train", *own, *peers, "--model", tmp_path / f"{q}.model", *options]
        for q, (own, peers) in enumerate(
            zip([[], *zip(paths)], make_parties(tmp_path, "xyz"), strict=True)
        )
    ]
    *others, victim = [start_cli(*command) for command in commands]
    while victim.poll() is None and not (tmp_path / "server2.checkpoint").exists():
        time.sleep(0.005)
    victim.kill()
    assert [finish(process, 60).status for process in (*others, victim)] == [3, 3, -9]
    assert not list(tmp_path.glob("*.model"))
    reports = [run.json for run in run_clis(*commands)]
    assert all(0 < report["resumed_from"] < report["steps"] == 1200 for report in reports)
    assert SHARE.load(paths[0]).stamp.count > 1
    np.testing.assert_allclose(np.hstack(opened(paths)), truth, atol=1e-9)


@pytest.mark.slow
def test_two_servers_alone_train_a_deep_network_and_give_probabilities(tmp_path):
    write_table(tmp_path / "t.csv")
    table = "t.csv --label class --ignore id"
    deep = "--no-dealer --hidden 6,4 --activation relu --max-epochs 12"
    _, trained, asked, _, clear, evaluated = (
        run_cli("bp", *command.split(), "--json", cwd=tmp_path).json
        for command in [
            f"share {table} --servers 2 --out shares",
            f"train shares --local --model model {deep} --holdout 0.25",
            "predict t.csv --local --model model --proba",
            "reveal model --out w.npz",
            "predict t.csv --model w.npz --proba",
            f"evaluate {table} --folds 2 {deep}",
        ]
    )
    assert ([*trained["parties"]], trained["holdout"]["rows"]) == (["server1", "server2"], 6)
    assert asked["parties"]["asker"]["cost"]["and_gates"] == 0  # it does not deal
    assert asked["columns"]["proba_q"] == pytest.approx(clear["columns"]["proba_q"], abs=0.01)
    assert (evaluated["servers"], evaluated["trainings"]) == (2, 2)
