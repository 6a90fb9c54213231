"""Seeded faults at any step of any command. GCMPC_FAULTS=200 gives the long form of this run."""

import functools
import hashlib
import os
import random
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.cli.faulty import Party
from tests.support import ROOT, make_parties, run_cli

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("GCMPC_FAULTS", 3)))
OLD = b"a file from an earlier run"

#: The exit statuses that a fault may give the party that it strikes.
FAULTS = {
    "kill": {-9},
    "fill": {0, 2},
    "interrupt": {130},
    "freeze": {-9},
    "cut": {0, 3},
    "terminate": {143},
}


class Job(NamedTuple):
    parties: dict[str, str]
    result: str  # the key of --json that must not depend on luck
    after: str | None = None  # the job whose files this one reads


def tree(command, a="", b=""):
    return {"a": f"tree {command.format('a')} {a}", "b": f"tree {command.format('b')} {b}"}


TRAIN = "train {0}.csv --id id --max-depth 2 --force --model {0}.out"
NETWORK = "bp train --hidden 2 --max-epochs 3"
JOBS = {
    "run": Job(
        {
            "a": "run sum_compare.py:sum_compare --input u=[3,9]",
            "b": "run sum_compare.py:sum_compare --input v=[10,2]",
        },
        "outputs",
    ),
    "tree-ot": Job(tree(f"{TRAIN} --engine ot", "--label class"), "nodes"),
    "bp-train": Job(
        {
            "a": f"{NETWORK} --force --model a.out",
            "b": f"{NETWORK} shares/server1.share --force --model b.out",
            "c": f"{NETWORK} shares/server2.share --force --model c.out",
        },
        "steps",
    ),
    "tree-predict": Job(
        tree("predict {0}.csv --id id --model {0}.model --force --out {0}.out"), "rows", "tree-ot"
    ),
    "tree-paillier": Job(tree(f"{TRAIN} --checkpoint saved", "--label class"), "nodes"),
    "tree-score": Job(tree("score {0}.csv --id id --model {0}.model"), "accuracy", "tree-ot"),
    "bp-predict": Job(
        {
            "a": "bp predict --model a.model",
            "b": "bp predict --model b.model",
            "c": "bp predict --model c.model",
            "d": "bp predict a.csv --schema schema.toml --force --out d.out",
        },
        "rows",
        "bp-train",
    ),
}


def play(job, folder, victim=None, fault="none", step=0):
    """How each party ended."""
    processes = {}
    try:
        for name, peers in zip(job.parties, make_parties(folder, list(job.parties)), strict=True):
            arguments = [*job.parties[name].split(), *peers, "--json"]
            arguments.append(f"--timeout={3 if fault == 'freeze' else 300}")
            processes[name] = Party(fault if name == victim else "none", step, arguments, folder)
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


@pytest.fixture(scope="module")
def rehearse(tmp_path_factory):
    """A job's input folder, and the folder and endings of a run with no fault."""

    @functools.cache
    def rehearse(name):
        job, inputs = JOBS[name], tmp_path_factory.mktemp(name)
        shutil.copy(ROOT / "circuits/sum_compare.py", inputs)
        a = [f"r{i},{i % 7},{'pq'[i % 7 > 3 and i % 3 > 0]}" for i in range(40)]
        (inputs / "a.csv").write_text("\n".join(["id,x,class", *a]))
        (inputs / "b.csv").write_text("\n".join(["id,y", *(f"r{i},{i % 3}" for i in range(40))]))
        if job.after:
            earlier = rehearse(job.after)[1]
            for path in earlier.glob("*.out"):
                shutil.copy(path, inputs / f"{path.stem}.model")
            for path in earlier.glob("*.toml"):
                shutil.copy(path, inputs)
        elif name == "bp-train":
            for command in (
                "schema a.csv --label class --ignore id --out schema.toml",
                "share a.csv --label class --servers 2 --schema schema.toml --out shares",
            ):
                assert run_cli("bp", *command.split(), cwd=inputs).status == 0
        for party, command in job.parties.items():
            if f"{party}.out" in command:
                (inputs / f"{party}.out").write_bytes(OLD)
        folder = shutil.copytree(inputs, inputs.with_name(f"{inputs.name}-clean"))
        return inputs, folder, play(job, folder)

    return rehearse


def is_whole(data, clean):
    header, _, body = data.partition(b"\n")
    return data == clean or header.endswith(hashlib.sha256(body).hexdigest().encode())


@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_stops_everyone_and_loses_nothing(rehearse, tmp_path, seed):
    name, fault = list(JOBS)[seed % len(JOBS)], list(FAULTS)[seed % len(FAULTS)]
    job, draw = JOBS[name], random.Random(seed)
    inputs, clean_folder, clean = rehearse(name)
    results = {party: ending.json[job.result] for party, ending in clean.items()}
    victim = draw.choice(list(job.parties))
    steps = int(clean[victim].stderr.rpartition("transfers:")[2])
    # Files are written near the end, so half of the faults strike there.
    step = draw.randrange(draw.choice([0, max(steps - 12, 0)]), steps)
    folder = shutil.copytree(inputs, tmp_path / "job")

    ended = play(job, folder, victim, fault, step)

    story = f"{fault} of {victim} at step {step} of {steps} in {name}: {ended}"
    assert ended[victim].status in FAULTS[fault], story
    # A party that has every other's last confirmation is done, whatever happens to them then.
    # A cut spares the victim's other links, so it may come a round before that.
    confirming = steps - (3 if fault == "cut" else 2) * (len(job.parties) - 1)
    harmless = step > confirming or ended[victim].status == 0
    for party, ending in ended.items():
        if party != victim:
            assert ending.status == 3 or (harmless and ending.status == 0), story
        if ending.status == 0:
            assert ending.json[job.result] == results[party], story
        elif party != victim:
            assert (ending.stdout, "Error:" in ending.stderr) == ("", True), story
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
    if name == "bp-train":  # training refreshes the shares in place, and they must still combine
        again = shutil.copytree(
            folder, tmp_path / "again", ignore=shutil.ignore_patterns("*.key", "*.card")
        )
        assert {p: e.json[job.result] for p, e in play(job, again).items()} == results, story
