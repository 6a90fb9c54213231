"""Garbling among three to five parties."""

from functools import partial, reduce

import numpy as np
import pytest

from gcmpc import Circuit, Int, UInt
from gcmpc.circuit.compile.plan import part_of
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc import bmr
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.stages import Stage, run_circuit, stages_of
from gcmpc.net.speed import LOOPBACK, ORDINARY
from gcmpc.roles import roles_of
from tests.sharing.support import looks_uniform
from tests.support import run_mesh, run_sessions


def staged(circuit, inputs, kinds):
    """Each of `kinds` is an equal stage, which is garbled for a g."""
    plan = circuit.plan()
    cuts = np.linspace(0, len(plan.steps), len(kinds) + 1).astype(int)
    stages = [
        Stage(part_of(plan, first, stop, circuit.parties), None if kind == "g" else frozenset())
        for first, stop, kind in zip(cuts, cuts[1:], kinds, strict=False)
    ]

    def party(session):
        runtime, own = session.runtime, {session.role: inputs[session.parties.index(session.role)]}
        return run_circuit(runtime.protocol, circuit, own, lambda done: None, stages)

    return party


@pytest.mark.parametrize(("count", "kinds"), [(3, "g"), (5, "g"), (4, "sgsg")])
def test_results_are_right(count, kinds, monkeypatch):
    monkeypatch.setattr(bmr, "_OT_BITS", 1000 if count > 3 else 100)
    monkeypatch.setattr(bmr, "_TABLES", 300)
    values = np.random.default_rng(0).integers(-100, 100, (count, 7))
    c = Circuit(roles_of(count))
    each = [c.input(role, Int(8), role, 7) for role in c.parties]

    def formula(x):
        return np.sort(sum(x) * ~x[-1] + np.arange(7)) // (abs(x[0]) + 1)

    c.output("y", formula(each))
    c.output("own", each[1], to="a")
    first, *others = run_sessions(*[staged(c, values, kinds)] * count)
    assert first.pop("own").tolist() == values[1].tolist()
    for outputs in (first, *others):
        assert {name: y.tolist() for name, y in outputs.items()} == {"y": formula(values).tolist()}


def chain(lanes, steps):
    c = Circuit("abc")
    x, y, z = (c.input(role, UInt(32), role, lanes) for role in "abc")
    for _ in range(steps):
        x = (x * y + z).wrap(UInt(32))
    c.output("x", x)
    return c


def test_a_deep_circuit_takes_the_rounds_of_a_shallow_one_on_a_slow_link():
    def party(session):
        session.plan_for([ORDINARY])
        return [session.run(chain(1, n), {session.role: [3]}).cost.rounds for n in (2, 2, 9)][1:]

    for short, long in run_sessions(party, party, party):
        assert short == long < 12
    assert stages_of(chain(1, 9).plan(), LOOPBACK, parties=3)[0].shallow is not None
    assert stages_of(chain(999, 2).plan(), ORDINARY, parties=3)[0].shallow is not None


@pytest.mark.parametrize("owner", "abc")
def test_a_wide_input_is_not_garbled_whoever_owns_it(owner):
    c = Circuit("abc")
    c.output("x", c.input("x", UInt(32), owner, 1_000_000) ^ 1)
    assert [stage.shallow for stage in stages_of(c.plan(), ORDINARY, parties=3)] == [frozenset()]


def test_six_parties_keep_the_cap_on_pads_and_each_circuit_has_its_own_deltas(monkeypatch):
    """`gcmpc.sharing` takes any number of parties."""
    c, deltas, garble = Circuit(names := roles_of(6)), [], bmr._Labels._garble
    c.output("y", c.input("x", UInt(32), "a", 50) & c.input("z", UInt(32), "e", 50))
    monkeypatch.setattr(
        bmr._Labels, "_garble", lambda w, *a: deltas.append(w._delta) or garble(w, *a)
    )

    def party(me, channels):
        protocol, stages = Pairwise(me, channels, Randomness()), [Stage(c.plan(), None)]
        own = {"a": {"x": [6] * 50}, "e": {"z": [3] * 50}}.get(me, {})
        run = partial(run_circuit, protocol, c, own, lambda done: None, stages)
        return [run()["y"].tolist() for _ in range(2)]

    for found in run_mesh({name: partial(party, name) for name in names}).values():
        assert found == [[2] * 50] * 2
    assert len(np.unique(deltas, axis=0)) == 2 * 5


@pytest.fixture
def walks(monkeypatch):
    """What each party holds for the results of AND gates, by the pass and the party."""
    seen = {}

    def noting(kind):
        real = kind._and

        def gate(walk, operands):
            party = walk._links[0].me if kind is bmr._Labels else walk._protocol.me
            seen.setdefault((kind, party), []).append(made := real(walk, operands))
            return made

        monkeypatch.setattr(kind, "_and", gate)

    noting(bmr._Masks)
    noting(bmr._Labels)

    def run():
        seen.clear()
        party = staged(chain(8, 1), np.zeros((3, 8), int), "g")
        sent = run_sessions(*[lambda s: (party(s), s.peers.get("c"))[1]] * 3, record=True)
        return {key: np.concatenate(made) for key, made in seen.items()}, sent

    return run


@pytest.mark.parametrize("ally", "ab")
def test_the_evaluator_sees_no_value_even_with_the_other_garblers_masks(walks, ally):
    views = []
    for _ in range(2):
        held, _ = walks()
        colours = held[bmr._Labels, "c"][:, 0, 0, 0].astype(np.uint8) & 1
        views.append(reduce(np.bitwise_xor, [held[bmr._Masks, p] for p in (ally, "c")], colours))
    assert all(abs(view.mean() - 0.5) < 0.03 for view in (*views, views[0] ^ views[1]))


def test_labels_are_fresh_and_the_tables_hide_delta(walks):
    held, (from_a, *_) = walks()
    labels = held[bmr._Labels, "c"][:, 0].reshape(-1, 2)
    assert len(np.unique(labels, axis=0)) == len(labels)
    tables = np.frombuffer(
        b"".join(d for d in from_a.sent if len(d) == 96 * bmr._TABLES), np.uint64
    )
    assert looks_uniform(tables)
    assert len(np.unique(tables)) == len(tables)
