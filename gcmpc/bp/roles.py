"""The roles that a `NetworkClassifier` plays on shares: client, server, or all on one machine."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any

from gcmpc.bp import owner, prediction
from gcmpc.bp.additive.prediction import Answers
from gcmpc.bp.data.labelled import LabelledRows, columns_for
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.data.schema_file import load_schema
from gcmpc.bp.files import MODEL, ServerModel, in_folder, schema_of
from gcmpc.bp.limits import count_servers
from gcmpc.bp.local import CLIENT, hand_out, run_servers, server_name
from gcmpc.bp.options import Options
from gcmpc.bp.parameters import NetworkParameters
from gcmpc.bp.report import Report
from gcmpc.bp.training import Trainer
from gcmpc.errors import InputError
from gcmpc.progress import Progress, no_progress
from gcmpc.session import Session, run_local
from gcmpc.stored import FilePath, check_writable, make_folder
from gcmpc.table.identifiers import IdMatch
from gcmpc.vertical.audit import Audit
from gcmpc.vertical.estimators.base import NotFittedError


@dataclass(eq=False, repr=False)
class ClassifierSettings(NetworkParameters):
    """Those from `categorical` to `by_position` are for two owners of different columns."""

    session: Session | None = None
    _: KW_ONLY
    scheme: str = "additive"
    servers: int | None = None
    no_dealer: bool = False
    schema: Schema | FilePath | None = None
    clip: bool = False
    allow_drift: bool = False
    allow_small: bool = False
    categorical: Iterable[str | int] = ()
    ignore: Iterable[str | int] = ()
    id_match: IdMatch | None = None
    person: Iterable[str | int] = ()
    max_peer_rows: int | None = None
    by_position: bool = False
    progress: Progress = no_progress


def untrained() -> InputError:
    return NotFittedError(
        "this classifier has no model",
        "Call fit(), fit_shares() or load() first. A client gives a session and schema=.",
    )


@dataclass
class ClientRole:
    """It has the schema and no model, and asks the servers in its session."""

    given: ClassifierSettings
    models: dict[int, ServerModel] = field(default_factory=dict)
    #: Whether `fit` drafted the schema, whose ranges the user then never chose.
    drafted: bool = False

    @property
    def schema(self) -> Schema:
        if found := schema_of(self.models.values()):
            return found
        if not self.given.session or self.given.schema is None:
            raise untrained()
        return load_schema(self.given.schema)

    @property
    def classes(self) -> Sequence[str]:
        return self.schema.classes

    @property
    def columns(self) -> Sequence[str]:
        return [column.name for column in self.schema.columns]

    @property
    def audit(self) -> Audit | None:
        if not self.models:
            raise untrained()
        return self.models[1 if 1 in self.models else min(self.models)].audit

    def answers(self, X: Any, ids: Any, by_position: bool, proba: bool) -> Answers | None:
        given, schema = self.given, self.schema
        clip = given.clip or self.drafted
        values = schema.read_new(columns_for(schema, X), clip=clip, allow_drift=given.allow_drift)
        options: Any = {"scheme": given.scheme, "proba": proba, "no_dealer": given.no_dealer}
        return self._ask(partial(prediction.ask, schema=schema, values=values, **options))

    def _ask(self, client: "partial[Answers]") -> Answers:
        assert self.given.session
        answers = client(self.given.session)
        self.given.session.confirm()  # as every command ends, so that the peers may be commands
        return answers

    def save(self, path: FilePath, force: bool) -> None:
        raise untrained()


class ServerRole(ClientRole):
    """One server in a session, with its own model share."""

    def train(self, shares: Sequence[FilePath] | FilePath, checkpoint: FilePath | None) -> Report:
        session = self.given.session
        assert session
        report, model = _train(_trainer(self.given, checkpoint), shares, session)
        session.confirm()
        self.models = {model.label.server: model}
        return report

    def serve(self, **allowed: Any) -> int:
        [model], session = self.models.values(), self.given.session
        assert session
        rows = prediction.answer(session, model, no_dealer=self.given.no_dealer, **allowed)
        session.confirm()
        return rows

    def save(self, path: FilePath, force: bool) -> None:
        MODEL.save(path, *self.models.values(), replace=force)


class LocalRole(ClientRole):
    """The owner and the client, with every server as a process on this machine."""

    def fit(self, data: LabelledRows) -> Report:
        given, self.drafted = self.given, data.drafted
        servers = count_servers(given.servers, given.no_dealer)
        with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
            owner.share(replace(data, drafted=False), folder, given.scheme, servers)
            return self.train(folder, None)

    def train(self, shares: Sequence[FilePath] | FilePath, checkpoint: FilePath | None) -> Report:
        trainer = _trainer(self.given, checkpoint)
        servers = [partial(_train, trainer, files) for files in hand_out(shares)[1].values()]
        results = run_servers(servers, self.given.progress, self.given.no_dealer)
        self.models = {model.label.server: model for _, model in results}
        report: Report = results[0][0]
        return report

    def _ask(self, client: "partial[Answers]") -> Answers:
        models = {q: model for q, model in self.models.items() if q or not self.given.no_dealer}
        answer = partial(prediction.answer, proba=True, allow_client_dealer=True)
        servers = [partial(answer, model=model) for model in models.values()]
        found: Answers = run_local(client, *servers, names=[CLIENT, *map(server_name, models)])[0]
        return found

    def save(self, path: FilePath, force: bool) -> None:
        make_folder(path)
        files = {in_folder(path, server, "model"): model for server, model in self.models.items()}
        for file in files:
            check_writable(file, replace=force)
        for file, model in files.items():
            MODEL.save(file, model, replace=force)


def _trainer(given: ClassifierSettings, checkpoint: FilePath | None) -> "partial[Trainer]":
    flags: Any = {"no_dealer": given.no_dealer, "allow_small": given.allow_small}
    return partial(Trainer, options=Options.given(given), checkpoint=checkpoint, **flags)


def _train(
    trainer: "partial[Trainer]", shares: Any, session: Session
) -> tuple[Report, ServerModel]:
    return trainer(shares, None).run(session)
