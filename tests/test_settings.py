"""A setting is declared once, and spelled as its user gave it."""

import subprocess
import sys

import pytest

import gcmpc
from gcmpc.errors import InputError, Spelling, printable, spelled
from gcmpc.progress import notices
from tests.support import ROOT, run_cli


@pytest.mark.parametrize(
    ("text", "flag", "parameter"),
    [
        ("⟦max_depth⟧", "--max-depth", "`max_depth`"),
        ("⟦engine ot⟧", "--engine ot", "`engine='ot'`"),
        ("⟦header_line 0⟧", "--header-line 0", "`header_line=0`"),
        ("⟦decimal comma⟧", "--decimal comma", "`decimal=','`"),
        ("⟦id COLUMN⟧", "--id COLUMN", "`ids`"),
        ("⟦force⟧", "--force", "`force=True`"),
    ],
)
def test_both_spellings(monkeypatch, caplog, text, flag, parameter):
    assert InputError("bad", text).hint == flag
    monkeypatch.setattr(Spelling, "as_flags", False)
    notices.warning("%s", text)
    assert InputError(text).message == caplog.messages[0] == parameter


def test_users_text_is_never_taken_for_a_setting():
    assert "--" not in spelled(printable("⟦force⟧"))


def test_one_mistake_in_python_and_on_the_command_line(monkeypatch):
    monkeypatch.setattr(Spelling, "as_flags", False)
    with pytest.raises(InputError, match="`max_depth` cannot be 51"):
        gcmpc.TreeClassifier(None, max_depth=51).fit([[1], [2]], [0, 1])
    said = run_cli("tree", "train", "a.csv", "b.csv", "--local", "--max-depth", "51").stderr
    assert "--max-depth cannot be 51" in said


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import gcmpc.cli.app", "numpy sklearn gcmpc.net"),
        ("from gcmpc.table import read_table", "gcmpc.net ssl"),
        ("import gcmpc.bp.training, gcmpc.cli.demo", "sklearn"),
        (
            "from tests.tree.trees import *; import gcmpc.vertical.use.scoring;"
            "train(*TABLE_1, target='a & b')",
            "gcmpc.cluster sklearn",
        ),
    ],
)
def test_nothing_is_loaded_that_the_job_does_not_need(code, absent):
    script = f"{code}\nimport sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert "gcmpc" in loaded
    assert not set(absent.split()) & set(loaded)
