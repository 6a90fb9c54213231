"""The scikit-learn base of every estimator. Only estimators import scikit-learn.

An estimator is a dataclass, so that it inherits its settings from their one declaration.
"""

from functools import cached_property
from typing import Any, Self

import sklearn.exceptions
from sklearn.base import BaseEstimator

from gcmpc.errors import InputError
from gcmpc.vertical.folds import History

#: Parameters that stand for a live connection, which a clone shares.
_LIVE = ("session", "client", "progress")


class NotFittedError(InputError, sklearn.exceptions.NotFittedError):
    """As in scikit-learn, it is both a `ValueError` and an `AttributeError`."""


class Estimator(BaseEstimator):
    #: Whether scikit-learn's tools may be choosing its rows.
    _is_clone = False

    @cached_property
    def _history(self) -> History:
        return History()

    def set_params(self, **params: Any) -> Self:
        """Change settings, as in scikit-learn."""
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(f"{type(self).__name__} has no parameter {min(unknown)!r}")
        super().set_params(**params)
        return self

    def __sklearn_clone__(self) -> Self:
        if refusal := self._history.refusal:
            self._history.refusal, self._history.fitted = None, []
            raise refusal
        live = {name: value for name, value in vars(self).items() if name in _LIVE}
        detached = object.__new__(type(self))
        detached.__dict__.update(vars(self) | dict.fromkeys(live))
        copy: Self = BaseEstimator.__sklearn_clone__(detached)
        copy.__dict__.update(live)
        copy._is_clone, copy._history = True, self._history
        return copy

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
