"""What `predict`, `score` and `export` do for any learner."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Protocol, TypeAlias, TypeVar

from typer import Option

from gcmpc.cli import output
from gcmpc.cli.driver import Job, Seat, drive
from gcmpc.cli.learning.cluster import ClusterOptions
from gcmpc.cli.learning.inputs import Model, group, is_exported, noun, own_model, own_table
from gcmpc.cli.learning.options import PairingOptions, note_pairing, shared_or_own
from gcmpc.cli.options import Peers
from gcmpc.cli.output import Result, Show
from gcmpc.cli.table.options import TableArguments
from gcmpc.errors import Failure, InputError, printable
from gcmpc.progress import no_progress, notices

if TYPE_CHECKING:
    from gcmpc.learning.metrics import Metrics, Receiver
    from gcmpc.learning.pairing import Ids
    from gcmpc.learning.predictions import Predictions
    from gcmpc.learning.site import Site
    from gcmpc.session import Session
    from gcmpc.stored import Format
    from gcmpc.table import Table

Found = TypeVar("Found", covariant=True)
Paths: TypeAlias = Sequence[Path] | None

Out = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Write the predictions here, as CSV, .xlsx or .parquet."),
]
Plot = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Draw the ROC, lift and calibration curves, as .svg, .png or .pdf.",
    ),
]

_METRICS = {
    "accuracy": ("accuracy", ".2%"),
    "log_loss": ("log loss", ".4f"),
    "auc": ("AUC", ".4f"),
    "ks": ("KS", ".4f"),
    "rmse": ("RMSE", ",.7g"),
    "mae": ("MAE", ",.7g"),
}


class Run(Protocol[Found]):
    @property
    def to(self) -> "Receiver": ...

    def run(self, session: "Session") -> Found | None: ...


Make: TypeAlias = Callable[[Model, "Table", "Ids", "Site"], Run[Found]]


@dataclass(frozen=True)
class Usage:
    """The options of a command that applies a model to a table."""

    tables: Sequence[Path]
    models: Paths
    pairing: PairingOptions
    reading: TableArguments
    spreading: ClusterOptions
    peers: Peers
    hide_matches: bool = False

    def predict(
        self,
        kind: "Format[Model]",
        make: Make[Model, "Predictions"],
        alone: Callable[[Path, "Table"], "Predictions"],
        out: Paths,
        force: bool,
    ) -> None:
        """With a peer, or `alone` from an exported model."""
        from gcmpc.session.saving import save_result
        from gcmpc.table import check_result

        def replaces(path: Path | None) -> bool:
            return force or (path is not None and path.suffix.lower() == ".csv")

        def prepare(seat: Seat) -> Job:
            model, table, ids, prediction = self._prepare(seat, kind, make)
            if path := _receivers_file(seat, "--out", out, model.role, prediction.to):
                check_result(path, replace=replaces(path), rows=table.rows)

            def job(session: "Session") -> Result:
                result, data = _predicted(prediction.run(session), table, ids.columns, path)
                save_result(session, path, data, secret=False, replace=replaces(path))
                if out and "columns" in result:  # under --local, the one file is the other party's
                    del result["columns"]
                return result

            return job

        def by_itself(seat: Seat) -> Result:
            from gcmpc.stored import writing

            path, model = shared_or_own(seat, "--out", out), seat.own("--model", self.models)
            if path:
                check_result(path, replace=replaces(path))
            if not is_exported(model):
                raise InputError(
                    f"{model} is not an exported {noun(kind)}, "
                    "so predicting with it needs the peer",
                    f"Give --key and --peer. Or open the {noun(kind)} first, with "
                    f"`gcmpc {group(kind)} export`.",
                    kind=Failure.FILE,
                )
            if self.spreading != ClusterOptions():
                notices.warning(
                    f"An exported {noun(kind)} predicts in this process, with no workers."
                )
            table, ids = own_table(seat, self.tables, self.reading), self.pairing.ids(seat)
            result, data = _predicted(alone(model, table), table, ids.columns, path)
            if path:
                with writing(path, secret=False, replace=replaces(path)) as file:
                    file.write(data)
            return result

        if self.peers.given:
            drive(self.peers, prepare, _show_predictions)
        else:
            result = by_itself(Seat("a", ["a"], False, None, no_progress))
            output.emit(result, _show_predictions, as_json=self.peers.json)

    def score(self, kind: "Format[Model]", make: Make[Model, "Metrics"], plot: Paths) -> None:
        def prepare(seat: Seat) -> Job:
            from gcmpc.learning import curves
            from gcmpc.session.saving import save_result

            model, table, _, scoring = self._prepare(seat, kind, make)
            if path := _receivers_file(seat, "--plot", plot, model.role, scoring.to):
                curves.check_plot(path)

            def job(session: "Session") -> Result:
                found = scoring.run(session)
                data = curves.picture(found, path) if found and path else b""
                save_result(session, path, data, secret=False, replace=True)
                result: Result = found.as_dict() if found else {"rows": None}
                if found and found.accuracy is not None:
                    majority = None if found.majority is None else found.majority / found.rows
                    result |= {"correct": found.right, "majority": majority}
                result["own_rows"] = table.rows
                return result | ({"plot": path} if path else {})

            return job

        drive(self.peers, prepare, _show_score)

    def _prepare(
        self, seat: Seat, kind: "Format[Model]", make: Make[Model, Found]
    ) -> tuple[Model, "Table", "Ids", Run[Found]]:
        model = own_model(seat, self.models, kind)
        site = self.spreading.start(seat, self.peers.timeout)
        table = own_table(seat, self.tables, self.reading, site)
        ids = replace(self.pairing.ids(seat, table, model.key), hide_matches=self.hide_matches)
        job = make(model, table, ids, site)
        note_pairing(seat, model.key, ids)
        return model, table, ids, job


def export_model(
    peers: Peers,
    models: Paths,
    kind: "Format[Model]",
    opening: Callable[["Session", Model], tuple[Result, bytes]],
    out: Paths,
    force: bool,
    show: Show,
) -> None:
    """`opening` gives the result and the file's content."""

    def prepare(seat: Seat) -> Job:
        from gcmpc.session.saving import save_result
        from gcmpc.stored import check_writable

        model = own_model(seat, models, kind)
        if path := _receivers_file(seat, "--out", out, model.role, "both"):
            check_writable(path, replace=force)

        def job(session: "Session") -> Result:
            result, data = opening(session, model)
            save_result(session, path, data, secret=False, replace=force)
            return result | {"out": path}

        return job

    def as_text(result: Result) -> str:
        return show(result) + (f" It is in {printable(result['out'])}." if result["out"] else "")

    drive(peers, prepare, as_text)


