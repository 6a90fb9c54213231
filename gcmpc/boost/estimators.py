"""Boosted trees by scikit-learn's conventions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import RegressorMixin

from gcmpc.boost.model import BoostShare
from gcmpc.boost.open_model import OpenModel, export
from gcmpc.boost.settings import BoostSettings, Growth
from gcmpc.boost.training import BoostTraining
from gcmpc.errors import InputError
from gcmpc.vertical.consent import needs_matches
from gcmpc.vertical.estimators.learners import Classifier, Explaining
from gcmpc.vertical.metrics.secure import Receiver


@dataclass(eq=False, repr=False, kw_only=True)
class _Boost(Growth, Explaining[BoostShare]):
    _settings, _training = BoostSettings, BoostTraining

    monotone: Mapping[str | int, str] | None = None

    def export(self, *, allow_rounding: bool = False) -> OpenModel:
        """Open the whole model to all parties. Its `save` writes a file for XGBoost."""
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


@dataclass(eq=False, repr=False)
class BoostClassifier(BoostSettings, _Boost, Classifier[BoostShare]):
    """One party's side of boosted trees over parties' columns. All make the same calls.

    X is an array or a data frame of this party's columns. y is this party's label, or None if it
    has none. With `ids`, one for each row, rows are matched by identifier and not by position.
    The settings are those of `gcmpc boost train`, and `monotone` maps a column to "up" or "down".
    Results go to the label's holder unless `to` says otherwise, and the other party gets None.
    After a fit with `holdout`, the holder has the metrics in `holdout_` and `alone_`.
    """

    def _fit(self, X: Any, y: Any, ids: Any, weights: Any = None) -> BoostShare:
        if str(self.objective).lower() == "squared":
            raise InputError("⟦objective squared⟧ is regression", "Use BoostRegressor.")
        return super()._fit(X, y, ids, weights)


@dataclass(eq=False, repr=False)
class BoostRegressor(RegressorMixin, _Boost):
    """As `BoostClassifier`, for a label that is a number."""

    objective = "squared"

    def predict(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[np.float64] | None:
        """Each row's value, or NaN for a row that a peer lacks."""
        found = self._predict(X, ids, to, by_position)
        return found.indices if found else None

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """R². A party without the label gets NaN, unless all set `share_score`."""
        if self.hide_matches and not by_position:
            raise needs_matches("the R² of score", "Call metrics, for the RMSE and the MAE.")
        job, shares = self._scoring_job(X, y, ids, by_position, None), self._score_receiver
        found, r2 = job.run(self.session), None
        if found and found.rmse is not None and self._model.label is not None:
            spread = job.table.numbers(self._model.label).values[job.places].std()
            r2 = float(1 - (found.rmse / spread) ** 2 if spread else not found.rmse)
        told = self._told(r2 if shares else None)
        return told if r2 is None else r2
