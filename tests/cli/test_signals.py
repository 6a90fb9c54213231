"""Faults that strike a party in the midst of a job, whatever the other is doing."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support import ROOT, assert_ends, finish, make_parties

pytestmark = pytest.mark.slow

PROGRAM = """
import os, time
import numpy as np
from gcmpc import stored
from gcmpc.cli import main
from gcmpc.cli.app import app, as_command
from gcmpc.cli.driver import drive
from gcmpc.cli.options import Peers

def endless(activity: str, peers: Peers):
    def job(session):
        with stored.writing(f"{session.name}.out", secret=True, replace=False):
            session.confirm()
            os.write(1, b"%d\\n" % os.getpid())
            block = np.zeros(1 << 21, np.uint8)
            while True:
                time.sleep(0.05)
                if activity == "streaming":
                    session.channel.exchange_array(block)

    drive(peers, lambda seat: job, str)

app.command()(as_command(endless, "endless"))
main()
"""


@pytest.fixture
def start(tmp_path):
    processes = []

    def start(*arguments):
        command = [sys.executable, "-c", PROGRAM, "endless", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        env = {**os.environ, "PYTHONPATH": str(ROOT), "GCMPC_TRACEBACK": "1"}
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=env, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def files_left(folder):
    return [path.name for path in folder.iterdir() if path.suffix not in (".key", ".card")]


@pytest.mark.parametrize(
    ("activity", "fault", "cause"),
    [
        ("computing", signal.SIGINT, "alice gave up: it was interrupted"),
        ("streaming", signal.SIGTERM, "alice"),
        ("computing", signal.SIGKILL, "lost the connection to alice"),
        ("streaming", signal.SIGKILL, "lost the connection to alice"),
        ("computing", signal.SIGSTOP, "alice has been silent for 3 s"),
        ("streaming", signal.SIGSTOP, "alice has been silent for 3 s"),
    ],
)
def test_the_other_party_stops_and_says_why(tmp_path, start, activity, fault, cause):
    alice_peers, bob_peers = make_parties(tmp_path)
    alice = start(activity, *alice_peers)
    if fault == signal.SIGSTOP:
        assert "waiting for bob" in alice.stderr.readline()
        bob_peers.append("--timeout=3")
    bob = start(activity, *bob_peers)
    assert alice.stdout.readline()
    assert bob.stdout.readline()
    alice.send_signal(fault)
    survivor = finish(bob, 40)
    assert (survivor.status, cause in survivor.stderr) == (3, True), survivor.stderr
    if fault == signal.SIGSTOP:
        alice.send_signal(signal.SIGCONT)
    own_status = {signal.SIGKILL: -fault, signal.SIGSTOP: 3}.get(fault, 128 + fault)
    assert finish(alice, 40).status == own_status
    assert not list(tmp_path.glob("*.out"))
    assert not files_left(tmp_path) or (fault == signal.SIGKILL and sys.platform != "linux")


@pytest.mark.parametrize("victim", ["launcher", "party"])
def test_a_local_run_leaves_no_process_and_no_file(tmp_path, start, victim):
    launcher = start("computing", "--local")
    parties = [int(launcher.stdout.readline()) for _ in range(2)]
    os.kill(launcher.pid if victim == "launcher" else parties[0], signal.SIGINT)
    assert finish(launcher, 40).status == (130 if victim == "launcher" else 3)
    for pid in parties:
        assert_ends(pid)
    assert files_left(tmp_path) == []
