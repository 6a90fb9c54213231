"""No command replaces its own input; and what else every command gets from the driver."""

import json
import os
import shlex
import typing
from pathlib import Path

import pytest

from gcmpc.cli.app import app
from gcmpc.net.keys import Identity
from tests.support import free_port, run_cli, run_clis

PROGRAM = """from gcmpc import UInt
def add(c):
    c.output("z", c.input("x", UInt(8), owner="a") + c.input("y", UInt(8), owner="b"))
"""
TRAIN = "tree train a.csv b.csv --local --label a:y --engine ot --max-depth 1"
BOOST = "boost train a.csv b.csv --local --label a:y --trees 1 --max-depth 1"
BOOSTED = "--local --model a.boost --model b.boost"
HALVES = "--local --model a.model --model b.model"
PEERS = "--key a.key --peer b.card --timeout 1"


def run(command, folder, **options):
    return run_cli(*shlex.split(command), cwd=folder, **options)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "a.csv").write_text("u,y\n" + "".join(f"{i},{i % 2}\n" for i in range(12)))
    (folder / "b.csv").write_text("v\n" + "".join(f"{i % 2}\n" for i in range(12)))
    (folder / "p.py").write_text(PROGRAM)
    (folder / "x.json").write_text("1")
    Identity.generate("a", f"127.0.0.1:{free_port()}").save(folder / "a")
    Identity.generate("b").save(folder / "b")
    return folder


@pytest.fixture(scope="module")
def trained(folder):
    for command in [
        f"{TRAIN} --model a.model --model b.model",
        f"tree export {HALVES} --out tree.json",
        f"{BOOST} --model a.boost --model b.boost",
        "boost export --local --model a.boost --model b.boost --out boost.json",
        "bp schema a.csv --label y --out schema.toml",
        "bp share a.csv --schema schema.toml --servers 2 --out shares",
        "bp train shares/server1.share shares/server2.share --local --model net --max-epochs 1",
        "bp reveal net --out net/open.npz",
    ]:
        done = run(command, folder)
        assert done.status == 0, done.stderr
    return folder


def assert_refused(cases, folder):
    """Each case is a command, the input that its output {} is to be, and how the two are linked."""
    commands, before = [], {victim: (folder / victim).read_bytes() for _, victim, _ in cases}
    for number, (command, victim, link) in enumerate(cases):
        out = f"link{len(cases)}-{number}{Path(victim).suffix}" if link else f"./{victim}"
        if link:
            link(folder / victim, folder / out)
        commands.append(shlex.split(command.format(out)))
    for case, refused in zip(cases, run_clis(*commands, cwd=folder), strict=True):
        assert (refused.status, (folder / case[1]).read_bytes()) == (2, before[case[1]]), case
        assert "uses it for another file" in refused.stderr, (case, refused.stderr)
        assert "--force" not in refused.stderr, case


def test_by_any_path_or_link(folder):
    command = "circuit export p.py:add --force --out {}"
    assert_refused([(command, "p.py", link) for link in (None, os.symlink, os.link)], folder)


OVERWRITING = [
    (TRAIN + " --model new --model {} --force", "a.csv"),
    (TRAIN + " --model {} --model new", "b.csv"),
    (f"tree train a.csv {PEERS} --label y --force --model {{}}", "b.card"),
    (f"tree predict a.csv b.csv {HALVES} --out {{}}", "b.csv"),
    ("tree predict a.csv --model tree.json --force --out {}", "tree.json"),
    (f"tree export {HALVES} --force --out {{}}", "b.model"),
    (f"tree export {PEERS} --model a.model --force --out {{}}", "a.key"),
    ("match a.csv b.csv --local --id a:u --id b:v --out {}", "b.csv"),
    (f"match a.csv {PEERS} --id u --force --out {{}}", "b.card"),
    ("join a.csv b.csv --local --id a:u --id b:v --to b --out {}", "a.csv"),
    (BOOST + " --model new --model {} --force", "a.csv"),
    (f"boost predict a.csv b.csv {BOOSTED} --out {{}}", "b.csv"),
    ("boost predict a.csv --model boost.json --force --out {}", "boost.json"),
    (f"boost export {BOOSTED} --force --out {{}}", "b.boost"),
    ("bp schema a.csv --label y --force --out {}", "a.csv"),
    ("bp reveal net --force --out {}", "net/server2.model"),
    ("bp predict a.csv --model net/open.npz --force --out {}", "a.csv"),
    ("bp predict a.csv --local --model net --force --out {}", "net/server1.model"),
    ("bp predict a.csv --local --model net --schema schema.toml --out {}", "schema.toml"),
    (f"bp train shares/server1.share {PEERS} --force --model {{}}", "shares/server1.share"),
    ("circuit export p.py:add --out {}", "p.py"),
    ("run p.py:add --local --input x=@x.json --input y=1 --log {}", "x.json"),
    (f"ping {PEERS} --log {{}}", "a.key"),
]


