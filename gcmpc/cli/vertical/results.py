"""The results of any learner's commands, and their text."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from gcmpc.cli import output
from gcmpc.cli.output import Result
from gcmpc.errors import printable

if TYPE_CHECKING:
    from gcmpc.table import Table
    from gcmpc.vertical.use.prediction import Predictions

_METRICS = {
    "accuracy": ("accuracy", "{:.2%}"),
    "log_loss": ("log loss", "{:.4f}"),
    "auc": ("AUC", "{:.4f}"),
    "ks": ("KS", "{:.4f}"),
    "rmse": ("RMSE", "{:,.7g}"),
    "mae": ("MAE", "{:,.7g}"),
    "auc_interval": ("AUC, 95%", "{0[0]:.4f} to {0[1]:.4f}"),
    "gain_interval": ("its gain, 95%", "{0[0]:.4f} to {0[1]:.4f}"),
}


def training_text(result: Result, what: str, details: str = "") -> str:
    held, alone, rows = result.get("holdout"), result.get("alone"), result["rows"]
    some = f" of your {result['own_rows']:,}" * (rows < result["own_rows"])
    less = f", less {held['rows']:,} held out" if held else ""
    text = f"Trained {what} on {rows:,}{some} rows{less}."
    parts = [f"{text} This party's model share is in {printable(result['model'])}.", details]
    if held:
        columns = {"together": held, "alone": alone} if alone else {"held out": held}
        parts.append(metrics_table(columns))
    return ("\n\n" if details else "\n").join(filter(None, parts))


def metrics_table(columns: dict[str, dict[str, Any]]) -> str:
    """Sets of metrics side by side, each under its heading."""
    rows = [
        [title, *(style.format(found[name]) if name in found else "" for found in columns.values())]
        for name, (title, style) in _METRICS.items()
    ]
    return output.aligned([["", *columns], *(row for row in rows if any(row[1:]))])


def predicted(
    found: "Predictions | None", table: "Table", identifiers: tuple[str, ...], path: Path | None
) -> tuple[Result, bytes]:
    """The command's result, and the content of the file if there is one."""
    from gcmpc.table import encode_table

    result: Result = {"rows": table.rows, "unmatched": None, "out": path, "predictions": None}
    if found is None:
        return result, b""
    columns = found.columns(table, identifiers)
    result["unmatched"] = columns["prediction"].count(None)
    if found.matched is not None:
        result |= {"unmatched": int((~found.matched).sum()), "answered_alone": True}
    if path:
        return result, encode_table(path, columns)
    return result | {"predictions": columns["prediction"], "columns": columns}, b""


def predictions_text(result: Result) -> str:
    from gcmpc.table import format_csv

    if "columns" in result:
        return format_csv(result["columns"]).removesuffix("\n")
    if not result["out"]:
        if result["predictions"] is None:
            return "Only party {to} has the predictions.".format_map(result)
        return "Has the predictions too. For a file of its own, give --out twice."
    unmatched = result["unmatched"]
    how = "come from your own columns" if "answered_alone" in result else "are empty"
    empty = f" {unmatched:,} of them are unmatched, and their predictions {how}." * bool(unmatched)
    return f"Wrote {result['rows']:,} rows to {printable(result['out'])}.{empty}"


def score_text(result: Result) -> str:
    if result["rows"] is None:
        return "Only party {to} has the metrics.".format_map(result)
    if "accuracy" in result and "log_loss" not in result:
        text = "Accuracy {accuracy:.2%}: {correct:,} of {rows:,} rows.".format_map(result)
        if result["majority"] is None:
            return text
        return f"{text}\nAlways guessing the most frequent class scores {result['majority']:.2%}."
    drawn = f"\nThe curves are in {printable(result['plot'])}." if "plot" in result else ""
    parts = result.get("segments", {}).items()
    segments = {f"{printable(name, 30)}: {part['rows']:,}": part for name, part in parts}
    return metrics_table({f"{result['rows']:,} rows": result} | segments) + drawn


def stability_text(result: Result) -> str:
    ranked = sorted(result["columns"].items(), key=lambda item: -item[1])
    indices = [("(the score)", result["score"]), ("(the peers' worst)", result["peer_worst"])]
    rows = [[printable(name, 60), f"{x:.3f}"] for name, x in indices + ranked if x is not None]
    table = output.aligned([["", "stability index"], *rows])
    return f"{table}\nUnder 0.1 is usually read as stable, and over 0.25 as a large shift."
