"""What a circuit costs, as figures and as a report."""

import linecache
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.origin import SourceLine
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
        titles = "AND gates", "XOR gates", "AND depth", "bytes"
        totals = [[title, f"{self[title.lower().replace(' ', '_')]:,}", ""] for title in titles]
        declared = [
            f"{side:<6} {printable(name)}: {describe(port)}"
            for side in ("input", "output")
            for name, port in self[f"{side}s"].items()
        ]
        rows = [["line", "AND gates", "share", ""]]
        for line in self.lines:
            if gates := line["and_gates"]:
                place = f"{printable(Path(line['file']).name)}:{line['line']}"
                share = f"{gates / self.and_gates:.0%}"
                rows.append([place, f"{gates:,}", share, printable(line["source"], 80)])
        parts = [_aligned(totals), declared, _aligned(rows) if rows[1:] else []]
        return "\n\n".join("\n".join(part) for part in parts if part)


def gates_by_line(plan: Plan) -> list[dict[str, Any]]:
    """A gate that several lines share counts for the first."""
    lines: dict[SourceLine, dict[str, Any]] = {}
    for step in plan.steps:
        if step.block and len(step.block.gates) * step.runs and (at := step.node.origin):
            if at not in lines:
                source = linecache.getline(*at).strip()
                lines[at] = {**at._asdict(), "source": source, "and_gates": 0, "xor_gates": 0}
            lines[at]["and_gates"] += step.block.and_gates * step.runs
            lines[at]["xor_gates"] += step.block.xor_gates * step.runs
    return [lines[at] for at in sorted(lines)]


def estimate_bytes(plan: Plan) -> int:
    """Both directions of a run with the default scheme, without framing and set-up."""
    tables = 24 * plan.and_gates + 5 * -(-plan.and_gates // 8)
    transfers = 4 * sum(lanes.count * node.width for node, lanes in plan.input_chunks("b"))
    revealed = sum(
        node.lanes * -(-node.width // 8) * (1 + (node.to == "both")) for node in plan.outputs
    )
    return tables + transfers + revealed


def _aligned(rows: list[list[str]]) -> list[str]:
    """Each row is a title, figures that stand flush right, and a text."""
    first, *others = (max(map(len, column)) for column in zip(*rows, strict=True))
    cells = ([x[0].ljust(first), *map(str.rjust, x[1:-1], others), x[-1]] for x in rows)
    return ["  ".join(row).rstrip() for row in cells]


def describe(port: dict[str, object]) -> str:
    shape = f", shape {port['shape']}" if port["shape"] else ""
    party = f"to {port['to']}" if "to" in port else f"from {port['owner']}"
    return f"{port['type']}{shape}, {party}"
