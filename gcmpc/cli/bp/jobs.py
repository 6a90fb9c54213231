"""`gcmpc bp train`, `predict` and `infer`: which party gets which files, and what is printed."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import to_builtins

from gcmpc.bp import Network, Schema, load_schema, prediction
from gcmpc.bp.additive.network import probabilities
from gcmpc.bp.architecture import Reals
from gcmpc.bp.files import MODEL, ServerModel, in_folder, schema_of, starts_with
from gcmpc.bp.imported import inference
from gcmpc.bp.network import load_models
from gcmpc.bp.options import Options
from gcmpc.bp.roster import CLIENT, check_no_dealer, server_name
from gcmpc.bp.share_files import hand_out
from gcmpc.bp.training import Trainer
from gcmpc.bp.vertical import VERTICAL_SHARE, VerticalPrediction, VerticalTraining, is_vertical
from gcmpc.cli import output, terminal
from gcmpc.cli.bp.options import InferOptions, NetworkPredictOptions, NetworkTrainOptions
from gcmpc.cli.driver import Job, drive, play_locally
from gcmpc.cli.options import Peers, Seat
from gcmpc.cli.output import Result, Show
from gcmpc.cli.vertical import commands, options
from gcmpc.errors import InputError, plural, printable
from gcmpc.session import Session
from gcmpc.settings import taken_from
from gcmpc.stored import make_folder, writing
from gcmpc.table import Table, check_result, encode_table, format_csv, read_table
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.use.prediction import Predictions


def train(given: NetworkTrainOptions) -> None:
    files, key = given.files or [], asdict(given.matching)
    settings = taken_from(given.training, Options)
    columns: Any = {"label": given.label, "ignore": given.ignore, "categorical": given.categorical}
    if any(map(_is_table, files)):
        paper = given.scheme == "paper"
        _refuse_unused("training on tables", checkpoint=given.checkpoint, scheme=paper)
        commands.Train(
            tables=files,
            peers=given.peers,
            spreading=options.ClusterOptions(),
            reading=given.reading,
            models=given.model,
            force=given.force,
            consent=Consent(allow_small=given.allow_small),
            columns=options.ColumnOptions(**key, **columns),
        ).run(VerticalTraining, settings, lambda done: to_builtins(done[0]), _show_training)
        return
    _refuse_unused("training on shares", id=key.pop("identifier"), **key, **columns)
    flags = {name: getattr(given, name) for name in ("scheme", "force", "no_dealer", "allow_small")}

    def server(shares: list[Path], model: Path | None, checkpoint: Path | None) -> Job:
        trainer = Trainer(shares, model, settings, checkpoint=checkpoint, **flags)
        return lambda session: {**to_builtins(trainer.run(session)[0]), "model": model}

    def prepare(seat: Seat) -> Job:
        model = seat.own("--model", given.model) if files or given.model else None
        return server(files, model, seat.own_if_given("--checkpoint", given.checkpoint))

    if given.peers.local:
        _train_locally(given, server)
    else:
        drive(given.peers, prepare, _show_training, local_names=())


def _is_table(path: Path) -> bool:
    if path.is_dir():
        return not any(path.glob("*.share")) and any(path.rglob("*.parquet"))
    if not path.exists() or (not path.stat().st_size and path.is_file()):
        return path.suffix not in ("", ".share")
    return not starts_with(path, "gcmpc ") and path.suffix != ".share"


def _train_locally(given: NetworkTrainOptions, server: Callable[..., Job]) -> None:
    (servers, files), models = hand_out(given.files or []), given.model or []
    if given.no_dealer:
        del files[0]
        check_no_dealer("additive", servers)
    if len({path.resolve() for path in models}) < len(models):
        raise InputError("two servers have the same --model", "Give each a file of its own.")
    folder = models[0] if len(models) == 1 else None
    models = [in_folder(folder, q, "model") for q in range(servers + 1)] if folder else models
    model_of = _one_each("--model", models, servers)
    checkpoint_of = _one_each("--checkpoint", given.checkpoint or [None], servers)
    jobs = {server_name(q): (own, model_of[q], checkpoint_of[q]) for q, own in files.items()}
    new = folder if folder and not folder.is_dir() else None
    if new:
        make_folder(new)
    try:
        results = play_locally(given.peers, lambda seat: server(*jobs[seat.name]), list(jobs))
    finally:
        if new:
            with suppress(OSError):
                new.rmdir()  # which works only if nothing came into it
    written = [result["model"] for result in results.values() if result["model"]]
    summary = results[server_name(1)] | {"models": written}
    _emit_local(given.peers, summary, results, _show_training)


def _one_each(option: str, values: Sequence[Path | None], servers: int) -> list[Path | None]:
    if len(values) not in (1, servers, servers + 1):
        raise InputError(
            f"{option} is given {len(values)} times" if values else f"{option} is missing",
            f"Under --local, give one folder for all, or one for each of servers 0 to {servers} "
            "in order. Server 0's may be left out.",
        )
    return [*values] * (servers + 1) if len(values) == 1 else [None, *values][-servers - 1 :]


def _show_training(result: Result) -> str:
    ending = {True: " It converged.", False: " It did NOT converge.", None: ""}[result["converged"]]
    owners, epochs = plural(result["owners"], "owner"), plural(result["epochs"], "epoch")
    text = "Trained on {rows:,} rows of {0} under {scheme}: {steps:,} steps, {1}.{2}"
    lines = [text.format(owners, epochs, ending, **result)]
    if held := result["holdout"]:
        lines.append("{accuracy:.1%} of the {rows:,} held-out rows get their class.".format(**held))
    written = filter(None, result.get("models", [result["model"]]))
    return "\n".join([*lines, *(f"Wrote {printable(path)}" for path in written)])


class _Sheet:
    """A table's predictions, beside the identifiers that are copied from it."""

    def __init__(
        self, given: NetworkPredictOptions | InferOptions, table: Table, ids: Sequence[str] | None
    ) -> None:
        if given.out:
            check_result(given.out, replace=given.force, rows=table.rows)
        self._table, self._out, self._force = table, given.out, given.force
        self._ids = {table.find(name): table.text(name, str).written() for name in ids or ()}

    def write(self, found: Predictions, label: str | None = None) -> Result:
        result, data = self.of(found, label)
        if self._out:
            with writing(self._out, secret=True, replace=self._force) as file:
                file.write(data)
        return result

    def of(self, found: Predictions, label: str | None) -> tuple[Result, bytes]:
        """The result, and the content of the file."""
        indices, fractions = found.indices, found.fractions
        if indices.ndim > 1:  # a regression with several targets
            columns = {f"prediction_{at}": column for at, column in enumerate(indices.T.tolist())}
        else:
            rounded = fractions.round(6) if found.classes and fractions is not None else None
            columns = replace(found, fractions=rounded).columns(self._table, ())
        data = encode_table(self._out, self._ids | columns) if self._out else b""
        predictions = columns.pop("prediction") if "prediction" in columns else indices.tolist()
        result = {"rows": self._table.rows, "predictions": predictions, "out": self._out}
        more = {"ids": self._ids, "columns": columns, "unmatched": predictions.count(None)}
        result |= {name: value for name, value in more.items() if value}
        if label is not None:
            with suppress(InputError):  # a table need not hold the true classes
                labels = self._table.labels(label, check_classes=False)
                true = labels.positions(found.classes, loosely=True)[indices >= 0]
                if (true >= 0).all():
                    result["accuracy"] = float((true == indices[indices >= 0]).mean())
        return result, data


