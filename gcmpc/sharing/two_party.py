"""The one way in which two parties' shares enter and leave a garbled circuit.

Shares are arrays of uint64 that add up modulo 2 ** bits. With `bitwise`, each bit is a share
modulo 2 by itself, so the words combine by XOR, at no gate. A program's kept secrets are those.
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Circuit
from gcmpc.circuit.language.encoding import uniform
from gcmpc.roles import Role
from gcmpc.yao import Garbling


class SharingCircuit(Circuit):
    """A protocol's circuit, whose shares are bare arrays. Each party knows its own by one name."""

    def __init__(self) -> None:
        super().__init__()
        self.inputs, self.outputs = self._wired_in, self._wired_out

    enter = Circuit._enter
    leave = Circuit._leave

    def run(
        self, engine: Garbling, role: Role, inputs: Mapping[str, Any]
    ) -> dict[str, NDArray[Any]]:
        """This party's outputs and shares, from its inputs and shares."""
        shares = {name: _reduced(inputs[name], bits) for name, bits in self._entering.items()}
        outputs = run_on_shares(self, engine, role, {**inputs, **shares})
        return outputs | {name: outputs[name].astype(np.uint64) for name in self._leaving}


def as_wired(circuit: Circuit, role: Role, inputs: Mapping[str, Any]) -> dict[str, Any]:
    """This party's inputs and shares under the names that an engine knows."""
    return {f"{role}.{n}" if n in circuit._entering else n: value for n, value in inputs.items()}


def run_on_shares(
    circuit: Circuit,
    engine: Garbling,
    role: Role,
    inputs: Mapping[str, Any],
    *report: Callable[[float], None],
) -> dict[str, NDArray[Any]]:
    """Shares go in and come out as unsigned integers. A's new ones are its masks."""
    ports = {name: circuit._wired_out[name] for name in circuit._leaving if role == "a"}
    masks = {name: uniform(port.type.bits, port.shape) for name, port in ports.items()}
    given = as_wired(circuit, role, inputs) | {f"{n}.share": own for n, own in masks.items()}
    return engine.run(circuit, given, *report) | masks


def _reduced(share: Any, bits: int) -> Any:
    """Arithmetic on shares runs modulo 2^64. Python's integers, for wider ones, must fit."""
    return np.asarray(share & (1 << bits) - 1) if isinstance(share, np.ndarray) else share
