"""Changes that keep results right and break privacy. Each must fail a test.

A file in `breaks/` lists those of one area. Each entry is applied to a copy of the project:

    [[break]]
    what = "Every run draws the same primes"
    file = "gcmpc/paillier/keys.py"
    old = "text that stands once in the file"
    new = "what takes its place"
    caught_by = "tests/paillier/test_keys.py::test_name"
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.support import ROOT

BREAKS = [
    pytest.param(change, id=f"{path.stem}: {change['what']}")
    for path in sorted(Path(__file__).parent.glob("breaks/*.toml"))
    for change in tomllib.loads(path.read_text())["break"]
]


@pytest.mark.parametrize("change", BREAKS)
def test_the_change_still_applies(change):
    assert (ROOT / change["file"]).read_text().count(change["old"]) == 1
    file, _, test = change["caught_by"].partition("::")
    assert f"def {test.partition('[')[0]}(" in (ROOT / file).read_text()


@pytest.mark.privacy
@pytest.mark.parametrize("change", BREAKS)
def test_the_change_fails_a_test(change, tmp_path):
    for folder in ("gcmpc", "tests", "circuits"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    changed = tmp_path / change["file"]
    changed.write_text(changed.read_text().replace(change["old"], change["new"]))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-xq", "--tb=line", change["caught_by"]],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert " 1 failed" in f" {done.stdout.splitlines()[-1]}", done.stdout
    # A change that merely crashes shows nothing.
    assert not any(f" {kind}Error" in done.stdout for kind in ("Name", "Syntax", "Import"))
