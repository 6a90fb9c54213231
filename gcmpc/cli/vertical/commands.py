"""The commands train, predict, score and export, for any learner. Each class has the options."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from typer import Option

from gcmpc.cli import output
from gcmpc.cli.driver import Job, Seat, drive, owners
from gcmpc.cli.options import Force, Peers
from gcmpc.cli.output import Result, Show
from gcmpc.cli.table.options import TableArguments
from gcmpc.cli.vertical.cluster import ClusterOptions
from gcmpc.cli.vertical.inputs import Model, group, is_exported, noun, own_model, own_table
from gcmpc.cli.vertical.options import (
    ColumnOptions,
    Models,
    PairingOptions,
    ReasonOptions,
    Tables,
    note_pairing,
    own_text,
    shared_or_own,
)
from gcmpc.errors import Failure, InputError, printable
from gcmpc.progress import no_progress, notices
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.settings import LearnerSettings, checked_settings

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.stored import Format
    from gcmpc.table import Table
    from gcmpc.vertical.model_share import ModelShare
    from gcmpc.vertical.training.binned import Outcome
    from gcmpc.vertical.training.job import Training
    from gcmpc.vertical.use.job import Use
    from gcmpc.vertical.use.prediction import Prediction, Predictions
    from gcmpc.vertical.use.scoring import Scoring
    from gcmpc.vertical.use.stability import Stability

Trained = TypeVar("Trained")
Made = TypeVar("Made", bound="Use[Any]")
Paths: TypeAlias = Sequence[Path] | None

_METRICS = {
    "accuracy": ("accuracy", ".2%"),
    "log_loss": ("log loss", ".4f"),
    "auc": ("AUC", ".4f"),
    "ks": ("KS", ".4f"),
    "rmse": ("RMSE", ",.7g"),
    "mae": ("MAE", ",.7g"),
}


@dataclass(frozen=True, kw_only=True)
class _OnTables:
    tables: Tables
    peers: Peers
    spreading: ClusterOptions
    reading: TableArguments
    models: Models = None
    force: Force = False


@dataclass(frozen=True, kw_only=True)
class Train(_OnTables):
    consent: Consent
    columns: ColumnOptions
    checkpoint: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="Keep each finished step here, and go on from it."),
    ] = None

    def run(
        self,
        kind: type["Training[Trained]"],
        settings: Any,
        facts: Callable[[Trained], Result],
        show: Show,
        parts: Callable[[Seat, "Table", str | None], dict[str, Any]] = lambda *_: {},
    ) -> None:
        """From the table and the label, `parts` gives what the learner adds to `OwnColumns`."""
        from gcmpc.stored import check_writable

        def prepare(seat: Seat) -> Job:
            is_binned = isinstance(settings, LearnerSettings)
            target = checked_settings(settings).target if is_binned else None
            check_writable(path := seat.own("--model", self.models), replace=self.force)
            site = self.spreading.start(seat, self.peers.timeout)
            table = own_table(seat, self.tables, self.reading, site)
            columns = self.columns.columns(seat, table, target)
            columns = replace(columns, **parts(seat, table, columns.label))
            folder = shared_or_own(seat, "--checkpoint", self.checkpoint)
            more: Any = {"checkpoint": folder} if folder else {}
            training = kind(table, columns, settings, consent=self.consent, site=site, **more)
            note_pairing(seat, columns.key)

            def job(session: "Session") -> Result:
                outcome = training.run(session, path, replace=self.force)
                return facts(outcome) | {"own_rows": table.rows, "model": path}

            return job

        names = owners(self.tables) if kind.takes_several else None
        drive(self.peers, prepare, show, local_names=names)


@dataclass(frozen=True, kw_only=True)
class _Use(_OnTables):
    pairing: PairingOptions
    to: Annotated[
        Literal["both", "a", "b", "c", "d", "e"] | None,
        Option(help="Who learns the results: by default, whoever has a label. Both give it."),
    ] = None

    def _exported(self, kind: "Format[Model]", doing: str) -> tuple[Seat, Path]:
        seat = Seat("a", ["a"], False, None, no_progress)
        if not is_exported(model := seat.own("--model", self.models)):
            raise InputError(
                f"{model} is not an exported {noun(kind)}, so {doing} with it needs the peer",
                f"Give --key and --peer. Or open the {noun(kind)} first, with "
                f"`gcmpc {group(kind)} export`.",
                kind=Failure.FILE,
            )
        if self.spreading != ClusterOptions():
            notices.warning(f"An exported {noun(kind)} predicts in this process, with no workers.")
        return seat, model

    def _job(self, seat: Seat, model: "ModelShare", make: Callable[..., Made], **more: Any) -> Made:
        site = self.spreading.start(seat, self.peers.timeout)
        table, ids = own_table(seat, self.tables, self.reading, site), self.pairing.ids(seat)
        job = make(model, table, ids, self.to, site=site, **more)
        note_pairing(seat, model.key, ids)
        return job


@dataclass(frozen=True, kw_only=True)
class Predict(_Use):
    proba: Annotated[
        bool, Option("--proba", help="Add each class's probability. Both give it.")
    ] = False
    out: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="Write the predictions here, as CSV, .xlsx or .parquet."),
    ] = None

    def run(
        self,
        kind: "Format[Model]",
        make: Callable[..., "Prediction[Model]"],
        alone: Callable[[Path, "Table"], "Predictions"],
        reasons: ReasonOptions | None = None,
    ) -> None:
        """With a peer, or `alone` from an exported model."""
        from gcmpc.session.saving import save_result
        from gcmpc.table import check_result

        def prepare(seat: Seat) -> Job:
            model = own_model(seat, self.models, kind)
            asked = reasons and reasons.asked(seat, model.columns)
            prediction = self._job(seat, model, make, proba=self.proba, asked=asked)
            if path := _receivers_file(seat, "--out", self.out, prediction.to):
                check_result(path, replace=self.force, rows=prediction.table.rows)

            def job(session: "Session") -> Result:
                found = prediction.run(session)
                result, data = _predicted(found, prediction.table, prediction.identifiers, path)
                save_result(session, path, data, secret=True, replace=self.force)
                result["model_id"] = model.identifier
                if self.out:  # under --local, the one file may be the other party's
                    result.pop("columns", None)
                return result

            return job

        if self.peers.given:
            drive(self.peers, prepare, _show_predictions, local_names=owners(self.tables))
        elif reasons and reasons != ReasonOptions():
            raise InputError(
                f"--{'explain' if reasons.explain else 'reasons'} needs the two model shares",
                "Predict with the peer, or give both shares and --local.",
            )
        else:
            output.emit(self._alone(kind, alone), _show_predictions, as_json=self.peers.json)

    def _alone(
        self, kind: "Format[Model]", predict: Callable[[Path, "Table"], "Predictions"]
    ) -> Result:
        from gcmpc.stored import writing
        from gcmpc.table import check_result

        seat, model = self._exported(kind, "predicting")
        if path := shared_or_own(seat, "--out", self.out):
            check_result(path, replace=self.force)
        table, ids = own_table(seat, self.tables, self.reading), self.pairing.ids(seat)
        result, data = _predicted(predict(model, table), table, ids.columns, path)
        if path:
            with writing(path, secret=True, replace=self.force) as file:
                file.write(data)
        return result


@dataclass(frozen=True, kw_only=True)
class Score(_Use):
    consent: Consent
    plot: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE", help="Draw the ROC, lift and calibration curves, as .svg, .png or .pdf."
        ),
    ] = None

    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Add the metrics of each of the label holder's segments."),
    ] = None
    weight: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="How much each row counts. The label's holder gives it."),
    ] = None
    label: Annotated[
        str | None, Option(metavar="COLUMN", help="For an exported model: the label.")
    ] = None
    positive: Annotated[
        str | None, Option(metavar="VALUE", help="For an exported model: as in training.")
    ] = None

    def run(
        self,
        kind: "Format[Model]",
        make: Callable[..., "Scoring[Model]"],
        alone: Callable[[Path, "Table"], "Predictions"] | None = None,
    ) -> None:
        """With a peer, or from an exported model, whose probabilities `alone` gives."""

        def prepare(seat: Seat) -> Job:
            from gcmpc.session.saving import save_result
            from gcmpc.stored import check_writable
            from gcmpc.vertical.report import check_plot, picture

            model = own_model(seat, self.models, kind)
            own = {name: _holders(seat, model, name, vars(self)[name]) for name in ("by", "weight")}
            options = {"curve": bool(self.plot), "consent": self.consent}
            scoring = self._job(seat, model, make, **options, **own)
            if path := _receivers_file(seat, "--plot", self.plot, scoring.to):
                check_plot(path)
                check_writable(path, replace=self.force)

            def job(session: "Session") -> Result:
                found = scoring.run(session)
                data = picture(found, path) if found and path else b""
                save_result(session, path, data, secret=False, replace=self.force)
                result: Result = found.as_dict() if found else {"rows": None}
                if found and found.accuracy is not None and not own["weight"]:
                    majority = None if found.majority is None else found.majority / found.rows
                    result |= {"correct": found.right, "majority": majority}
                result |= {"own_rows": scoring.table.rows, "model_id": model.identifier}
                return result | ({"plot": path} if path else {})

            return job

        if alone and not self.peers.given:
            output.emit(self._alone(kind, alone), _show_score, as_json=self.peers.json)
        elif self.label or self.positive:
            hint = "Leave them out, since a model share remembers them."
            raise InputError("--label and --positive are for an exported model", hint)
        else:
            drive(self.peers, prepare, _show_score, local_names=owners(self.tables))

    def _alone(
        self, kind: "Format[Model]", predict: Callable[[Path, "Table"], "Predictions"]
    ) -> Result:
        from gcmpc.vertical.use.scoring import of_predictions

        seat, model = self._exported(kind, "scoring")
        if self.by or self.weight or self.plot:
            hint = "Score with the peer, or with both shares and --local."
            raise InputError("--by, --weight and --plot need the two model shares", hint)
        if self.label is None:
            hint = "Give --label COLUMN, and --positive if the training had it."
            raise InputError("an exported model does not know its label's column", hint)
        table = own_table(seat, self.tables, self.reading)
        return of_predictions(predict(model, table), table, self.label, self.positive).as_dict()


@dataclass(frozen=True, kw_only=True)
class MeasureStability(_Use):
    consent: Consent

    def run(self, kind: "Format[Model]", make: Callable[..., "Stability[Model]"]) -> None:
        def prepare(seat: Seat) -> Job:
            model = own_model(seat, self.models, kind)
            return self._job(seat, model, make, consent=self.consent).run

        drive(self.peers, prepare, _show_stability, local_names=owners(self.tables))


@dataclass(frozen=True, kw_only=True)
class Export:
    peers: Peers
    out: Annotated[list[Path], Option(metavar="FILE", help="Where to write the model, as JSON.")]
    models: Models = None
    force: Force = False

    def run(
        self,
        kind: "Format[Model]",
        opening: Callable[["Session", Model], tuple[Result, bytes | Callable[[Path], bytes]]],
        show: Show,
    ) -> None:
        """`opening` gives the result and the file's content, which may depend on its name."""

        def prepare(seat: Seat) -> Job:
            from gcmpc.session.saving import save_result
            from gcmpc.stored import check_writable

            model = own_model(seat, self.models, kind)
            if path := _receivers_file(seat, "--out", self.out, "both"):
                check_writable(path, replace=self.force)

            def job(session: "Session") -> Result:
                result, data = opening(session, model)
                if callable(data):
                    data = data(path) if path else b""
                save_result(session, path, data, secret=False, replace=self.force)
                return result | {"out": path}

            return job

        def as_text(result: Result) -> str:
            where = f" It is in {printable(result['out'])}." if result["out"] else ""
            return show(result) + where

        drive(self.peers, prepare, as_text, local_names=owners(self.models))


