import os
import signal
import subprocess
import sys

import pytest

import gcmpc
from gcmpc.progress import notices
from gcmpc.session import launcher
from gcmpc.session.local import launch
from tests.support import ROOT, assert_ends


def test_each_party_is_a_process_of_its_own_on_sealed_links(caplog):
    def party(session):
        notices.warning("said by all")
        session.progress(session.name, 1.0)
        session.confirm()
        sockets = {type(channel._link._socket).__name__ for channel in session.channels.values()}
        return os.getpid(), session.role, list(session.channels), sockets

    shown = []
    results = gcmpc.run_local(party, party, party, names="zxy", progress=lambda *p: shown.append(p))
    pids, roles, peers, sockets = zip(*results, strict=True)
    assert len({os.getpid(), *pids}) == 4
    assert (roles, peers[0], sockets[0]) == (("a", "b", "c"), ["x", "y"], {"SealedSocket"})
    assert (shown, caplog.messages) == ([("z", 1.0)], ["said by all"])
    for pid in pids:
        assert_ends(pid)


def test_the_error_is_that_of_the_party_at_fault():
    def refuse(session):
        raise gcmpc.InputError("no such column", "Look again.")

    with pytest.raises(gcmpc.InputError, match=r"party b: no such column\nHint: Look again\."):
        gcmpc.run_local(lambda session: session.confirm(), refuse)


@pytest.mark.parametrize(
    ("fault", "cause"), [(signal.SIGKILL, "died"), (signal.SIGSTOP, "is frozen")]
)
@pytest.mark.slow
def test_a_party_that_is_lost_before_the_meeting_is_named(monkeypatch, fault, cause):
    monkeypatch.setattr(launcher, "_START_SECONDS", 6)
    monkeypatch.setattr(launcher, "_EXIT_SECONDS", 1)
    preparations = {"a": lambda: (print, "a"), "b": lambda: os.kill(os.getpid(), fault)}
    with pytest.raises(gcmpc.PeerError, match=f"party b: its process {cause}"):
        launch(preparations, timeout=1)


def test_a_script_needs_no_main_guard_and_its_children_die_with_it(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, time, gcmpc\n"
        "def party(session):\n"
        "    os.write(1, b'%d\\n' % os.getpid())\n"
        "    time.sleep(200)\n"
        "gcmpc.run_local(party, party)\n"
    )
    env = {**os.environ, "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=env) as parent:
        children = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
    for pid in children:
        assert_ends(pid)
    assert list(tmp_path.iterdir()) == [script]
