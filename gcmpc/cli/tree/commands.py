"""`gcmpc tree`: train, predict, score, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from gcmpc.cli import output
from gcmpc.cli.driver import Job, Seat, drive
from gcmpc.cli.learning.cluster import ClusterOptions
from gcmpc.cli.learning.inputs import is_exported, own_table
from gcmpc.cli.learning.options import (
    ColumnOptions,
    HideMatches,
    Models,
    PairingOptions,
    Tables,
    note_pairing,
    shared_or_own,
)
from gcmpc.cli.learning.using import Out, Plot, Usage, export_model
from gcmpc.cli.options import Force, Json, Peers, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import printable
from gcmpc.settings import taken_from
from gcmpc.tree.settings import Parameters, Settings

if TYPE_CHECKING:
    from gcmpc.learning.nodes import Node
    from gcmpc.session import Session
    from gcmpc.tree.model import Model

app = typer.Typer(
    name="tree", help="Train and use a decision tree on two parties' columns.", no_args_is_help=True
)


@app.command()
@option_groups
def train(
    tables: Tables,
    columns: ColumnOptions,
    shared: Parameters,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    hide_matches: HideMatches = False,
    checkpoint: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Keep each finished level here, and go on from it."),
    ] = None,
    force: Force = False,
) -> None:
    """Train a tree. Each party learns its shape, and the tests on its own columns."""

    def prepare(seat: Seat) -> Job:
        from gcmpc.stored import check_writable
        from gcmpc.tree.training import Training

        settings, path = taken_from(shared, Settings), seat.own("--model", models)
        check_writable(path, replace=force)
        site = spreading.start(seat, peers.timeout)
        table = own_table(seat, tables, reading, site)
        own = columns.columns(seat, table, settings)
        folder = shared_or_own(seat, "--checkpoint", checkpoint)
        training = Training(
            table, own, settings, hide_matches=hide_matches, checkpoint=folder, site=site
        )
        note_pairing(seat, own.key)

        def job(session: "Session") -> Result:
            model = training.run(session, path, replace=force)
            facts = {
                "rows": model.rows,
                "own_rows": table.rows,
                "classes": model.classes,
                "role": model.role,
            }
            return {**facts, **_shape(model.view()), "model": path}

        return job

    drive(peers, prepare, _show_training)


@app.command()
@option_groups
def predict(
    tables: Tables,
    pairing: PairingOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    to: Annotated[Literal["both", "a", "b"], Option(help="Who learns the predictions.")] = "both",
    proba: Annotated[
        bool, Option("--proba", help="Add each class's share of the leaf's rows. Both give it.")
    ] = False,
    out: Out = None,
    force: Force = False,
) -> None:
    """Predict each row's class. With an exported tree and all the columns, no peer is needed."""
    from gcmpc.tree.model import MODEL_FILE
    from gcmpc.tree.open_tree import OpenTree
    from gcmpc.tree.prediction import Prediction

    Usage(tables, models, pairing, reading, spreading, peers).predict(
        MODEL_FILE,
        lambda model, table, ids, site: Prediction(model, table, ids, to, proba, site=site),
        lambda path, table: OpenTree.load(path).predict(table, proba=proba),
        out,
        force,
    )


@app.command()
@option_groups
def score(
    tables: Tables,
    pairing: PairingOptions,
    reading: TableArguments,
    spreading: ClusterOptions,
    peers: Peers,
    models: Models = None,
    metrics: Annotated[
        bool, Option("--metrics", help="Add the log loss, the AUC and KS. Both give it.")
    ] = False,
    plot: Plot = None,
    hide_matches: HideMatches = False,
) -> None:
    """Measure the accuracy on labelled rows. No row's result is revealed."""
    from gcmpc.tree.model import MODEL_FILE
    from gcmpc.tree.prediction import Scoring

    Usage(tables, models, pairing, reading, spreading, peers, hide_matches).score(
        MODEL_FILE,
        lambda model, table, ids, site: Scoring(
            model, table, ids, full=metrics, curve=bool(plot), site=site
        ),
        plot,
    )


@app.command()
def show(
    model: Annotated[Path, Argument(metavar="FILE", help="A party's model, or an exported tree.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Draw it as .svg, .png or .pdf.")
    ] = None,
    json: Json = False,
) -> None:
    """Show this party's view of a tree. The peer's tests and the leaves' classes are hidden."""
    from gcmpc.learning import drawing, nodes
    from gcmpc.tree.model import MODEL_FILE
    from gcmpc.tree.open_tree import OpenTree

    audit = None
    if is_exported(model):
        opened = OpenTree.load(model)
        tree, role, classes = opened.root, None, opened.classes
    else:
        half = MODEL_FILE.load(model)
        tree, role, classes, audit = half.view(), half.role, half.classes, half.audit
    if out:
        drawing.draw(tree, out, replace=True)

    def as_text(result: Result) -> str:
        whose = f"Party {role}'s view of a" if role else "An open"
        names = ", ".join(printable(name, 60) for name in classes)
        heading = f"{whose} tree of {_size(result)}. Classes: {names}."
        if out:
            return f"{heading}\nWrote {printable(out)}."
        return "\n".join([heading, drawing.as_text(tree), *(["", *audit.lines()] if audit else [])])

    facts = {"role": role, "classes": classes, **_shape(tree), "tree": nodes.as_json(tree)}
    output.emit(facts | {"audit": audit}, as_text, as_json=json)


@app.command()
@option_groups
def export(
    peers: Peers,
    out: Annotated[list[Path], Option(metavar="FILE", help="Where to write the tree, as JSON.")],
    models: Models = None,
    proba: Annotated[
        bool, Option("--proba", help="Also open each class's share of each leaf's rows.")
    ] = False,
    force: Force = False,
) -> None:
    """Open the whole tree to both parties. Either can then predict alone."""
    from gcmpc.tree import export as opening
    from gcmpc.tree.model import MODEL_FILE

    def opened(session: "Session", model: "Model") -> tuple[Result, bytes]:
        tree = opening.export(session, model, proba=proba)
        return _shape(tree.root), tree.encode()

    export_model(
        peers,
        models,
        MODEL_FILE,
        opened,
        out,
        force,
        lambda result: f"Opened a tree of {_size(result)}.",
    )


def _shape(tree: "Node") -> Result:
    from gcmpc.learning import nodes

    return {"nodes": nodes.size(tree), "depth": nodes.depth(tree)}


def _size(result: Result) -> str:
    return f"{result['nodes']:,} node{'s' * (result['nodes'] > 1)} and depth {result['depth']}"


def _rows(result: Result) -> str:
    rows, own = result["rows"], result["own_rows"]
    return f"{rows:,} rows" if rows == own else f"{rows:,} of your {own:,} rows"


def _show_training(result: Result) -> str:
    return (
        f"Trained a tree of {_size(result)} on {_rows(result)}. "
        f"This party's half is in {printable(result['model'])}."
    )
