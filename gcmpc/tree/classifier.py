"""The private tree by scikit-learn's conventions."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from gcmpc.errors import Failure, InputError
from gcmpc.learning import drawing, nodes
from gcmpc.learning.classes import class_type_of, typed
from gcmpc.learning.joint_estimator import LABEL, HidingEstimator
from gcmpc.learning.metrics import Receiver
from gcmpc.learning.predictions import Predictions
from gcmpc.learning.settings import label_is_truth
from gcmpc.session import Session
from gcmpc.settings import taken_from
from gcmpc.stored import FilePath
from gcmpc.tree.export import export
from gcmpc.tree.model import MODEL_FILE, Model
from gcmpc.tree.open_tree import OpenTree
from gcmpc.tree.prediction import Prediction, Scoring
from gcmpc.tree.settings import Parameters, Settings
from gcmpc.tree.training import Training


@dataclass(eq=False, repr=False)
class TreeClassifier(ClassifierMixin, Parameters, HidingEstimator[Model]):
    """One party's side of a tree over two parties' columns. Both make the same calls, in order.

    X is an array or a data frame of this party's columns. y is this party's label, or None if it
    has none. With `ids`, one for each row, rows are matched by identifier and not by position.
    With `hide_matches` too, `fit` and `score` do not reveal which rows are common.
    The settings are those of `gcmpc tree train`. `client` is a Dask client of this party's own.

    Examples:
        >>> import gcmpc
        >>> def party(session):
        ...     X, y = ([30, 40, 50], None) if session.role == "a" else ([0, 0, 0], [0, 0, 1])
        ...     return gcmpc.TreeClassifier(session, engine="ot").fit(X, y).predict(X).tolist()
        >>> gcmpc.run_local(party, party)
        [[0, 0, 1], [0, 0, 1]]
    """

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Train with the peer. `ids` has a value for each row, or several columns of them."""
        settings = taken_from(self, Settings)
        table, columns = self._training_table(X, y, ids)
        class_type = "int" if label_is_truth(columns, settings) else class_type_of(y)
        job = Training(
            table,
            columns,
            settings,
            hide_matches=bool(self.hide_matches),
            checkpoint=self.checkpoint,
            class_type=class_type,
            site=self._site(),
        )
        self.model_ = job.run(self.session)
        return self

    def predict(
        self, X: Any, *, ids: Any = None, to: Receiver = "both", by_position: bool = False
    ) -> NDArray[Any] | None:
        """Each row's class, or None for a row that the peer lacks. Only `to` gets an array.

        Leaving out `ids` after a fit with them draws a warning, unless `by_position`.
        """
        found = self._predict(X, ids, to, by_position, proba=False)
        return None if found is None else found.labels(self._classes)

    def predict_proba(
        self,
        X: Any,
        *,
        ids: Any = None,
        to: Receiver = "both",
        by_position: bool = False,
    ) -> NDArray[np.float64] | None:
        """Each class's share of the leaf's training rows, in the order of `classes_`."""
        found = self._predict(X, ids, to, by_position, proba=True)
        return None if found is None else found.sorted_fractions(self._classes)

    def score(self, X: Any, y: Any = None, *, ids: Any = None, by_position: bool = False) -> float:
        """The accuracy. Neither party learns any row's result."""
        model = self._model
        if (y is None) != (model.label is None):
            raise InputError(
                "y is missing" if y is None else "this party had no label in training, and gives y",
                "The parties that gave a label in training give y here too.",
                kind=Failure.LABEL,
            )
        table, asked = self._paired_table(X, ids, by_position, {model.label or LABEL: y})
        return Scoring(model, table, asked, site=self._site()).run(self.session).accuracy or 0.0

    def export(self, *, proba: bool = False) -> OpenTree:
        """Open the whole tree to both parties, and with `proba` the leaves' fractions too."""
        return export(self.session, self._model, proba=proba)

    def save(self, path: FilePath, *, force: bool = False) -> None:
        """Write this party's half, as `gcmpc tree train` does."""
        MODEL_FILE.save(path, self._model, replace=force)

    @classmethod
    def load(cls, session: Session, path: FilePath) -> Self:
        """A fitted classifier, from the file of `save` or of `gcmpc tree train`."""
        model = MODEL_FILE.load(path)
        settings: dict[str, Any] = model.settings
        match = model.key.match if model.key and model.key.match != "folded" else None
        classifier = cls(session, positive=model.positive, id_match=match, **settings)
        classifier.model_ = model
        return classifier

    def show(self) -> str:
        """This party's view of the tree."""
        return drawing.as_text(self._model.view())

    def get_depth(self) -> int:
        """The most tests on a path."""
        return nodes.depth(self._model.view())

    def get_n_leaves(self) -> int:
        """How many leaves the tree has."""
        return len(self._model.leaves)

    @property
    def classes_(self) -> NDArray[Any]:
        """Sorted, as scikit-learn's metrics assume."""
        return np.sort(self._classes)

    @property
    def _classes(self) -> NDArray[Any]:
        """In the model's order, which is that of their texts."""
        return typed(self._model.classes, self._model.class_type)

    def _predict(
        self, data: Any, ids: Any, to: Receiver, by_position: bool, *, proba: bool
    ) -> Predictions | None:
        table, asked = self._paired_table(data, ids, by_position)
        job = Prediction(self._model, table, asked, to, proba, site=self._site())
        return job.run(self.session)
