"""The private tree by scikit-learn's conventions."""

from dataclasses import dataclass
from typing import Any, Self

from gcmpc.forest import drawing
from gcmpc.tree.model import TreeShare
from gcmpc.tree.open_tree import OpenTree, export
from gcmpc.tree.settings import TreeSettings
from gcmpc.tree.training import TreeTraining
from gcmpc.vertical.estimators.learners import Classifier


@dataclass(eq=False, repr=False)
class TreeClassifier(TreeSettings, Classifier[TreeShare]):
    """One party's side of a tree over two parties' columns. Both make the same calls, in order.

    X is an array or a data frame of this party's columns. y is this party's label, or None if it
    has none. With `ids`, one for each row, rows are matched by identifier and not by position.
    The settings are those of `gcmpc tree train`. `client` is a Dask client of this party's own.
    Results go to the label's holder unless `to` says otherwise, and the other party gets None.

    Examples:
        >>> import gcmpc
        >>> def party(session):
        ...     X, y = ([30, 40, 50], None) if session.role == "a" else ([0, 0, 0], [0, 0, 1])
        ...     return gcmpc.TreeClassifier(session, engine="ot").fit(X, y).predict(X)
        >>> gcmpc.run_local(party, party)
        [None, array([0, 0, 1])]
    """

    _settings, _training = TreeSettings, TreeTraining

    def fit(self, X: Any, y: Any = None, *, ids: Any = None) -> Self:
        """Train with the peer. `ids` has a value for each row, or several columns of them."""
        self._fit(X, y, ids)
        return self

    def export(self, *, proba: bool = False) -> OpenTree:
        """Open the whole tree to both parties, and with `proba` the leaves' fractions too."""
        return export(self.session, self._model, proba=proba)

    def show(self) -> str:
        """This party's view of the tree."""
        return drawing.as_text(self._model.view())

    def get_depth(self) -> int:
        """The most splits on a path."""
        return self._model.tree.depth

    def get_n_leaves(self) -> int:
        """How many leaves the tree has."""
        return len(self._model.leaves)
