"""What Python cannot do with a secret is refused with a hint, and the hint works."""

import math

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, InputError, UInt
from gcmpc.cli.programs.loading import running

X, GIVEN = [5, 2, 9, 4], {"i": 2, "n": 3}

# The mistake, the words of its hint that replace it, and what those give.
HINTS = [
    ("d[i] = v", "{key: gcmpc.where(i == key, v, old) for key, old in d.items()}", None),
    ("d[i]", "gcmpc.lookup(d, i)", 20),
    ("i in d", "np.isin(i, list(d))", 1),
    ("table[i] = v", "c.constant(table).at[i].set(v)", [0, 1, 7]),
    ("np.array(table)[i] = v", "c.constant(table).at[i].set(v)", [0, 1, 7]),
    ("np.zeros(3)[0] = i", "c.constant(table).at[i].set(v)", [0, 1, 7]),
    ("np.add.at(array, i, v)", "c.constant(array).at[i].add(v)", [0, 1, 9]),
    ("np.roll(table, i)", "c.constant(table)", [0, 1, 2]),
    ("np.where(x > 3)", "gcmpc.where(mask, x, 0)", [5, 0, 9, 4]),
    ("np.nonzero(x > 3)", "mask.sum()", 3),
    ("x[:n]", "gcmpc.where(np.arange(len(x)) < n, x, 0)", [5, 2, 9, 0]),
    ("x[i : i + 2]", "x[i + np.arange(2)]", [9, 4]),
    ("x.reshape(n)", "x[i + np.arange(2)]", [9, 4]),
    ("np.split(x, n)", "x[i + np.arange(2)]", [9, 4]),
    ("np.repeat(x, n)", "x[i + np.arange(2)]", [9, 4]),
    ("x.at[i].power(2)", "x.at[i].set(f(x[i]))", [5, 2, 81, 4]),
    ("x.index(value)", "(x == value).argmax()", 2),
    ("x.median()", "np.median(x)", 4.5),
    ("x.append(y)", "np.append(x, y)", [*X, 1]),
    ("math.sqrt(i)", "math.floor(x)", X),
    ("np.digitize(x, edges)", 'np.searchsorted(edges, x, side="right")', [2, 0, 2, 1]),
    ("x.reveal()", 'c.output("name", x, to="both")', X),
    ("f'{i:.2f}'", 'c.output("name", x, to="both")', X),
]


def names():
    c = Circuit()
    x, table = c.input("x", UInt(4), "a", 4), [0, 1, 2]
    public = {"d": {1: 10, 2: 20}, "v": 7, "value": 9, "y": 1, "edges": [3, 5], "f": np.square}
    secrets = {name: c.input(name, UInt(2), "b") for name in GIVEN} | {"x": x, "mask": x > 3}
    tables = {"table": table, "array": np.array(table)}
    return {"c": c, "np": np, "gcmpc": gcmpc, "math": math} | public | secrets | tables


def value_of(text):
    scope = names()
    result = eval(text, scope)
    if result is not None:
        scope["c"].output("name", list(result.values()) if isinstance(result, dict) else result)
    return scope["c"].evaluate({"x": X, **GIVEN})["name"].tolist()


@pytest.mark.parametrize(("mistake", "hint", "expected"), HINTS, ids=[row[0] for row in HINTS])
def test_the_hint_works(mistake, hint, expected, tmp_path):
    with pytest.raises(InputError) as caught, running(tmp_path / "program.py"):
        exec(mistake, names())
    assert hint in caught.value.message + caught.value.hint
    assert value_of(hint) == (expected or [10, 7])


@pytest.mark.parametrize("name", ["min", "max", "multiply", "subtract"])
@pytest.mark.parametrize("index", ["i", "x & 1", "[0, 0, 3]", "slice(1, 3)"])
def test_updates_are_numpys(name, index):
    expected, ufunc = np.array(X), {"min": "minimum", "max": "maximum"}.get(name, name)
    getattr(np, ufunc).at(expected, eval(index, {"x": np.array(X), **GIVEN}), 3)
    assert value_of(f"x.at[{index}].{name}(3)") == expected.tolist()
