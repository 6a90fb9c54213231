"""What a circuit costs, as figures and as a report."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.stats import and_depth, gates_by_line
from gcmpc.circuit.language import ports
from gcmpc.circuit.language.ports import Port
from gcmpc.errors import printable


@dataclass(frozen=True, repr=False, eq=False)
class Stats(Mapping[str, Any]):
    """It prints as `gcmpc circuit stats` does, and is a mapping with that command's JSON keys.

    Attributes:
        and_gates: The gates that are sent.
        xor_gates: The gates that are free.
        and_depth: The most AND gates on a path from an input to an output.
        bytes: Both directions of one run, without the connection's set-up.
        digest: What the parties compare.
        inputs: By name: `type`, `shape` and `owner`.
        outputs: By name: `type`, `shape` and `to`.
        lines: For each line of the program: `file`, `line`, `source`, `and_gates`, `xor_gates`.
    """

    and_gates: int
    xor_gates: int
    and_depth: int
    bytes: int
    digest: str
    inputs: dict[str, dict[str, Any]]
    outputs: dict[str, dict[str, Any]]
    lines: list[dict[str, Any]]

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(vars(self))

    def __len__(self) -> int:
        return len(vars(self))

    def __repr__(self) -> str:
        totals = [
            ["AND gates", f"{self.and_gates:,}"],
            ["XOR gates", f"{self.xor_gates:,}"],
            ["AND depth", f"{self.and_depth:,}"],
            ["bytes", f"{self.bytes:,}"],
        ]
        declared = [
            f"{side:<6} {printable(name)}: {ports.describe(port)}"
            for side in ("input", "output")
            for name, port in self[f"{side}s"].items()
        ]
        parts = [_aligned(totals), declared, self._by_line()]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def _by_line(self) -> list[str]:
        lines = [line for line in self.lines if line["and_gates"]]
        rows = [
            [
                f"{printable(Path(line['file']).name)}:{line['line']}",
                f"{line['and_gates']:,}",
                f"{line['and_gates'] / self.and_gates:.0%}",
            ]
            for line in lines
        ]
        sources = ["", *(printable(line["source"], 80) for line in lines)]
        table = zip(_aligned([["line", "AND gates", "share"], *rows]), sources, strict=True)
        return [f"{row}  {text}".rstrip() for row, text in table] if lines else []


def measure(plan: Plan, digest: str, inputs: dict[str, Port], outputs: dict[str, Port]) -> Stats:
    figures = plan.and_gates, plan.xor_gates, and_depth(plan), estimate_bytes(plan), digest
    declared = ports.as_json(inputs, "owner"), ports.as_json(outputs, "to")
    return Stats(*figures, *declared, [asdict(line) for line in gates_by_line(plan)])


def estimate_bytes(plan: Plan) -> int:
    """Both directions of a run with the default scheme, without framing and set-up."""
    tables = 24 * plan.and_gates + 5 * -(-plan.and_gates // 8)
    transfers = 4 * sum(lanes.count * node.width for node, lanes in plan.input_chunks("b"))
    revealed = sum(
        node.lanes * -(-node.width // 8) * (1 + (node.to == "both")) for node in plan.outputs
    )
    return tables + transfers + revealed


def _aligned(rows: list[list[str]]) -> list[str]:
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    return ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], others)]) for row in rows]
