"""The network for Python programs, in the manner of scikit-learn."""

import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from gcmpc.bp import evaluation, network, owner, prediction
from gcmpc.bp.data.labelled import Labelled, columns_for
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.data.schema_file import load_schema
from gcmpc.bp.files import MODEL, Model, in_folder
from gcmpc.bp.folds import Errors
from gcmpc.bp.local import ASKER, hand_out, run_servers, server_name
from gcmpc.bp.options import Options
from gcmpc.bp.parameters import Parameters
from gcmpc.bp.schemes import scheme_named
from gcmpc.bp.tracks import Indices, Reals
from gcmpc.bp.training import Report, train_in_memory
from gcmpc.errors import InputError
from gcmpc.learning.estimator import Estimator, NotFittedError
from gcmpc.progress import Progress, no_progress
from gcmpc.session import Session, run_local
from gcmpc.stored import FilePath, check_writable, make_folder

Method = TypeVar("Method", bound=Callable[..., Any])


def _also_lower_case(method: Method) -> Method:
    """The rows are scikit-learn's `X`, and may be given as `x` too."""

    @wraps(method)
    def call(*arguments: Any, **options: Any) -> Any:
        return method(*arguments, **{"X" if k == "x" else k: v for k, v in options.items()})

    return cast(Method, call)


