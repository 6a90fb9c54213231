"""The client's side of an inference, in the manner of scikit-learn."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.imported import inference
from gcmpc.session import Session
from gcmpc.table import as_table
from gcmpc.vertical.estimators.base import Estimator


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
        predictions: NDArray[Any] = found.predictions
        return predictions if found.layout.is_regression else self.classes_[predictions]

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """Each row's probabilities, in the order of `classes_`."""
        return np.asarray(self._ask(X, proba=True).probabilities)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def _ask(self, X: Any, *, proba: bool) -> inference.Inferred:
        table = as_table(X)
        values = inference.read_rows(table, table.names)
        found = inference.ask(self.session, values, table.names if table.named else (), proba=proba)
        self.session.confirm()
        self.classes_: NDArray[Any] = np.array(found.layout.classes)
        self.layers_, self.n_features_in_ = found.layout.widths, found.layout.widths[0]
        return found
