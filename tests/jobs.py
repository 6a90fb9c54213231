"""The one list of jobs. Every test in `tests/every_job` runs on each, so a new job needs a line.

A party is a command line, in which `{0}` is its name: a, b, c and so on. Its table is `{0}.csv`,
and it writes `{0}.out`. A job that comes `after` another finds those files as `{0}.model`. A job
that is no command has functions of a session as its parties.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

import gcmpc
from gcmpc.boost.model import MODEL_FILE
from gcmpc.service.directory import Entries, Sealed
from gcmpc.service.protocol import ClientEnd, PartnerEnd
from gcmpc.service.served import Served
from gcmpc.sharing import Party, sigmoid
from gcmpc.table import read_table
from gcmpc.table.identifiers import Key


class Job(NamedTuple):
    parties: list
    after: str | None = None
    #: Commands that one party runs beforehand, alone.
    before: tuple[str, ...] = ()
    #: The tables' rows, and their rows in the test of pads, which needs several blocks of them.
    rows: tuple[int, int] = 1200, 11_000
    #: How many of a party's last arrays are shares that it has stored, which the result gives away.
    opens_stored: int = 0
    #: Whether all that `reveal` opens is a result, which with one's own share gives the other.
    reveals_results: bool = False
    is_private: bool = True
    #: Whether a party's data is safe even if all the others pool what they saw.
    is_pooled: bool = False


def pair(command, a="", b="", **options):
    return Job([f"{command} {a}", f"{command} {b}"], **options)


def trio(command, a="", b="", c="", **options):
    return Job([f"{command} {own}" for own in (a, b, c)], is_pooled=True, **options)


def serving(session):
    """Two batches of requests. The command's own turns depend on the clock."""
    served = Served(MODEL_FILE.load(f"{session.name}.model"), "a", Key(("id",)))
    if session.name == "a":
        end, answers = (
            ClientEnd(session, served),
            np.zeros((len(served.model.splits), 9), bool),
        )
        names = [line.split(",")[0] for line in Path("a.csv").read_text().split()[1:10]]
        return [end.ask(names, answers) for _ in range(2)]
    served.allow_drift = True
    tables = [Sealed(Entries(served, read_table("b.csv")))]
    end = PartnerEnd(session, served, lambda: tables and tables.pop(), lambda n: (n, 0))
    return [end.turn() for _ in range(3)]


def own_numbers(session):
    return np.loadtxt(f"{'ab'[session.name != 'a']}.csv", int, delimiter=",", skiprows=1, usecols=1)


def scalar_product(session):
    return gcmpc.scalar_product(session, own_numbers(session).tolist(), bits=8)


def on_shares(session):
    party, own = Party(session, dealer="c" if "c" in session.names else None), own_numbers(session)
    x, y = (party.input(own if session.name == n else None, owner=n, shape=own.shape) for n in "ab")
    return party.reveal(sigmoid(x * y - 1), to="a")


MODEL, OUT = "--force --model {0}.out", "--force --out {0}.out"
TRAIN, LABEL = f"train {{0}}.csv --id id --max-depth 2 {MODEL}", "--label class"
USE = "{0}.csv --id id --model {0}.model --allow-drift"
BOOST = f"boost {TRAIN} --trees 2 --rate 0.1"
CARD = f"scorecard train {{0}}.csv --id id --steps 1 {MODEL}"
THIN, SMALL, SOME = "--plan-for 100:40", "--allow-small --plan-for 1000:10", {"rows": (240, 1200)}
FEW, OPENS = {"rows": (40, 40)}, {"opens_stored": 1}
JOIN = f"join {{0}}.csv --id id {OUT}", "--by x"
RUN = "run program.py:program", "--input u=@a.csv:x", "--input v=@b.csv:y"
NETWORK = f"bp train --hidden 2 --max-epochs 2 {MODEL}"
SERVERS = [NETWORK, f"{NETWORK} shares/server1.share", f"{NETWORK} shares/server2.share"]
SCHEMA = "bp schema a.csv --label class --ignore id --out schema.toml"
SHARE = "bp share a.csv --schema schema.toml --servers 2 --out shares"
ANSWER, ASK = "bp predict --model {0}.model", f"bp predict a.csv --schema schema.toml {OUT}"

