"""Boosted trees by scikit-learn's conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin

from gcmpc.boost.export import export
from gcmpc.boost.model import MODEL_FILE, Model
from gcmpc.boost.open_model import OpenModel
from gcmpc.boost.prediction import Prediction, Scoring
from gcmpc.boost.settings import Growth, Parameters, Private, Settings
from gcmpc.boost.training import Training
from gcmpc.errors import Failure, InputError
from gcmpc.learning.classes import ClassType, class_type_of, typed
from gcmpc.learning.hidden import needs_matches
from gcmpc.learning.joint_estimator import LABEL, HidingEstimator, _joined, _names
from gcmpc.learning.metrics import Metrics, Receiver
from gcmpc.learning.pairing import Ids
from gcmpc.learning.predictions import Predictions
from gcmpc.learning.settings import label_is_truth
from gcmpc.session import Session
from gcmpc.settings import taken_from, values_of
from gcmpc.stored import FilePath
from gcmpc.table import Table

WEIGHT = "(sample_weight)"


class Determination(msgspec.Struct):
    r2: float | None


@dataclass(eq=False, repr=False, kw_only=True)
class _Boost(Growth, HidingEstimator[Model]):
    monotone: Mapping[str | int, str] | None = None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, ids: Any = None) -> Self:
        """Train with the peer. Only a party that gives y may give `sample_weight`."""
        settings = self._settings()
        table, columns = self._training_table(X, y, ids)
        ways = self.monotone or {}
        if not isinstance(ways, Mapping):
            raise InputError("⟦monotone⟧ is not a mapping", "Give it as {'income': 'up'}.")
        own = replace(table, names=columns.inputs(table))
        monotone = dict(zip(_names(own, ways), ways.values(), strict=True))
        private = Private(None if sample_weight is None else WEIGHT, monotone)
        class_type: ClassType = "int" if label_is_truth(columns, settings) else class_type_of(y)
        outcome = Training(
            _joined(table, {WEIGHT: sample_weight}),
            columns,
            settings,
            private,
            hide_matches=bool(self.hide_matches),
            checkpoint=self.checkpoint,
            class_type=class_type,
            site=self._site(),
        ).run(self.session)
        self.model_ = outcome.model
        self.holdout_, self.alone_ = (m and m.as_dict() for m in (outcome.holdout, outcome.alone))
        return self

    def explain(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> dict[str, NDArray[np.float64]] | None:
        """Each row's `base`, `why_COLUMN` and `why_peer`, which add up to its score."""
        found = self._predict(X, ids, to, by_position, explain=True)
        return found.reasons if found else None

    def metrics(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        to: Receiver | None = None,
        by_position: bool = False,
    ) -> dict[str, Any] | None:
        """What `gcmpc boost score` gives. Nobody learns a row's score."""
        found = self._measure(*self._labelled(X, y, ids, by_position), to)
        return found.as_dict() if found else None

    def export(self) -> OpenModel:
        """Open the whole model to both parties. Its `save` writes a file for XGBoost."""
        return export(self.session, self._model)

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write this party's half, as `gcmpc boost train` does."""
        MODEL_FILE.save(path, self._model, replace=force)

    @classmethod
    def load(cls, session: Session, path: FilePath) -> Self:
        """Read this party's half."""
        model, names = MODEL_FILE.load(path), {field.name for field in fields(cls)}
        if bool(model.classes) != issubclass(cls, ClassifierMixin):
            other = "BoostClassifier" if model.classes else "BoostRegressor"
            raise InputError(f"{path} is no {cls.__name__}", f"Use {other}.", kind=Failure.FILE)
        settings: dict[str, Any] = {n: v for n, v in model.settings.items() if n in names}
        match = model.key.match if model.key and model.key.match != "folded" else None
        estimator = cls(session, positive=model.positive, id_match=match, **settings)
        estimator.model_ = model
        return estimator

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each of this party's columns' share of the total gain."""
        return np.array([self._model.importance.get(name, 0.0) for name in self._model.columns])

    @property
    def peer_importance_(self) -> float:
        """The share of all the peer's columns."""
        return self._model.peer_importance

    @property
    def n_trees_(self) -> int:
        """The trees for each score, after early stopping."""
        return self._model.rounds

    def _settings(self) -> Settings:
        raise NotImplementedError

    def _predict(
        self, data: Any, ids: Any, to: Receiver | None, by_position: bool, **wanted: bool
    ) -> Predictions | None:
        table, asked = self._paired_table(data, ids, by_position)
        job = Prediction(self._model, table, asked, to, **wanted, site=self._site())
        return job.run(self.session)

    def _labelled(self, data: Any, y: Any, ids: Any, by_position: bool) -> tuple[Table, Ids]:
        if (y is None) != (self._model.label is None):
            raise InputError(
                "y is missing" if y is None else "this party had no label in training, and gives y",
                "The parties that gave a label in training give y here too.",
                kind=Failure.LABEL,
            )
        return self._paired_table(data, ids, by_position, {self._model.label or LABEL: y})

    def _measure(
        self, table: Table, ids: Ids, to: Receiver | None, full: bool = True
    ) -> Metrics | None:
        return Scoring(self._model, table, ids, to, full=full, site=self._site()).run(self.session)


