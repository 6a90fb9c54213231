"""The network, and the client of another party's model, in the manner of scikit-learn."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gcmpc.bp import evaluation, network, prediction, roster, vertical
from gcmpc.bp.architecture import count_servers
from gcmpc.bp.data.labelled import LabelledRows, columns_for
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.data.schema_file import load_schema
from gcmpc.bp.files import MODEL, Paths, ServerModel, in_folder, schema_of
from gcmpc.bp.imported import inference
from gcmpc.bp.options import Options
from gcmpc.bp.parameters import NetworkParameters
from gcmpc.bp.share_files import hand_out, share_table
from gcmpc.bp.training import Trainer
from gcmpc.bp.vertical import VerticalTraining
from gcmpc.errors import InputError, bad_label, bad_table
from gcmpc.progress import Progress, no_progress
from gcmpc.session import Session, run_local
from gcmpc.settings import taken_from
from gcmpc.stored import FilePath, check_writable, make_folder
from gcmpc.table import as_table
from gcmpc.vertical.audit import Audit
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.estimators.base import Estimator, NotFittedError
from gcmpc.vertical.estimators.joint import JointEstimator
from gcmpc.vertical.use.prediction import Predictions

Value = TypeVar("Value")


@dataclass(eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, NetworkParameters, JointEstimator[vertical.VerticalShare]):
    """A neural network that is trained and kept as secret shares.

    Without a session it plays the owner and the client, and runs every server as a process on this
    machine. With one it is a single party: a server (`fit_shares`, `save`, `load`, `serve`), a
    client that has the `schema` (`predict`, `score`), or one of two owners of different columns,
    who both call `fit` and then `predict`. A setting of None is the scheme's default.
    `clip` admits values that the schema does not, as is always done if `fit` drafted the schema.
    """

    session: Any = None  # a `Session`, unless this machine runs all the parties
    _: KW_ONLY
    scheme: str = "additive"
    servers: int | None = None
    no_dealer: bool = False
    schema: Schema | FilePath | None = None
    clip: bool = False
    allow_small: bool = False
    progress: Progress = no_progress

    #: Once it is fitted, it has the servers' models by their numbers, or an owner's model share.
    _models: Mapping[int, ServerModel] | None = field(default=None, init=False)
    model_: vertical.VerticalShare | None = field(default=None, init=False)
    #: Whether `fit` drafted the schema, whose ranges the user then never chose.
    _drafted = False

    def draft_schema(self, X: Any, y: Any) -> Schema:
        """A schema from these rows, for `save_schema` and for the owners to agree on."""
        return LabelledRows.from_arrays(X, y).schema

    def share(self, X: Any, y: Any, out: FilePath, *, force: bool = False) -> list[Path]:
        """Write one share of the rows for each server into the folder `out`."""
        servers = count_servers(self.servers, self.no_dealer)
        return share_table(self._read(X, y), out, self.scheme, servers, force=force).shares

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Share the rows among servers on this machine, and train.

        With a session, X has this party's columns and the peer's has others. One of them gives y.
        Rows are matched by `ids`, or else paired by position.
        """
        if self.session:
            self._check_owner()
            table, columns = self._training_table(X, y, ids)
            consent, fold = Consent(allow_small=self.allow_small), self._fold(X, y, columns)
            job = VerticalTraining(table, columns, self._options, consent=consent, fold=fold)
            self.report_, share = self._play(job.run)
            return self._keep(None, share, y)
        if y is None:
            problem = "NetworkClassifier requires y to be passed, but the target y is None"
            raise InputError(problem, "Only one of two parties in a session leaves it out.")
        if ids is not None or self.id_match or [*self.ignore, *self.categorical]:
            raise InputError(
                "⟦id⟧, ⟦id_match⟧, ⟦ignore⟧ and ⟦categorical⟧ are for two owners in a session",
                "Leave them out. Here ⟦schema⟧ says which columns count, and how.",
            )
        data, servers = self._read(X, y), count_servers(self.servers, self.no_dealer)
        with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
            share_table(replace(data, drafted=False), folder, self.scheme, servers)
            self.fit_shares(folder)
        self._drafted = data.drafted
        return self._keep(self._models, None, y)

    def fit_shares(self, shares: Paths = (), *, checkpoint: FilePath | None = None) -> Self:
        """Train on share files: this server's (none at server 0), or without a session all."""
        options = self._options
        flags: Any = {"no_dealer": self.no_dealer, "allow_small": self.allow_small}

        def server(own: Paths, session: Session) -> Any:
            return Trainer(own, None, options, checkpoint=checkpoint, **flags).run(session)

        if self.session:
            results = [self._play(partial(server, shares))]
        else:
            servers = [partial(server, own) for own in hand_out(shares)[1].values()]
            results = roster.run_servers(servers, self.progress, self.no_dealer)
        self.report_, self._drafted = results[0][0], False
        return self._keep({model.label.server: model for _, model in results}, None)

    def predict(self, X: Any, *, ids: Any = None, by_position: bool = False) -> Any:
        """Each row's class.

        Of two owners, the label's holder gets them, with None for a row that the peer lacks, and
        the other gets None. Without `ids` after a fit with them, give `by_position`.
        """
        found = self._ask(X, ids, by_position, False)
        return found and found.labels(self._classes)

    @available_if(lambda self: self.scheme != "paper")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, ids: Any = None, by_position: bool = False) -> Any:
        """As `predict`, each row's probabilities in the order of `classes_`, or NaN.

        The other owner calls it too, or every server calls `serve(proba=True)`.
        """
        found = self._ask(X, ids, by_position, True)
        return found and found.sorted_fractions(self._classes)

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """The fraction of rows that get their class. The owner without the label gets NaN."""
        if not self._names:
            self._ask(X, ids, by_position, False)
            return float("nan")
        if y is None:
            raise bad_label("⟦label⟧ is missing", "Its holder gives it.")
        wanted, answers = self._positions(y), self._ask(X, ids, by_position, False)
        if not answers or len(found := answers.indices) != len(wanted):
            raise bad_table("y does not fit X", "Give one class for each row.")
        return float(np.mean((found == wanted)[found >= 0]))

    def cross_val_score(  # type: ignore[override]
        self, X: Any, y: Any = None, *, ids: Any = None, cv: int = 5, seed: int = 0
    ) -> NDArray[np.float64]:
        """For two owners, who both call it: the `score` on each fold of their common rows."""
        self._check_owner()
        return super().cross_val_score(X, y, ids=ids, cv=cv, seed=seed)

    def serve(self, *, proba: bool = False, allow_client_dealer: bool = False) -> int:
        """Answer one request of the client in the session. Returns its number of rows.

        `proba` allows probabilities. `allow_client_dealer` lets the client take the place of
        server 0, though together with any one server it could then read the weights.
        """
        if not (self.session and self._models):
            raise InputError("this is no server", "Load a server's model with a session.")
        [model] = self._models.values()
        terms = prediction.PredictionTerms(None, proba, self.no_dealer, allow_client_dealer)
        return self._play(partial(prediction.answer, model=model, terms=terms))

    def evaluate(self, X: Any, y: Any, *, folds: int = 5, trials: int = 1) -> evaluation.Errors:
        """Cross-validate on this machine. Here the scheme may be "plain" too."""
        trainer = evaluation.FoldTrainer(self._options, self.servers, self.progress, self.no_dealer)
        return trainer.evaluate(self._read(X, y), self.scheme, folds, trials)

    def reveal(self) -> network.Network:
        """The weights in the clear."""
        if self.session or not self._models:
            hint = "Call NetworkClassifier.load(every server's file).reveal()."
            raise InputError("opening the weights needs every server's model", hint)
        return network.reveal(self._models)

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write this party's model file, or without a session a folder with every server's."""
        if self.model_:
            vertical.VERTICAL_SHARE.save(path, self.model_, replace=force)
            return
        models = self._needed(self._models)
        if not self.session:
            make_folder(path)
        files = [path if self.session else in_folder(path, server, "model") for server in models]
        for file in files:
            check_writable(file, replace=force)
        for file, model in zip(files, models.values(), strict=True):
            MODEL.save(file, model, replace=force)

    @classmethod
    def load(cls, path: Paths, session: Session | None = None) -> Self:
        """What `save` or `gcmpc bp train` wrote. Without a session it takes every server's file."""
        if isinstance(path, str | PathLike) and vertical.is_vertical(Path(path)):
            share = vertical.VERTICAL_SHARE.load(path)
            return cls(session, hidden=share.hidden, activation=share.activation)._keep(None, share)
        models = network.load_models(path, complete=session is None)
        if session and len(models) > 1:
            raise InputError("a server loads its own model file alone")
        label = next(iter(models.values())).label
        hidden = label.widths[1:-1] if label.inner else label.hidden
        loaded = cls(session, hidden=hidden, activation=label.activation, no_dealer=label.no_dealer)
        loaded.set_params(scheme=label.blueprint.scheme, servers=label.blueprint.servers)
        return loaded._keep(models, None)

    @property
    def schema_(self) -> Schema:
        """The model's schema, or in a session the one that was given."""
        given = self.schema if self.session else None
        return load_schema(self._needed(schema_of((self._models or {}).values()) or given))

    @property
    def audit_(self) -> Audit | None:
        """This party's record for auditors, or server 1's. The oldest models have none."""
        if self.model_:
            return self.model_.audit
        models = self._needed(self._models)
        return models[1 if 1 in models else min(models)].audit

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The schema's columns, or this owner's. Those that had none are x0, x1 and so on."""
        names = self.model_.columns if self.model_ else [c.name for c in self.schema_.columns]
        return np.array(names, object)

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics assume, and of the type that `fit` was given."""
        return np.sort(self._classes)

    def __sklearn_is_fitted__(self) -> bool:
        return bool(self._models or self.model_) or hasattr(self, "schema_")

    @property
    def _names(self) -> Sequence[str]:
        """The classes in the model's order. The owner without the label knows none."""
        if self.model_:
            return () if self.model_.label is None else self.model_.classes
        return self.schema_.classes

    @property
    def _classes(self) -> NDArray[Any]:
        """The same in the user's own type."""
        if (labels := vars(self).get("_labels")) is not None:
            return np.asarray(labels)
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in self._names)
        return np.array(self._names, str).astype(np.int64 if whole else str)

    def _keep(self, models: Any, share: vertical.VerticalShare | None, y: Any = None) -> Self:
        self._models, self.model_, self._labels = models, share, None
        if y is not None:  # so that predictions have its type
            present, first_rows = np.unique(self._positions(y), return_index=True)
            if len(present) == len(self._names):
                self._labels = np.asarray(y).reshape(-1)[first_rows]
        return self

    def _positions(self, y: Any) -> NDArray[Any]:
        """Each label's place among the classes."""
        if len((table := as_table(y, source="y")).names) != 1:
            raise bad_table("y does not fit X", "Give one class for each row.")
        labels = table.labels(table.names[0], check_classes=False)
        return labels.positions(self._names, loosely=True)

    @property
    def _options(self) -> Options:
        return taken_from(self, Options)

    def _needed(self, found: Value | None) -> Value:
        """For what only a fitted classifier has."""
        if not found:
            hint = "Call fit(), fit_shares() or load() first. A client gives a session and schema=."
            raise NotFittedError("this classifier has no model", hint)
        return found

    def _ask(self, X: Any, ids: Any, by_position: bool, proba: bool) -> Predictions | None:
        if self.model_:
            self._check_owner()
            table, asked = self._paired_table(X, ids, by_position)
            job = vertical.VerticalPrediction(self.model_, table, asked, proba)
            return self._play(job.run, vertical.CONFIRMATIONS)
        schema, clip = self.schema_, self.clip or self._drafted
        values = schema.read_new(columns_for(schema, X), clip=clip, allow_drift=self.allow_drift)
        terms = prediction.PredictionTerms(self.scheme, proba, self.no_dealer, True)
        client = partial(prediction.ask, schema=schema, values=values, terms=terms)
        if self.session:
            return self._play(client)
        held = self._needed(self._models).items()
        models = {q: model for q, model in held if q or not self.no_dealer}
        servers = [partial(prediction.answer, model=each, terms=terms) for each in models.values()]
        names = [roster.CLIENT, *map(roster.server_name, models)]
        found: Predictions = run_local(client, *servers, names=names)[0]
        return found

    def _play(self, job: Callable[[Session], Value], confirmations: int = 1) -> Value:
        """It ends as the job's command does, so that the peers may be commands."""
        if self.progress is not no_progress:
            self.session.progress = self.progress
        result = job(self.session)
        for _ in range(confirmations):
            self.session.confirm()
        return result

    def _check_owner(self) -> None:
        if self.scheme != "additive" or self.schema is not None:
            raise InputError("two owners have no ⟦schema⟧ and no other ⟦scheme⟧", "Leave it out.")
        if not self.session:
            raise InputError("this needs the owner of the other columns", "Give a session.")

    def _read(self, X: Any, y: Any) -> LabelledRows:
        schema = None if self.schema is None else load_schema(self.schema)
        return LabelledRows.from_arrays(X, y, schema, clip=self.clip)


@dataclass(eq=False, repr=False)
class RemoteModel(Estimator):
    """Asks the peer's `OnnxModel`, which sees neither the rows nor the answers.

    The columns of X are the model's inputs: by name if both have names, and else in their order.
    After a first answer, `classes_`, `n_features_in_` and `layers_` describe the model.
    """

    session: Session

    def fit(self, X: Any = None, y: Any = None) -> Self:
        """Nothing: the model is trained already. This lets it end a `Pipeline`."""
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's label, else the index of its largest output, or a regression's values."""
        found = self._ask(X, proba=False)
        return found.labels(self.classes_) if found.classes else found.indices

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row's probabilities, in the order of `classes_`."""
        return np.asarray(self._ask(X, proba=True).fractions)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _ask(self, X: Any, *, proba: bool) -> Predictions:
        table = as_table(X)
        values, names = inference.read_rows(table, table.names), table.names if table.named else ()
        layout, found = inference.ask(self.session, values, names, proba=proba)
        self.session.confirm()
        self.classes_: NDArray[Any] = np.array(layout.classes)
        self.layers_, self.n_features_in_ = layout.widths, layout.widths[0]
        return found
