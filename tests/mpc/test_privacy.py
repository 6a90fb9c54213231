"""What the messages of two parties show. Right answers would not tell."""

import numpy as np

from gcmpc.circuit import UInt
from gcmpc.kernel.backends import backend
from gcmpc.kernel.randomness import Prg
from gcmpc.mpc import Runtime, products
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.net.speed import ORDINARY
from gcmpc.ot import base, hashing, source
from gcmpc.roles import other
from tests.matching.support import looks_uniform
from tests.support import run_pair, run_runtimes, run_sessions

ROWS = 512


def everything(runtime, value=0):
    """Each way in which an OT carries values, with no input but `value`."""
    x = runtime.arithmetic(np.full((3, ROWS), value), 64)
    bits = runtime.boolean(np.full((2, ROWS), value & 1))
    return [
        bits[0] * x,
        runtime.private(bits.share[0], "a") * x,
        runtime.private(np.full((4, 3), value), "b", UInt(8)) @ x,
        bits.lookup(np.arange(4).repeat(2).reshape(4, 2), 64),
    ]


def sent_by(work):
    def play(runtime):
        runtime.link.ot.reserve(0, 0)
        before = len(runtime.link.channel.sent)
        return work(runtime), runtime.link.channel.sent[before:]

    return run_runtimes(play, record=True)


def test_equal_values_never_give_equal_messages_or_shares(monkeypatch):
    monkeypatch.setattr(products, "JOB_PADS", 256)
    for results, sent in sent_by(lambda runtime: everything(runtime) + everything(runtime)):
        shares = np.concatenate([result.share.ravel() for result in results])
        words = np.frombuffer(b"".join(sent), np.uint64)
        assert len(np.unique(shares)) == len(shares)
        assert len(np.unique(words)) == len(words)
        assert looks_uniform(words)


def test_with_silent_ot_a_bit_product_takes_one_masked_flight(monkeypatch):
    monkeypatch.setattr(products, "JOB_PADS", 512)
    many = source.SILENT_DEMAND + 1

    def play(runtime):
        channel = runtime.link.channel
        channel.speed = ORDINARY
        runtime.link.ot.reserve(many, many)
        sent, rounds = len(channel.sent), channel.meter.cost().rounds
        bits = runtime.boolean(np.repeat([0, runtime.me == "a"], 2048))
        product = bits * runtime.arithmetic(np.full((2, 4096), 3), 64)
        return product.share, channel.sent[sent:], channel.meter.cost().rounds - rounds

    a, b = run_runtimes(play, record=True)
    assert (a[0] + b[0] == np.repeat([0, 6], 2048)).all()
    for _, sent, rounds in a, b:
        words = np.frombuffer(b"".join(sent), np.uint64)
        assert (rounds, len(np.unique(words))) == (1, 4096 // 64 + 2 * 4096)
        assert looks_uniform(words)


def test_lengths_do_not_depend_on_the_values():
    runs = [sent_by(lambda runtime, v=value: everything(runtime, v)) for value in (0, 255)]
    for (_, first), (_, second) in zip(*runs, strict=True):
        assert list(map(len, first)) == list(map(len, second))


def test_only_the_receiver_gets_the_peers_shares_and_no_higher_bit():
    (_, of_a), (_, of_b) = sent_by(lambda r: r.reveal(r.arithmetic([0xFFFF] * 4, 7), "a"))
    assert (of_a, of_b) == ([], [(2**28 - 1).to_bytes(28, "little")])  # 32 values travel


def test_delta_is_each_partys_own_draw_of_127_bits():
    class Recorded(Prg):
        def take(self, count):
            self.draws.append(super().take(count))
            return self.draws[-1]

    def party(role):
        def play(channel):
            random = Recorded(role.encode() * 32)
            random.draws = []
            ot = Runtime(Pairwise(role, {other(role): channel}, random)).link.ot
            ot.reserve(0, 0)
            return ot.sender.delta.tobytes() in [bytes([d[0] | 1]) + d[1:] for d in random.draws]

        return play

    assert run_pair(party("a"), party("b")) == (True, True)


def test_no_key_makes_a_pad_twice_or_more_pads_than_the_cap(monkeypatch):
    kernel, uses = backend(), {}

    class Watched:
        def __getattr__(self, name):
            return getattr(kernel, name)

        def ot_hash(self, key, first, blocks, out):
            uses.setdefault(key, []).append(out.size // 2)
            kernel.ot_hash(key, first, blocks, out)

    def work(runtime):
        wide = runtime.arithmetic(np.ones((5000, 32), int), 64)
        product = runtime.boolean([runtime.me == "a"] * 32) * wide
        return runtime.reveal(product, "both")

    monkeypatch.setattr(hashing, "backend", Watched)
    assert (run_runtimes(work)[0] == 2).all()
    assert max(map(max, uses.values())) == 1 << 16
    assert max(map(len, uses.values())) == 3  # the sender's two labels, and the receiver's one


def test_the_rounds_do_not_grow_with_the_blocks(monkeypatch):
    def rounds(pads):
        def work(runtime):
            everything(runtime)
            return runtime.link.channel.meter.cost().rounds

        monkeypatch.setattr(products, "JOB_PADS", pads)
        return run_runtimes(work)

    assert rounds(32) == rounds(1 << 20)


def test_a_session_runs_the_base_ots_once_and_turns_silent_on_a_slow_link(monkeypatch):
    calls, send = [], base.send
    monkeypatch.setattr(base, "send", lambda *given: calls.append(1) or send(*given))
    monkeypatch.setattr(source, "SILENT_DEMAND", ROWS)

    def play(session):
        session.channel.speed = ORDINARY
        session.run(
            lambda c: c.output("x", c.input("x", UInt(1), "b")), {"b": {"x": 1}}.get(session.role)
        )
        found = [session.runtime.reveal(x, "both") for x in everything(session.runtime, 1)]
        return [np.unique(values).tolist() for values in found], type(
            session.runtime.link.ot.sender
        )

    assert run_sessions(play, play)[0] == ([[0], [2], [6], [0]], source.FerretSender)
    assert calls == [1]