@pytest.mark.slow
def test_no_command_replaces_its_input(trained):
    assert_refused([(*case, os.link) for case in OVERWRITING], trained)


@pytest.mark.slow
def test_no_picture_replaces_a_model(trained):
    link = trained / "picture.svg"
    link.symlink_to("a.boost")
    refused = run(f"boost score a.csv b.csv {BOOSTED} --plot {link}", trained)
    assert (refused.status, link.is_symlink()) == (2, True)
    assert "uses it for another file" in refused.stderr


@pytest.mark.slow
def test_a_file_that_is_only_near_the_inputs_may_be_replaced(trained):
    assert run("bp reveal net --out net/open.npz --force", trained).status == 0


def commands(group):
    yield from (command.callback for command in group.registered_commands)
    for below in group.registered_groups:
        yield from commands(below.typer_instance)


def test_every_command_declares_its_files_so_that_the_guard_sees_them():
    files = 0
    for command in commands(app):
        for name, hint in typing.get_type_hints(command, include_extras=True).items():
            kind, *notes = typing.get_args(hint) or [None]
            shown = "".join(getattr(note, "metavar", None) or "" for note in notes)
            if shown.startswith(("FILE", "DIR", "TABLE", "MODEL", "SHARE")):
                files += 1
                assert "Path" in str(kind) or name.startswith("tls_"), (command.__name__, name)
    assert files > 40


def test_a_closed_standard_output_is_refused_before_the_work(tmp_path):
    refused = run("keygen c", tmp_path, prefix=["sh", "-c", '"$@" >&-', "sh"])
    assert (refused.status, list(tmp_path.iterdir())) == (2, [])
    assert "standard output is closed" in refused.stderr


@pytest.mark.parametrize(("mode", "warned"), [(0o600, False), (0o640, True), (0o604, True)])
def test_a_key_that_others_can_read_draws_a_warning(mode, warned, tmp_path, caplog):
    key, _ = Identity.generate("c").save(tmp_path / "c")
    key.chmod(mode)
    Identity.load(key)
    assert ("chmod 600" in caplog.text) == warned


@pytest.mark.slow
def test_the_log_has_a_line_for_each_job_and_no_cell(folder):
    job = "run p.py:add --log jobs.log --input y=1 --local --input x="
    assert [run(job + x, folder).status for x in ("2", "secret")] == [0, 2]
    a = "tree train a.csv --key a.key --peer b.card --label secret --model m --log jobs.log"
    b = "tree train b.csv --key b.key --peer a.card --model n --log b.log"
    assert [done.status for done in run_clis(a.split(), b.split(), cwd=folder)] == [2, 3]
    text = (folder / "jobs.log").read_text() + (folder / "b.log").read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    found = [(line["command"], line["status"]) for line in lines]
    assert found == [("run", 0), ("run", 2), ("tree train", 2), ("tree train", 3)]
    assert lines[0]["and_gates"] > 0
    assert (lines[2]["failure"], list(lines[2]["peers"])) == ("table", ["b"])
    assert "secret" not in text
    assert "not a log" in run("ping --local --log a.csv", folder).stderr