def held_out_facts(settings: LearnerSettings, outcome: "Outcome[Any]") -> Result:
    """The metrics that were asked for. A party without the label has None."""
    found = {"holdout": outcome.holdout} if settings.holdout else {}
    found |= {"alone": outcome.alone} if settings.compare_alone else {}
    return {name: metrics and metrics.as_dict() for name, metrics in found.items()}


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
    first = next(iter(columns.values()))
    rows = [
        [
            title,
            *(format(found[name], style) if name in found else "" for found in columns.values()),
        ]
        for name, (title, style) in _METRICS.items()
        if name in first
    ]
    for name, title in ("auc_interval", "AUC, 95%"), ("gain_interval", "its gain, 95%"):
        ends = [found.get(name) for found in columns.values()]
        if any(ends):
            rows.append([title, *("{:.4f} to {:.4f}".format(*e) if e else "" for e in ends)])
    return output.aligned([["", *columns], *rows])


def _holders(seat: Seat, model: "ModelShare", name: str, given: list[str] | None) -> str | None:
    """Under --local, a column with no mark is that of the party that has the label."""
    column = own_text(seat, f"--{name}", given)
    return None if seat.local and given == [column] and model.label is None else column


def _receivers_file(seat: Seat, option: str, paths: Paths, to: str) -> Path | None:
    """Under --local, a single file is the first receiver's."""
    path, role = shared_or_own(seat, option, paths), seat.role
    if seat.local and len(paths or ()) == 1 and role != ("a" if to == "both" else to):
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
    if found.matched is not None:
        result |= {"unmatched": int((~found.matched).sum()), "answered_alone": True}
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
    how = "come from your own columns" if "answered_alone" in result else "are empty"
    empty = f" The peer lacks {unmatched:,} of them, whose predictions {how}." * bool(unmatched)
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
    parts = result.get("segments", {}).items()
    segments = {f"{printable(name, 30)}: {part['rows']:,}": part for name, part in parts}
    return metrics_table({f"{result['rows']:,} rows": result} | segments) + drawn


def _show_stability(result: Result) -> str:
    ranked = sorted(result["columns"].items(), key=lambda item: -item[1])
    indices = [("(the score)", result["score"]), ("(the peer's worst)", result["peer_worst"])]
    rows = [[printable(name, 60), f"{x:.3f}"] for name, x in indices + ranked if x is not None]
    table = output.aligned([["", "stability index"], *rows])
    return f"{table}\nUnder 0.1 is usually read as stable, and over 0.25 as a large shift."
