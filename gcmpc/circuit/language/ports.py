"""A circuit's inputs and outputs, as both parties know them."""

from dataclasses import dataclass

from gcmpc.circuit.language.encoding import Shape
from gcmpc.circuit.language.number_types import NumberType

#: The owner, or the receiver, of a secret that the parties hold in halves.
SHARED = "shared"


@dataclass(frozen=True)
class Port:
    """An input and its owner, or an output and who sees it: "a", "b", "both" or "shared"."""

    type: NumberType
    shape: Shape
    party: str


def as_json(ports: dict[str, Port], party: str) -> dict[str, dict[str, object]]:
    """`party` is the key for that: "owner" or "to"."""
    return {
        name: {"type": str(port.type), "shape": port.shape, party: port.party}
        for name, port in ports.items()
    }


def describe(port: dict[str, object]) -> str:
    shape = f", shape {port['shape']}" if port["shape"] else ""
    party = f"to {port['to']}" if "to" in port else f"from {port['owner']}"
    return f"{port['type']}{shape}, {party}"
