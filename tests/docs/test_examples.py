"""Runs every example in the manual. A page's blocks run in order, in one empty folder.

| Block | What happens |
|---|---|
| Any with `title="NAME"` | It is saved as that file |
| `python` | It is run, after the page's earlier `python` blocks that have no title |
| `sh` | It is run by `bash -e`, with this gcmpc on the path |
| `console` | `$ COMMAND` lines run in turn, and `NAME$ COMMAND` lines at once |
| `output`, and the rest of a `console` | Each line must be printed. `…` stands for any text |
| `text`, `json`, `toml`, `csv`, `ini` | Nothing: these are not examples |

`<!-- sh: COMMANDS -->` is an `sh` block that readers do not see. In it `$REPO` is the checkout, and
`$SHARED` the public data. A page with `<!-- run by: FILE -->` is left to that test.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, finish, free_port

PAGES = sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs").rglob("*.md"))
BLOCK = re.compile(r'^```(\w*)(?: title="(.+?)")?\n(.*?)^```$|<!-- (sh):(.*?)-->', re.S | re.M)
PROMPT = re.compile(r"^(\w*)\$ ((?:.*\\\n)*.*)\n", re.M)
RUN, SHOWN = {"python", "sh", "console", "output"}, {"text", "json", "toml", "csv", "ini"}


def blocks(text):
    return [(a or d, title, c or e) for a, title, c, d, e in BLOCK.findall(text)]


def assert_printed(expected, printed):
    for line in filter(None, map(str.strip, expected.splitlines())):
        pattern = ".*".join(map(re.escape, line.split("…")))
        assert re.search(rf"^\s*{pattern}\s*$", printed, re.M), f"{line!r} is not in:\n{printed}"


class Reader:
    def __init__(self, folder, shared):
        self.folder, self.script, self.printed = folder, "", ""
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        extra = {"PATH": path, "PYTHONPATH": ROOT, "REPO": ROOT, "SHARED": shared}
        self.env = os.environ | {name: str(value) for name, value in extra.items()}

    def run(self, *commands):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started = [subprocess.Popen(c, cwd=self.folder, env=self.env, **pipes) for c in commands]
        try:
            ended = [finish(process) for process in started]
        finally:
            for process in started:
                process.kill()
        assert not any(each.status for each in ended), (commands, [e.stderr for e in ended])
        return "".join(each.stdout + each.stderr for each in ended)

    def follow(self, kind, title, body):
        if title:
            (self.folder / title).write_text(body)
        if kind == "python":
            script = body if title else self.script + body
            self.script = self.script if title else script
            self.printed = self.run([sys.executable, "-c", script])
        elif kind == "sh" and not title:
            self.printed = self.run(["bash", "-ec", body])
        elif kind == "console":
            lines = [(name, ["bash", "-ec", line]) for name, line in PROMPT.findall(body)]
            assert lines
            self.printed = "".join(self.run(line) for name, line in lines if not name)
            self.printed += self.run(*(line for name, line in lines if name))
            assert_printed(PROMPT.sub("", body), self.printed)
        elif kind == "output":
            assert_printed(body, self.printed)


@pytest.mark.parametrize("page", PAGES)
def test_every_block_says_what_it_is(page):
    assert {kind for kind, _, _ in blocks((ROOT / page).read_text())} <= RUN | SHOWN


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_the_examples_do_what_the_page_says(page, tmp_path, request):
    text = (ROOT / page).read_text()
    if other := re.search(r"<!-- run by: (\S+) -->", text):
        assert page in (ROOT / other[1]).read_text()
        return
    for port in set(re.findall(r"(?<=127\.0\.0\.1:)\d{4}\b", text)):
        text = re.sub(rf"(?<=[: ]){port}\b", str(free_port()), text)
    reader = Reader(tmp_path, request.getfixturevalue("shared") if "$SHARED" in text else "")
    for block in blocks(text):
        reader.follow(*block)
