import json
import random

import numpy as np
import pytest

import gcmpc
from gcmpc import Bit, Circuit, Fixed, GcmpcError, InputError, Int, UInt
from gcmpc.circuit.bristol import MAX_WIRES
from tests.circuit.programs import circuit_of, compute
from tests.support import mutations

FILES = [
    "adder64", "sub64", "zero_equal", "neg64", "mult64", "mult2_64", "divide64", "udivide64",
    "FP-add", "FP-mul", "ModAdd512", "aes_128", "sha256", "old/adder_32bit",
    "old/AES-non-expanded",
]  # fmt: skip

#: Two 2-bit inputs x and y. out0 is x & y, and out1 has the bits 1, x0 and not (x1 ^ y1).
EVERY_GATE = """\
5 10
2 2 2
2 2 3

2 1 1 3 4 XOR
4 2 0 1 2 3 5 6 MAND
1 1 1 7 EQ
1 1 0 8 EQW
1 1 4 9 INV
"""


@pytest.fixture
def read(tmp_path):
    def read_text(text):
        path = tmp_path / "circuit.txt"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return gcmpc.read_bristol(path)

    return read_text


def call(function, columns, run=Circuit.evaluate):
    """The outputs, as a list even if there is one."""
    typed = [(UInt(bits), x) for bits, x in zip(function.input_bits, columns, strict=True)]
    found = compute(function, *typed, run=run)
    return found if len(function.output_bits) > 1 else [found]


@pytest.mark.parametrize("name", FILES)
def test_public_circuits_give_their_vectors(name, shared, run):
    vectors = json.loads((shared / "bristol/vectors.json").read_text())
    assert len(vectors) == len(FILES)
    inputs, outputs = (
        [[int(x, 16) for x in case[side]] for case in vectors[f"{name}.txt"]]
        for side in ("inputs", "outputs")
    )
    function = gcmpc.read_bristol(shared / f"bristol/{name}.txt")
    assert call(function, inputs[-1], run) == outputs[-1]
    by_case = zip(*call(function, list(zip(*inputs, strict=True)), run), strict=True)
    assert list(map(list, by_case)) == outputs


@pytest.mark.parametrize(
    "text",
    [
        EVERY_GATE,
        EVERY_GATE.replace("5 10", "6 10"),
        "\ufeff\r\n" + EVERY_GATE.replace("\n", " \t\r\n\r\n").lower(),
        EVERY_GATE.replace("\n", "\r").replace("INV", "NOT").strip(),
    ],
)
def test_every_gate_in_ordinary_spellings(read, text):
    xs, ys = [x for x in range(4) for _ in range(4)], list(range(4)) * 4
    assert call(read(text), [xs, ys]) == [
        [x & y for x, y in zip(xs, ys, strict=True)],
        [1 + 2 * (x & 1) + 4 * (x >> 1 == y >> 1) for x, y in zip(xs, ys, strict=True)],
    ]


