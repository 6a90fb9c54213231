"""Boosted trees by scikit-learn's conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from gcmpc.boost.export import export
from gcmpc.boost.model import MODEL_FILE, BoostShare
from gcmpc.boost.open_model import OpenModel
from gcmpc.boost.prediction import BoostPrediction, BoostScoring, BoostStability
from gcmpc.boost.settings import BoostParameters, BoostSettings, Growth, Private
from gcmpc.boost.training import BoostTraining
from gcmpc.errors import InputError
from gcmpc.settings import taken_from, values_of
from gcmpc.vertical.consent import needs_matches
from gcmpc.vertical.estimators.joint import _joined, _names
from gcmpc.vertical.estimators.learners import Classifier, Explaining
from gcmpc.vertical.metrics.secure import Receiver

WEIGHT = "(sample_weight)"


class Determination(msgspec.Struct):
    r2: float | None


@dataclass(eq=False, repr=False, kw_only=True)
class _Boost(Growth, Explaining[BoostShare]):
    _format, _prediction, _scoring = MODEL_FILE, BoostPrediction, BoostScoring

    _stability = BoostStability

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
        table, job = _joined(table, {WEIGHT: sample_weight}), self._job(X, y, columns, settings)
        outcome = BoostTraining(table, columns, settings, private, **job).run(self.session)
        self.model_ = outcome.model
        self.holdout_, self.alone_ = (m and m.as_dict() for m in (outcome.holdout, outcome.alone))
        return self

    def export(self, *, allow_rounding: bool = False) -> OpenModel:
        """Open the whole model to both parties. Its `save` writes a file for XGBoost."""
        return export(self.session, self._model, allow_rounding)

    @property
    def feature_importances_(self) -> NDArray[np.float64]:
        """Each of this party's columns' share of the total gain, or NaN if it may not see that."""
        model = self._model
        return np.array([model.importance.get(name, 0.0) for name in model.columns], np.float64)

    @property
    def peer_importance_(self) -> float:
        """The share of all the peers' columns."""
        return float(np.array(self._model.peer_importance, np.float64))

    @property
    def partner_importances_(self) -> dict[str, float]:
        """The same for each peer, by its role. It is empty if this party may not see that."""
        return dict(self._model.partner_importance)

    @property
    def n_trees_(self) -> int:
        """The trees for each score, after early stopping."""
        return self._model.rounds

    def _settings(self) -> BoostSettings:
        raise NotImplementedError


@dataclass(eq=False, repr=False)
class BoostClassifier(BoostParameters, _Boost, Classifier[BoostShare]):
    """One party's side of boosted trees over two parties' columns. Both make the same calls.

    X is an array or a data frame of this party's columns. y is this party's label, or None if it
    has none. With `ids`, one for each row, rows are matched by identifier and not by position.
    The settings are those of `gcmpc boost train`, and `monotone` maps a column to "up" or "down".
    Results go to the label's holder unless `to` says otherwise, and the other party gets None.
    After a fit with `holdout`, the holder has the metrics in `holdout_` and `alone_`.
    """

    def _settings(self) -> BoostSettings:
        if (settings := taken_from(self, BoostSettings)).objective == "squared":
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
        """R². A party without the label gets NaN, unless both set `share_score`."""
        if self.hide_matches and not by_position:
            raise needs_matches("the R² of score", "Call metrics, for the RMSE and the MAE.")
        job, shares = self._scoring_job(X, y, ids, by_position, None), self._score_receiver
        found, r2 = job.run(self.session), None
        if found and found.rmse is not None and self._model.label is not None:
            spread = job.table.numbers(self._model.label).values[job.places].std()
            r2 = float(1 - (found.rmse / spread) ** 2 if spread else not found.rmse)
        told = [
            each.r2 for each in self.session.gather(Determination(r2 if shares else None)).values()
        ]
        return next((value for value in (r2, *told) if value is not None), np.nan)

    def _settings(self) -> BoostSettings:
        values: dict[str, Any] = values_of(taken_from(self, Growth))
        return BoostSettings(objective="squared", **values)
