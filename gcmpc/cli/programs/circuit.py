"""`gcmpc circuit`: what one party can do with a program alone."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, TableArguments
from gcmpc.cli.output import Result
from gcmpc.cli.programs.options import Hex, Inputs, ProgramArguments
from gcmpc.errors import printable

app = typer.Typer(
    name="circuit", help="Try, measure or export a program, with no peer.", no_args_is_help=True
)


@app.command("eval")
def evaluate(
    program: ProgramArguments,
    *,
    inputs: Inputs = None,
    hexadecimal: Hex = False,
    json: Json = False,
    reading: TableArguments,
) -> None:
    """Compute a program's outputs in the clear, from both parties' inputs."""
    from gcmpc.cli.programs import loading, values

    loaded, texts = loading.load(program), values.split_pairs("--input", inputs)
    given = values.read_inputs(loaded.circuit, texts, reading.options)
    circuit = loaded.circuit_for(given)
    outputs = values.written(circuit.evaluate(given), circuit, hexadecimal, json)
    output.emit({"outputs": outputs}, values.show_outputs, as_json=json)


@app.command()
def stats(program: ProgramArguments, json: Json = False) -> None:
    """Count a program's gates, line by line, and the bytes that a run would send."""
    from gcmpc.cli.programs.loading import load

    loaded = load(program)
    found = loaded.circuit.stats()
    found = replace(found, lines=[]) if loaded.for_lists else found  # a Bristol file has no source
    output.emit(dict(found), lambda _: repr(found), as_json=json)


@app.command()
def export(
    program: ProgramArguments,
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a program as a Bristol Fashion file."""
    from gcmpc.circuit.bristol import widths, write_bristol
    from gcmpc.circuit.language.builder import as_json
    from gcmpc.cli.programs.loading import load
    from gcmpc.stored import check_writable

    check_writable(out, replace=force)
    circuit = load(program).circuit
    write_bristol(circuit, out, replace=force)
    result: Result = {"file": str(out)}
    for side, ports, party in (("in", circuit.inputs, "owner"), ("out", circuit.outputs, "to")):
        declared = as_json(ports, party)
        result[f"{side}puts"] = {
            f"{side}{i}": {"name": name, "wires": wires, **declared[name]}
            for i, (name, wires) in enumerate(widths(ports).items())
        }
    output.emit(result, _show_export, as_json=json)


def _show_export(result: Result) -> str:
    from gcmpc.circuit.language.report import describe

    ports = [
        f"  {name} is {printable(port['name'])}: {describe(port)}"
        for name, port in (result["inputs"] | result["outputs"]).items()
    ]
    return "\n".join([f"wrote {printable(result['file'])}", *ports])
