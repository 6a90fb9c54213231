"""The check that scikit-learn's cross-validation has both parties on the same rows.

scikit-learn tells an estimator nothing of its fold, and turns an error in scoring into NaN. So the
fold is read from the calling frame, and whatever would go wrong later is refused in the fit.
"""

import hashlib
import inspect
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gcmpc.circuit import Circuit, UInt
from gcmpc.errors import Failure, PeerError
from gcmpc.session import Session
from gcmpc.table import as_table
from gcmpc.table.identifiers import identifier, written

_CALLERS = ("_fit_and_score", "_fit_and_predict")
_OWN_CALL = "the estimator's own cross_val_score(X, y, ids=ids, cv=5)"


class Folding(msgspec.Struct):
    """What a party tells of its place in a cross-validation."""

    #: Whether a scorer of scikit-learn's would ask for a y that this party lacks.
    scorer_needs_y: bool
    #: Whether `ids` reach the scoring too, by metadata routing.
    ids_are_routed: bool


@dataclass(frozen=True)
class Fold:
    told: Folding
    rows: bytes
    ids: bytes | None


def current_fold() -> Fold | None:
    """None outside scikit-learn's model selection."""
    frame = inspect.currentframe()
    while frame and not (
        frame.f_code.co_name in _CALLERS and frame.f_globals["__name__"].startswith("sklearn.")
    ):
        frame = frame.f_back
    if frame is None:
        return None
    call = frame.f_locals
    scorer, ids = call.get("scorer"), _ids_in(call.get("fit_params"))
    scorers = getattr(scorer, "_scorers", {"": scorer}).values()
    told = Folding(
        scorer_needs_y=call.get("y") is None and any(hasattr(s, "_score_func") for s in scorers),
        ids_are_routed=_ids_in(call.get("score_params")) is not None,
    )
    rows = b"|".join(np.asarray(call.get(part, ()), "<i8").tobytes() for part in ("train", "test"))
    if ids is None:
        return Fold(told, rows, None)
    table = as_table(ids, source="ids")
    texts = [[identifier([cell], "number") for cell in written(table, n)] for n in table.names]
    return Fold(told, rows, msgspec.msgpack.encode(texts))


def check_fold(session: Session, own: Fold, theirs: Folding) -> None:
    """Both parties refuse alike, so they stay in step for the next fold."""
    if own.told.scorer_needs_y or theirs.scorer_needs_y:
        problem = "scikit-learn's `scoring` needs y from both parties, and one has none"
        hint = "Leave out `scoring`, so that the estimator's own score is used."
    elif own.told.ids_are_routed and theirs.ids_are_routed:
        return
    elif not _same(session, own.rows):
        problem = "the parties are on different folds: `cv` has divided their rows differently"
        hint = (
            "Given a number or no cv, scikit-learn divides by y, which one party lacks. Both give "
            f"one splitter, such as cv=KFold(5, shuffle=True, random_state=0), or call {_OWN_CALL}."
        )
    elif own.ids is not None and not _same(session, own.ids):
        problem = "scikit-learn gives the `ids` in `params` to fit alone, and scores by position"
        hint = f"Both call {_OWN_CALL}, which matches the rows first."
    else:
        return
    raise PeerError(problem, hint, kind=Failure.DISAGREEMENT)


def _ids_in(params: Any) -> Any:
    """A pipeline's step gets them as STEP__ids."""
    return next((v for name, v in (params or {}).items() if name.split("__")[-1] == "ids"), None)


def _same(session: Session, data: bytes) -> bool:
    """In a circuit: folds depend on the labels, and a digest would let the peer test guesses."""
    c = Circuit()
    c.output(
        "same", c.input("a", UInt(64), owner="a") == c.input("b", UInt(64), owner="b"), to="both"
    )
    digest = int.from_bytes(hashlib.sha256(data).digest()[:8], "little")
    return bool(session.engine.run(c, {session.role: digest})["same"])
