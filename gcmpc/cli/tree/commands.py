"""`gcmpc tree`: train, predict, score, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, flag, option
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.commands import Export, Predict, Score, Train
from gcmpc.cli.vertical.inputs import is_exported
from gcmpc.cli.vertical.options import (
    ModelFile,
)
from gcmpc.cli.vertical.results import training_text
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
def train(shared: TreeSettings, job: Train) -> None:
    """Train a tree. Each party learns its shape, and the splits on its own columns."""
    from gcmpc.tree.training import TreeTraining

    def facts(outcome: Any) -> Result:
        model = outcome.model
        own = {"rows": model.rows, "classes": model.classes, "role": model.role}
        return own | _shape(model.view())

    job.run(TreeTraining, shared, facts, lambda found: training_text(found, f"a {_size(found)}"))


@app.command()
def predict(job: Predict) -> None:
    """Predict each row's class. With an exported tree and all the columns, no peer is needed."""
    from gcmpc.tree import model, open_tree

    job.run(model.MODEL_FILE, open_tree.OpenTree.load)


@app.command()
def score(job: Score, metrics: bool = flag("Add the log loss, AUC and KS. Both give it.")) -> None:
    """Measure the accuracy on labelled rows. No row's result is revealed."""
    from gcmpc.tree import model

    job.run(model.MODEL_FILE, full=metrics)


@app.command()
def show(
    model: ModelFile,
    out: Path | None = option("Draw it as .svg, .png or .pdf.", "FILE"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Show this party's view of a tree. The peer's splits and the leaves' classes are hidden."""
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
    facts = {"role": role, "classes": classes, **_shape(tree), "tree": drawing.as_json(tree)}
    whose = f"Party {role}'s view of a" if role else "An open"
    names = ", ".join(printable(name, 60) for name in classes)
    heading, record = f"{whose} {_size(facts)}. Classes: {names}.", audit.lines() if audit else []
    lines = [f"Wrote {printable(out)}."] if out else [drawing.as_text(tree), "", *record]
    text = "\n".join([heading, *lines]).rstrip()
    output.emit(facts | {"audit": audit}, lambda _: text, as_json=json)


@app.command()
def export(job: Export, proba: bool = flag("Also open the classes' shares of each leaf.")) -> None:
    """Open the whole tree to both parties. Either can then predict alone."""
    from gcmpc.tree import model, open_tree as opening

    def opened(session: "Session", share: "TreeShare", path: Path) -> tuple[Result, bytes]:
        tree = opening.export(session, share, proba=proba)
        return _shape(tree.tree), tree.encode()

    job.run(model.MODEL_FILE, opened, lambda result: f"a {_size(result)}")


def _shape(tree: "View") -> Result:
    return {"nodes": tree.size, "depth": tree.depth}


def _size(result: Result) -> str:
    nodes = result["nodes"]
    return f"tree of {nodes:,} node{'s' * (nodes > 1)} and depth {result['depth']}"
