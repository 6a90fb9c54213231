"""`Float`, bit for bit against NumPy. All NaNs count as one."""

import math
import operator

import numpy as np
import pytest

from gcmpc import Circuit, Fixed, Float, InputError, Int, UInt
from tests.circuit.programs import and_gates, circuit_of, garbled, samples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
both_widths = pytest.mark.parametrize("bits", [32, 64])
wide_is_slow = pytest.mark.parametrize("bits", [32, pytest.param(64, marks=pytest.mark.slow)])


def edges(bits):
    info = np.finfo(f"f{bits // 8}")
    tiny, least, half = info.smallest_subnormal, info.smallest_normal, 2.0**info.nmant
    sizes = [0, tiny, 3 * tiny, least - tiny, least, 0.5, 1 - info.epsneg, 1, 1 + info.eps, 1.5]
    sizes += [2.5, 3, info.eps / 2, half - 0.5, half, half + 1, info.max / 2, info.max, np.inf]
    sizes = np.array([*sizes, np.nan], info.dtype)
    return np.concatenate([sizes, -sizes])


def operands(bits, count=4000):
    """All pairs of edges; any bits; near exponents; short fractions, which tie; subnormals."""
    rng, code = np.random.default_rng(bits), f"u{bits // 8}"
    x, y, cut, spread = rng.integers(0, 2**bits, (4, count), code)
    fraction = np.finfo(f"f{bits // 8}").nmant
    near = x ^ y >> spread % bits ^ cut << bits - 1
    short = [z >> cut % fraction << cut % fraction for z in (x, near, y)]
    small = [z << bits - fraction - 2 >> bits - fraction - 2 for z in (x, y)]
    usual = rng.normal(0, 9, count).astype(f"f{bits // 8}").view(code)
    grid = np.reshape(np.meshgrid(edges(bits), edges(bits)), (2, -1)).view(code)
    pairs = [grid, (x, y), (x, near), short[:2], short[::2], small, (small[0], usual), (usual, y)]
    return np.concatenate(pairs, axis=1).view(f"f{bits // 8}")


def assert_as_numpy(function, *arrays, run=lambda c, inputs: c.evaluate(inputs)):
    c = circuit_of(function, *((Float(8 * x.itemsize), x.shape) for x in arrays))
    found, expected = run(c, {f"x{i}": x for i, x in enumerate(arrays)})["y"], function(*arrays)
    np.testing.assert_array_equal(found, expected)
    if expected.dtype.kind == "f":
        assert found.dtype == expected.dtype
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@both_widths
@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "lt", "le", "eq", "ne", "ge", "gt"],
)  # fmt: skip
def test_operators(name, bits):
    assert_as_numpy(getattr(operator, name), *operands(bits))


@wide_is_slow
@pytest.mark.parametrize(
    "text",
    ["np.sqrt(x)", "x**2", "x**-1", "np.sign(x)+0.0", "np.isnan(x)", "np.isinf(x)",
     "-x", "abs(x)", "np.floor(x)", "np.ceil(x)", "np.trunc(x)", "np.rint(x)", "x.astype('f4')",
     "x.astype('f8')", "x*0.1", "1/x", "x+x", "x>0.1", "x+np.float64(0.1)",
     "x.astype(bool)", "np.where(x>1,x,np.inf)"],
)  # fmt: skip
def test_functions_of_one(text, bits):
    assert_as_numpy(lambda x: eval(text, {"np": np, "x": x}), operands(bits, 500)[0])


@both_widths
def test_the_extremes_pass_nan_on(bits):
    x, y = operands(bits, 100)
    assert_as_numpy(lambda x, y: np.stack([np.minimum(x, y), np.maximum(x, y)]) + 0.0, x, y)
    rows = np.random.default_rng(0).choice(edges(bits), (200, 7))
    assert_as_numpy(lambda x: np.stack([x.argmin(1), x.argmax(1)]), rows)


def test_garbled_and_of_mixed_widths():
    x, y = operands(32, 10)[0], operands(64, 10)[1]
    assert_as_numpy(lambda x, y: x * x - y, x, y, run=garbled)


@both_widths
@pytest.mark.parametrize("kind", [UInt(1), Int(8), Int(32), Int(64), UInt(64), Fixed(60, 170)])
def test_from_other_numbers(kind, bits):
    stored = np.array(samples(kind, 2000), np.int64 if kind.signed else np.uint64)
    whole = (Int if kind.signed else UInt)(kind.bits)
    c = circuit_of(lambda x: x.reinterpret(kind).astype(Float(bits)), (whole, len(stored)))
    exact = np.ldexp(stored.astype(np.longdouble), -kind.fraction)
    if np.finfo(np.longdouble).nmant < 63:
        pytest.skip("this machine has no float that holds the expected values")
    np.testing.assert_array_equal(c.evaluate({"x0": stored})["y"], exact.astype(f"f{bits // 8}"))


@wide_is_slow
@pytest.mark.parametrize("rounding", [math.floor, math.ceil, math.trunc, round])
def test_to_integers(rounding, bits):
    x = operands(bits, 50)[0]
    found = circuit_of(rounding, (Float(bits), len(x))).evaluate({"x0": x})["y"].tolist()
    assert found == [rounding(item) if math.isfinite(item) else 0 for item in x.tolist()]


@both_widths
def test_to_narrow_types(bits):
    x = np.random.default_rng(1).normal(0, 1000, 500).astype(f"f{bits // 8}")
    assert_as_numpy(lambda x: x.astype(np.int32), x)
    c = circuit_of(lambda x: x.wrap(Fixed(24, 8)), (Float(bits), 500))
    assert (c.evaluate({"x0": x})["y"] == np.floor(x * 256) / 256).all()


@pytest.mark.parametrize(("bits", "emp"), [(32, (1143, 2286, 7845)), (64, (2840, 8575, 18023))])
def test_no_more_gates_than_emp(bits, emp):
    for function, most in zip((operator.add, operator.mul, operator.truediv), emp, strict=True):
        assert and_gates(function, Float(bits), Float(bits)) <= most


@pytest.mark.parametrize(
    "text",
    ["x//2", "x%x", "x&1", "~x", "x<<1", "x.bit_count()", "x[x[0]]", "x+b'a'", "2**x"],
)  # fmt: skip
def test_a_float_is_never_taken_for_its_bits(text):
    with pytest.raises(InputError, match=r"Float|Bytes"):
        eval(text, {"x": Circuit().input("x", Float(32), "a", 2)})


def test_what_does_not_fit_is_refused_or_named(caplog):
    with pytest.raises(InputError, match="input x0 is out of range for Float"):
        circuit_of(lambda x: x, Float(32)).evaluate({"x0": 1e39})
    circuit_of(lambda x: x * 1e-50, Float(32))
    assert "a constant became 0 in Float(32)" in caplog.text