JOBS = {
    "run": pair(*RUN, **FEW),
    "run malicious": pair(f"{RUN[0]} --malicious", *RUN[1:], **FEW),
    "scalar product": Job([scalar_product] * 2, rows=(8, 8)),
    "shares": Job([on_shares] * 2, **FEW),
    "shares dealt": Job([on_shares] * 3, **FEW),
    "match": pair(f"match {{0}}.csv --id id {OUT}"),
    "join": pair(*JOIN, "--sum y --sum z --bound y=0..1 --bound z=0..1"),
    "join exact": pair(f"{JOIN[0]} --exact", JOIN[1], "--sum y --sum z"),
    "query": pair(f"query {{0}}.csv --sql @query.sql --max-rows-per-id 1 {OUT}"),
    "tree train": pair(f"tree {TRAIN} --engine ot --checkpoint {{0}}.saved", LABEL),
    "tree paillier": pair(f"tree {TRAIN} --engine paillier --allow-small", LABEL, **FEW),
    "tree predict": pair(f"tree predict {USE} --proba {OUT}", after="tree train"),
    "tree score": pair(f"tree score {USE}", after="tree train"),
    "tree export": pair(f"tree export --model {{0}}.model {OUT}", after="tree train", **OPENS),
    "boost train": pair(f"{BOOST} --checkpoint {{0}}.saved", LABEL),
    "boost hidden": pair(f"{BOOST} --hide-matches --exact", LABEL),
    "boost open": pair(f"{BOOST} --open-splits", LABEL),
    "boost thin link": pair(f"{BOOST} {THIN}", LABEL),
    "boost predict": pair(f"boost predict {USE} {OUT}", after="boost train"),
    "boost explain": pair(f"boost predict {USE} --explain {OUT}", after="boost train", **OPENS),
    "boost score": pair(f"boost score {USE}", after="boost train", rows=(240, 240)),
    "boost export": pair(
        f"boost export --model {{0}}.model {OUT}", after="boost train", opens_stored=4
    ),
    "scorecard train": pair(CARD, LABEL, reveals_results=True),
    "scorecard predict": pair(f"scorecard predict {USE} --proba {OUT}", after="scorecard train"),
    "serve": Job([serving] * 2, after="boost train"),
    "bp train": Job(SERVERS, before=(SCHEMA, SHARE), **FEW),
    "bp predict": Job([ANSWER] * 3 + [ASK], after="bp train", **FEW),
    "bp paper": Job(SERVERS, before=(SCHEMA, f"{SHARE} --scheme paper"), is_private=False, **FEW),
    "bp vertical": pair(f"{NETWORK} {{0}}.csv --id id", LABEL, **FEW),
    "three run": trio(f"run program.py:deep {THIN}", *RUN[1:], "--input w=@c.csv:w", **FEW),
    "three match": trio(f"match {{0}}.csv --id id {OUT}"),
    "three boost": trio(f"{BOOST} --trees 1 {SMALL} --checkpoint {{0}}.saved", LABEL, **SOME),
    "three predict": trio(f"boost predict {USE} {OUT}", after="three boost", **SOME),
    "three scorecard": trio(f"{CARD} {SMALL}", f"{LABEL} --ignore x", "--ignore z", **SOME),
    "bp infer": Job(["bp infer --model line.onnx", "bp infer b.csv --id id"], **FEW),
}

#: For scikit-learn's checks, with settings that make them quick.
ESTIMATORS = {
    "TreeClassifier": {"engine": "ot", "max_depth": 1},
    "BoostClassifier": {"trees": 1, "max_depth": 1},
    "BoostRegressor": {"trees": 1, "max_depth": 1},
    "ScorecardClassifier": {"steps": 1, "bins": 2},
    "NetworkClassifier": {"servers": 2, "hidden": 2, "max_epochs": 1},
}

PROGRAM = """
from gcmpc import UInt
def program(c):
    u, v = c.input("u", UInt(8), "a", 40), c.input("v", UInt(8), "b", 40)
    c.output("greater", (u * v).sum() > 99)
def deep(c):
    u, v, w = (c.input(name, UInt(8), role, 40) for name, role in zip("uvw", "abc"))
    c.output("greater", (u * v).sum() // (w.sum() + 1) > 99)
"""


def write_inputs(folder, rows, data):
    """`data` is "zero", or the seed of tables that differ in all but what a job makes public.

    Seven rows in eight are common. The class depends on x first, and then on y.
    """
    random, place = np.random.default_rng(0 if data == "zero" else data), np.arange(rows)
    x, y, z = place % 2, place // 2 % 2, random.integers(2, size=rows)
    is_common = place < rows - rows // 8
    label = place // 4 % 5 < 2 * x + y + 1
    if data == "zero":  # but for a few rows, without which no job would start
        x, y, z, label = (np.where(place < min(40, rows // 2), own, 0) for own in (x, y, z, label))
    names = random.permutation(2 * rows)
    ids = names[:rows], np.where(is_common, names[:rows], names[rows:])
    ids += (np.where(random.integers(2, size=rows), *ids),)  # c has some more of each of those
    columns = {"x": x, "class": np.where(label, "yes", "no")}, {"y": y, "z": z}, {"w": x ^ z}
    for party, own, cells in zip("abc", ids, columns, strict=True):
        lines = [",".join(map(str, row)) for row in zip(own + 10**6, *cells.values(), strict=True)]
        text = "\n".join([",".join(["id", *cells]), *random.permutation(lines)])
        (folder / f"{party}.csv").write_text(text)
    (folder / "query.sql").write_text("SELECT COUNT(*) FROM a JOIN b ON a.id = b.id AND a.x < b.y")
    (folder / "program.py").write_text(PROGRAM)
    _write_onnx(folder / "line.onnx", random.random((2, 3)) * (data != "zero"))


def _write_onnx(path, weights):
    from onnx import TensorProto, helper, numpy_helper, save

    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])]
        for name, width in zip("xy", weights.shape, strict=True)
    ]
    nodes = [helper.make_node("MatMul", ["x", "w"], ["y"])]
    constants = [numpy_helper.from_array(weights.astype(np.float32), "w")]
    save(helper.make_model(helper.make_graph(nodes, "line", *ends, constants)), path)
