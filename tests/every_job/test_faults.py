"""Seeded faults at any step of each command, as real processes. GCMPC_FAULTS=12 tries more."""

import hashlib
import os
import random
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.every_job.faulty import Party
from tests.every_job.stage import OLD, arguments, parties_of
from tests.jobs import JOBS
from tests.support import make_parties

pytestmark = pytest.mark.slow

COMMANDS = [name for name, job in JOBS.items() if isinstance(job.parties[0], str)]
SEEDS = range(int(os.environ.get("GCMPC_FAULTS", 1)))

#: The exit statuses that a fault may give the party that it strikes.
FAULTS = {
    "kill": {-9},
    "fill": {0, 2},
    "interrupt": {130},
    "freeze": {-9},
    "cut": {0, 3},
    "terminate": {143},
}


def play(job, folder, victim=None, fault="none", step=0):
    """How each party ended."""
    processes, parties = {}, parties_of(job)
    try:
        for name, peers in zip(parties, make_parties(folder, list(parties)), strict=True):
            words = arguments(parties[name], name, peers)
            words.append(f"--timeout={3 if fault == 'freeze' else 300}")
            processes[name] = Party(fault if name == victim else "none", step, words, folder)
        # Well under the parties' time-out: only a freeze may make them wait for that.
        ended = {name: p.finish(45) for name, p in processes.items() if name != victim}
        if victim:
            if fault == "freeze":
                processes[victim].kill()
            ended[victim] = processes[victim].finish(45)
        return ended
    finally:
        for process in processes.values():
            process.kill()


def is_whole(data, clean):
    """A stored file names its own digest. A table has the lines of a run with no fault."""
    header, _, body = data.partition(b"\n")
    is_stored = header.endswith(hashlib.sha256(body).hexdigest().encode())
    return is_stored or (data != OLD and data.count(b"\n") == clean.count(b"\n") > 0)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("job", COMMANDS)
def test_a_fault_stops_everyone_and_loses_nothing(stage, tmp_path, job, seed):
    fault = list(FAULTS)[(COMMANDS.index(job) + seed) % len(FAULTS)]
    draw, parties = random.Random(f"{job} {seed}"), parties_of(job)
    inputs, clean = stage.inputs(job, 0), stage.usual(job)
    clean_folder, victim = clean.folder, draw.choice(list(parties))
    steps = clean.transfers[victim]
    # Files are written near the end, so half of the faults strike there.
    step = draw.randrange(draw.choice([0, max(steps - 12, 0)]), steps)
    folder = shutil.copytree(inputs, tmp_path / "job")

    ended = play(job, folder, victim, fault, step)

    story = f"{fault} of {victim} at step {step} of {steps} in {job}: {ended}"
    assert ended[victim].status in FAULTS[fault], story
    # A party that has every other's last confirmation is done, whatever happens to them then.
    # A cut spares the victim's other links, so it may come a round before that.
    confirming = steps - (3 if fault == "cut" else 2) * (len(parties) - 1)
    harmless = step > confirming or ended[victim].status == 0
    for party, ending in ended.items():
        if party != victim:
            assert ending.status == 3 or (harmless and ending.status == 0), story
        if ending.status == 0:
            assert ending.json["cost"], story
        elif party != victim:
            assert (ending.stdout, "Error:" in ending.stderr) == ("", True), story
            if JOBS[job].is_pooled and fault != "cut":
                assert re.search(rf"Error: .*\b{victim}\b(?! peer)", ending.stderr), story
    anyone_succeeded = any(ending.status == 0 for ending in ended.values())
    for path in filter(Path.is_file, inputs.rglob("*")):
        data = (folder / path.relative_to(inputs)).read_bytes()
        if path.suffix not in (".out", ".share"):
            assert data == path.read_bytes(), story
        elif data != OLD or anyone_succeeded:
            assert is_whole(data, (clean_folder / path.relative_to(inputs)).read_bytes()), story
    drafts = {p.name for p in folder.iterdir()} - {p.name for p in clean_folder.iterdir()}
    drafts |= {p.name for p in folder.rglob(".gcmpc-*")}
    assert not drafts or (fault in ("kill", "freeze") and sys.platform != "linux"), story
    if list(folder.glob("*/*.share")):  # a job may refresh shares, and they must still combine
        again = shutil.copytree(
            folder, tmp_path / "again", ignore=shutil.ignore_patterns("*.key", "*.card")
        )
        assert {ending.status for ending in play(job, again).values()} == {0}, story
