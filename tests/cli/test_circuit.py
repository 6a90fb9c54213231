"""`gcmpc circuit`, run in this process."""

import contextlib
import io
import json
import random

import numpy as np
import pytest

from gcmpc import GcmpcError, InputError
from gcmpc.cli.app import app
from gcmpc.cli.programs.commands import ProgramArguments
from tests.support import ROOT, mutations

SUM_COMPARE = f"{ROOT}/circuits/sum_compare.py:sum_compare"
ECHO = """\
from gcmpc import Fixed

def echo(c, shape=(), bits=80, name="x"):
    print("building")
    c.output("y", c.input(name, Fixed(bits, 1), "a", shape))
"""


@pytest.fixture
def circuit(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "echo.py").write_text(ECHO)

    def command(*arguments):
        capsys.readouterr()
        app(["circuit", *map(str, arguments)], standalone_mode=False)
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in arguments else text

    return command


def echo(circuit, value, shape):
    arguments = f"--set=shape={list(shape)}", f"--input=x={value}", "--json"
    return circuit("eval", "echo.py", *arguments)["outputs"]["y"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("-5", -5), ("0x1f", 31), ("-0X1F", -31), ("0b101", 5), ("2.5", 2.5), ("1e3", 1000),
     ("1_000", 1000), ("007", 7), (" +3 ", 3), ("True", 1), ("[1, -2.5]", [1, -2.5]),
     ('[[0x10, "0x20"], [true, "10.0"]]', [[16, 32], [1, 10]])],
)  # fmt: skip
def test_values(circuit, text, expected):
    assert echo(circuit, text, np.shape(expected)) == expected


@pytest.mark.parametrize("text", ["", "1,2", "2,5", "[1, 2", "abc", "nan", "{}", "0x_", "[" * 9999])
def test_what_is_no_value_is_refused_by_name(circuit, text):
    with pytest.raises(InputError, match="input x"):
        echo(circuit, text, ())


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("x.json", "[[1, 2.5]]".encode("utf-16"), [[1, 2.5]]),
        ("x.JSON", b"\xef\xbb\xbf7\r\n", 7),
        ("x.csv", b"p,q\n1,2\n3,4\n", [[1, 2], [3, 4]]),
        ("x.csv", b"1\n2\n3\n", [1, 2, 3]),
        ("x.csv", b"1\n2\n3\n", [[1], [2], [3]]),
        ("x.csv", b"p;q\r\n1,5;2\r\n", [[1.5, 2]]),
        ("x.txt", b"42\n", 42),
    ],
)
def test_values_from_files(circuit, tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert echo(circuit, f"@{name}", np.shape(expected)) == expected


def test_named_columns_of_a_table(circuit, tmp_path):
    (tmp_path / "x.csv").write_text("name,p,q\nfirst,1,2\nsecond,3,4\n")
    assert echo(circuit, "@x.csv:q", (2,)) == [2, 4]
    assert echo(circuit, "@x.csv:q,p", (2, 2)) == [[2, 1], [4, 3]]
    with pytest.raises(InputError, match=r"input x: .*no column"):
        echo(circuit, "@x.csv:r", (2,))
    with pytest.raises(InputError, match=r"@x\.csv:COLUMN"):
        echo(circuit, "@x.csv", (2, 2))


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def test_npy_files(circuit, tmp_path):
    (tmp_path / "x.npy").write_bytes(npy(np.array([[1, 2], [3, -4]], ">i2").T))
    assert echo(circuit, "@x.npy", (2, 2)) == [[1, 3], [2, -4]]
    (tmp_path / "x.npy").write_bytes(npy(np.array([2**70, 1], object)))  # a pickle
    with pytest.raises(InputError, match=r"input x: x\.npy is not a \.npy file of numbers"):
        echo(circuit, "@x.npy", (2,))
    with pytest.raises(InputError, match=r"input x: cannot read y\.npy"):
        echo(circuit, "@y.npy", (2,))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("name", "data"), [("x.npy", npy([1, 2])), ("x.json", b"[0x1f, -2.5e1]")])
@pytest.mark.slow
def test_damaged_files_raise_only_our_errors(circuit, tmp_path, name, data):
    for damaged in mutations(data, random.Random(4), 40):
        (tmp_path / name).write_bytes(damaged)
        with contextlib.suppress(GcmpcError):
            assert len(echo(circuit, f"@{name}", (2,))) == 2


def test_stats_by_line(circuit):
    result = circuit("stats", SUM_COMPARE, "--json")
    assert (result["and_gates"], result["and_depth"]) == (61, 21)
    assert 61 * 24 < result["bytes"] < 61 * 32 + 80 * 32 + 1000
    assert [(line["source"][:9], line["and_gates"]) for line in result["lines"]] == [
        ("total = u", 40), ('c.output(', 21),
    ]  # fmt: skip
    text = circuit("stats", SUM_COMPARE, "--set", "bits=32")
    assert "97" in text.splitlines()[0]
    assert "66%  total = u + v" in text


def test_export_and_read_back(circuit):
    assert "in1 is v: UInt(20), shape (2,), from b" in circuit("export", SUM_COMPARE, "--out=f.txt")
    assert circuit("stats", "f.txt", "--json")["and_gates"] == 61
    u, v = 3 + (9 << 20), [10 + (2 << 20), 8 + (2 << 20)]
    assert circuit("eval", "f.txt", f"--input=in0={u}", f"--input=in1={v}") == "out0 = [1, 0]\n"
    with pytest.raises(InputError, match="exists already"):
        circuit("export", SUM_COMPARE, "--out=f.txt")
    circuit("export", SUM_COMPARE, "--out=f.txt", "--force", "--set=bits=2")
    assert circuit("stats", "f.txt", "--json")["and_gates"] == 7


