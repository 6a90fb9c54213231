"""`gcmpc run` between real processes."""

import json
import random

import numpy as np
import pytest

from gcmpc import GcmpcError, PeerError
from gcmpc.cli.programs.commands import ProgramArguments
from gcmpc.cli.programs.lengths import ListLengths, circuit_with_peer
from gcmpc.session import Session
from tests.support import ROOT, make_parties, mutations, run_cli, run_clis, run_pair

SCORE = ROOT / "circuits/linear_score.py"
SUM_COMPARE = ROOT / "circuits/sum_compare.py"
AND = "1 3\n2 1 1\n1 1\n2 1 0 1 2 AND\n"


@pytest.fixture
def both(tmp_path):
    alice, bob = make_parties(tmp_path)
    return lambda a, b: run_clis(["run", *a, *alice, "--json"], ["run", *b, *bob, "--json"])


def test_each_sees_only_its_own_outputs_and_one_role_option_is_enough(both):
    model = ["--input=weights=[0.5,-1.25,2]", "--input=bias=-0.75", "--role=a", "--set=bits=32"]
    alice, bob = both([SCORE, "--input=record=[3,1.5,0.25]"], [SCORE, *model])
    assert alice.json["outputs"] == {"score": -0.625}
    assert bob.json["outputs"] == {"positive": 0}
    assert alice.json["cost"]["and_gates"] == bob.json["cost"]["and_gates"] > 3000


def test_local_prints_both_parties_outputs():
    inputs = "--input=weights=[1,1,1]", "--input=bias=0", "--input=record=[1,2,0.5]"
    result = run_cli("run", SCORE, "--local", *inputs, "--json").json
    assert result["outputs"] == {"score": 3.5, "positive": 1}
    assert result["parties"]["a"]["outputs"] == {"positive": 1}


def test_different_settings_stop_both(both):
    alice, bob = both(
        [SUM_COMPARE, "--input=u=[1,2]"], [SUM_COMPARE, "--input=v=[1,2]", "--set=bits=32"]
    )
    assert (alice.status, bob.status) == (3, 3)
    assert "--set bits is 20 here and 32 at bob" in alice.stderr
    assert "--set bits is 32 here and 20 at alice" in bob.stderr


def test_different_programs_stop_both(both):
    rival = ROOT / "circuits/product_compare.py"
    for party in both([SUM_COMPARE, "--input=u=[1,2]"], [rival, "--input=v=[1,2]"]):
        assert party.status == 3
        assert "the program's digest is" in party.stderr


def test_a_bad_input_is_named_to_its_owner_alone(both):
    alice, bob = both([SUM_COMPARE, "--input=u=[1,-77777]"], [SUM_COMPARE, "--input=v=[1,2]"])
    assert (alice.status, bob.status) == (2, 3)
    assert "input u[1] is out of range" in alice.stderr
    assert "u[1]" not in bob.stderr


def test_swapped_inputs_are_refused(both):
    alice, bob = both([SUM_COMPARE, "--input=v=[1,2]"], [SUM_COMPARE, "--input=u=[1,2]"])
    assert (alice.status, bob.status) == (2, 2)
    assert "role b's inputs are v" in alice.stderr
    assert "input v belongs to role b" in alice.stderr


def test_a_bristol_file_with_one_key_and_a_list_of_blocks(both, shared):
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

    key, blocks = bytes(range(16)), [0, 1, 2**128 - 1]
    aes = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    program = [shared / "bristol/aes_128.txt", "--to=b"]
    alice, bob = both(
        [*program, f"--input=in0=0x{key.hex()}"], [*program, f"--input=in1={json.dumps(blocks)}"]
    )
    assert alice.json["outputs"] == {}
    assert bob.json["outputs"] == {
        "out0": [int.from_bytes(aes.update(block.to_bytes(16))) for block in blocks]
    }


@pytest.fixture
def with_a_list_of_two(tmp_path):
    (tmp_path / "and.txt").write_text(AND)
    loaded = ProgramArguments(str(tmp_path / "and.txt")).load()
    inputs = {"in0": np.array([0, 1])}
    return lambda channel: circuit_with_peer(loaded, inputs, Session("a", "a", {"b": channel}))


@pytest.mark.parametrize(
    ("lengths", "message"),
    [({"in1": 3}, "in0 has 2, in1 has 3"), ({"in0": 2}, "do not fit"), ({"in1": 2**40}, "")],
)
def test_the_peers_lengths_are_checked(with_a_list_of_two, lengths, message):
    error, _ = run_pair(
        with_a_list_of_two, lambda channel: channel.exchange(ListLengths(lengths)), errors=True
    )
    assert isinstance(error, PeerError)
    assert message in str(error)


def test_damaged_lengths_raise_only_our_errors(with_a_list_of_two):
    def peer(seed, channel):
        channel.tamper = lambda _, data: next(mutations(data, random.Random(seed), 1))
        channel.exchange(ListLengths({"in1": 2}))

    for seed in range(30):
        result, _ = run_pair(
            with_a_list_of_two,
            lambda channel, seed=seed: peer(seed, channel),
            errors=True,
            record=True,
        )
        assert isinstance(result, GcmpcError) or result.outputs["out0"].shape == (2,)