@dataclass(eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, Parameters, Estimator):
    """A network with one hidden layer, which is trained and kept as shares.

    Without a session it plays the owner and the asker, and runs every server as a process on this
    machine. With one it is a single party: a server (`fit_shares`, `save`, `load`, `serve`), or an
    asker that has the `schema` (`predict`, `score`). A setting of None is the scheme's default.
    `clip` admits values that the schema does not, as is always done if `fit` drafted the schema.
    """

    session: Session | None = None
    _: KW_ONLY
    scheme: str = "additive"
    servers: int = 3
    schema: Schema | FilePath | None = None
    clip: bool = False
    progress: Progress = no_progress

    @_also_lower_case
    def draft_schema(self, X: Any, y: Any) -> Schema:
        """A schema from these rows, for `save_schema` and for the owners to agree on."""
        return Labelled.from_arrays(X, y).schema

    @_also_lower_case
    def share(self, X: Any, y: Any, out: FilePath, *, force: bool = False) -> list[Path]:
        """Write one share of the rows for each server into the folder `out`."""
        scheme = scheme_named(self.scheme).name
        return owner.share(self._read(X, y), out, scheme, self.servers, force=force).shares

    @_also_lower_case
    def fit(self, X: Any, y: Any) -> Self:
        """Share the rows among servers on this machine, and train."""
        if self.session:
            raise InputError(
                "a server holds no rows to fit", "Owners call share(), and servers fit_shares()."
            )
        data, scheme = self._read(X, y), scheme_named(self.scheme).name
        with tempfile.TemporaryDirectory(prefix="gcmpc-") as folder:
            owner.share(replace(data, drafted=False), folder, scheme, self.servers)
            self.fit_shares(folder)
        self._drafted = data.drafted
        present, first_rows = np.unique(data.labels, return_index=True)
        if len(present) == len(data.schema.classes):
            self._labels: NDArray[Any] | None = np.asarray(y).reshape(-1)[first_rows]
        return self

    def fit_shares(
        self, shares: Sequence[FilePath] | FilePath = (), *, checkpoint: FilePath | None = None
    ) -> Self:
        """Train on share files: this server's (none at server 0), or without a session all."""
        train = partial(train_in_memory, Options.given(self), checkpoint)
        if self.session:
            if self.progress is not no_progress:
                self.session.progress = self.progress
            results = [train(shares, self.session)]
            self.session.confirm()  # as every command ends, so that the peers may be commands
        else:
            servers = [partial(train, files) for files in hand_out(shares)[1].values()]
            results = run_servers(servers, self.progress)
        self._keep({model.label.server: model for _, model in results})
        self.report_: Report = results[0][0]
        return self

    @_also_lower_case
    def predict(self, X: Any) -> NDArray[Any]:
        """Each row's class."""
        schema = self.schema_
        values = schema.read(columns_for(schema, X), clip=self._clips)
        return self._classes[self._ask(values)]

    @_also_lower_case
    def score(self, X: Any, y: Any) -> float:
        """The fraction of rows that get their class."""
        data = Labelled.from_arrays(X, y, self.schema_, clip=self._clips)
        return float(np.mean(self._ask(data.values) == data.labels))

    def serve(self) -> int:
        """Answer one `predict` or `score` of the asker in the session. Returns its row count."""
        if not self.session:
            raise InputError("there is no asker to serve", "Give a session, or call predict().")
        [model] = self._trained().values()
        rows = prediction.answer(self.session, model)
        self.session.confirm()
        return rows

    @_also_lower_case
    def evaluate(self, X: Any, y: Any, *, folds: int = 5, trials: int = 1) -> Errors:
        """Cross-validate on this machine. Here the scheme may be "plain" too."""
        errors, _ = evaluation.evaluate(
            self._read(X, y),
            self.scheme,
            Options.given(self),
            servers=self.servers,
            folds=folds,
            trials=trials,
            progress=self.progress,
        )
        return errors

    def reveal(self) -> network.Network:
        """The weights in the clear."""
        if self.session:
            raise InputError(
                "one server cannot open the weights",
                "Call NetworkClassifier.load(every server's file).reveal().",
            )
        return network.reveal(self._trained())

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write this server's model file, or without a session a folder with every server's."""
        models = self._trained()
        if not self.session:
            make_folder(path)
        paths = [path if self.session else in_folder(path, server, "model") for server in models]
        for each in paths:
            check_writable(each, replace=force)
        for each, model in zip(paths, models.values(), strict=True):
            MODEL.save(each, model, replace=force)

    @classmethod
    def load(
        cls, path: Sequence[FilePath] | FilePath, session: Session | None = None
    ) -> "NetworkClassifier":
        """What `save` or `gcmpc bp train` wrote. Without a session it takes every server's file."""
        models = network.load_models(path, complete=session is None)
        if session and len(models) > 1:
            raise InputError("a server loads its own model file alone")
        label = next(iter(models.values())).label
        blueprint = label.blueprint
        loaded = cls(
            session, scheme=blueprint.scheme, servers=blueprint.servers, hidden=label.hidden
        )
        loaded._keep(models)
        return loaded

    @property
    def schema_(self) -> Schema:
        """The model's schema, or at an asker the one that it was given."""
        if found := next((m.schema for m in self._models.values() if m.schema), None):
            return found
        if not self.session or self.schema is None:
            raise _untrained()
        return load_schema(self.schema)

    @property
    def n_features_in_(self) -> int:
        """How many columns the schema has."""
        return len(self.schema_.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The schema's columns. Those that had no names are x0, x1 and so on."""
        return np.array([column.name for column in self.schema_.columns], object)

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics assume, and of the type that `fit` was given."""
        return np.sort(self._classes)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    @property
    def _classes(self) -> NDArray[Any]:
        """In the schema's order."""
        if (labels := getattr(self, "_labels", None)) is not None:
            return np.asarray(labels)
        names = np.array(self.schema_.classes)
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
        return names.astype(np.int64) if whole else names

    def _keep(self, models: dict[int, Model]) -> None:
        self._kept, self._drafted = models, False
        self._labels = None

    @property
    def _models(self) -> dict[int, Model]:
        return getattr(self, "_kept", {})

    @property
    def _clips(self) -> bool:
        return self.clip or getattr(self, "_drafted", False)

    def _trained(self) -> dict[int, Model]:
        if not self._models:
            raise _untrained()
        return self._models

    def _read(self, X: Any, y: Any) -> Labelled:
        schema = None if self.schema is None else load_schema(self.schema)
        return Labelled.from_arrays(X, y, schema, clip=self.clip)

    def _ask(self, values: Reals) -> Indices:
        ask = partial(prediction.ask, schema=self.schema_, values=values, scheme=self.scheme)
        if self.session:
            answers = ask(self.session)
            self.session.confirm()
            return answers
        models = self._trained()
        servers = [partial(prediction.answer, model=model) for model in models.values()]
        names = [ASKER, *map(server_name, models)]
        classes: Indices = run_local(ask, *servers, names=names)[0]
        return classes


def _untrained() -> InputError:
    return NotFittedError(
        "this classifier has no model",
        "Call fit(), fit_shares() or load() first. An asker gives a session and schema=.",
    )