def predict(given: NetworkPredictOptions) -> None:
    peers, models, pairing = given.peers, given.model or [], given.pairing
    if any(map(is_vertical, models)):
        _refuse_unused("two owners' model", schema=given.schema, scheme=given.scheme == "paper")
        drive(peers, partial(_owner_of_columns, given), _show_answers)
        return
    unused = ("id_match", "by_position", "person", "max_peer_rows", "max_rows_per_id")
    _refuse_unused("a client", **{name: getattr(pairing, name) for name in unused})
    if peers.local:
        _predict_locally(given)
    elif peers.given or len(models) != 1:
        drive(peers, partial(_client_or_server, given), _show_answers, local_names=())
    else:
        network = Network.load(models[0])
        schema, values, sheet = _read_rows(given, network.schema)
        if schema.digest() != network.schema.digest():
            raise InputError("--schema is not the network's own", "Leave out --schema.")
        scores = network.scores(values)
        fractions = probabilities(scores, network.link) if given.proba else None
        result = sheet.write(Predictions(schema.classes, scores.argmax(1), fractions), schema.label)
        output.emit(result, _show_answers, as_json=peers.json)


def _read_rows(given: NetworkPredictOptions, known: Schema | None) -> tuple[Schema, Reals, _Sheet]:
    schema, tables = load_schema(given.schema) if given.schema else known, given.table or []
    if len(tables) != 1 or schema is None:
        problem = f"{'--schema' if tables else 'the table'} is missing"
        hint = "A client gives one table and --schema. Each server or owner gives its --model."
        raise InputError(f"{len(tables)} tables are given" if tables[1:] else problem, hint)
    table = read_table(tables[0], given.reading.options())
    sheet = _Sheet(given, table, given.pairing.identifier)
    values = schema.read_new(table, clip=given.clip, allow_drift=given.pairing.allow_drift)
    return schema, values, sheet