def test_the_older_format_with_one_input(read):
    assert call(read("1 3\n2 0 1\n\n2 1 0 1 2 AND\n"), [[0, 1, 2, 3]]) == [[0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1 1 0 8 EQW\n1 1 4 9 INV\n", "", "line 7: the file is cut short: it has 3 of its 5"),
        (" 9 INV\n", "", "line 9: the file is cut short"),
        (EVERY_GATE, "", "line 1: the file is cut short"),
        (EVERY_GATE, "5 10\n2 2 2", "line 2: the file is cut short"),
        ("XOR", "NAND\x1b", r"line 5: unknown gate 'NAND\\x1b'"),
        ("1 3 4 XOR", "1 9 4 XOR", "line 5: wire 9 is read before it is set"),
        ("1 3 4 XOR", "1 3 10 XOR", "line 5: there is no wire 10"),
        ("1 3 4 XOR", "1 -7 4 XOR", "line 5: expected a number"),
        ("2 1 1 3 4 XOR", "1 1 1 4 XOR", "line 5: expected `2 1` and 3 wires"),
        ("5 10", f"5 {MAX_WIRES + 1}", "line 1: the file claims .* wires, and the limit"),
        pytest.param(
            "5 10\n2 2 2", "5 60000\n50001" + " 1" * 50001, "the limit is 50,000", id="many"
        ),
        ("5 10", "4 10", "line 9: there are more gates"),
        ("5 10", "5 11", "the output wire 10 is never set"),
        ("2 2 2\n", "2 20 2\n", "line 2: the inputs need 22 wires"),
        ("2 2 3\n", "3 2 3\n", "line 3: expected the number of outputs"),
        ("1 1 1 7 EQ", "1 1 2 7 EQ", "line 7: EQ sets"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(EVERY_GATE.replace(old, new))


def test_damaged_files_raise_only_our_errors(read):
    refused = 0
    for data in mutations(EVERY_GATE.encode(), random.Random(1), 400):
        try:
            function = read(data)
            call(function, [0] * len(function.input_bits))
        except GcmpcError:
            refused += 1
    assert refused > 200


def test_a_program_calls_a_file_with_signed_and_public_operands(shared):
    divide = gcmpc.read_bristol(shared / "bristol/divide64.txt")
    found = compute(lambda x: divide(x, -7).wrap(Int(64)) + 1, (Int(8), [-100, 100]))
    assert found == [15, -13]
    with pytest.raises(InputError, match=r"in0 .* has 64 bits, and is given UInt\(65\)"):
        circuit_of(lambda x: divide(x, 1), UInt(65))
    with pytest.raises(InputError, match="takes 2 inputs"):
        circuit_of(divide, UInt(8))


def test_an_exported_circuit_computes_the_same(tmp_path):
    c = Circuit()
    x, y = c.input("x", Int(5), "a", 3), c.input("y", UInt(4), "b")
    c.input("unused", Bit, "b")
    c.output("mixed", gcmpc.sort(x * y - np.array([1, 20, -3])) // 3)
    c.output("copies", [y, y, 5])
    c.output("half", (~x[0]).reinterpret(Fixed(5, 1)))
    gcmpc.write_bristol(c, tmp_path / "out.txt")
    lines = (tmp_path / "out.txt").read_text().splitlines()
    assert {line.split()[-1] for line in lines[4:]} == {"XOR", "AND", "INV"}
    assert sum(line.endswith("AND") for line in lines) <= c.plan().and_gates

    def packed(numbers, bits):
        return sum(number % 2**bits << (bits * i) for i, number in enumerate(numbers))

    function, rng = gcmpc.read_bristol(tmp_path / "out.txt"), random.Random(2)
    for _ in range(20):
        xs, k = [rng.randrange(-16, 16) for _ in range(3)], rng.randrange(16)
        mixed = sorted((x * k - offset) // 3 for x, offset in zip(xs, (1, 20, -3), strict=True))
        assert call(function, [packed(xs, 5), k, 0]) == [
            packed(mixed, c.outputs["mixed"].type.bits), packed([k, k, 5], 4), ~xs[0] % 32,
        ]  # fmt: skip


def test_an_export_past_the_limit_leaves_no_file(tmp_path):
    circuit = circuit_of(lambda x, y: x * y, (UInt(32), 10_000), (UInt(32), 10_000))
    with pytest.raises(InputError, match="the limit is"):
        gcmpc.write_bristol(circuit, tmp_path / "out.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("gate", "expected"),
    [("OR", [0, 1, 1, 1]), ("NOR", [1, 0, 0, 0]), ("NAND", [1, 1, 1, 0]), ("xnor", [1, 0, 0, 1])],
)
def test_the_gates_of_other_toolkits(gate, expected, tmp_path):
    (tmp_path / "gate.txt").write_text(f"1 3\n1 1 1\n\n2 1 0 1 2 {gate}\n")
    function = gcmpc.read_bristol(tmp_path / "gate.txt")
    assert compute(function, (UInt(1), [0, 0, 1, 1]), (UInt(1), [0, 1, 0, 1])) == expected
