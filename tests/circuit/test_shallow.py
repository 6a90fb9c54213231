"""Each recipe's form of low depth gives the bits that its usual form gives."""

import numpy as np
import pytest

from gcmpc import Bit, Fixed, Float, Int, UInt
from gcmpc.boost import circuits as boosting
from gcmpc.boost.arithmetic import Scale
from gcmpc.boost.settings import BoostSettings
from gcmpc.circuit.compile import clear
from gcmpc.tree import circuits
from gcmpc.tree.settings import CRITERIA
from tests.circuit.programs import circuit_of
from tests.tree.trees import plan_of

CASES = [
    ("x + y, x - y, -x, abs(x), x + y + 5, x * y, x * x, x * -11, x - 1", Int(7)),
    ("x + y, x - y, x * y, x * 255, x.bit_count(), x < y, x >= 9, x == y", UInt(9)),
    ("x // y, x % y, x // 7, x / y, x << (y & 7)", Int(8)),
    ("x.sum(0), x.min(0), x.max(0), x.argmax(0), x.cumsum(0)[-1], np.maximum(x, y)[0]", Int(4)),
    ("x[:2].min(0), x[:3].max(0), x.sum(0), (x + y).max(0)", Bit),
    ("np.sqrt(x), np.log(x), np.exp(x), np.tanh(x), round(x)", Fixed(10, 6)),
    ("x + y, x * y, x / y, np.sqrt(x), np.floor(x), (x < y).wrap(x.type)", Float(32)),
]


@pytest.mark.parametrize(("text", "kind"), CASES)
def test_every_step_keeps_its_function(text, kind):
    function = eval(f"lambda x, y: [{text}]", {"np": np})
    check(circuit_of(function, (kind, (19, 1)), (kind, (19, 1))))


@pytest.mark.parametrize("criterion", CRITERIA)
def test_a_trees_split_finding_keeps_its_function(criterion):
    plan = plan_of(127, {"a": (6,), "b": (7,)}, ((0, 1, 2),), criterion=criterion, min_leaf=2)
    check(circuits.choice_circuit(plan, 1, last=True))


def test_boostings_circuits_keep_their_function():
    scale = Scale.of(BoostSettings(), 1000, 2, weighted=False)
    check(boosting.split_circuit((5, 6), 1, scale, None, ()))
    check(boosting.tree_circuit(scale, 1))


def check(circuit):
    """On any bits at all, such as those of a zero, of NaN or of a number out of its range."""
    rng, backend = np.random.default_rng(0), clear._ClearBits({})
    for step in circuit.plan().steps:
        if step.block:
            inputs = step.node.trace.net.inputs
            bits = (rng.random((inputs, 999)) < np.linspace(0, 1, 999)).astype(np.uint8)
            usual, shallow = (
                backend.apply(block, [(bits, 0)], np.insert(block.loads[:, :1], 0, 0, 1), 999)
                for block in (step.block, step.shallow_block())
            )
            np.testing.assert_array_equal(shallow, usual)


@pytest.mark.parametrize(
    ("function", "most"),
    [
        (lambda x, y: x[0] - y, 6),
        (lambda x, y: x[0] < y, 6),
        (lambda x, y: x[0] * y, 12),
        (lambda x, y: x.min(), 10),
    ],
)
def test_the_depth_on_32_bits_is_logarithmic(function, most):
    steps = circuit_of(function, (UInt(32), 8), UInt(32)).plan().steps
    assert sum(len(step.shallow_block().layers) - 1 for step in steps if step.block) <= most
