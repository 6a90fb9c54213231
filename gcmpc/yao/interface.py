"""What the rest of gcmpc asks of a garbling protocol. `tests/yao/test_contract.py` holds it."""

from collections.abc import Callable, Mapping
from typing import Protocol

from gcmpc.circuit import Circuit
from gcmpc.circuit.language.encoding import Array


class Garbling(Protocol):
    """One party's side. It runs any number of circuits, which the peer gives in the same order."""

    def run(
        self, circuit: Circuit, inputs: Mapping[str, object], report: Callable[[float], None] = ...
    ) -> dict[str, Array]:
        """The outputs that this role may see. `report` takes the finished fraction."""
