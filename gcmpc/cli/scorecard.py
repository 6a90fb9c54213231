"""`gcmpc scorecard`: train, predict, score, stability, show and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from msgspec.structs import asdict

from gcmpc import scorecard
from gcmpc.cli import output
from gcmpc.cli.options import Force, Json, Seat, option
from gcmpc.cli.output import Result
from gcmpc.cli.vertical import options
from gcmpc.cli.vertical.commands import Export, MeasureStability, Predict, Score, Train
from gcmpc.cli.vertical.options import ModelFile, ReasonCodes, ReasonOptions, Weight, is_exported
from gcmpc.cli.vertical.results import training_text
from gcmpc.errors import InputError, printable
from gcmpc.scorecard.settings import ScorecardSettings

if TYPE_CHECKING:
    from gcmpc.scorecard.model import ScorecardShare
    from gcmpc.session import Session
    from gcmpc.table import Table

app = typer.Typer(
    name="scorecard", help="Train and use a scorecard on parties' columns.", no_args_is_help=True
)

_LEARNED = (
    "The label's holder learned its own columns' bins, and each column's statistics. The weights "
    "of evidence and the points of the other columns stayed shared. A party without the label "
    "learned nothing more."
)
_FIGURES = dict.fromkeys(("iv", "coefficient", "standard_error"), ".4f")
_FIGURES |= {"p_value": ".2g", "vif": ".2f", "note": ""}
_OF_BINS = {"positives": ",.10g", "negatives": ",.10g", "woe": ".4f", "points": "+.2f"}


@app.command()
def train(
    shared: ScorecardSettings, job: Train, weight: Weight = None, reason_code: ReasonCodes = None
) -> None:
    """Train a scorecard. Only the label's holder learns the columns' statistics."""

    def parts(seat: Seat, table: "Table", label: str | None) -> dict[str, Any]:
        codes = options.own_codes(seat, reason_code, table.names)
        return {"weight": seat.holders_text("--weight", weight, label), "codes": codes}

    def text(result: Result) -> str:
        return training_text(result, "a scorecard", _columns_table(result))

    kind = scorecard.training.ScorecardTraining
    job.run(kind, shared, _facts, text, parts)


@app.command()
def predict(job: Predict, reasons: ReasonOptions) -> None:
    """Predict each row. With an exported card and all the columns, no peer is needed."""
    job.run(scorecard.model.MODEL_FILE, scorecard.Scorecard.load, reasons)


@app.command()
def score(job: Score) -> None:
    """Measure the scorecard on labelled rows. No row's points are revealed."""
    job.run(scorecard.model.MODEL_FILE, scorecard.Scorecard.load)


@app.command()
def stability(job: MeasureStability) -> None:
    """Measure how far the score and each column have moved since the training."""
    job.run(scorecard.model.MODEL_FILE)


@app.command()
def show(
    model: ModelFile,
    out: Path | None = option("Write a report for a validator, as .html.", "FILE"),
    force: Force = False,
    json: Json = False,
) -> None:
    """Show the columns' statistics and this party's own bins, or an exported card."""
    if out and (out.suffix.lower() != ".html" or is_exported(model)):
        hint = "Give the file from the training, and a name that ends in .html."
        raise InputError("--out writes the report of a model share, as HTML", hint)
    if is_exported(model):
        card = scorecard.Scorecard.load(model)
        lines = [
            [printable(column, 60), printable(name, 60), f"{woe:.4f}", f"{points:.2f}"]
            for column, name, woe, points in zip(*card.table().values(), strict=True)
        ]
        text = output.aligned([list(card.table()), *lines])
        result: Result = {"classes": card.classes, "intercept": card.intercept}
        output.emit(result | {"columns": card.columns}, lambda _: text, as_json=json)
        return
    share = scorecard.model.MODEL_FILE.load(model)
    result = _facts(share) | {"bins": share.evidence or None, "audit": share.audit}
    if out:
        from gcmpc.vertical import report

        evidence = {name: [(b.bin, b.woe) for b in bins] for name, bins in share.evidence.items()}
        report.write(out, share, _LEARNED, result["columns"] or [], evidence, replace=force)
        output.emit(result | {"out": out}, lambda _: f"Wrote {printable(out)}.", as_json=json)
        return
    risk = printable(share.positive or share.classes[1], 60)
    title = f"Party {share.role}'s share of a scorecard. More points mean a lower chance of {risk}."
    parts = [title, _columns_table(result)]
    for name, bins in share.evidence.items():
        lines = [[printable(each.bin, 60), *_figures(asdict(each), _OF_BINS)] for each in bins]
        parts.append(output.aligned([[printable(name, 60), *_OF_BINS], *lines]))
    parts += ["\n".join(share.audit.lines())] if share.audit else []
    output.emit(result, lambda _: "\n\n".join(filter(None, parts)), as_json=json)


@app.command()
def export(job: Export) -> None:
    """Open the whole card to all parties, as JSON, or as a table: .csv, .xlsx or .parquet."""

    def opened(session: "Session", share: "ScorecardShare", path: Path) -> tuple[Result, bytes]:
        found = scorecard.card.export(session, share)
        return {"kept": len(found.columns)}, found.encode(path)

    job.run(scorecard.model.MODEL_FILE, opened, "a card of {kept:,} columns".format_map)


def _facts(model: "ScorecardShare") -> Result:
    columns = [asdict(column) for column in model.statistics] or None
    return {"rows": model.rows, "classes": model.classes, "role": model.role, "columns": columns}


def _columns_table(result: Result) -> str:
    """Empty for a party without the label."""
    lines = []
    for column in result["columns"] or ():
        whose = f" (party {column['owner']})" * (column["owner"] != result["role"])
        lines.append([printable(column["name"], 60) + whose, *_figures(column, _FIGURES)])
    return output.aligned([["column", *_FIGURES], *lines]) if lines else ""


def _figures(values: dict[str, Any], styles: dict[str, str]) -> list[str]:
    return ["" if values[key] is None else format(values[key], styles[key]) for key in styles]
