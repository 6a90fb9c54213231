"""A program that was written against a release keeps working."""

import json
from pathlib import Path

import pytest
import typer.main

from gcmpc.cli.app import app
from tests.released.surface import flags, parameters, resolve

RELEASES = {
    path.stem: json.loads(path.read_text()) for path in Path(__file__).parent.glob("*.json")
}


@pytest.mark.parametrize("release", RELEASES)
def test_every_flag_is_still_taken(release):
    today = flags(typer.main.get_command(app))
    for command, released in RELEASES[release]["commands"].items():
        assert set(released.split()) <= set(today[command]), command


@pytest.mark.parametrize("release", RELEASES)
def test_every_name_still_takes_its_parameters(release):
    for path, released in RELEASES[release]["names"].items():
        today = parameters(resolve(path))
        if ".NetworkClassifier." in path:  # its rows are X, and it takes x too
            today = ["x" if name == "X" else name for name in today]
        names = [name.strip("*=") for name in today]
        for place, old in enumerate(released.split()):
            assert old.strip("*=") in names, (path, old)
            new = today[names.index(old.strip("*="))]
            assert new.endswith("=") or not old.endswith("="), (path, old)
            assert old.startswith("*") or (today[place] == new and new[0] != "*"), (path, old)
        known = {name.strip("*=") for name in released.split()}
        assert all(name.endswith("=") or name.strip("*") in known for name in today), path
