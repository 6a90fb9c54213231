"""What `NetworkClassifier` does for an owner of some of the columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gcmpc.bp.additive.prediction import Answers
from gcmpc.bp.divided.model import Half
from gcmpc.bp.divided.prediction import ABSENT, Predictor
from gcmpc.bp.divided.training import Owner
from gcmpc.bp.options import Options
from gcmpc.bp.training import Report
from gcmpc.errors import Failure, InputError
from gcmpc.learning.joint_estimator import LABEL, JointEstimator


@dataclass(eq=False, repr=False)
class Divided(JointEstimator[Half]):
    def train(self, data: Any, y: Any, ids: Any, options: Options) -> tuple[Report, Half]:
        trained = Owner(*self._training_table(data, y, ids), options).train(self.session)
        self._confirm()
        return trained

    def ask(
        self, model: Half, data: Any, ids: Any, by_position: bool, proba: bool
    ) -> Answers | None:
        self.model_ = model
        predictor = Predictor(model, *self._paired_table(data, ids, by_position))
        answers = predictor.predict(self.session, proba=proba)
        self._confirm()
        return answers

    def accuracy(self, model: Half, data: Any, y: Any, ids: Any, by_position: bool) -> float:
        self.model_ = model
        if model.label is None:
            self.ask(model, data, ids, by_position, False)
            return float("nan")
        if y is None:
            raise InputError("⟦label⟧ is missing", "Its holder gives it.", kind=Failure.LABEL)
        labels = self._table(data, {LABEL: y}).labels(LABEL, check_classes=False)
        answers = self.ask(model, data, ids, by_position, False)
        assert answers is not None
        right = answers.classes == labels.positions(model.classes, loosely=True)
        return float(np.mean(right[answers.classes != ABSENT]))

    def _confirm(self) -> None:
        """As a command does after its file and at its end, so that the peer may be one."""
        for _ in range(3):
            self.session.confirm()
