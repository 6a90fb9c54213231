"""A scorecard by scikit-learn's conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.scorecard.card import Card, export
from gcmpc.scorecard.model import MODEL_FILE, ScorecardShare
from gcmpc.scorecard.prediction import ScorecardPrediction, ScorecardScoring, ScorecardStability
from gcmpc.scorecard.settings import ScorecardParameters, ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.settings import taken_from
from gcmpc.vertical.estimators.joint import _joined
from gcmpc.vertical.estimators.learners import Classifier, Explaining
from gcmpc.vertical.metrics.secure import Receiver

WEIGHT = "(sample_weight)"


@dataclass(eq=False, repr=False)
class ScorecardClassifier(
    ScorecardParameters, Explaining[ScorecardShare], Classifier[ScorecardShare]
):
    """One party's side of a scorecard over two parties' columns. Both make the same calls.

    X, y and `ids` are as for `BoostClassifier`, and the settings are those of `gcmpc scorecard
    train`. `reason_code` maps this party's columns to the names that the peer may see.
    """

    _format, _prediction, _scoring = MODEL_FILE, ScorecardPrediction, ScorecardScoring
    _stability = ScorecardStability

    reason_code: Mapping[str, str] | None = field(default=None, kw_only=True)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, *, ids: Any = None) -> Self:
        """Train with the peer. Only a party that gives y may give `sample_weight`."""
        settings, (table, columns) = (
            taken_from(self, ScorecardSettings),
            self._training_table(X, y, ids),
        )
        table, job = _joined(table, {WEIGHT: sample_weight}), self._job(X, y, columns, settings)
        weight = None if sample_weight is None else WEIGHT
        training = ScorecardTraining(table, columns, settings, weight, self.reason_code, **job)
        outcome = training.run(self.session)
        self.model_ = outcome.model
        self.holdout_, self.alone_ = (m and m.as_dict() for m in (outcome.holdout, outcome.alone))
        return self

    def predict_points(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[np.float64] | None:
        """Each row's points. More mean a lower chance of the positive class."""
        found = self._predict(X, ids, to, by_position, proba=True)
        return found.points if found else None

    def export(self) -> Card:
        """Open the whole card to both parties."""
        return export(self.session, self._model)

    @property
    def columns_(self) -> list[dict[str, Any]] | None:
        """For the label's holder: each column's `iv`, `coefficient`, `standard_error` and so on."""
        return [msgspec.structs.asdict(column) for column in self._model.statistics] or None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
