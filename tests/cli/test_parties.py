"""What every command shares, tried on `keygen` and `ping`."""

import os
import socket
import subprocess
import sys
from functools import partial
from typing import get_args

import pytest

from gcmpc.cli import driver, terminal
from gcmpc.cli.options import Peers, Seat
from gcmpc.errors import InputError, PeerError
from gcmpc.net.keys import Card
from tests.support import ROOT, free_port, make_parties, run_cli, run_clis, run_sessions

FIGURES = {"and_gates", "bytes_sent", "bytes_received", "rounds", "seconds"}


def test_keygen_and_ping_as_a_new_user(tmp_path):
    address = f"localhost:{free_port()}"
    made = run_clis(["keygen", "alice"], ["keygen", "bob", "--address", address], cwd=tmp_path)
    assert (tmp_path / "alice.key").stat().st_mode & 0o777 == 0o600
    alice, bob = run_clis(
        ["ping", "--key", "alice.key", "--peer", "bob.card", "--json"],
        ["ping", "--key", "bob.key", "--peer", "alice.card"],
        cwd=tmp_path,
    )
    (peer,) = alice.json["peers"]
    assert peer["fingerprint"] in made[1].stdout
    assert alice.json["fingerprint"] in bob.stdout
    assert min(peer["round_trip_ms"], peer["send_mbit_per_s"]) > 0
    cost = alice.json["cost"]
    assert (set(cost), set(cost["phases"]["delay"])) == (FIGURES | {"phases"}, FIGURES)


def test_a_key_is_replaced_only_by_force(tmp_path):
    (tmp_path / "alice.key").write_text("precious")
    refused = run_cli("keygen", "alice", cwd=tmp_path)
    assert (refused.status, "--force" in refused.stderr) == (2, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    made = run_cli("keygen", tmp_path / "alice", "--force", "--json").json
    assert Card.load(made["card"]).fingerprint == made["fingerprint"]


@pytest.mark.slow
def test_three_parties_ping(tmp_path):
    parties = make_parties(tmp_path, ["s0", "s1", "s2"])
    results = run_clis(*(["ping", "--json", *peers] for peers in parties))
    assert [[peer["name"] for peer in r.json["peers"]] for r in results] == [
        ["s1", "s2"],
        ["s0", "s2"],
        ["s0", "s1"],
    ]


def test_local_gives_both_results_and_the_cost_of_a():
    result = run_cli("ping", "--local", "--json").json
    assert [party["role"] for party in result["parties"].values()] == ["a", "b"]
    assert result["cost"] == result["parties"]["a"]["cost"]


@pytest.mark.parametrize(
    ("culprit", "mistake"), [(0, "--role=c"), (1, "--timeout=0"), (1, "--listen=nowhere")]
)
def test_a_bad_option_stops_both(tmp_path, culprit, mistake):
    commands = [["ping", *peers] for peers in make_parties(tmp_path)]
    commands[culprit].append(mistake)
    results = run_clis(*commands)
    assert (results[culprit].status, results[1 - culprit].status) == (2, 3)
    assert "Hint:" in results[culprit].stderr
    assert "gave up: its own input is bad" in results[1 - culprit].stderr


@pytest.mark.slow
def test_an_absent_peer_gives_3_and_a_port_in_use_2(tmp_path):
    alice, bob = make_parties(tmp_path)
    absent = run_cli("ping", *bob, "--timeout=1")
    assert (absent.status, "waited 1 s in vain for alice" in absent.stderr) == (3, True)
    with socket.create_server(Card.load(tmp_path / "alice.card").address):
        busy = run_cli("ping", *alice)
    assert (busy.status, "the port is in use" in busy.stderr) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "--key is missing"),
        (["--key=gone.key", "--peer=x"], "cannot read gone.key"),
        (["--local", "--key=x"], "takes no --key"),
    ],
)
def test_bad_peers_options(arguments, cause):
    result = run_cli("ping", *arguments)
    assert (result.status, result.stdout, cause in result.stderr) == (2, "", True)


def test_output_that_cannot_be_written(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    closed = run_cli("keygen", "a", cwd=tmp_path, stdout=writer)
    os.close(writer)
    assert (closed.status, closed.stderr) == (141, "")
    if os.path.exists("/dev/full"):
        with open("/dev/full", "w") as full:
            result = run_cli("keygen", "b", cwd=tmp_path, stdout=full)
        assert (result.status, "No space left" in result.stderr) == (2, True)


def test_help_imports_nothing_heavy():
    code = "import sys, gcmpc.cli.app; print({'numpy', 'cryptography', 'duckdb'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "set()\n"


def test_version_names_the_back_end():
    from gcmpc.kernel import backend_name

    assert backend_name() in run_cli("--version").stdout


def test_the_garbling_option_offers_the_engine_s_schemes():
    from gcmpc.yao import DEFAULT_SCHEME, SCHEMES

    offered = get_args(get_args(Peers.__annotations__["garbling"])[0])
    assert (offered, offered[0]) == (SCHEMES, DEFAULT_SCHEME)


def test_no_party_reports_success_while_another_can_still_fail():
    succeed, fail = (partial(driver._complete, job) for job in (lambda _: {}, lambda _: 1 / 0))
    assert isinstance(run_sessions(succeed, fail, errors=True)[0], PeerError)


def test_a_seat_picks_its_own_values():
    b = Seat("b", "ab", True, "b")
    assert b.own("--model", ["a.model", "b.model"]) == "b.model"
    assert b.mine(["a:x", "b:y", "id", "c:z"]) == ["y", "id", "c:z"]
    with pytest.raises(InputError, match="--model is given 1 time\n"):
        b.own("--model", ["one"])
    assert Seat("b", "ab", False, None).mine(["a:x"]) == ["a:x"]


def test_progress_off_a_terminal_is_sparse_and_tells_the_time_left(monkeypatch, capsys):
    display, clock = terminal.ProgressDisplay(), [0]
    monkeypatch.setattr(terminal.time, "monotonic", lambda: clock[0])
    for clock[0] in range(31):
        display("level\x1b", clock[0] / 30)
    monkeypatch.undo()
    assert capsys.readouterr().err.splitlines() == [
        "level\\x1b: 33%, about 20 s left",
        "level\\x1b: 67%, about 10 s left",
    ]


def test_memory_errors_and_bugs_end_in_a_message(capsys, monkeypatch):
    monkeypatch.delenv("GCMPC_TRACEBACK", raising=False)
    assert (terminal.report(MemoryError()), terminal.report(KeyError("x"))) == (2, 1)
    said = capsys.readouterr().err
    assert ("out of memory" in said, "Traceback" in said) == (True, False)
