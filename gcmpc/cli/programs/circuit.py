"""`gcmpc circuit`: what one party can do with a program alone."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.programs import values
from gcmpc.cli.programs.options import Hex, Inputs, ProgramArguments
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import printable

if TYPE_CHECKING:
    from gcmpc.circuit import Circuit

app = typer.Typer(
    name="circuit", help="Try, measure or export a program, with no peer.", no_args_is_help=True
)


@app.command("eval")
@option_groups
def evaluate(
    program: ProgramArguments,
    *,
    inputs: Inputs = None,
    hexadecimal: Hex = False,
    json: Json = False,
    reading: TableArguments,
) -> None:
    """Compute a program's outputs in the clear, from both parties' inputs."""
    from gcmpc.cli.programs.loading import load

    loaded = load(program)
    given = loaded.read_inputs(values.split_pairs("--input", inputs), reading.options)
    circuit = loaded.circuit_for(given)
    outputs = values.written(
        circuit.evaluate(given), circuit, hexadecimal=hexadecimal, as_json=json
    )
    output.emit({"outputs": outputs}, values.show_outputs, as_json=json)


@app.command()
@option_groups
def stats(program: ProgramArguments, json: Json = False) -> None:
    """Count a program's gates, line by line, and the bytes that a run would send."""
    from gcmpc.circuit.compile.stats import and_depth, gates_by_line
    from gcmpc.cli.programs.loading import load
    from gcmpc.yao import estimate_bytes

    loaded = load(program)
    plan = loaded.circuit.plan()
    result = {
        "and_gates": plan.and_gates,
        "xor_gates": plan.xor_gates,
        "and_depth": and_depth(plan),
        "bytes": estimate_bytes(plan),
        "digest": loaded.circuit.digest().hex(),
        **_ports(loaded.circuit),
        "lines": [] if loaded.bristol else [asdict(line) for line in gates_by_line(plan)],
    }
    output.emit(result, _show_stats, as_json=json)


@app.command()
@option_groups
def export(
    program: ProgramArguments,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a program as a Bristol Fashion file."""
    from gcmpc.circuit.bristol.writer import widths, write_bristol
    from gcmpc.cli.programs.loading import load
    from gcmpc.stored import check_writable

    check_writable(out, replace=force)
    circuit = load(program).circuit
    write_bristol(circuit, out, replace=force)
    ports = _ports(circuit)
    result: Result = {"file": str(out)}
    for key, prefix, own in (("inputs", "in", circuit.inputs), ("outputs", "out", circuit.outputs)):
        result[key] = {
            f"{prefix}{i}": {"name": name, "wires": wires, **ports[key][name]}
            for i, (name, wires) in enumerate(widths(own).items())
        }
    output.emit(result, _show_export, as_json=json)


def _ports(circuit: "Circuit") -> dict[str, dict[str, dict[str, Any]]]:
    sides = (("inputs", "owner", circuit.inputs), ("outputs", "to", circuit.outputs))
    return {
        side: {
            name: {"type": str(port.type), "shape": port.shape, party: port.party}
            for name, port in ports.items()
        }
        for side, party, ports in sides
    }


def _describe(port: dict[str, Any]) -> str:
    shape = f", shape {port['shape']}" if port["shape"] else ""
    return f"{port['type']}{shape}, " + (
        f"to {port['to']}" if "to" in port else f"from {port['owner']}"
    )


def _show_stats(result: Result) -> str:
    totals = [
        ["AND gates", f"{result['and_gates']:,}"],
        ["XOR gates", f"{result['xor_gates']:,}"],
        ["AND depth", f"{result['and_depth']:,}"],
        ["bytes", f"{result['bytes']:,}"],
    ]
    ports = [
        f"{side:<6} {printable(name)}: {_describe(port)}"
        for side in ("input", "output")
        for name, port in result[f"{side}s"].items()
    ]
    parts = [output.aligned(totals), "\n".join(ports)]
    if costly := [line for line in result["lines"] if line["and_gates"]]:
        parts.append(_show_lines(costly, result["and_gates"]))
    return "\n\n".join(parts)


def _show_lines(lines: list[dict[str, Any]], and_gates: int) -> str:
    rows = [
        [
            f"{printable(Path(line['file']).name)}:{line['line']}",
            f"{line['and_gates']:,}",
            f"{line['and_gates'] / and_gates:.0%}",
        ]
        for line in lines
    ]
    table = output.aligned([["line", "AND gates", "share"], *rows]).splitlines()
    sources = ["", *(printable(line["source"], 80) for line in lines)]
    return "\n".join(f"{row}  {text}".rstrip() for row, text in zip(table, sources, strict=True))


def _show_export(result: Result) -> str:
    ports = [
        f"  {name} is {printable(port['name'])}: {_describe(port)}"
        for name, port in (result["inputs"] | result["outputs"]).items()
    ]
    return "\n".join([f"wrote {printable(result['file'])}", *ports])
