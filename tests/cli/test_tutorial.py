import re
import shlex

from tests.support import ROOT, free_port, run_clis


def test_the_tutorial_does_what_it_says(tmp_path):
    text = (ROOT / "docs/guide/tutorial.md").read_text().replace("7701", str(free_port()))
    blocks = re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL)
    (tmp_path / "deal.py").write_text(dict(blocks)["python"])
    (tmp_path / "prices.csv").write_text(dict(blocks)["csv"])
    sessions = [block for kind, block in blocks if kind == "console"]
    assert len(sessions) == 5
    for block in sessions:
        prompt = re.compile(r"^\w*\$ gcmpc (.*)\n", re.MULTILINE)
        for party in run_clis(*map(shlex.split, prompt.findall(block)), cwd=tmp_path):
            assert party.status == 0, party.stderr
            if "keygen" not in block:
                assert party.stdout == prompt.sub("", block)
