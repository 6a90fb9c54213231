"""`gcmpc bp`: the life of a neural network on shares. Each command imports its job as it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from gcmpc import bp
from gcmpc.bp.parameters import NetworkParameters
from gcmpc.cli import output, terminal
from gcmpc.cli.bp import options
from gcmpc.cli.bp.options import Clip, NoDealer, OwnerOptions, SchemaFile
from gcmpc.cli.options import Force, Json, option
from gcmpc.cli.output import Result
from gcmpc.errors import printable
from gcmpc.progress import notices
from gcmpc.settings import taken_from

if TYPE_CHECKING:
    from gcmpc.bp.data.labelled import LabelledRows
    from gcmpc.vertical.audit import Audit

app = typer.Typer(
    name="bp", help="Train and use a neural network on secret shares.", no_args_is_help=True
)


def _read(given: OwnerOptions, schema: Path | None = None, clip: bool = False) -> "LabelledRows":
    from gcmpc.bp.data.labelled import LabelledRows
    from gcmpc.table import read_table

    return LabelledRows.from_table(
        read_table(given.table, given.reading.options()),
        given.label,
        bp.load_schema(schema) if schema else None,
        ignore=given.ignore or (),
        categorical=given.categorical or (),
        clip=clip,
    )


@app.command()
def schema(
    given: OwnerOptions,
    out: Annotated[Path, Option(metavar="FILE", help="Where to write it, such as schema.toml.")],
    force: Force = False,
) -> None:
    """Draft a schema, for the owners to edit and agree on."""
    bp.save_schema(draft := _read(given).schema, out, force=force)
    notices.warning(
        "The draft's figures, text values and profiles come from the table. "
        "Replace or delete any that are private before you pass it on."
    )
    sizes = {"columns": len(draft.columns), "inputs": len(draft.inputs), "classes": draft.classes}
    text = f"Wrote {printable(out)}: {sizes['columns']:,} columns and {len(draft.classes)} classes."
    output.emit({"schema": out, **sizes}, lambda _: text, as_json=given.json)


@app.command()
def share(
    given: OwnerOptions,
    servers: Annotated[int, Option(metavar="Q", help="The servers that hold shares, 2 or more.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for server1.share and so on.")],
    scheme: Literal["additive", "paper"] = option("paper is not private.", default="additive"),
    schema: SchemaFile = None,
    clip: Clip = False,
    force: Force = False,
) -> None:
    """Split a table into one share file for each server."""
    from gcmpc.bp.share_files import share_table

    made = share_table(_read(given, schema, clip), out, scheme, servers, force=force)
    lines = [
        f"Split {made.rows:,} rows into sharing {made.sharing[:8]}. Give each server its own file:",
        *(f"  {printable(path)}" for path in made.shares),
    ]
    result = {"scheme": scheme, "servers": servers, **made._asdict()}
    output.emit(result, lambda _: "\n".join(lines), as_json=given.json)


@app.command()
def train(given: options.NetworkTrainOptions) -> None:
    """Train a network on shares, or on two parties' tables of different columns."""
    from gcmpc.cli.bp import jobs

    jobs.train(given)


@app.command()
def predict(given: options.NetworkPredictOptions) -> None:
    """Get each row's class. Only the client learns it, or of two owners the label's holder."""
    from gcmpc.cli.bp import jobs

    jobs.predict(given)


@app.command()
def infer(given: options.InferOptions) -> None:
    """Run one party's ONNX model on the other's rows. The client alone learns the answers."""
    from gcmpc.cli.bp import jobs

    jobs.infer(given)


@app.command()
def show(
    model: Annotated[Path, Argument(metavar="FILE", help="A server's or an owner's model share.")],
    json: Json = False,
) -> None:
    """Show a model's layers and its record for auditors. The weights stay hidden."""
    from gcmpc.bp.files import MODEL
    from gcmpc.bp.vertical import VERTICAL_SHARE, is_vertical

    facts: Result
    if is_vertical(model):
        own = VERTICAL_SHARE.load(model)
        whose, widths, audit = f"Party {own.role}", own.widths, own.audit
        facts = {"scheme": "additive", "role": own.role, "activation": own.activation}
    else:
        held = MODEL.load(model)
        label, audit = held.label, held.audit
        whose, widths, scheme = f"Server {label.server}", label.widths, label.blueprint.scheme
        facts = {"scheme": scheme, "server": label.server, "activation": label.activation}
    heading = f"{whose}'s share of a {facts['activation']} network under {facts['scheme']}"
    _describe(heading, facts, widths, audit, json)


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

    shares = network.load_models(models)
    opened, widths = network.reveal(shares), shares[1].label.widths
    opened.save(out, force=force)
    facts: Result = {"out": out, "scheme": opened.scheme, "classes": opened.schema.classes}
    facts |= {"inputs": widths[0], "hidden": widths[1]}
    _describe(f"Wrote {printable(out)}", facts, widths, shares[1].audit, json)


def _describe(
    heading: str, facts: Result, layers: tuple[int, ...], audit: "Audit | None", json: bool
) -> None:
    sizes = ", ".join(f"{units:,}" for units in layers[:-1])
    lines = [f"{heading}: layers of {sizes} and {layers[-1]:,} units."]
    lines += ["", *audit.lines()] if audit else []
    result = {**facts, "layers": layers, "audit": audit}
    output.emit(result, lambda _: "\n".join(lines), as_json=json)


@app.command()
def evaluate(
    given: OwnerOptions,
    training: NetworkParameters,
    scheme: Literal["additive", "paper", "plain"] = option(
        "paper is not private, and plain is training in the clear.", default="additive"
    ),
    servers: int | None = option("The servers that hold shares: 3, or 2 with no dealer.", "Q"),
    no_dealer: NoDealer = False,
    folds: int = option("The folds of each trial.", "K", 5),
    trials: int = option("Repeat with other folds and weights.", "N", 1),
    schema: SchemaFile = None,
    clip: Clip = False,
) -> None:
    """Cross-validate on this machine. Every server is a process of its own."""
    from msgspec import to_builtins

    from gcmpc.bp.evaluation import FoldTrainer
    from gcmpc.bp.options import Options

    trainer = FoldTrainer(taken_from(training, Options), servers, terminal.progress, no_dealer)
    errors = trainer.evaluate(data := _read(given, schema, clip), scheme, folds, trials)
    job: Result = {"scheme": scheme, "rows": len(data.labels), "folds": folds, "trials": trials}
    if scheme != "plain":
        cost = trainer.cost.as_dict() | {"phases": to_builtins(trainer.phases)}
        job |= {"servers": trainer.servers, "cost": cost}
    text = (
        f"training error  {errors.train_error:5.2f}%\n"
        f"test error      {errors.test_error:5.2f}%\n"
        f"{errors.trainings:,} trainings ({trials:,} × {folds:,} folds) "
        f"under {scheme}, with a median of {errors.median_steps:,} steps"
    )
    output.emit({**to_builtins(errors), **job}, lambda _: text, as_json=given.json)