def metrics_table(columns: dict[str, dict[str, Any]]) -> str:
    """Sets of metrics side by side, each under its heading."""
    first = next(iter(columns.values()))
    rows = [
        [
            title,
            *(format(found[name], style) if name in found else "" for found in columns.values()),
        ]
        for name, (title, style) in _METRICS.items()
        if name in first
    ]
    return output.aligned([["", *columns], *rows])


def _receivers_file(seat: Seat, option: str, paths: Paths, role: str, to: str) -> Path | None:
    """Under --local, a single file is the first receiver's."""
    path = shared_or_own(seat, option, paths)
    if seat.local and len(paths or ()) == 1 and role != ("b" if to == "b" else "a"):
        return None
    if path and to not in ("both", role):
        what = "predictions" if option == "--out" else "metrics"
        notices.warning(f"Only party {to} gets the {what}, so {path} is not written.")
        return None
    return path


def _predicted(
    found: "Predictions | None", table: "Table", identifiers: tuple[str, ...], path: Path | None
) -> tuple[Result, bytes]:
    """The command's result, and the content of the file if there is one."""
    from gcmpc.table import encode_table

    result: Result = {"rows": table.rows, "unmatched": None, "out": path, "predictions": None}
    if found is None:
        return result, b""
    columns = found.columns(table, identifiers)
    result["unmatched"] = columns["prediction"].count(None)
    if path:
        return result, encode_table(path, columns)
    return result | {"predictions": columns["prediction"], "columns": columns}, b""


def _show_predictions(result: Result) -> str:
    from gcmpc.table import format_csv

    if "columns" in result:
        return format_csv(result["columns"]).removesuffix("\n")
    if not result["out"]:
        if result["predictions"] is None:
            return "Only the peer has the predictions."
        return "Has the predictions too. For a file of its own, give --out twice."
    unmatched = result["unmatched"]
    empty = f" The peer lacks {unmatched:,} of them, whose predictions are empty." * bool(unmatched)
    return f"Wrote {result['rows']:,} rows to {printable(result['out'])}.{empty}"


def _show_score(result: Result) -> str:
    if result["rows"] is None:
        return "Only the peer has the metrics."
    if "accuracy" in result and "log_loss" not in result:
        text = "Accuracy {accuracy:.2%}: {correct:,} of {rows:,} rows.".format_map(result)
        if result["majority"] is None:
            return text
        return f"{text}\nAlways guessing the most frequent class scores {result['majority']:.2%}."
    drawn = f"\nThe curves are in {printable(result['plot'])}." if "plot" in result else ""
    return metrics_table({f"{result['rows']:,} rows": result}) + drawn
