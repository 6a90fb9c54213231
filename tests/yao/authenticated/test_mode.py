"""The mode as users reach it: `session.run(..., malicious=True)` and `gcmpc run --malicious`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import gcmpc
from gcmpc import InputError, PeerError, UInt
from tests.support import ROOT, finish, make_parties, run_cli, run_clis, run_sessions, start_cli
from tests.yao.authenticated.cheater import flip

#: Several times the bytes of a small semi-honest run.
AUTHENTICATED_BYTES = 60_000


def richer(c):
    c.output("richer", c.input("a", UInt(8), "a") > c.input("b", UInt(8), "b"))


def richer_or_flagged(c, malicious=False):
    richer(c)
    c.output("given", c.constant(int(malicious)))


def run(program, a_options, b_options=None, **options):
    return run_sessions(
        lambda session: session.run(program, {"a": 9}, **a_options),
        lambda session: session.run(program, {"b": 7}, **(b_options or a_options)),
        **options,
    )


def is_authenticated(result):
    return result.cost.bytes_sent + result.cost.bytes_received > AUTHENTICATED_BYTES


@pytest.mark.parametrize("malicious", [False, True])
def test_the_keyword_picks_the_engine(malicious):
    for result in run(richer, {"malicious": malicious}):
        assert result.outputs == {"richer": 1}
        assert is_authenticated(result) == malicious


@pytest.mark.parametrize(("value", "is_on"), [(True, True), (False, False), (3, False)])
def test_a_programs_own_parameter_still_reaches_it(value, is_on):
    result, _ = run(richer_or_flagged, {"malicious": value})
    assert result.outputs == {"richer": 1, "given": value}
    assert is_authenticated(result) == is_on


def test_a_difference_is_named():
    for error in run(richer, {"malicious": True}, {"malicious": False}, errors=True):
        assert isinstance(error, PeerError)
        assert "malicious" in error.message


def test_a_kept_share_is_refused():
    def keeping(c):
        c.output("sum", c.input("a", UInt(8), "a") + c.input("b", UInt(8), "b"), to="shared")

    for error in run(keeping, {"malicious": True}, errors=True):
        assert isinstance(error, InputError)
        assert "no authentication" in error.message


def test_a_random_value_is_the_same_for_both_and_new_in_each_run():
    def party(session):
        def draw(c):
            c.output("r", c.random(UInt(64)))

        return [session.run(draw, malicious=True).outputs["r"] for _ in range(2)]

    a, b = run_sessions(party, party)
    assert a == b
    assert a[0] != a[1]


def test_a_caught_cheat_ends_the_session_for_good():
    def honest(session):
        with pytest.raises(PeerError, match="deviated"):
            session.run(richer, {"a": 9}, malicious=True)
        for malicious in True, False:
            with pytest.raises(gcmpc.GcmpcError):
                session.run(richer, {"a": 9}, malicious=malicious)
        return "ended"

    def cheat(session):
        session.channel.tamper = lambda index, data: flip(256)(data) if len(data) == 33 else data
        session.run(richer, {"b": 7}, malicious=True)
        session.channel.tamper = lambda index, data: data
        return session.run(richer, {"b": 7}, malicious=True)

    ended, error = run_sessions(honest, cheat, record=True, errors=True)
    assert ended == "ended"
    assert isinstance(error, PeerError)


@pytest.mark.parametrize(
    ("roles", "learner"), [((None, "a"), None), (("b", "a"), "bob"), ((None, "b"), "alice")]
)
def test_the_peer_alone_cannot_turn_the_roles_round(tmp_path, roles, learner):
    """Otherwise bob, by asking for role a, would get the output that alice takes to be hers."""
    make_parties(tmp_path)

    def to_a(c):
        c.output("sum", c.input("a", UInt(8), "a") + c.input("b", UInt(8), "b"), to="a")

    def party(name, peer, role):
        with gcmpc.connect(tmp_path / f"{name}.key", tmp_path / f"{peer}.card", role=role) as s:
            return s.run(to_a, {s.role: 4}, malicious=True).outputs

    with ThreadPoolExecutor() as pool:
        alice = pool.submit(party, "alice", "bob", roles[0])
        bob = pool.submit(party, "bob", "alice", roles[1])
    if learner:
        assert {"alice": alice, "bob": bob}[learner].result() == {"sum": 8}
    else:
        assert isinstance(bob.exception(), PeerError)
        assert "the peer chose" in alice.exception().message


@pytest.mark.slow
@pytest.mark.parametrize(("own", "status"), [("1", 3), ("[1,1]", 0)])
def test_the_peer_cannot_run_a_bristol_file_more_often_than_agreed(tmp_path, own, status):
    """With a list against a single number, it would try many inputs of its own in one run."""
    (tmp_path / "and.txt").write_text("1 3\n2 1 1\n1 1\n\n2 1 0 1 2 AND\n")
    alice, bob = make_parties(tmp_path)
    command = ["run", tmp_path / "and.txt", "--malicious", "--to=b"]
    honest, cheater = run_clis(
        [*command, f"--input=in0={own}", *alice], [*command, "--input=in1=[0,1]", *bob]
    )
    assert (honest.status, cheater.status) == (status, status)
    assert ("[0, 1]" in cheater.stdout) == (status == 0)
    assert ("gives lists" in honest.stderr) == (status == 3)


FALSE_OUTPUTS = """
import runpy
from gcmpc.yao import authenticated
honest = authenticated.opening
authenticated.opening = lambda macs: honest(macs ^ 1)
runpy.run_module("gcmpc", run_name="__main__")
"""


@pytest.mark.slow
def test_the_command_says_that_the_peer_deviated_and_shows_no_output(tmp_path):
    alice, bob = make_parties(tmp_path)
    command = ["run", str(ROOT / "circuits/millionaires.py"), "--malicious"]
    honest = start_cli(*command, "--input=b=7", *bob)
    cheater = subprocess.run(
        [sys.executable, "-c", FALSE_OUTPUTS, *command, "--input=a=9", *alice],
        cwd=ROOT,
        capture_output=True,
        timeout=200,
    )
    ended = finish(honest)
    assert (ended.status, ended.stdout, cheater.returncode, cheater.stdout) == (3, "", 3, b"")
    assert "the peer deviated" in ended.stderr.lower()


@pytest.mark.slow
def test_a_bristol_file_gives_the_published_vector(shared):
    """FIPS 197, appendix C.1."""
    key, block = "0x000102030405060708090a0b0c0d0e0f", "0x00112233445566778899aabbccddeeff"
    inputs = f"--input=in0={key}", f"--input=in1={block}"
    ended = run_cli(
        "run", shared / "bristol/aes_128.txt", "--local", "--malicious", "--hex", *inputs
    )
    assert "69c4e0d86a7b0430d8cdb78070b4c55a" in ended.stdout, ended.stderr


@pytest.mark.slow
def test_other_commands_refuse_the_flag():
    ended = run_cli("tree", "train", "a.csv", "--model=m", "--local", "--malicious")
    assert ended.status == 2
    assert "--malicious" in ended.stderr
