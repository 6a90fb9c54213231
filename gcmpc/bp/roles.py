"""Each party that a `NetworkClassifier` can stand for. They all answer the same calls."""

import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Any, Self

from gcmpc.bp import network, owner, prediction
from gcmpc.bp.architecture import count_servers
from gcmpc.bp.data.labelled import LabelledRows, accuracy, columns_for
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.data.schema_file import load_schema
from gcmpc.bp.files import MODEL, ServerModel, in_folder, schema_of
from gcmpc.bp.options import Options
from gcmpc.bp.parameters import NetworkParameters
from gcmpc.bp.roster import CLIENT, run_servers, server_name
from gcmpc.bp.store import hand_out
from gcmpc.bp.training import Report, Trainer
from gcmpc.bp.vertical.model import VERTICAL_SHARE, VerticalShare
from gcmpc.bp.vertical.prediction import CONFIRMATIONS, VerticalPrediction
from gcmpc.bp.vertical.training import VerticalTraining
from gcmpc.errors import InputError
from gcmpc.progress import Progress, no_progress
from gcmpc.session import Session, run_local
from gcmpc.stored import FilePath, check_writable, make_folder
from gcmpc.table.identifiers import IdMatch
from gcmpc.vertical.audit import Audit
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.estimators.base import Estimator, NotFittedError
from gcmpc.vertical.estimators.joint import JointEstimator
from gcmpc.vertical.use.prediction import Predictions

_VERTICAL = ("categorical", "ignore", "id_match", "person", "max_peer_rows", "by_position")


@dataclass(eq=False, repr=False)
class ClassifierSettings(NetworkParameters, Estimator):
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


def _untrained() -> InputError:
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
    def session(self) -> Session:
        if not (session := self.given.session):
            raise InputError("this needs the owner of the other columns", "Give a session.")
        if self.given.progress is not no_progress:
            session.progress = self.given.progress
        return session

    @property
    def schema(self) -> Schema:
        if found := schema_of(self.models.values()):
            return found
        if not self.given.session or self.given.schema is None:
            raise _untrained()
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
            raise _untrained()
        return self.models[1 if 1 in self.models else min(self.models)].audit

    def predict(self, X: Any, ids: Any, by_position: bool, proba: bool) -> Predictions | None:
        given, schema = self.given, self.schema
        clip = given.clip or self.drafted
        values = schema.read_new(columns_for(schema, X), clip=clip, allow_drift=given.allow_drift)
        options: Any = {"scheme": given.scheme, "proba": proba, "no_dealer": given.no_dealer}
        return self._ask(partial(prediction.ask, schema=schema, values=values, **options))

    def serve(self, **allowed: Any) -> int:
        raise InputError("this is no server", "Load a server's model with a session.")

    def reveal(self) -> network.Network:
        hint = "Call NetworkClassifier.load(every server's file).reveal()."
        raise InputError("opening the weights needs every server's model", hint)

    def save(self, path: FilePath, force: bool) -> None:
        raise _untrained()

    def _ask(self, client: "partial[Predictions]") -> Predictions:
        found = client(self.session)
        self.session.confirm()  # as every command ends, so that the peers may be commands
        return found

    def _trainer(self, checkpoint: FilePath | None) -> "partial[Trainer]":
        given = self.given
        flags: Any = {"no_dealer": given.no_dealer, "allow_small": given.allow_small}
        return partial(Trainer, options=Options.given(given), checkpoint=checkpoint, **flags)


class ServerRole(ClientRole):
    """One server in a session, with its own model share."""

    def train(self, shares: Sequence[FilePath] | FilePath, checkpoint: FilePath | None) -> Report:
        report, model = self._trainer(checkpoint)(shares, None).run(self.session)
        self.session.confirm()
        self.models = {model.label.server: model}
        return report

    def serve(self, **allowed: Any) -> int:
        [model] = self.models.values()
        rows = prediction.answer(self.session, model, no_dealer=self.given.no_dealer, **allowed)
        self.session.confirm()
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
        trainer, files = self._trainer(checkpoint), hand_out(shares)[1].values()
        servers = [partial(lambda own, s: trainer(own, None).run(s), own) for own in files]
        results = run_servers(servers, self.given.progress, self.given.no_dealer)
        self.models = {model.label.server: model for _, model in results}
        report: Report = results[0][0]
        return report

    def reveal(self) -> network.Network:
        return network.reveal(self.models)

    def save(self, path: FilePath, force: bool) -> None:
        make_folder(path)
        files = {in_folder(path, server, "model"): model for server, model in self.models.items()}
        for file in files:
            check_writable(file, replace=force)
        for file, model in files.items():
            MODEL.save(file, model, replace=force)

    def _ask(self, client: "partial[Predictions]") -> Predictions:
        models = {q: model for q, model in self.models.items() if q or not self.given.no_dealer}
        answer = partial(prediction.answer, proba=True, allow_client_dealer=True)
        servers = [partial(answer, model=model) for model in models.values()]
        names = [CLIENT, *map(server_name, models)]
        found: Predictions = run_local(client, *servers, names=names)[0]
        return found


@dataclass(eq=False, repr=False)
class VerticalEstimator(JointEstimator[VerticalShare]):
    """An owner's network as an estimator on split columns, which so can cross-validate it."""

    options: Options = field(default_factory=Options)
    allow_small: bool = False

    def fit(self, X: Any, y: Any = None, ids: Any = None) -> Self:
        table, columns = self._training_table(X, y, ids)
        consent, fold = Consent(allow_small=self.allow_small), self._fold(X, y, columns)
        training = VerticalTraining(table, columns, self.options, consent=consent, fold=fold)
        self.report_, self.model_ = training.run(self.session)
        self.session.confirm()
        return self

    def predictions(self, X: Any, ids: Any, by_position: bool, proba: bool) -> Predictions | None:
        job = VerticalPrediction(self._model, *self._paired_table(X, ids, by_position), proba)
        found = job.run(self.session)
        for _ in range(CONFIRMATIONS):
            self.session.confirm()
        return found

    def score(self, X: Any, y: Any = None) -> float:
        classes = self._model.classes if self._model.label else ()
        return accuracy(classes, y, lambda: self.predictions(X, None, False, False))


class VerticalRole(ClientRole):
    """One of two owners of different columns."""

    share: VerticalShare

    @property
    def classes(self) -> Sequence[str]:
        return () if self.share.label is None else self.share.classes

    @property
    def columns(self) -> Sequence[str]:
        return self.share.columns

    @property
    def audit(self) -> Audit | None:
        return self.share.audit

    def estimator(self) -> VerticalEstimator:
        """With the settings as they are now."""
        given = self.given
        if given.scheme != "additive" or given.schema is not None:
            raise InputError("two owners have no ⟦schema⟧ and no other ⟦scheme⟧", "Leave it out.")
        own = {name: getattr(given, name) for name in (*_VERTICAL, "allow_drift", "allow_small")}
        joint = VerticalEstimator(self.session, Options.given(given), **own)
        joint._is_clone, joint._history = given._is_clone, given._history
        return joint

    def fit(self, X: Any, y: Any, ids: Any) -> Report:
        self.share = (fitted := self.estimator().fit(X, y, ids)).model_
        return fitted.report_

    def predict(self, X: Any, ids: Any, by_position: bool, proba: bool) -> Predictions | None:
        (joint := self.estimator()).model_ = self.share
        return joint.predictions(X, ids, by_position, proba)

    def save(self, path: FilePath, force: bool) -> None:
        VERTICAL_SHARE.save(path, self.share, replace=force)
