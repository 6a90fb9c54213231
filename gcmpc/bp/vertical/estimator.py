"""The role that a `NetworkClassifier` plays for an owner of some of the columns."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from gcmpc.bp.additive.prediction import Answers
from gcmpc.bp.data.labelled import accuracy
from gcmpc.bp.options import Options
from gcmpc.bp.vertical.model import VERTICAL_SHARE, VerticalShare
from gcmpc.bp.vertical.prediction import CONFIRMATIONS, VerticalPrediction
from gcmpc.bp.vertical.training import VerticalTraining
from gcmpc.stored import FilePath
from gcmpc.vertical.audit import Audit
from gcmpc.vertical.consent import Consent
from gcmpc.vertical.estimators.joint import JointEstimator


@dataclass(eq=False, repr=False)
class VerticalRole(JointEstimator[VerticalShare]):
    options: Options = field(default_factory=Options)
    allow_small: bool = False

    @property
    def classes(self) -> Sequence[str]:
        return self._model.classes

    @property
    def columns(self) -> Sequence[str]:
        return self._model.columns

    @property
    def audit(self) -> Audit | None:
        return self._model.audit

    def fit(self, X: Any, y: Any = None, ids: Any = None) -> Self:
        table, columns = self._training_table(X, y, ids)
        consent, fold = Consent(allow_small=self.allow_small), self._fold(X, y, columns)
        training = VerticalTraining(table, columns, self.options, consent=consent, fold=fold)
        self.report_, self.model_ = training.run(self.session)
        self.session.confirm()
        return self

    def answers(self, X: Any, ids: Any, by_position: bool, proba: bool) -> Answers | None:
        prediction = VerticalPrediction(self._model, *self._paired_table(X, ids, by_position))
        answers = prediction.run(self.session, proba=proba)
        for _ in range(CONFIRMATIONS):
            self.session.confirm()
        return answers

    def score(self, X: Any, y: Any = None) -> float:
        return accuracy(self.classes, y, lambda: self.answers(X, None, False, False))

    def save(self, path: FilePath, force: bool) -> None:
        VERTICAL_SHARE.save(path, self._model, replace=force)
