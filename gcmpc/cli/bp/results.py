"""What the `gcmpc bp` commands print and write."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from gcmpc.bp.architecture import Reals
from gcmpc.cli import output, terminal
from gcmpc.cli.options import Peers
from gcmpc.cli.output import Result, Show
from gcmpc.errors import InputError, printable
from gcmpc.stored import writing
from gcmpc.table import Table, check_result, encode_table, format_csv
from gcmpc.vertical.use.prediction import Predictions


class PredictionSheet:
    """A table's predictions, beside the identifiers that are copied from it."""

    def __init__(
        self,
        table: Table,
        identifiers: Sequence[str] | None,
        out: Path | None,
        force: bool,
        label: str | None = None,
    ) -> None:
        if out:
            check_result(out, replace=force, rows=table.rows)
        self._table, self._out, self._force, self._label = table, out, force, label
        self._ids = {table.find(n): table.text(n, str).written() for n in identifiers or ()}

    def write(self, made: tuple[Result, bytes]) -> Result:
        if self._out:
            with writing(self._out, secret=True, replace=self._force) as file:
                file.write(made[1])
        return made[0]

    def of(self, predictions: Predictions) -> tuple[Result, bytes]:
        """The result, and the content of the file."""
        found, classes, fractions = predictions.indices, predictions.classes, predictions.fractions
        rounded = replace(predictions, fractions=None if fractions is None else fractions.round(6))
        columns = rounded.columns(self._table, ())
        result, data = self._result(columns["prediction"], columns)
        if unmatched := int((found < 0).sum()):
            result["unmatched"] = unmatched
        if self._label is not None:
            with suppress(InputError):  # a table need not hold the true classes
                labels = self._table.labels(self._label, check_classes=False)
                true = labels.positions(classes, loosely=True)[found >= 0]
                if (true >= 0).all():
                    result["accuracy"] = float((true == found[found >= 0]).mean())
        return result, data

    def of_values(self, values: Reals) -> tuple[Result, bytes]:
        """For a regression. With several targets, each has a column."""
        if values.ndim == 1:
            return self._result(values.tolist(), {"prediction": values.tolist()})
        columns = {f"prediction_{at}": column for at, column in enumerate(values.T.tolist())}
        return self._result(values.tolist(), columns)

    def _result(self, predictions: Any, columns: dict[str, list[Any]]) -> tuple[Result, bytes]:
        more = {name: column for name, column in columns.items() if name != "prediction"}
        result = {"rows": self._table.rows, "predictions": predictions, "out": self._out}
        result |= {name: value for name, value in [("ids", self._ids), ("columns", more)] if value}
        return result, encode_table(self._out, self._ids | columns) if self._out else b""


def emit_local(peers: Peers, result: Result, parties: dict[str, Result], show: Show) -> None:
    output.emit({**result, "parties": parties}, show, as_json=peers.json)
    if not peers.json:
        terminal.say(f"\n{output.cost_table(result['cost'])}")


def show_prediction(result: Result) -> str:
    if "predictions" not in result:
        return f"Answered for {result['rows']:,} rows."
    if not result["out"]:
        columns = result.get("columns", {})
        if "prediction_0" not in columns:
            columns = {"prediction": result["predictions"], **columns}
        return format_csv(result.get("ids", {}) | columns)[:-1]
    text = f"Wrote {result['rows']:,} predictions to {printable(result['out'])}."
    if "unmatched" in result:
        text += f" The peer lacks {result['unmatched']:,} rows, whose predictions are empty."
    if "accuracy" in result:
        text += f" {result['accuracy']:.1%} match the table's label."
    return text


def show_training(result: Result) -> str:
    ending = {True: " It converged.", False: " It did NOT converge.", None: ""}[result["converged"]]
    owners = f"{result['owners']:,} owner{'s' * (result['owners'] != 1)}"
    epochs = f"{result['epochs']:,} epoch{'s' * (result['epochs'] != 1)}"
    lines = [
        f"Trained on {result['rows']:,} rows of {owners} under {result['scheme']}: "
        f"{result['steps']:,} steps, {epochs}.{ending}"
    ]
    if held := result["holdout"]:
        lines.append(
            f"{held['accuracy']:.1%} of the {held['rows']:,} held-out rows get their class."
        )
    written = filter(None, result.get("models", [result["model"]]))
    return "\n".join([*lines, *(f"Wrote {printable(path)}" for path in written)])
