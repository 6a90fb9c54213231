"""`gcmpc boost`: train, predict, score, stability, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from gcmpc import boost
from gcmpc.boost.settings import BoostSettings
from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, Seat, Texts, flag, option
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.commands import Export, MeasureStability, Predict, Score, Train
from gcmpc.cli.vertical.options import ModelFile, ReasonOptions, Weight, is_exported
from gcmpc.cli.vertical.results import training_text
from gcmpc.errors import InputError, plural, printable, quoted
from gcmpc.settings import checked

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.table import Table

app = typer.Typer(
    name="boost", help="Train and use boosted trees on parties' columns.", no_args_is_help=True
)

_OPEN_MORE = (
    "Together, the parties can open the whole model with `gcmpc boost export`, or train with "
    "--open-splits, which shows each its own splits and their importance."
)


@app.command()
def train(
    shared: BoostSettings,
    job: Train,
    weight: Weight = None,
    monotone: Texts = option(
        "The score only rises, or falls, with this party's column. May be repeated.",
        "COLUMN:up|down",
    ),
) -> None:
    """Train boosted trees. A party without the label learns only the sizes, and no split."""

    def parts(seat: Seat, table: "Table", label: str | None) -> dict[str, Any]:
        ways = _directions(seat, table, monotone or [])
        return {"weight": seat.holders_text("--weight", weight, label), "monotone": ways}

    def facts(model: Any) -> Result:
        return _facts(model) | {"monotone": "monotone_at" in model.settings}

    kind = boost.training.BoostTraining
    job.run(kind, shared, facts, lambda found: training_text(found, _size(found)), parts)


@app.command()
def predict(job: Predict, reasons: ReasonOptions) -> None:
    """Predict each row. With an exported model and all the columns, no peer is needed."""
    job.run(boost.model.MODEL_FILE, boost.OpenModel.load, reasons)


@app.command()
def score(job: Score) -> None:
    """Measure the model on labelled rows. No row's score is revealed."""
    job.run(boost.model.MODEL_FILE, boost.OpenModel.load)


@app.command()
def stability(job: MeasureStability) -> None:
    """Measure how far the score and each column have moved since the training."""
    job.run(boost.model.MODEL_FILE)


@app.command()
def show(
    model: ModelFile,
    tree: int | None = option("Show this tree, counted from 0 as in XGBoost.", "N"),
    out: Path | None = option("Draw the tree as .svg, .png or .pdf, or report as .html.", "FILE"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Show what this party may see of a model: its columns' importance, or one tree."""
    from gcmpc.forest import drawing

    share = None if is_exported(model) else boost.model.MODEL_FILE.load(model)
    found = share or boost.OpenModel.load(model)
    result = _facts(found)
    if out and out.suffix.lower() == ".html":
        if not share:
            raise InputError("a report needs a model share", "Give the file from the training.")
        _report(share, out, force)
        output.emit(result | {"out": out}, lambda _: f"Wrote {printable(out)}.", as_json=json)
        return
    whose = f"Party {share.role}'s share" if share else "An open model"
    names = ", ".join(printable(name, 60) for name in found.classes)
    lines = [f"{whose} of {_size(result)}. {f'Classes: {names}.' if names else 'Regression.'}"]
    if share:
        result |= {"importance": share.importance, "peer_importance": share.peer_importance}
        result["partner_importance"] = share.partner_importance
        result |= {"knows_splits": not share.is_blind, "audit": share.audit}
    if share and tree is None and not out:
        lines += _seen(share) + (share.audit.lines() if share.audit else [])
    elif share and share.is_blind:
        raise InputError("this party knows no split of this model, nor whose it is", _OPEN_MORE)
    else:
        index = checked("tree", tree or 0, range(len(found.trees)))
        view, outputs = found.view(index), len(found.base)
        result["tree"] = drawing.as_json(view)
        if out:
            drawing.draw(view, out, replace=force)
        name = printable(found.classes[index % outputs], 60) if outputs > 1 else None
        lines.append(f"Tree {index}{'' if name is None else f', for the class {name}'}:")
        lines.append(f"Wrote {printable(out)}." if out else drawing.as_text(view))
    output.emit(result, lambda _: "\n".join(lines), as_json=json)


@app.command()
def export(
    job: Export,
    allow_rounding: bool = flag("Export though XGBoost's 32-bit floats blur your values."),
) -> None:
    """Open the whole model to all parties, as a file that XGBoost loads too."""

    def opened(session: "Session", share: boost.model.BoostShare, _: Path) -> tuple[Result, bytes]:
        return _facts(share), boost.open_model.export(session, share, allow_rounding).encode()

    job.run(boost.model.MODEL_FILE, opened, _size)


def _directions(seat: Seat, table: "Table", given: list[str]) -> dict[str, str]:
    directions: dict[str, str] = {}
    for text in given:
        name, _, way = text.rpartition(":")
        for own in seat.own_columns(table, "--monotone", [name]) if name else [""]:
            if not name or directions.setdefault(own, way.lower()) != way.lower():
                problem = f"--monotone cannot be {quoted(text)}"
                raise InputError(problem, "Give COLUMN:up or COLUMN:down, once for each column.")
    return directions


def _gains(model: "boost.model.BoostShare") -> list[tuple[str, float]]:
    """This party's columns by their shares of the gain, and then the peers'."""
    if model.peer_importance is None:
        return []
    own = [(printable(name, 60), share or 0) for name, share in model.importance.items()]
    peers = [(f"(all of party {role}'s)", x) for role, x in model.partner_importance.items()]
    together = [("(all of the peer's)", model.peer_importance)]
    return sorted(own, key=lambda item: -item[1]) + (peers if peers[1:] else together)


def _report(model: "boost.model.BoostShare", path: Path, force: bool) -> None:
    from gcmpc.vertical import report

    columns = [{"column": name, "share of the gain": share} for name, share in _gains(model)]
    learned = [
        f"Party {role} learned no split and no importance."
        if role in model.blind
        else f"Party {role} learned its own splits and importance, and which nodes are not its own."
        for role in model.parties
    ]
    text = " ".join(["The leaves stayed shared.", *learned])
    report.write(path, model, text, columns, replace=force)


def _seen(model: "boost.model.BoostShare") -> list[str]:
    sees = "no split, nor whose it is" if model.is_blind else "its own splits, with --tree"
    if not (rows := [[name, f"{share:.1%}"] for name, share in _gains(model)]):
        return [f"This party sees {sees}. It sees no importance.", _OPEN_MORE, ""]
    blind = [f"Party {p} sees no split and no importance." for p in model.blind if p != model.role]
    lines = [f"This party sees {sees}.", *blind, *[_OPEN_MORE] * bool(model.blind)]
    return [*lines, "", output.aligned([["column", "gain"], *rows]), ""]


def _facts(model: Any) -> Result:
    """Of a model share, or of an open model."""
    outputs = len(model.base)
    return {
        "rows": getattr(model, "rows", None),
        "trees": len(model.trees) // outputs,
        "depth": len(model.trees[0].places).bit_length(),
        "objective": "softmax" if outputs > 1 else "logistic" if model.classes else "squared",
        "classes": model.classes,
        "role": getattr(model, "role", None),
    }


def _size(result: Result) -> str:
    each = " for each class" * (result["objective"] == "softmax")
    return f"{plural(result['trees'], 'tree')} of depth {result['depth']}{each}"
