"""The base of the estimators on parties' columns: from X, y and ids to a party's table."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any, Generic

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from gcmpc.errors import InputError, bad_table
from gcmpc.session import Session
from gcmpc.settings import checked, named
from gcmpc.table import Table, as_table
from gcmpc.table.identifiers import IdMatch, Key, checked_match, persons
from gcmpc.vertical.consent import needs_matches
from gcmpc.vertical.estimators.base import Estimator, NotFittedError
from gcmpc.vertical.folds import Fold
from gcmpc.vertical.model_share import Model
from gcmpc.vertical.pairing import Ids, Pairing
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

# The names under which y, the identifiers and the weights join the columns of X.
LABEL, IDENTIFIER, WEIGHT = "(y)", "(ids)", "(sample_weight)"
_ARGUMENTS = {"(by)": "by", WEIGHT: "sample_weight"}
#: Whether more or less of a metric is better.
SIGNS = {"accuracy": 1, "auc": 1, "ks": 1, "log_loss": -1, "rmse": -1, "mae": -1}


@dataclass(eq=False, repr=False)
class JointEstimator(Estimator, Generic[Model]):
    """One party's side of a model. All parties make the same calls, in the same order."""

    session: Session
    _: KW_ONLY
    categorical: Iterable[str | int] = ()
    ignore: Iterable[str | int] = ()
    id_match: IdMatch | None = None
    person: Iterable[str | int] = ()
    max_peer_rows: int | None = None
    by_position: bool = False
    allow_drift: bool = False

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """This party's columns in training. Those without names are x0, x1 and so on."""
        return np.array(self._model.columns, object)

    @property
    def n_features_in_(self) -> int:
        """How many columns this party had in training."""
        return len(self.feature_names_in_)

    def cross_val_score(
        self,
        X: Any,
        y: Any = None,
        *,
        ids: Any = None,
        cv: int = 5,
        seed: int = 0,
        scoring: str | None = None,
        **by_row: Any,
    ) -> NDArray[np.float64]:
        """The `score` on each of `cv` folds, of a fresh model that was fitted on the others.

        All parties call it. With `ids` the rows are matched once, and the common ones are
        divided. `seed` shuffles them. Other arguments, with a value for each row, go to `fit`.
        `scoring` names one of the `metrics` in the place of `score`.
        """
        if getattr(self, "hide_matches", False):
            raise needs_matches("cross_val_score", "Divide your own rows, and call fit and score.")
        checked("scoring", scoring or "accuracy", tuple(SIGNS))
        cv, seed = checked("cv", cv, range(2, 1 << 32)), checked("seed", seed, range(1 << 32))
        table, columns = self._training_table(X, y, ids)
        pairing, key = Pairing(table, columns), columns.key
        shared = {"cv": cv, "seed": seed, "scoring": scoring}
        shared["person"] = key and str(key.person_places())
        self.session.agree("cross_val_score", named(shared | pairing.shared))
        rows = people = np.arange(table.rows)[pairing.pair(self.session, Site())[1]]
        if key:  # the matching's own order differs from run to run
            rows = np.array(sorted(rows, key=pairing.identifiers.__getitem__))
            people = np.unique(np.array(persons(table, key), object)[rows], return_inverse=True)[1]
        checked("cv", cv, range(2, max(count := people.max() + 1, 2) + 1))
        folds = (np.random.RandomState(seed).permutation(count) % cv)[people]  # as in any NumPy
        scores = []
        for fold in range(cv):
            train, test = rows[folds != fold], rows[folds == fold]
            copy = clone(self).set_params(by_position=True, allow_drift=True)  # of one table
            copy.fit(_part(X, train), _part(y, train), **_part(by_row, train))
            unseen = _part(X, test), _part(y, test)
            scores.append(copy._metric(*unseen, scoring) if scoring else copy.score(*unseen))
        return np.array(scores, np.float64)

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not fitted", "Call fit or load first.")
        model: Model = self.model_
        return model

    def _fold(self, data: Any, y: Any, columns: OwnColumns) -> Fold | None:
        """None unless the user may not know which rows are being paired by position."""
        known = not self._is_clone or self.by_position or columns.key
        return None if known else Fold(self._history, data, y)

    def _training_table(
        self, data: Any, y: Any, ids: Any, weights: Any = None
    ) -> tuple[Table, OwnColumns]:
        features, id_columns = _as_features(data), _id_columns(ids)
        if not isinstance(ways := getattr(self, "monotone", None) or {}, Mapping):
            raise InputError("⟦monotone⟧ is not a mapping", "Give it as {'income': 'up'}.")
        positive = getattr(self, "positive", None)
        columns = OwnColumns(
            label=None if y is None else LABEL,
            positive=None if positive is None else str(positive),
            key=self._key(id_columns) if id_columns else None,
            ignore=_column_names(features, self.ignore),
            categorical=_column_names(features, self.categorical),
            max_peer_rows=self.max_peer_rows,
            max_rows_per_id=getattr(self, "max_rows_per_id", None),
            weight=None if weights is None else WEIGHT,
            monotone=dict(zip(_column_names(features, ways), ways.values(), strict=True)),
            codes=getattr(self, "reason_code", None) or {},
        )
        return _joined(features, {LABEL: y, WEIGHT: weights} | id_columns), columns

    def _key(self, id_columns: dict[str, Table]) -> Key:
        """`person` has names or positions among the columns of `ids`."""
        known = {column.names[0]: name for name, column in id_columns.items()}
        given = _column_names(replace(id_columns[IDENTIFIER], names=tuple(known)), self.person)
        person = tuple(known.get(name, name) for name in given)
        return Key.given(tuple(id_columns), checked_match(self.id_match), person)

    def _paired_table(
        self, data: Any, ids: Any, by_position: bool, extra: dict[str, Any] | None = None
    ) -> tuple[Table, Ids]:
        """For a fitted model: the table with the `extra` columns, and how to pair its rows."""
        id_columns = _id_columns(ids)
        if self._is_clone and not (self.by_position or id_columns):
            self._history.use(data)
        match = checked_match(self.id_match) if id_columns else None
        by_position = by_position or (bool(self.by_position) and not id_columns)
        limits = self.max_peer_rows, bool(self.allow_drift), getattr(self, "max_rows_per_id", None)
        asked = Ids(tuple(id_columns), match, by_position, *limits)
        return _joined(self._as_in_training(data), (extra or {}) | id_columns), asked

    def _as_in_training(self, data: Any) -> Table:
        """Where these columns or the training's have no names, they go by position."""
        table, names = _as_features(data), self._model.columns
        had_no_names = names == tuple(f"x{i}" for i in range(len(names)))
        if table.named and (not had_no_names or any(name in table for name in names)):
            return table
        if len(table.names) != len(names):
            expected = f"{type(self).__name__} is expecting {len(names)} features as input"
            problem = f"X has {len(table.names)} features, but {expected}"
            raise bad_table(problem, "Give the same columns, in the same order.")
        return replace(table, names=names)