@dataclass(eq=False, repr=False)
class BoostClassifier(ClassifierMixin, Parameters, _Boost):
    """One party's side of boosted trees over two parties' columns. Both make the same calls.

    X is an array or a data frame of this party's columns. y is this party's label, or None if it
    has none. With `ids`, one for each row, rows are matched by identifier and not by position.
    With `hide_matches` too, `fit`, `score` and `metrics` do not reveal which rows are common.
    The settings are those of `gcmpc boost train`, and `monotone` maps a column to "up" or "down".
    Results go to the label's holder unless `to` says otherwise, and the other party gets None.
    After a fit with `holdout`, the holder has the metrics in `holdout_` and `alone_`.
    """

    def predict(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[Any] | None:
        """Each row's class, or None for a row that the peer lacks."""
        found = self._predict(X, ids, to, by_position)
        return None if found is None else found.labels(self._classes)

    def predict_proba(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[np.float64] | None:
        """Each class's probability, in the order of `classes_`."""
        found = self._predict(X, ids, to, by_position, proba=True)
        return None if found is None else found.sorted_fractions(self._classes)

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """The accuracy, for both parties. Neither learns any row's result."""
        found = self._measure(*self._labelled(X, y, ids, by_position), "both", full=False)
        return found.accuracy if found and found.accuracy is not None else np.nan

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics assume."""
        return np.sort(self._classes)

    @property
    def _classes(self) -> NDArray[Any]:
        return typed(self._model.classes, self._model.class_type)

    def _settings(self) -> Settings:
        if (settings := taken_from(self, Settings)).objective == "squared":
            raise InputError("⟦objective squared⟧ is regression", "Use BoostRegressor.")
        return settings


@dataclass(eq=False, repr=False)
class BoostRegressor(RegressorMixin, _Boost):
    """As `BoostClassifier`, for a label that is a number."""

    def predict(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[np.float64] | None:
        """Each row's value, or NaN for a row that the peer lacks."""
        found = self._predict(X, ids, to, by_position)
        return found.indices if found else None

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """R², for both parties. The label's holder learns the RMSE and the MAE too."""
        table, asked = self._labelled(X, y, ids, by_position)
        if asked.hide_matches:
            raise needs_matches("the R² of score", "Call metrics, for the RMSE and the MAE.")
        job = Scoring(self._model, table, asked, site=self._site())
        found, r2 = job.run(self.session), None
        if found and found.rmse is not None and self._model.label is not None:
            spread = table.numbers(self._model.label).values[job.places].std()
            r2 = float(1 - (found.rmse / spread) ** 2 if spread else not found.rmse)
        told = self.session.channel.exchange(Determination(r2)).r2
        return next((value for value in (r2, told) if value is not None), np.nan)

    def _settings(self) -> Settings:
        values: dict[str, Any] = values_of(self)
        return Settings(objective="squared", **values)
