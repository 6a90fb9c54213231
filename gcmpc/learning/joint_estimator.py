"""The base of the estimators on two parties' columns: from X, y and ids to a party's table."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cache
from numbers import Integral
from typing import Any, Generic, NoReturn, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError
from gcmpc.learning.estimator import Estimator, NotFittedError
from gcmpc.learning.settings import Columns
from gcmpc.learning.site import Site
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.stored import FilePath
from gcmpc.table import Table, as_table

# The names under which y and the identifiers join the columns of X.
LABEL, IDENTIFIER = "(y)", "(ids)"


class Fitted(Protocol):
    @property
    def columns(self) -> tuple[str, ...]: ...


Model = TypeVar("Model", bound=Fitted)


@dataclass(eq=False, repr=False)
class JointEstimator(Estimator, Generic[Model]):
    """One party's side of a model. Both parties make the same calls, in the same order."""

    session: Session
    _: KW_ONLY
    positive: object = None
    categorical: Iterable[str | int] = ()
    ignore: Iterable[str | int] = ()
    checkpoint: FilePath | None = None
    client: Any = None
    worker_address: str | None = None
    worker_listen: str | None = None

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        """This party's columns in training. Those without names are x0, x1 and so on."""
        return np.array(self._model.columns, object)

    @property
    def n_features_in_(self) -> int:
        """How many columns this party had in training."""
        return len(self._model.columns)

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            f"a {type(self).__name__} holds a live session, so it cannot be pickled or copied. "
            "Use its save and load, or scikit-learn's clone, and leave n_jobs at 1."
        )

    def __sklearn_clone__(self) -> Self:
        _note_folds()
        return super().__sklearn_clone__()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags

    @property
    def _model(self) -> Model:
        if "model_" not in vars(self):
            name = type(self).__name__
            raise NotFittedError(f"this {name} is not fitted", "Call fit or load first.")
        model: Model = self.model_
        return model

    def _site(self) -> Site:
        address, listen = self.worker_address, self.worker_listen
        if self.client is None and address is None and listen is None:
            return Site()
        from gcmpc.cluster import Cluster
        from gcmpc.learning.on_workers.site import ClusterSite

        timeout = self.session.channel.timeout
        return ClusterSite(Cluster(self.client, address=address, listen=listen, timeout=timeout))

    def _training_table(self, data: Any, y: Any, ids: Any) -> tuple[Table, Columns]:
        features = _as_features(data)
        columns = Columns(
            label=None if y is None else LABEL,
            positive=None if self.positive is None else str(self.positive),
            identifier=None if ids is None else IDENTIFIER,
            ignore=_names(features, self.ignore),
            categorical=_names(features, self.categorical),
        )
        return _joined(features, {LABEL: y, IDENTIFIER: ids}), columns

    def _table(self, data: Any, extra: dict[str, Any]) -> Table:
        """Where these columns or the training's have no names, they go by position."""
        table, names = _as_features(data), self._model.columns
        had_no_names = names == tuple(f"x{i}" for i in range(len(names)))
        if not table.named or (had_no_names and not any(name in table for name in names)):
            if len(table.names) != len(names):
                raise InputError(
                    f"X has {len(table.names)} features, but {type(self).__name__} is expecting "
                    f"{len(names)} features as input",
                    "Give the same columns, in the same order.",
                    kind=Failure.TABLE,
                )
            table = replace(table, names=names)
        return _joined(table, extra)


@cache
def _note_folds() -> None:
    """Once, since nothing in the rows tells that the two parties' folds differ."""
    notices.warning(
        "To cross-validate a joint model, both parties give the same splitter, such as "
        "cv=KFold(5, shuffle=True, random_state=0). With a number or no cv, scikit-learn divides "
        "the rows by y, and a party without y gets other rows."
    )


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
            what = "ids" if name == IDENTIFIER else "y"
            column = as_table(values, source=what)
            if column.rows != table.rows or len(column.names) != 1:
                raise InputError(
                    f"X has {table.rows:,} rows, and {what} has the shape "
                    f"{column.rows, len(column.names)}",
                    "Give one value for each row.",
                    kind=Failure.TABLE,
                )
            columns[table.find(name) if name in table else name] = column.cells[0]
    return replace(table, names=tuple(columns), cells=list(columns.values()))


def _names(table: Table, columns: Iterable[str | int]) -> tuple[str, ...]:
    """Columns given by name or by position."""
    by_position = dict(enumerate(table.names * 2, -len(table.names)))
    given: Iterable[Any] = [columns] if isinstance(columns, str | Integral) else columns
    return tuple(c if isinstance(c, str) else by_position.get(c, str(c)) for c in given)
