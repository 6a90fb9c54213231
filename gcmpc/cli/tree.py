"""`gcmpc tree`: train, predict, score, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from gcmpc import tree
from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, flag, option
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.commands import Export, Predict, Score, Train
from gcmpc.cli.vertical.options import ModelFile, is_exported
from gcmpc.cli.vertical.results import training_text
from gcmpc.errors import plural, printable
from gcmpc.tree.settings import TreeSettings

if TYPE_CHECKING:
    from gcmpc.forest.trees import View
    from gcmpc.session import Session

app = typer.Typer(
    name="tree", help="Train and use a decision tree on two parties' columns.", no_args_is_help=True
)


@app.command()
def train(shared: TreeSettings, job: Train) -> None:
    """Train a tree. Each party learns its shape, and the splits on its own columns."""

    def facts(model: Any) -> Result:
        own = {"rows": model.rows, "classes": model.classes, "role": model.role}
        return own | _shape(model.view())

    kind = tree.training.TreeTraining
    job.run(kind, shared, facts, lambda found: training_text(found, _size(found)))


@app.command()
def predict(job: Predict) -> None:
    """Predict each row's class. With an exported tree and all the columns, no peer is needed."""
    job.run(tree.model.MODEL_FILE, tree.open_tree.OpenTree.load)


@app.command()
def score(job: Score, metrics: bool = flag("Add the log loss, AUC and KS. Both give it.")) -> None:
    """Measure the accuracy on labelled rows. No row's result is revealed."""
    job.run(tree.model.MODEL_FILE, full=metrics)


@app.command()
def show(
    model: ModelFile,
    out: Path | None = option("Draw it as .svg, .png or .pdf.", "FILE"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Show this party's view of a tree. The peer's splits and the leaves' classes are hidden."""
    from gcmpc.forest import drawing

    share = None if is_exported(model) else tree.model.MODEL_FILE.load(model)
    found = share or tree.open_tree.OpenTree.load(model)
    view = found.view() if isinstance(found, tree.model.TreeShare) else found.tree
    role, audit = (share.role, share.audit) if share else (None, None)
    if out:
        drawing.draw(view, out, replace=force)
    facts = {"role": role, "classes": found.classes, **_shape(view), "tree": drawing.as_json(view)}
    whose = f"Party {role}'s view of a" if role else "An open"
    names = ", ".join(printable(name, 60) for name in found.classes)
    record = audit.lines() if audit else []
    lines = [f"Wrote {printable(out)}."] if out else [drawing.as_text(view), "", *record]
    text = "\n".join([f"{whose} {_size(facts, '')}. Classes: {names}.", *lines]).rstrip()
    output.emit(facts | {"audit": audit}, lambda _: text, as_json=json)


@app.command()
def export(job: Export, proba: bool = flag("Also open the classes' shares of each leaf.")) -> None:
    """Open the whole tree to both parties. Either can then predict alone."""

    def opened(session: "Session", share: tree.model.TreeShare, _: Path) -> tuple[Result, bytes]:
        found = tree.open_tree.export(session, share, proba=proba)
        return _shape(found.tree), found.encode()

    job.run(tree.model.MODEL_FILE, opened, _size)


def _shape(view: "View") -> Result:
    return {"nodes": view.size, "depth": view.depth}


def _size(result: Result, article: str = "a ") -> str:
    nodes = result["nodes"]
    return f"{article}tree of {plural(nodes, 'node')} and depth {result['depth']}"