def test_integers_of_thousands_of_digits(circuit):
    arguments = "--set=bits=20000", f"--input=a=0x{'f' * 5000}", "--input=b=0"
    assert circuit("eval", ROOT / "circuits/hamming.py", *arguments) == "distance = 20000\n"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def f(c):\n    x = (\n", "line 2: SyntaxError"),
        ("\nimport no_such_module\n", "line 2: ModuleNotFoundError"),
        ("def g(n):\n    return 1 / n\ndef f(c):\n    g(0)\n", "line 2: ZeroDivisionError"),
        ("def f(c):\n    f(c)\n", "line 2: RecursionError"),
        ("def f(c):\n    raise SystemExit(0)\n", "line 2: SystemExit"),
        ("def f(c):\n    c.constant([1, 2])[5]\n", "line 2: IndexError"),
        ("def f(c):\n    c.constant(1) + None\n", "line 2: a public operand holds None"),
        ("def f(c):\n\n    if c.constant(1) > 0: pass\n", "line 3: Python needs this secret"),
        ("def g(c): pass\n", "has no function f\n.*one of: g"),
        ("def f(): pass\n", "cannot call f"),
        ("# \udcff\ndef f(c): '\udcff'\n", "SyntaxError"),
    ],
)
def test_a_fault_in_a_program_gives_its_line(circuit, tmp_path, source, message):
    (tmp_path / "mine.py").write_bytes(source.encode(errors="surrogateescape"))
    with pytest.raises(InputError, match=message):
        circuit("eval", "mine.py:f")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.py:f"], "cannot read absent.py"),
        (["absent.txt"], "cannot read absent.txt"),
        (["echo.py", "--set=width=3"], "width.*\n.*shape, bits, name"),
        (["echo.py", "--set=bits=many"], "--set bits cannot be 'many'"),
        (["echo.py", "--set=bits=2.5"], "line 5: a type's width must be a whole number"),
        (["echo.py", "--set=bits"], "--set takes NAME=VALUE"),
        (["echo.py", "--input=x=1", "--input=x=2"], "--input gives x twice"),
        (["echo.py", "--set=name=7", "--input=x=1"], "no input x\n.*are: 7 "),
        (["echo.py", "--to=a"], "for Bristol files"),
        (["and.txt", "--set=bits=3"], "no parameters"),
        (["and.txt", "--owner=in2=a"], "no input in2"),
        (["and.txt", "--to=alice"], "'alice' is no party"),
        (["and.txt", "--input=in0=[1,1]", "--input=in1=[1]"], "in0 has 2, in1 has 1"),
        (["and.txt", "--input=in0=[1,2]", "--input=in1=1"], r"in0\[1\] is out of range"),
    ],
)
def test_bad_options(circuit, tmp_path, arguments, message):
    (tmp_path / "and.txt").write_text("1 3\n2 1 1\n1 1\n2 1 0 1 2 AND\n")
    with pytest.raises(InputError, match=message):
        circuit("eval", *arguments)


def through(circuit, kind, shape, value, *options):
    with open("same.py", "w") as file:
        file.write("from gcmpc.circuit import *\ndef same(c):\n")
        file.write(f"    c.output('y', c.input('x', {kind}, 'a', {shape}))\n")
    return circuit("eval", "same.py", f"--input=x={value}", *options)


@pytest.mark.parametrize(
    ("kind", "shape", "value", "text", "in_json"),
    [
        ("UInt(128)", (), "0xff", "0x" + "ff".zfill(32), 255),
        ("Int(9)", 2, "[-5,0]", "[-0x005, 0x000]", [-5, 0]),
        ("Bytes(2)", (), "0x00ff", "0x00ff", "0x00ff"),
        ("Bytes(2)", (), "7", "0x3700", "0x3700"),
        (
            "Bytes(4)",
            2,
            '[0x00000001,"a0x1"]',
            "[0x00000001, 0x61307831]",
            ["0x00000001", "0x61307831"],
        ),
        ("Float(32)", 3, '[0.5,"NaN",-Infinity]', "[0.5, nan, -inf]", [0.5, "NaN", "-Infinity"]),
        ("Float(32)", (), "0.1", "0.1", float(np.float32(0.1))),
    ],
)
def test_how_values_are_written(circuit, kind, shape, value, text, in_json):
    assert through(circuit, kind, shape, value, "--hex") == f"y = {text}\n"
    assert through(circuit, kind, shape, value, "--json")["outputs"] == {"y": in_json}


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("t.csv:name", "id,name\n1, Zoë\n2,007\n3,zoë\n".encode()),
        ("t.json", '["Zoë", 0x30303700, "zoë"]'.encode()),
        ("t.bin", "Zoë007\0zoë".encode()),
    ],
)
def test_text_and_bytes_from_a_file(circuit, tmp_path, file, content):
    (tmp_path / file.partition(":")[0]).write_bytes(content)
    assert (
        through(circuit, "Bytes(4)", 3, f"@{file}") == "y = [0x5a6fc3ab, 0x30303700, 0x7a6fc3ab]\n"
    )


def test_stats_in_python_are_what_the_command_prints(circuit):
    stats = ProgramArguments(SUM_COMPARE).load().circuit.stats()
    assert f"{stats!r}\n" == circuit("stats", SUM_COMPARE)
    assert stats.and_gates == stats["and_gates"] == 61
