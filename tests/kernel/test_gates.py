"""The gate loops: every back end against the reference, and the hashes against their papers."""

import random
from itertools import combinations

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from gcmpc.circuit.compile.block import compile_block
from gcmpc.circuit.compile.netlist import ONE, ZERO, Netlist
from gcmpc.kernel import available_backends, backend
from gcmpc.kernel.reference import garbling
from gcmpc.yao.schemes import HALF_GATES, SCHEMES, THREE_HALVES, table_bytes

SEED, DICE = bytes(range(16)), bytes(range(16, 48))
DELTA = np.array([0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F], np.uint64)
NO_SECRETS = 0 * DELTA, bytes(32)
C_KERNELS = available_backends()[:-1]


def random_block(inputs, gates, seed):
    """A block, and its outputs as a function of NumPy bits."""
    rng, net = random.Random(seed), Netlist(inputs)
    literals, script = [ZERO, ONE, *map(net.input, range(inputs))], []
    for _ in range(gates):
        step = rng.choice(["and", "xor", "nand"]), *rng.choices(range(len(literals)), k=2)
        gate = net.xor if step[0] == "xor" else net.and_
        literals.append(gate(literals[step[1]], literals[step[2]]) ^ (step[0] == "nand"))
        script.append(step)
    chosen = [0, 1, 2, *range(len(literals) - gates // 2, len(literals))]

    def function(bits):
        wires = [0 * bits[0], 0 * bits[0] + 1, *bits]
        for kind, x, y in script:
            result = wires[x] ^ wires[y] if kind == "xor" else wires[x] & wires[y]
            wires.append(result ^ (kind == "nand"))
        return np.array([wires[index] for index in chosen])

    return compile_block(net, [literals[index] for index in chosen]), function


def and_block():
    net = Netlist(2)
    return compile_block(net, [net.and_(net.input(0), net.input(1))])


def job(scheme, block, labels, call=0):
    wiring = np.stack([0 * block.loads[:, 0], block.loads[:, 0]], axis=1)
    arrays = block.slots, block.loads, block.gates, block.layers, block.stores
    return [scheme == THREE_HALVES, arrays, ((labels, 0),), wiring, labels.shape[1], SEED, call]


def garble(name, scheme, block, zeros, call=0, dice=DICE):
    tables = np.zeros(table_bytes(scheme, block.and_gates * zeros.shape[1]), np.uint8)
    out = np.zeros((len(block.stores), zeros.shape[1], 2), np.uint64)
    backend(name).garble(*job(scheme, block, zeros, call), DELTA, dice, tables, out)
    return tables, out


def evaluate(name, scheme, block, labels, tables, call=0):
    out = np.zeros((len(block.stores), labels.shape[1], 2), np.uint64)
    backend(name).evaluate(*job(scheme, block, labels, call), *NO_SECRETS, tables, out)
    return out


def labels(rows, lanes):
    return np.random.default_rng(lanes).integers(1 << 64, size=(rows, lanes, 2), dtype=np.uint64)


@pytest.mark.parametrize("name", available_backends())
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(("lanes", "call"), [(1, 0), (7, 5), (8, 1 << 31), (43, (1 << 40) + 3)])
def test_back_ends_give_the_references_bytes_and_the_right_labels(name, scheme, lanes, call):
    block, function = random_block(12, 300, lanes)
    zeros = labels(12, lanes)
    bits = np.random.default_rng(0).integers(2, size=(12, lanes), dtype=np.uint64)

    tables, out = garble(name, scheme, block, zeros, call)
    active = evaluate(name, scheme, block, zeros ^ bits[..., None] * DELTA, tables, call)

    reference_tables, reference_out = garble("numpy", scheme, block, zeros, call)
    assert tables.tobytes() == reference_tables.tobytes()
    assert (out == reference_out).all()
    assert (active == out ^ function(bits)[..., None] * DELTA).all()


def aes(key, number):
    sealed = Cipher(algorithms.AES128(key), modes.ECB()).encryptor().update
    return int.from_bytes(sealed(number.to_bytes(16, "little")), "little")


def number(block):
    return int.from_bytes(block.tobytes(), "little")


def test_half_gates_hashes_with_two_calls_and_a_tweak():
    zeros, call = labels(2, 1), 9
    key = aes(SEED, call << 64).to_bytes(16, "little")

    def hashed(x, tweak):
        return aes(key, aes(key, x) ^ (call << 64 | tweak)) ^ aes(key, x)

    tables, _ = garble(available_backends()[0], HALF_GATES, and_block(), zeros, call)

    a, b, delta = number(zeros[0]), number(zeros[1]), number(DELTA)
    assert number(tables[:16]) == hashed(a, 0) ^ hashed(a ^ delta, 0) ^ (b & 1) * delta
    assert number(tables[16:]) == hashed(b, 8) ^ hashed(b ^ delta, 8) ^ a


@pytest.mark.parametrize("name", available_backends())
def test_one_element_of_a_large_operation_changes_its_key_every_32768_gates(name):
    net, count, call = Netlist(400), 70_000, 9
    pairs = list(combinations(range(400), 2))[:count]
    block = compile_block(net, [net.and_(net.input(i), net.input(j)) for i, j in pairs])
    zeros = labels(400, 1)
    tables, _ = garble(name, HALF_GATES, block, zeros, call)

    for place, key_number in [(32_767, 0), (32_768, 1), (65_535, 1), (65_536, 2)]:
        key = aes(SEED, call << 64 | 2 * key_number).to_bytes(16, "little")
        a, b = (number(zeros[wire]) for wire in pairs[place])
        tweak = call << 64 | (place // 8 * 2 + 1) * 8 + place % 8
        first, second = (
            aes(key, aes(key, x) ^ tweak) ^ aes(key, x) for x in (b, b ^ number(DELTA))
        )
        assert number(tables.reshape(2, count, 16)[1, place]) == first ^ second ^ a


@pytest.mark.parametrize("name", C_KERNELS)
@pytest.mark.parametrize("scheme", SCHEMES)
def test_back_ends_change_keys_where_the_reference_does(name, scheme):
    block, _ = random_block(12, 300, 1)
    zeros = labels(12, 70_000 // block.and_gates | 7)
    assert (garble(name, scheme, block, zeros)[0] == garble("numpy", scheme, block, zeros)[0]).all()


def times(x, y):
    product = 0
    for bit in range(64):
        product ^= (x << bit) * (y >> bit & 1)
    for bit in range(126, 63, -1):
        product ^= ((1 << 64 | 0x1B) << bit - 64) * (product >> bit & 1)
    return product


def test_three_halves_hashes_as_its_paper_says():
    zeros, call, low = labels(2, 300) & ~np.array([1, 0], np.uint64), 9, (1 << 64) - 1
    key, u = aes(SEED, call << 64).to_bytes(16, "little"), aes(SEED, call << 64 | 1)

    def hashed(x, tweak):
        y = x ^ times(u & low, tweak) ^ times(u >> 64, tweak) << 64
        return (aes(key, y) ^ times(y & low, 2)) & low

    # With both colours 0, the evaluator's left half is H(A) ⊕ H(A ⊕ B) ⊕ B.L and one of four sums.
    _, out = garble(available_backends()[0], THREE_HALVES, and_block(), zeros, call)
    seen = set()
    for lane in range(296):
        a, b, tweak = number(zeros[0, lane]), number(zeros[1, lane]), call << 32 | 4 * lane
        rest = int(out[0, lane, 0]) ^ hashed(a, tweak) ^ hashed(a ^ b, tweak + 2) ^ b & low
        first, second = (a ^ a >> 64 ^ b) & low, (a ^ b >> 64) & low
        seen.add([0, first, second, first ^ second].index(rest))
    assert seen == {0, 1, 2, 3}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("lanes", [3, 19])
def test_no_tweak_repeats_across_gates_lanes_or_calls(scheme, lanes, monkeypatch):
    """With every label equal, two AES inputs are equal just if their tweaks are."""
    net = Netlist(22)
    block = compile_block(net, [net.and_(net.input(i), net.input(i + 11)) for i in range(11)])
    seen = []

    def spy(key):
        return lambda x: seen.append(x.reshape(-1, 2)) or np.zeros_like(x)

    monkeypatch.setattr(garbling, "permutation", spy)
    for call in (0, 1):
        tables = np.zeros(table_bytes(scheme, 11 * lanes), np.uint8)
        evaluate("numpy", scheme, block, np.zeros((22, lanes, 2), np.uint64), tables, call)

    tweaks = np.concatenate(seen if scheme == THREE_HALVES else seen[1::2])
    assert len(np.unique(tweaks, axis=0)) == 2 * 11 * lanes * (3 if scheme == THREE_HALVES else 2)


@pytest.mark.parametrize("colours", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("values", [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_the_opened_control_value_is_uniform_whatever_the_values(colours, values, monkeypatch):
    """The value depends on the zero labels' colours, so without the dice it would reveal them."""
    zeros = labels(2, 800) & ~np.array([1, 0], np.uint64)
    zeros[..., 0] |= np.array(colours, np.uint64)[:, None]
    tables, _ = garble(available_backends()[0], THREE_HALVES, and_block(), zeros)
    opened, combination = [], garbling._combination
    monkeypatch.setattr(
        garbling, "_combination", lambda c, a, b: opened.append(c) or combination(c, a, b)
    )

    active = zeros ^ np.array(values, np.uint64)[:, None, None] * DELTA
    evaluate("numpy", THREE_HALVES, and_block(), active, tables)

    counts = np.bincount((opened[0][0] @ np.array([1, 2], np.uint64)).astype(int), minlength=4)
    assert counts.min() > 150


@pytest.mark.parametrize("name", available_backends())
def test_the_dice_are_secret_and_new_for_each_call(name, monkeypatch):
    """With both colours 0, the evaluator opens the dice themselves."""
    zeros = labels(2, 800) & ~np.array([1, 0], np.uint64)
    jobs = [(0, DICE), (1, DICE), (0, SEED + DICE[16:]), (0, DICE[:16] + SEED)]
    tables = [garble(name, THREE_HALVES, and_block(), zeros, *job)[0] for job in jobs]
    opened, combination = [], garbling._combination
    monkeypatch.setattr(
        garbling, "_combination", lambda c, a, b: opened.append(c) or combination(c, a, b)
    )
    for own, (call, _) in zip(tables, jobs, strict=True):
        evaluate("numpy", THREE_HALVES, and_block(), zeros, own, call)

    for other in opened[1:]:  # the next call, another key, and another start of the counter
        assert np.mean(opened[0] == other) == pytest.approx(0.5, abs=0.07)


@pytest.mark.parametrize("name", available_backends())
def test_label_helpers(name):
    kernel, out = backend(name), np.zeros((37, 2), np.uint64)
    kernel.expand_labels(SEED, 5, out)
    assert [number(label) for label in out] == [aes(SEED, 5 + i) for i in range(37)]
    kernel.expand_labels(SEED + (7 << 64 | 2**64 - 9).to_bytes(16, "little"), 5, out)
    assert list(map(number, out)) == [aes(SEED, 7 << 64 | (i - 4) % 2**64) for i in range(37)]

    bits = np.random.default_rng(2).integers(2, size=37, dtype=np.uint8)
    expected = out ^ bits[:, None] * DELTA
    kernel.add_delta(out, np.packbits(bits, bitorder="little"), DELTA)
    assert (out == expected).all()

    wires, words = labels(5, 11).transpose(1, 0, 2), np.zeros((5, 2), np.uint8)
    kernel.colours(wires, words)
    assert [number(word) for word in words] == [
        sum((int(wires[bit, lane, 0]) & 1) << bit for bit in range(11)) for lane in range(5)
    ]


def with_item(items, index, value):
    return type(items)([*items[:index], value, *items[index + 1 :]])


FAULTS = {
    "few slots": lambda j: with_item(j, 1, with_item(j[1], 0, j[1][0] - 1)),
    "a load's slot": lambda j: with_item(j, 1, with_item(j[1], 1, j[1][1] + np.uint32(999))),
    "a gate's slot": lambda j: with_item(j, 1, with_item(j[1], 2, j[1][2] + np.uint32(999))),
    "the layers": lambda j: with_item(j, 1, with_item(j[1], 3, j[1][3] + np.uint32(1))),
    "a store's slot": lambda j: with_item(j, 1, with_item(j[1], 4, j[1][4] + np.uint32(999))),
    "no source": lambda j: with_item(j, 2, ()),
    "few rows": lambda j: with_item(j, 2, ((labels(3, 9), 0),)),
    "a late start": lambda j: with_item(j, 2, ((labels(12, 9), 1),)),
    "a negative start": lambda j: with_item(j, 2, ((labels(12, 9), -1),)),
    "a far lane": lambda j: with_item(j, 2, ((labels(12, 9), np.arange(1, 10)),)),
    "a negative lane": lambda j: with_item(j, 2, ((labels(12, 9), np.arange(-1, 8)),)),
    "few lanes": lambda j: with_item(j, 2, ((labels(12, 9), np.arange(8)),)),
    "not labels": lambda j: with_item(j, 2, ((np.zeros((12, 9), np.uint64), 0),)),
    "short wiring": lambda j: with_item(j, 3, j[3][1:]),
    "negative lanes": lambda j: with_item(j, 4, -9),
    "a short seed": lambda j: with_item(j, 5, SEED[1:]),
    "short tables": lambda j: with_item(j, 9, j[9][1:]),
    "a short result": lambda j: with_item(j, 10, j[10][1:]),
}


@pytest.mark.parametrize("name", C_KERNELS)
@pytest.mark.parametrize("fault", FAULTS)
def test_the_c_kernel_checks_every_buffer(name, fault):
    block, _ = random_block(12, 300, 1)
    tables, out = garble(name, THREE_HALVES, block, labels(12, 9))
    arguments = [*job(THREE_HALVES, block, labels(12, 9)), *NO_SECRETS, tables, out]
    backend(name).evaluate(*arguments)
    with pytest.raises(ValueError, match=r"bytes|range|add up|shape"):
        backend(name).evaluate(*FAULTS[fault](arguments))
