"""The network for Python programs, in the manner of scikit-learn. It only picks its role."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from gcmpc.bp import evaluation, network, owner
from gcmpc.bp.architecture import count_servers
from gcmpc.bp.data.labelled import LabelledRows, accuracy
from gcmpc.bp.data.schema import Schema
from gcmpc.bp.data.schema_file import load_schema
from gcmpc.bp.evaluation import Errors
from gcmpc.bp.options import Options
from gcmpc.bp.roles import ClassifierSettings, ClientRole, LocalRole, ServerRole, VerticalRole
from gcmpc.bp.vertical.model import VERTICAL_SHARE, is_vertical
from gcmpc.errors import InputError
from gcmpc.session import Session
from gcmpc.stored import FilePath
from gcmpc.table import as_table
from gcmpc.vertical.audit import Audit


@dataclass(eq=False, repr=False)
class NetworkClassifier(ClassifierMixin, ClassifierSettings):
    """A neural network that is trained and kept as secret shares.

    Without a session it plays the owner and the client, and runs every server as a process on this
    machine. With one it is a single party: a server (`fit_shares`, `save`, `load`, `serve`), a
    client that has the `schema` (`predict`, `score`), or one of two owners of different columns,
    who both call `fit` and then `predict`. A setting of None is the scheme's default.
    `clip` admits values that the schema does not, as is always done if `fit` drafted the schema.
    """

    def draft_schema(self, X: Any, y: Any) -> Schema:
        """A schema from these rows, for `save_schema` and for the owners to agree on."""
        return LabelledRows.from_arrays(X, y).schema

    def share(self, X: Any, y: Any, out: FilePath, *, force: bool = False) -> list[Path]:
        """Write one share of the rows for each server into the folder `out`."""
        servers = count_servers(self.servers, self.no_dealer)
        return owner.share(self._read(X, y), out, self.scheme, servers, force=force).shares

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Share the rows among servers on this machine, and train.

        With a session, X has this party's columns and the peer's has others. One of them gives y.
        Rows are matched by `ids`, or else paired by position.
        """
        if self.session:
            self.report_ = (vertical := VerticalRole(self)).fit(X, y, ids)
            return self._take(vertical, y)
        if y is None:
            raise InputError(
                "NetworkClassifier requires y to be passed, but the target y is None",
                "Only one of two parties in a session leaves it out.",
            )
        if ids is not None or self.id_match or [*self.ignore, *self.categorical]:
            raise InputError(
                "⟦id⟧, ⟦id_match⟧, ⟦ignore⟧ and ⟦categorical⟧ are for two owners in a session",
                "Leave them out. Here ⟦schema⟧ says which columns count, and how.",
            )
        self.report_ = (role := LocalRole(self)).fit(self._read(X, y))
        return self._take(role, y)

    def fit_shares(
        self, shares: Sequence[FilePath] | FilePath = (), *, checkpoint: FilePath | None = None
    ) -> Self:
        """Train on share files: this server's (none at server 0), or without a session all."""
        role = ServerRole(self) if self.session else LocalRole(self)
        self.report_ = role.train(shares, checkpoint)
        return self._take(role)

    def predict(self, X: Any, *, ids: Any = None, by_position: bool = False) -> Any:
        """Each row's class.

        Of two owners, the label's holder gets them, with None for a row that the peer lacks, and
        the other gets None. Without `ids` after a fit with them, give `by_position`.
        """
        found = self._role.predict(X, ids, by_position, False)
        return found and found.labels(self._classes)

    @available_if(lambda self: self.scheme != "paper")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any, *, ids: Any = None, by_position: bool = False) -> Any:
        """As `predict`, each row's probabilities in the order of `classes_`, or NaN.

        The other owner calls it too, or every server calls `serve(proba=True)`.
        """
        found = self._role.predict(X, ids, by_position, True)
        return found and found.sorted_fractions(self._classes)

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """The fraction of rows that get their class. The owner without the label gets NaN."""
        role = self._role
        return accuracy(role.classes, y, lambda: role.predict(X, ids, by_position, False))

    def cross_val_score(
        self, X: Any, y: Any = None, *, ids: Any = None, cv: int = 5, seed: int = 0
    ) -> NDArray[np.float64]:
        """For two owners, who both call it: the `score` on each fold of their common rows."""
        return VerticalRole(self).estimator().cross_val_score(X, y, ids=ids, cv=cv, seed=seed)

    def serve(self, *, proba: bool = False, allow_client_dealer: bool = False) -> int:
        """Answer one request of the client in the session. Returns its number of rows.

        `proba` allows probabilities. `allow_client_dealer` lets the client take the place of
        server 0, though together with any one server it could then read the weights.
        """
        return self._role.serve(proba=proba, allow_client_dealer=allow_client_dealer)

    def evaluate(self, X: Any, y: Any, *, folds: int = 5, trials: int = 1) -> Errors:
        """Cross-validate on this machine. Here the scheme may be "plain" too."""
        options = Options.given(self)
        trainer = evaluation.FoldTrainer(options, self.servers, self.progress, self.no_dealer)
        return trainer.evaluate(self._read(X, y), self.scheme, folds, trials)

    def reveal(self) -> network.Network:
        """The weights in the clear."""
        return self._role.reveal()

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write this party's model file, or without a session a folder with every server's."""
        self._role.save(path, force)

    @classmethod
    def load(cls, path: Sequence[FilePath] | FilePath, session: Session | None = None) -> Self:
        """What `save` or `gcmpc bp train` wrote. Without a session it takes every server's file."""
        if isinstance(path, str | PathLike) and is_vertical(Path(path)):
            share = VERTICAL_SHARE.load(path)
            role = VerticalRole(loaded := cls(session, hidden=share.hidden))
            role.share, loaded.activation = share, share.activation
            return loaded._take(role)
        models = network.load_models(path, complete=session is None)
        if session and len(models) > 1:
            raise InputError("a server loads its own model file alone")
        label = next(iter(models.values())).label
        loaded = cls(
            session,
            scheme=label.blueprint.scheme,
            servers=label.blueprint.servers,
            no_dealer=label.no_dealer,
            hidden=(label.hidden, *label.inner) if label.inner else label.hidden,
            activation=label.activation,
        )
        return loaded._take((ServerRole if session else LocalRole)(loaded, models))

    @property
    def schema_(self) -> Schema:
        """The model's schema, or in a session the one that was given."""
        return self._role.schema

    @property
    def audit_(self) -> Audit | None:
        """This party's record for auditors, or server 1's. The oldest models have none."""
        return self._role.audit

    @property
    def n_features_in_(self) -> int:
        """How many columns the schema has, or this owner had."""
        return len(self._role.columns)

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """The names of those columns. Those that had none are x0, x1 and so on."""
        return np.array(self._role.columns, object)

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics assume, and of the type that `fit` was given."""
        return np.sort(self._classes)

    def __sklearn_is_fitted__(self) -> bool:
        return "_taken" in vars(self) or hasattr(self, "schema_")

    @property
    def _role(self) -> ClientRole:
        return vars(self).get("_taken") or ClientRole(self)

    @property
    def _classes(self) -> NDArray[Any]:
        """In the model's order."""
        if (labels := vars(self).get("_labels")) is not None:
            return np.asarray(labels)
        names = np.array(self._role.classes, str)
        whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,17}", name) for name in names)
        return names.astype(np.int64) if whole else names

    def _take(self, role: ClientRole, y: Any = None) -> Self:
        self._taken, self._labels = role, None
        if y is not None:  # so that predictions have its type
            table, names = as_table(y, source="y"), self._role.classes
            found = table.labels(table.names[0], check_classes=False).positions(names, loosely=True)
            present, first_rows = np.unique(found, return_index=True)
            if len(present) == len(names):
                self._labels = np.asarray(y).reshape(-1)[first_rows]
        return self

    def _read(self, X: Any, y: Any) -> LabelledRows:
        schema = None if self.schema is None else load_schema(self.schema)
        return LabelledRows.from_arrays(X, y, schema, clip=self.clip)