def _terms(given: NetworkPredictOptions) -> prediction.PredictionTerms:
    may_deal = given.allow_client_dealer or given.peers.local
    return prediction.PredictionTerms(given.scheme, given.proba, given.no_dealer, may_deal)


def _client(given: NetworkPredictOptions, known: Schema | None = None) -> Job:
    schema, values, sheet = _read_rows(given, known)
    return lambda s: sheet.write(prediction.ask(s, schema, values, _terms(given)), schema.label)


def _server(given: NetworkPredictOptions, model: ServerModel) -> Job:
    number = model.label.server
    return lambda s: {"server": number, "rows": prediction.answer(s, model, _terms(given))}


def _client_or_server(given: NetworkPredictOptions, seat: Seat) -> Job:
    if not given.model:
        return _client(given)
    if given.table or given.out:
        hint = "A server that has a question runs a second command, with a key of its own."
        raise InputError("a party either asks, with a table, or answers, with --model", hint)
    return _server(given, MODEL.load(seat.own("--model", given.model)))


def _predict_locally(given: NetworkPredictOptions) -> None:
    models = load_models(given.model or [])
    jobs = {CLIENT: partial(_client, given, schema_of(models.values()))}
    for q, model in models.items():
        if q or not given.no_dealer:
            jobs[server_name(q)] = partial(_server, given, model)
    results = play_locally(given.peers, lambda seat: jobs[seat.name](), list(jobs))
    _emit_local(given.peers, results[CLIENT], results, _show_answers)


def _owner_of_columns(given: NetworkPredictOptions, seat: Seat) -> Job:
    model = options.own_model(seat, given.model, VERTICAL_SHARE)
    if given.out and model.label is None and not seat.local:
        raise InputError("only the label's holder gets the predictions", "Leave out --out.")
    table = options.own_table(seat, given.table or [], given.reading)
    ids = given.pairing.ids(seat)
    options.note_pairing(seat, model.key, ids)
    predicting = VerticalPrediction(model, table, ids, given.proba)
    path = None if model.label is None else given.out
    sheet = _Sheet(replace(given, out=path), table, predicting.identifiers)

    def job(session: Session) -> Result:
        answers = predicting.run(session)
        result, data = sheet.of(answers, model.label) if answers else ({"rows": table.rows}, b"")
        session.save(path, data, secret=True, replace=given.force)
        return result

    return job


def infer(given: InferOptions) -> None:
    def prepare(seat: Seat) -> Job:
        if (given.table is not None) + (given.model is not None) != 1 + seat.local:
            raise InputError(
                "--local takes a table and --model" if seat.local else "give a table or --model",
                "The client gives a table, and the owner --model FILE.onnx.",
            )
        if given.model is None or (seat.local and not seat.index):
            _refuse_unused("the client", regression=given.regression and not seat.local)
            return _inferring_client(given)
        if not seat.local:
            unused = {"out": given.out, "id": given.identifier, "ignore": given.ignore}
            _refuse_unused("the model's owner", **unused)
        model = inference.OnnxModel(given.model, regression=given.regression)
        return lambda s: {"rows": inference.answer(s, model, proba=given.proba or seat.local)}

    drive(given.peers, prepare, _show_answers)


def _inferring_client(given: InferOptions) -> Job:
    assert given.table
    table = read_table(given.table, given.reading.options())
    sheet = _Sheet(given, table, given.identifier)
    others = {table.find(name) for name in (*(given.identifier or ()), *(given.ignore or ()))}
    names = [name for name in table.names if name not in others]
    values, known = inference.read_rows(table, names), names if table.named else ()

    def job(session: Session) -> Result:
        layout, found = inference.ask(session, values, known, proba=given.proba)
        return sheet.write(found) | {"layers": layout.widths}

    return job


def _show_answers(result: Result) -> str:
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


def _refuse_unused(job: str, **given: object) -> None:
    """For the options that belong to a command's other kind of job."""
    for name, value in given.items():
        if value:
            flag = f"--{name.replace('_', '-')}"
            raise InputError(f"{flag} is not for {job}", f"Leave out {flag}.")


def _emit_local(peers: Peers, result: Result, parties: dict[str, Result], show: Show) -> None:
    output.emit({**result, "parties": parties}, show, as_json=peers.json)
    if not peers.json:
        terminal.say(f"\n{output.cost_table(result['cost'])}")
