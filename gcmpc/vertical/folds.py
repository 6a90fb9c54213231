"""The check that scikit-learn's cross-validation has both parties on the same rows.

Its tools fit clones, and tell them nothing of their folds. Given a number of folds they divide by
y, which one party lacks. Data frames show their fold by their index. Arrays show it from the second
fold on, by which of their rows the fit before had too.
"""

import hashlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from gcmpc.errors import PeerError, parties_disagree
from gcmpc.session import Session

_DIFFERENT = "the parties are on different folds"


class History:
    """What an estimator's clones have last done with arrays. They all share it."""

    def __init__(self) -> None:
        self.source: Any = None
        self.fitted, self.used = list[int](), set[int]()
        #: scikit-learn turns a failed fit into NaN, so the next clone raises it again.
        self.refusal: PeerError | None = None

    def use(self, data: Any) -> None:
        """Before a prediction or a score. Two folds have no row in common to be checked by."""
        if not self.fitted or data is self.source:
            return
        rows = _rows(data)
        if rows == self.fitted and len(set(rows)) > 1:
            return
        if abs(len(rows) - len(self.fitted)) <= 1:
            raise _refusal("clones cannot tell whether two folds of arrays are the same")
        self.used = set(rows)


class Fold:
    """The rows that a clone is to pair by position."""

    def __init__(self, history: History, X: Any, y: Any) -> None:
        self._history, self._data = history, X
        self.index = next((part.index for part in (X, y) if hasattr(part, "iloc")), None)

    def check(self, session: Session, peer_has_index: bool) -> None:
        """On shares, since folds depend on the labels. Both refuse alike, and stay in step."""
        session.require_two("a clone by scikit-learn")
        runtime, history = session.runtime, self._history
        if self.index is not None and peer_has_index:
            digest = hashlib.sha256(ascii(list(self.index)).encode()).digest()
            differences = runtime.boolean(np.unpackbits(np.frombuffer(digest, np.uint8)))
            if runtime.reveal(differences.any(), "both"):
                raise _refusal(f"{_DIFFERENT}: the indexes of their rows differ")
            return
        rows, fitted, used = _rows(self._data), set(history.fitted), history.used
        history.source, history.fitted, history.used = self._data, rows, set()
        state, copies = np.array([len(rows), bool(used)]), Counter(rows)
        if not ((session.channel.exchange_array(state) == state).all() and used):
            return
        # For each row: whether the last fit surely lacked it, and whether it surely had it.
        had = [row in fitted and row not in used and copies[row] == 1 for row in rows]
        marks = np.array([[row not in fitted for row in rows], had], bool)
        both = runtime.private(marks[:, None], "a") & runtime.private(marks, "b").to_boolean()
        found = np.asarray(runtime.reveal(both.reshape(4, -1).T.any(), "both"))
        if found[1:3].any() or not found[::3].all():
            unknown = "clones cannot tell whether both parties have the same fold of these arrays"
            history.refusal = _refusal(_DIFFERENT if found[1:3].any() else unknown)
            raise history.refusal


def _rows(data: Any) -> list[int]:
    """Each row as a number. scikit-learn cannot divide a dict of columns."""
    is_divisible = hasattr(data, "__len__") and not isinstance(data, Mapping)
    return [hash(repr(row)) for row in np.asarray(data, object).tolist()] if is_divisible else []


def _refusal(problem: str) -> PeerError:
    return parties_disagree(
        problem,
        "Both must give one splitter, such as cv=KFold(5, shuffle=True, random_state=0): given a "
        "number or no cv, scikit-learn divides by y, which one party lacks. Data frames with one "
        "index can always be checked, and by_position=True from both vouches for arrays. The "
        "estimator's own cross_val_score(X, y, ids=ids, cv=5) needs none of this.",
    )
