"""The commands train, predict, score, stability and export. Each class has a command's options."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias, TypeVar

from typer import Option

from gcmpc.cli import output
from gcmpc.cli.driver import Job, drive, owners
from gcmpc.cli.options import Force, Peers, Seat, TableArguments, Texts, flag, option
from gcmpc.cli.output import Result, Show
from gcmpc.cli.vertical import options, results
from gcmpc.cli.vertical.options import Model, is_exported, noun, own_model, own_table
from gcmpc.errors import InputError, bad_file, printable
from gcmpc.progress import notices
from gcmpc.stored import Format, check_writable, writing
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.settings import LearnerSettings, checked_settings

if TYPE_CHECKING:
    from gcmpc.session import Session
    from gcmpc.table import Table
    from gcmpc.vertical.model_share import ModelShare
    from gcmpc.vertical.training.job import Training

Made = TypeVar("Made")
#: Reads an exported model, which has `classes` and `predict`.
Opened: TypeAlias = Callable[[Path], Any]


@dataclass(frozen=True, kw_only=True)
class _OnTables:
    tables: options.Tables
    peers: Peers
    spreading: options.ClusterOptions
    reading: TableArguments
    models: options.Models = None
    force: Force = False


@dataclass(frozen=True, kw_only=True)
class Train(_OnTables):
    consent: Consent
    columns: options.ColumnOptions
    checkpoint: list[Path] | None = option("Keep each finished step here, to go on from.", "DIR")

    def run(
        self,
        kind: type["Training[Made]"],
        settings: Any,
        facts: Callable[[Made], Result],
        show: Show,
        parts: Callable[[Seat, "Table", str | None], dict[str, Any]] = lambda *_: {},
    ) -> None:
        """From the table and the label, `parts` gives what the learner adds to `OwnColumns`."""

        def prepare(seat: Seat) -> Job:
            is_binned = isinstance(settings, LearnerSettings)
            target = checked_settings(settings).target if is_binned else None
            check_writable(path := seat.own("--model", self.models), replace=self.force)
            site = self.spreading.start(seat, self.peers.timeout)
            table = own_table(seat, self.tables, self.reading, site)
            columns = self.columns.columns(seat, table, target)
            columns = replace(columns, **parts(seat, table, columns.label))
            folder = seat.shared_or_own("--checkpoint", self.checkpoint)
            more: Any = {"checkpoint": folder} if folder else {}
            training = kind(table, columns, settings, consent=self.consent, site=site, **more)
            options.note_pairing(seat, columns.key)

            def job(session: "Session") -> Result:
                outcome: Any = training.run(session, path, replace=self.force)
                result = facts(outcome)
                # A party without the label has None for the metrics that were asked for.
                if is_binned:
                    asked = {"holdout": settings.holdout, "alone": settings.compare_alone}
                    result |= {name: x for name, x in outcome.validation.items() if asked[name]}
                return result | {"own_rows": table.rows, "model": path}

            return job

        names = owners(self.tables) if kind.takes_several else None
        drive(self.peers, prepare, show, local_names=names)


@dataclass(frozen=True, kw_only=True)
class _OnModel(_OnTables):
    pairing: options.PairingOptions
    to: Literal["both", "a", "b", "c", "d", "e"] | None = option(
        "Who learns the results: by default, whoever has a label. All give it."
    )

    def _exported(self, kind: Format[Model], doing: str) -> Path:
        if not is_exported(model := Seat().own("--model", self.models)):
            raise bad_file(
                f"{model} is not an exported {noun(kind)}, so {doing} with it needs the peers",
                f"Give --key and --peer. Or open the {noun(kind)} first, with "
                f"`gcmpc {kind.body.learner} export`.",
            )
        if self.spreading != options.ClusterOptions():
            notices.warning(f"An exported {noun(kind)} predicts in this process, with no workers.")
        return model

    def _job(self, seat: Seat, model: "ModelShare", make: Callable[..., Made], **more: Any) -> Made:
        site = self.spreading.start(seat, self.peers.timeout)
        table, ids = own_table(seat, self.tables, self.reading, site), self.pairing.ids(seat)
        job = make(model, table, ids, self.to, site=site, **more)
        options.note_pairing(seat, model.key, ids)
        return job


@dataclass(frozen=True, kw_only=True)
class Predict(_OnModel):
    proba: bool = flag("Add each class's probability. All give it.")
    out: list[Path] | None = option("Write the predictions as CSV, .xlsx or .parquet.", "FILE")

    def run(
        self, kind: Format[Model], opened: Opened, reasons: options.ReasonOptions | None = None
    ) -> None:
        """With the peers, or alone from an exported model."""
        from gcmpc.table import check_result
        from gcmpc.vertical.use.prediction import Prediction

        def prepare(seat: Seat) -> Job:
            model = own_model(seat, self.models, kind)
            asked = reasons and reasons.asked(seat, model.columns)
            predicting = self._job(seat, model, Prediction[Model], proba=self.proba, asked=asked)
            table, identifiers = predicting.table, predicting.identifiers
            if path := _receivers_file(seat, "--out", self.out, predicting.to):
                check_result(path, replace=self.force, rows=table.rows)

            def job(session: "Session") -> Result:
                result, data = results.predicted(predicting.run(session), table, identifiers, path)
                session.save(path, data, secret=True, replace=self.force)
                if self.out:  # under --local, the one file may be another party's
                    result.pop("columns", None)
                return result | {"model_id": model.identifier, "to": predicting.to}

            return job

        if self.peers.given:
            drive(self.peers, prepare, results.predictions_text, local_names=owners(self.tables))
            return
        if reasons and reasons != options.ReasonOptions():
            problem = f"--{'explain' if reasons.explain else 'reasons'} needs the model shares"
            raise InputError(problem, "Predict with the peers, or give all the shares and --local.")
        exported, alone = self._exported(kind, "predicting"), Seat()
        if out := alone.shared_or_own("--out", self.out):
            check_result(out, replace=self.force)
        table, ids = own_table(alone, self.tables, self.reading), self.pairing.ids(alone)
        found = opened(exported).predict(table, proba=self.proba)
        result, data = results.predicted(found, table, ids.columns, out)
        if out:
            with writing(out, secret=True, replace=self.force) as file:
                file.write(data)
        output.emit(result, results.predictions_text, as_json=self.peers.json)


@dataclass(frozen=True, kw_only=True)
class Score(_OnModel):
    consent: Consent
    plot: list[Path] | None = option(
        "Draw the ROC, lift and calibration curves, as .svg, .png or .pdf.", "FILE"
    )
    by: Texts = option("Add the metrics of each of the label holder's segments.", "COLUMN")
    weight: options.Weight = None
    label: str | None = option("For an exported model: the label.", "COLUMN")
    positive: str | None = option("For an exported model: as in training.", "VALUE")

    def run(self, kind: Format[Model], opened: Opened | None = None, full: bool = True) -> None:
        """With the peers, or alone from an exported model."""
        from gcmpc.vertical import report
        from gcmpc.vertical.use.scoring import Scoring, of_predictions

        def prepare(seat: Seat) -> Job:
            model = own_model(seat, self.models, kind)
            by = seat.holders_text("--by", self.by, model.label)
            weight = seat.holders_text("--weight", self.weight, model.label)
            wanted = {"curve": bool(self.plot), "by": by, "weight": weight}
            scoring = self._job(seat, model, Scoring, consent=self.consent, full=full, **wanted)
            if path := _receivers_file(seat, "--plot", self.plot, scoring.to):
                report.check_plot(path, replace=self.force)

            def job(session: "Session") -> Result:
                found = scoring.run(session)
                data = report.picture(found, path) if found and path else b""
                session.save(path, data, secret=False, replace=self.force)
                result: Result = found.as_dict() if found else {"rows": None, "to": scoring.to}
                if found and found.accuracy is not None and not weight:
                    majority = None if found.majority is None else found.majority / found.rows
                    result |= {"correct": found.right, "majority": majority}
                result |= {"own_rows": scoring.table.rows, "model_id": model.identifier}
                return result | ({"plot": path} if path else {})

            return job

        if self.peers.given or not opened:
            if self.label or self.positive:
                hint = "Leave them out, since a model share remembers them."
                raise InputError("--label and --positive are for an exported model", hint)
            drive(self.peers, prepare, results.score_text, local_names=owners(self.tables))
            return
        exported = self._exported(kind, "scoring")
        if self.by or self.weight or self.plot:
            hint = "Score with the peers, or with all the shares and --local."
            raise InputError("--by, --weight and --plot need the model shares", hint)
        if self.label is None:
            hint = "Give --label COLUMN, and --positive if the training had it."
            raise InputError("an exported model does not know its label's column", hint)
        table, model = own_table(Seat(), self.tables, self.reading), opened(exported)
        found = model.predict(table, proba=bool(model.classes))
        result = of_predictions(found, table, self.label, self.positive).as_dict()
        output.emit(result, results.score_text, as_json=self.peers.json)


@dataclass(frozen=True, kw_only=True)
class MeasureStability(_OnModel):
    consent: Consent

    def run(self, kind: Format[Model]) -> None:
        from gcmpc.vertical.use.stability import Stability

        def prepare(seat: Seat) -> Job:
            model = own_model(seat, self.models, kind)
            return self._job(seat, model, Stability, consent=self.consent).run

        drive(self.peers, prepare, results.stability_text, local_names=owners(self.tables))


@dataclass(frozen=True, kw_only=True)
class Export:
    peers: Peers
    out: Annotated[list[Path], Option(metavar="FILE", help="Where to write the model, as JSON.")]
    models: options.Models = None
    force: Force = False

    def run(
        self,
        kind: Format[Model],
        opening: Callable[["Session", Model, Path], tuple[Result, bytes]],
        describe: Show,
    ) -> None:
        """`opening` gives the result and the file's content, which may depend on its name."""

        def prepare(seat: Seat) -> Job:
            model = own_model(seat, self.models, kind)
            if path := _receivers_file(seat, "--out", self.out, "both"):
                check_writable(path, replace=self.force)

            def job(session: "Session") -> Result:
                result, data = opening(session, model, path or Path())
                session.save(path, data, secret=False, replace=self.force)
                return result | {"out": path}

            return job

        def as_text(result: Result) -> str:
            where = f" It is in {printable(result['out'])}." if result["out"] else ""
            return f"Opened {describe(result)}.{where}"

        drive(self.peers, prepare, as_text, local_names=owners(self.models))


def _receivers_file(seat: Seat, option: str, paths: list[Path] | None, to: str) -> Path | None:
    """Under --local, a single file is the first receiver's."""
    path, role = seat.shared_or_own(option, paths), seat.role
    if seat.local and len(paths or ()) == 1 and role != ("a" if to == "both" else to):
        return None
    if path and to not in ("both", role):
        what = "predictions" if option == "--out" else "metrics"
        notices.warning(f"Only party {to} gets the {what}, so {path} is not written.")
        return None
    return path
