"""`gcmpc scorecard show`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from gcmpc.cli import output
from gcmpc.cli.options import Force, Json
from gcmpc.cli.output import Result
from gcmpc.cli.vertical.inputs import is_exported
from gcmpc.errors import InputError, printable

if TYPE_CHECKING:
    from gcmpc.scorecard.model import ScorecardShare

_LEARNED = (
    "The label's holder learned its own columns' bins, and each column's statistics. The weights "
    "of evidence and the points of the other columns stayed shared. A party without the label "
    "learned nothing more."
)
_FIGURES = {
    "iv": ".4f",
    "coefficient": ".4f",
    "standard_error": ".4f",
    "p_value": ".2g",
    "vif": ".2f",
    "note": "",
}


def show(
    model: Annotated[Path, Argument(metavar="FILE", help="A party's model, or an exported one.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write a report for a validator, as .html.")
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Show the columns' statistics and this party's own bins, or an exported card."""
    from gcmpc.scorecard.card import Card
    from gcmpc.scorecard.model import MODEL_FILE

    if out and (out.suffix.lower() != ".html" or is_exported(model)):
        raise InputError(
            "--out writes the report of a model share, as HTML",
            "Give the file from the training, and a name that ends in .html.",
        )
    if is_exported(model):
        card = Card.load(model)
        lines = [
            [printable(column, 60), printable(name, 60), f"{woe:.4f}", f"{points:.2f}"]
            for column, name, woe, points in zip(*card.table().values(), strict=True)
        ]
        text = output.aligned([list(card.table()), *lines])
        result: Result = {"classes": card.classes, "intercept": card.intercept}
        output.emit(result | {"columns": card.columns}, lambda _: text, as_json=json)
        return
    share = MODEL_FILE.load(model)
    result = facts(share) | {"bins": share.evidence or None, "audit": share.audit}
    if out:
        from gcmpc.vertical import report

        evidence = {name: [(b.bin, b.woe) for b in bins] for name, bins in share.evidence.items()}
        report.write(out, share, _LEARNED, result["columns"] or [], evidence, replace=force)
        output.emit(result | {"out": out}, lambda _: f"Wrote {printable(out)}.", as_json=json)
        return
    risk = printable(share.positive or share.classes[1], 60)
    parts = [
        f"Party {share.role}'s share of a scorecard. More points mean a lower chance of {risk}."
    ]
    parts += [columns_table(result)] if result["columns"] else []
    for name, bins in share.evidence.items():
        lines = [
            [
                printable(b.bin, 60),
                f"{b.positives:,.10g}",
                f"{b.negatives:,.10g}",
                f"{b.woe:.4f}",
                f"{b.points:+.2f}",
            ]
            for b in bins
        ]
        heading = [printable(name, 60), "positives", "negatives", "woe", "points"]
        parts.append(output.aligned([heading, *lines]))
    parts += ["\n".join(share.audit.lines())] if share.audit else []
    output.emit(result, lambda _: "\n\n".join(parts), as_json=json)


def facts(model: "ScorecardShare") -> Result:
    from msgspec.structs import asdict

    columns = [asdict(column) for column in model.statistics] or None
    return {"rows": model.rows, "classes": model.classes, "role": model.role, "columns": columns}


def columns_table(result: Result) -> str:
    peers = {column["owner"] for column in result["columns"]} - {result["role"]}

    def line(column: dict[str, Any]) -> list[str]:
        whose = f" (party {column['owner']})" if len(peers) > 1 else " (peer)"
        name = printable(column["name"], 60) + whose * (column["owner"] in peers)
        figures = ((column[key], style) for key, style in _FIGURES.items())
        return [name, *("" if x is None else format(x, style) for x, style in figures)]

    return output.aligned([["column", *_FIGURES], *map(line, result["columns"])])
