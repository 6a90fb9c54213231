"""`gcmpc tree`: train, predict, score, show and export."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, option_groups
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.commands import Export, Predict, Score, Train, training_text
from gcmpc.cli.vertical.inputs import is_exported
from gcmpc.errors import printable
from gcmpc.tree.settings import TreeSettings

if TYPE_CHECKING:
    from gcmpc.forest.trees import View
    from gcmpc.session import Session
    from gcmpc.tree.model import TreeShare

app = typer.Typer(
    name="tree", help="Train and use a decision tree on two parties' columns.", no_args_is_help=True
)


@app.command()
@option_groups
def train(shared: TreeSettings, job: Train) -> None:
    """Train a tree. Each party learns its shape, and the splits on its own columns."""
    from gcmpc.tree.training import TreeTraining

    def facts(outcome: Any) -> Result:
        model = outcome.model
        own = {"rows": model.rows, "classes": model.classes, "role": model.role}
        return own | _shape(model.view())

    job.run(TreeTraining, shared, facts, lambda found: training_text(found, f"a {_size(found)}"))


@app.command()
@option_groups
def predict(job: Predict) -> None:
    """Predict each row's class. With an exported tree and all the columns, no peer is needed."""
    from gcmpc.tree.model import MODEL_FILE
    from gcmpc.tree.open_tree import OpenTree
    from gcmpc.tree.prediction import TreePrediction

    job.run(
        MODEL_FILE,
        TreePrediction,
        lambda path, table: OpenTree.load(path).predict(table, proba=job.proba),
    )


@app.command()
@option_groups
def score(
    job: Score,
    metrics: Annotated[
        bool, Option("--metrics", help="Add the log loss, the AUC and KS. Both give it.")
    ] = False,
) -> None:
    """Measure the accuracy on labelled rows. No row's result is revealed."""
    from gcmpc.tree.model import MODEL_FILE
    from gcmpc.tree.prediction import TreeScoring

    job.run(MODEL_FILE, partial(TreeScoring, full=metrics))


@app.command()
def show(
    model: Annotated[Path, Argument(metavar="FILE", help="A party's model, or an exported tree.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Draw it as .svg, .png or .pdf.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Show this party's view of a tree. The peer's tests and the leaves' classes are hidden."""
    from gcmpc.forest import drawing
    from gcmpc.tree.model import MODEL_FILE
    from gcmpc.tree.open_tree import OpenTree

    tree: View
    audit = None
    if is_exported(model):
        opened = OpenTree.load(model)
        tree, role, classes = opened.tree, None, opened.classes
    else:
        share = MODEL_FILE.load(model)
        tree, role, classes, audit = share.view(), share.role, share.classes, share.audit
    if out:
        drawing.draw(tree, out, replace=force)

    def as_text(result: Result) -> str:
        whose = f"Party {role}'s view of a" if role else "An open"
        names = ", ".join(printable(name, 60) for name in classes)
        heading = f"{whose} {_size(result)}. Classes: {names}."
        if out:
            return f"{heading}\nWrote {printable(out)}."
        return "\n".join([heading, drawing.as_text(tree), *(["", *audit.lines()] if audit else [])])

    facts = {"role": role, "classes": classes, **_shape(tree), "tree": drawing.as_json(tree)}
    output.emit(facts | {"audit": audit}, as_text, as_json=json)


@app.command()
@option_groups
def export(
    job: Export,
    proba: Annotated[
        bool, Option("--proba", help="Also open each class's share of each leaf's rows.")
    ] = False,
) -> None:
    """Open the whole tree to both parties. Either can then predict alone."""
    from gcmpc.tree import export as opening
    from gcmpc.tree.model import MODEL_FILE

    def opened(session: "Session", model: "TreeShare") -> tuple[Result, bytes]:
        tree = opening.export(session, model, proba=proba)
        return _shape(tree.tree), tree.encode()

    job.run(MODEL_FILE, opened, lambda result: f"Opened a {_size(result)}.")


def _shape(tree: "View") -> Result:
    return {"nodes": tree.size, "depth": tree.depth}


def _size(result: Result) -> str:
    nodes = result["nodes"]
    return f"tree of {nodes:,} node{'s' * (nodes > 1)} and depth {result['depth']}"
