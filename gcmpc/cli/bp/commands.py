"""`gcmpc bp`: the life of a neural network that servers keep as shares."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from gcmpc.bp.parameters import Parameters
from gcmpc.cli import output, terminal
from gcmpc.cli.bp import parties
from gcmpc.cli.bp.options import Clip, Columns, ExpectedScheme, SchemaFile
from gcmpc.cli.options import Force, Json, Peers, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import printable

app = typer.Typer(
    name="bp", help="Train and use a neural network on secret shares.", no_args_is_help=True
)

TableFile = Annotated[Path, Argument(metavar="TABLE", help="A CSV, Excel or Parquet file.")]
Servers = Annotated[int, Option(metavar="Q", help="The servers that hold shares, 2 or more.")]


@app.command()
@option_groups
def schema(
    table: TableFile,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write it, such as schema.toml.")],
    columns: Columns,
    reading: TableArguments,
    force: Force = False,
    json: Json = False,
) -> None:
    """Draft a schema, for the owners to edit and agree on."""
    from gcmpc.bp import save_schema
    from gcmpc.progress import notices

    draft = columns.read(table, reading).schema
    save_schema(draft, out, force=force)
    notices.warning(
        "The draft's figures and text values come from the table. "
        "Replace any that are private before you pass it on."
    )
    result = {
        "schema": out,
        "columns": len(draft.columns),
        "inputs": len(draft.inputs),
        "classes": draft.classes,
    }
    text = f"{len(draft.columns):,} columns and {len(draft.classes)} classes"
    output.emit(result, lambda _: f"Wrote {printable(out)}: {text}.", as_json=json)


@app.command()
@option_groups
def share(
    table: TableFile,
    servers: Servers,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for server1.share and so on.")],
    columns: Columns,
    reading: TableArguments,
    scheme: Annotated[
        Literal["additive", "paper"], Option(help="The scheme paper is not private.")
    ] = "additive",
    schema: SchemaFile = None,
    clip: Clip = False,
    force: Force = False,
    json: Json = False,
) -> None:
    """Split a table into one share file for each server."""
    from gcmpc.bp import owner

    data = columns.read(table, reading, schema, clip)
    made = owner.share(data, out, scheme, servers, force=force)
    lines = [
        f"Split {made.rows:,} rows into sharing {made.sharing[:8]}. Give each server its own file:",
        *(f"  {printable(path)}" for path in made.shares),
    ]
    result = {"scheme": scheme, "servers": servers, **asdict(made)}
    output.emit(result, lambda _: "\n".join(lines), as_json=json)


@app.command()
@option_groups
def train(
    peers: Peers,
    training: Parameters,
    shares: Annotated[
        list[Path] | None,
        Argument(metavar="SHARE", help="This server's file of each owner. None at server 0."),
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Where this server's model goes. With --local, a folder."),
    ] = None,
    checkpoint: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Keep the progress here, and go on from what is here."),
    ] = None,
    scheme: ExpectedScheme = None,
    force: Force = False,
) -> None:
    """Train a network on shares. Server 0 is the party with no share."""
    parties.train(peers, training, shares or [], model or [], checkpoint or [], scheme, force)


@app.command()
@option_groups
def predict(
    peers: Peers,
    reading: TableArguments,
    table: Annotated[
        Path | None, Argument(metavar="TABLE", help="The asker's rows. A server gives none.")
    ] = None,
    model: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE",
            help="A server's model. With --local, all of them or their folder. "
            "Without peers, a file from `bp reveal`.",
        ),
    ] = None,
    schema: SchemaFile = None,
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Write the classes here, not to the screen.")
    ] = None,
    identifier: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="Copy this column to the result.")
    ] = None,
    clip: Clip = False,
    scheme: ExpectedScheme = None,
    force: Force = False,
) -> None:
    """Ask the servers for each row's class. The asker alone learns it."""
    question = parties.Question(table, reading, schema, out, identifier, clip, scheme, force)
    parties.predict(peers, question, model or [])


@app.command()
def reveal(
    models: Annotated[
        list[Path], Argument(metavar="MODEL", help="Every server's file, or their folder.")
    ],
    out: Annotated[Path, Option(metavar="FILE.npz", help="Where to write the weights.")],
    force: Force = False,
    json: Json = False,
) -> None:
    """Open a model's weights, given every server's file."""
    from gcmpc.bp import network

    opened = network.reveal(network.load_models(models))
    opened.save(out, force=force)
    (inputs, hidden), classes = opened.hidden_weights.shape, opened.schema.classes
    result = {"out": out, "scheme": opened.scheme, "inputs": inputs, "hidden": hidden}
    text = f"Wrote {printable(out)}: layers of {inputs:,}, {hidden:,} and {len(classes)} units."
    output.emit({**result, "classes": classes}, lambda _: text, as_json=json)


@app.command()
@option_groups
def evaluate(
    table: TableFile,
    columns: Columns,
    training: Parameters,
    reading: TableArguments,
    scheme: Annotated[
        Literal["additive", "paper", "plain"],
        Option(help="The scheme paper is not private, and plain is training in the clear."),
    ] = "additive",
    servers: Servers = 3,
    folds: Annotated[int, Option(metavar="K", help="The folds of each trial.")] = 5,
    trials: Annotated[int, Option(metavar="N", help="Repeat with other folds and weights.")] = 1,
    schema: SchemaFile = None,
    clip: Clip = False,
    json: Json = False,
) -> None:
    """Cross-validate on this machine. Every server is a process of its own."""
    from msgspec.structs import asdict as fields_of

    from gcmpc.bp import evaluation
    from gcmpc.bp.options import Options

    options, data = Options.given(training), columns.read(table, reading, schema, clip)
    errors, cost = evaluation.evaluate(
        data,
        scheme,
        options,
        servers=servers,
        folds=folds,
        trials=trials,
        progress=terminal.progress,
    )
    job = {"scheme": scheme, "rows": len(data.labels), "folds": folds, "trials": trials}
    shared = {} if scheme == "plain" else {"servers": servers, "cost": cost.as_dict()}
    output.emit({**fields_of(errors), **job, **shared}, _show_errors, as_json=json)


def _show_errors(result: Result) -> str:
    return (
        f"training error  {result['train_error']:5.2f}%\n"
        f"test error      {result['test_error']:5.2f}%\n"
        f"{result['trainings']:,} trainings ({result['trials']:,} × {result['folds']:,} folds) "
        f"under {result['scheme']}, with a median of {result['median_steps']:,} steps"
    )
