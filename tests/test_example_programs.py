"""Every file in circuits/, and the two-party programs in protocols/."""

import functools
import hmac
import math
import os
import runpy
import statistics
import subprocess
import sys

import numpy as np
import pytest

import gcmpc
from gcmpc.cli.app import app
from tests.support import ROOT, finish, make_parties, run_sessions

FILES = [
    pytest.param(path.stem, marks=[pytest.mark.slow] * (path.stem == "split_hmac"))
    for path in sorted((ROOT / "circuits").glob("*.py"))
]


def numbers(rng, shape=(), low=0, high=6):
    """From a small range, so that ties come up."""
    return rng.integers(low, high, shape)


def l2_case(rng):
    counts, a = numbers(rng, (8, 2, 2), high=30), numbers(rng, (8, 2, 2), high=2**16)
    scores = [sum(2 * min(child) for child in test) for test in counts.tolist()]
    return {"a": a, "b": (counts - a) % 2**16}, {"best": scores.index(min(scores))}


def auction_case(rng):
    bids = numbers(rng, 6).tolist()
    return {"a": bids[:3], "b": bids[3:]}, {
        "winner": bids.index(max(bids)),
        "price": sorted(bids)[-2],
    }


def score_case(rng):
    weights, record = numbers(rng, (2, 3), -99, 99) / 8
    score = weights @ record - 1.5
    return {"weights": weights, "bias": -1.5, "record": record}, {
        "score": score,
        "positive": score > 0,
    }


def survey_case(rng):
    pay, group = numbers(rng, 8, high=2**24), numbers(rng, 8, high=2)
    groups = [own if len(own) >= 5 else [0] for own in (pay[group == i] for i in (0, 1))]
    expected = {
        "mean": [np.mean(own) for own in groups],
        "deviation": [np.std(own) for own in groups],
        "quartiles": [np.percentile(own, [25, 50, 75]) for own in groups],
    }
    given = {"a.pay": pay[:4], "b.pay": pay[4:], "a.group": group[:4], "b.group": group[4:]}
    return given, {name: pytest.approx(np.array(x), abs=2**-15) for name, x in expected.items()}


def logistic_case(rng):
    weights, record = numbers(rng, (2, 3), -16, 16) / 8
    probability = pytest.approx(1 / (1 + math.exp(1.5 - weights @ record)), abs=2**-31)
    return {"weights": weights, "bias": -1.5, "record": record}, {"probability": probability}


@functools.cache
def distance(a, b):
    if not (a and b):
        return len(a + b)
    return min(
        distance(a[1:], b) + 1, distance(a, b[1:]) + 1, distance(a[1:], b[1:]) + (a[0] != b[0])
    )


def distance_case(rng):
    a, b = ("".join(rng.choice(list("acg"), rng.integers(13))) for _ in range(2))
    return {"a": a, "b": b}, {"distance": distance(a, b)}


def hmac_case(rng):
    a, b, message = (rng.bytes(32) for _ in range(3))
    key = bytes(x ^ y for x, y in zip(a, b, strict=True))
    return {"a": a, "b": b, "message": message}, {"tag": hmac.digest(key, message, "sha256")}


def two_inputs(names, shape, output, function, **bounds):
    def case(rng):
        values = numbers(rng, (2, *shape), **bounds).tolist()
        return dict(zip(names, values, strict=True)), {output: function(*values)}

    return case


CASES = {
    "argmin_l2": l2_case,
    "auction": auction_case,
    "edit_distance": distance_case,
    "logistic_score": logistic_case,
    "pay_survey": survey_case,
    "split_hmac": hmac_case,
    "hamming": two_inputs("ab", (), "distance", lambda a, b: (a ^ b).bit_count(), high=2**62),
    "linear_score": score_case,
    "median": two_inputs("ab", (4,), "median", lambda a, b: statistics.median(a + b), low=-9),
    "millionaires": two_inputs("ab", (), "a_is_richer", lambda a, b: a > b, high=3),
    "product_compare": two_inputs("uv", (2,), "greater", lambda u, v: u[0] * v[0] > u[1] * v[1]),
    "sum_compare": two_inputs("uv", (2,), "greater", lambda u, v: u[0] + v[0] > u[1] + v[1]),
}


@pytest.mark.parametrize("name", FILES)
def test_each_program_on_one_connection(name):
    circuit = gcmpc.build(runpy.run_path(ROOT / f"circuits/{name}.py")[name])
    cases = [CASES[name](np.random.default_rng(seed)) for seed in range(12)]

    def party(session):
        own = [key for key, port in circuit.inputs.items() if port.party == session.role]
        return [
            session.run(circuit, {key: given[key] for key in own}).outputs for given, _ in cases
        ]

    a, b = run_sessions(party, party)
    assert [x | y for x, y in zip(a, b, strict=True)] == [expected for _, expected in cases]


@pytest.mark.parametrize("name", FILES)
def test_each_header_says_who_learns_what_and_has_inputs_that_work(name, capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    header = runpy.run_path(f"circuits/{name}.py")["__doc__"]
    assert "learn" in header.splitlines()[0]
    arguments = header.partition("gcmpc run")[2].replace("\\", "").replace("--local", "").split()
    app(["circuit", "eval", *arguments], standalone_mode=False)
    assert " = " in capsys.readouterr().out


def start_demo(*arguments, cwd=None, name="sum_compare"):
    return subprocess.Popen(
        [sys.executable, ROOT / f"protocols/{name}.py", *arguments],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def test_the_socket_demo_alone():
    assert finish(start_demo()).stdout.count("learns greater = 1 (61 AND gates") == 2


@pytest.mark.slow
def test_the_auction_over_several_rounds():
    printed = finish(start_demo(name="auction_rounds")).stdout
    assert printed.count("the leaders ['a', 'b', 'b', 'b'] and the price 150") == 2


def test_the_socket_demo_in_two_terminals(tmp_path):
    make_parties(tmp_path)
    alice = start_demo("alice.key", "bob.card", "3", "9", cwd=tmp_path)
    bob = start_demo("bob.key", "alice.card", "8", "2", cwd=tmp_path)
    for party in [finish(alice), finish(bob)]:
        assert "learns greater = 0" in party.stdout