def _id_columns(ids: Any) -> dict[str, Table]:
    """One column, or the several of a key, each under a name that no column of X has."""
    if ids is None:
        return {}
    table = as_table(ids, source="ids")
    return {
        f"(ids {n})" if n > 1 else IDENTIFIER: replace(table, names=(name,), cells=[cells])
        for n, (name, cells) in enumerate(zip(table.names, table.cells, strict=True), 1)
    }


def _part(data: Any, rows: NDArray[np.intp]) -> Any:
    if isinstance(data, Mapping):
        return {name: _part(column, rows) for name, column in data.items()}
    if isinstance(data, Sequence):
        return [data[row] for row in rows]
    if hasattr(data, "take") and not isinstance(data, np.ndarray):  # pandas, or Arrow
        return data.take(rows)
    return None if data is None else data[rows]


def _as_features(data: Any) -> Table:
    """A party that holds only the label has rows, and no columns."""
    if tuple(getattr(data, "shape", ()))[1:] == (0,):
        return replace(as_table(np.zeros(data.shape[0])), names=(), cells=[])
    return as_table(data)


def _joined(table: Table, extra: dict[str, Any]) -> Table:
    """The table with more columns, which take the place of any that have their names."""
    columns = dict(zip(table.names, table.cells, strict=True))
    for name, values in extra.items():
        if values is not None:
            what = "ids" if name.startswith(IDENTIFIER[:-1]) else _ARGUMENTS.get(name, "y")
            column = as_table(values, source=what)
            if (shape := (column.rows, len(column.names))) != (table.rows, 1):
                problem = f"X has {table.rows:,} rows, and {what} has the shape {shape}"
                raise bad_table(problem, "Give one value for each row.")
            columns[table.find(name) if name in table else name] = column.cells[0]
    return replace(table, names=tuple(columns), cells=list(columns.values()))


def _column_names(table: Table, columns: Iterable[str | int]) -> tuple[str, ...]:
    """Columns given by name or by position."""
    by_position = dict(enumerate(table.names * 2, -len(table.names)))
    given: Iterable[Any] = [columns] if isinstance(columns, str | Integral) else columns
    return tuple(c if isinstance(c, str) else by_position.get(c, str(c)) for c in given)
