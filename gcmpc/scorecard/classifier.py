"""A scorecard by scikit-learn's conventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.scorecard.card import Scorecard, export
from gcmpc.scorecard.model import ScorecardShare
from gcmpc.scorecard.settings import ScorecardSettings
from gcmpc.scorecard.training import ScorecardTraining
from gcmpc.vertical.estimators.learners import Classifier, Explaining
from gcmpc.vertical.metrics.secure import Receiver


@dataclass(eq=False, repr=False)
class ScorecardClassifier(
    ScorecardSettings, Explaining[ScorecardShare], Classifier[ScorecardShare]
):
    """One party's side of a scorecard over parties' columns. All make the same calls.

    X, y and `ids` are as for `BoostClassifier`, and the settings are those of `gcmpc scorecard
    train`. `reason_code` maps this party's columns to the names that the peers may see.
    """

    _settings, _training = ScorecardSettings, ScorecardTraining

    reason_code: Mapping[str, str] | None = field(default=None, kw_only=True)

    def predict_points(
        self, X: Any, *, ids: Any = None, to: Receiver | None = None, by_position: bool = False
    ) -> NDArray[np.float64] | None:
        """Each row's points. More mean a lower chance of the positive class."""
        found = self._predict(X, ids, to, by_position, proba=True)
        return found.points if found else None

    def export(self) -> Scorecard:
        """Open the whole card to all parties."""
        return export(self.session, self._model)

    @property
    def columns_(self) -> list[dict[str, Any]] | None:
        """For the label's holder: each column's `iv`, `coefficient`, `standard_error` and so on."""
        return [msgspec.structs.asdict(column) for column in self._model.statistics] or None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
