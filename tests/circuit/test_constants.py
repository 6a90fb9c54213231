"""A public number that is not zero never becomes zero in silence."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import gcmpc
from gcmpc import Circuit, Fixed, UInt
from tests.circuit.programs import compute


@pytest.mark.parametrize("small", [0.002, -1e-9, 1e-300, Fraction(1, 3000), Decimal("0.002")])
@pytest.mark.parametrize(
    "function",
    [
        lambda v, w: v * w,
        lambda v, w: v * np.array(w),
        lambda v, w: gcmpc.lookup(w, gcmpc.minimum(v - 1, 1).wrap(UInt(1))) * v,
        lambda v, w: gcmpc.where(v > 0, w, 0) * v,
    ],
)
def test_each_element_of_an_array_is_as_precise_as_it_is_alone(function, small):
    found = compute(lambda v: function(v, [100000.0, small]), (UInt(32), [1, 4_000_000]))
    assert found == [100000, compute(lambda v: v * small, (UInt(32), 4_000_000))]
    assert found[1] == pytest.approx(4e6 * float(small), rel=2**-24, abs=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda c, x: c.constant([1, x], Fixed(16, 8)),
        lambda c, x: c.constant([1, x]).wrap(Fixed(16, 8)),
        lambda c, x: c.constant(x) / 256,
    ],
)
def test_rounding_that_is_asked_for_warns_of_a_zero(function, caplog):
    for harmless in (0, 0.01):
        function(Circuit(), harmless)
    assert not caplog.text
    function(Circuit(), 0.001)
    assert f"line {function.__code__.co_firstlineno}: a constant became 0" in caplog.text
