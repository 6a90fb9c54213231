"""The one way in which two parties' shares enter and leave a garbled circuit.

Shares are arrays of uint64 that add up modulo 2 ** bits. With `bitwise`, each bit is a share
modulo 2 by itself, so the words combine by XOR, at no gate.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit, Secret, UInt
from gcmpc.kernel.randomness import Randomness
from gcmpc.roles import ROLES, Role
from gcmpc.yao import Garbling


class SharingCircuit(Circuit):
    """A circuit that also takes and gives shares. Each party knows its own under the one name."""

    def __init__(self) -> None:
        super().__init__()
        self._entering: dict[str, int] = {}
        self._leaving: list[str] = []

    def enter(
        self, name: str, bits: int, shape: tuple[int, ...] = (), *, bitwise: bool = False
    ) -> Secret:
        """The number that the parties' shares stand for, as a `UInt(bits)`."""
        self._entering[name] = bits
        a, b = (self.input(f"{role}.{name}", UInt(bits), role, shape) for role in ROLES)
        return a ^ b if bitwise else (a + b).wrap(UInt(bits))

    def leave(self, name: str, secret: Secret, bits: int, *, bitwise: bool = False) -> None:
        """Give out fresh shares. A's is uniform, and B gets the rest."""
        self._leaving.append(name)
        word = UInt(bits)
        own = self.input(f"{name}.share", word, "a", secret.shape)
        rest = secret.wrap(word) ^ own if bitwise else (secret - own).wrap(word)
        self.output(name, rest, to="b")

    def run(
        self, engine: Garbling, role: Role, inputs: Mapping[str, Any]
    ) -> dict[str, NDArray[Any]]:
        """This party's outputs and shares, from its inputs and shares."""
        given = {name: value for name, value in inputs.items() if name not in self._entering}
        for name, bits in self._entering.items():
            given[f"{role}.{name}"] = _reduced(inputs[name], bits)
        if role == "b":
            outputs = engine.run(self, given)
            return outputs | {name: outputs[name].astype(np.uint64) for name in self._leaving}
        ports = {name: self.outputs[name] for name in self._leaving}
        drawn = {n: _reduced(Randomness().array(p.shape), p.type.bits) for n, p in ports.items()}
        return engine.run(self, given | {f"{n}.share": own for n, own in drawn.items()}) | drawn


def _reduced(share: Any, bits: int) -> Any:
    """Arithmetic on shares runs modulo 2^64. Python's integers, for wider ones, must fit."""
    return np.asarray(share & (1 << bits) - 1) if isinstance(share, np.ndarray) else share
