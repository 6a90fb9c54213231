"""Opening the whole model, when both parties agree."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from gcmpc.boost.arithmetic import Units
from gcmpc.boost.model import BoostShare, CompleteTree
from gcmpc.boost.open_model import OpenModel
from gcmpc.boost.prediction import units_for
from gcmpc.errors import Failure, InputError
from gcmpc.forest.export import open_splits, unfit_share
from gcmpc.forest.splits import Split
from gcmpc.mpc.ring import Bits
from gcmpc.session import Session
from gcmpc.table.limits import quoted
from gcmpc.vertical.model_share import check_shares

#: The share of a column's rows, or of a label's range, that 32-bit floats may get wrong.
_TOLERANCE = 0.001


def export(session: Session, model: BoostShare, allow_rounding: bool = False) -> OpenModel:
    """Both learn the leaves and their covers, and the split and gain of each node that splits."""
    if not allow_rounding:
        _check_rounding(model)
    session.agree("boost export", {})
    check_shares(session, model)
    outputs = len(model.base)
    shares = np.array([*model.base, *(v for tree in model.trees for v in tree.leaves)], np.uint64)
    with session.meter.phase("opening"):
        units = units_for(session, model, "both")
        values = session.runtime.reveal(
            session.runtime.arithmetic(shares, model.scale.score_bits), "both", signed=True
        )
        assert values is not None
        leaves = values[outputs:].reshape(len(model.trees), -1)
        below = (leaves.reshape(len(leaves), 1 << level, -1) for level in range(model.depth))
        matters = np.concatenate([np.ptp(part, axis=2) > 0 for part in below], axis=1)
        places = np.full(matters.shape, None)
        splits, places[matters] = open_splits(session, *_own_splits(session, model, matters))
        # Covers would give the exact number of hidden matches, and their bins.
        has_covers = model.covers and not model.settings.get("hide_matches")
        sums = _gains_and_covers(session, model, units, matters) if has_covers else ()
    trees = map(CompleteTree, map(tuple, places.tolist()), map(tuple, leaves.tolist()))
    try:
        return OpenModel(
            model.classes, units, (*values[:outputs].tolist(),), splits, (*trees,), *sums
        )
    except ValueError:
        raise unfit_share() from None


def _gains_and_covers(
    session: Session, model: BoostShare, units: Units, matters: Bits
) -> list[Any]:
    """In XGBoost's units. Leaves below a node that does not split are opened as one."""
    runtime, scale = session.runtime, model.scale
    covers = np.array(model.covers, np.uint64)
    for node in reversed(range(1, 1 << model.depth)):
        size = (2 << model.depth) >> node.bit_length()
        first, merged = node * size - (1 << model.depth), ~matters[:, node - 1]
        covers[merged, first] += covers[merged, first + size // 2]
        covers[merged, first + size // 2] = 0
    label = units.unit * 2**scale.fraction
    of_gains = label**2 * 2.0 ** (
        scale.gain_shift - scale.quotient_shift - 2 * scale.gradient + scale.hessian
    )
    parts = [
        (runtime.arithmetic(np.array(model.gains, np.uint64) * matters, 64), of_gains),
        (runtime.arithmetic(covers, scale.sum_bits), 2.0**-scale.hessian),
    ]
    opened = (np.asarray(runtime.reveal(shares, "both")) * unit for shares, unit in parts)
    return [tuple(map(tuple, np.nan_to_num(values).tolist())) for values in opened]


def _own_splits(
    session: Session, model: BoostShare, nodes: Bits
) -> tuple[Sequence[Split], list[int | None]]:
    """As `open_splits` takes them. A blind party first learns its own splits at these nodes."""
    splits, places = model.splits, np.array([t.places for t in model.trees], object)[nodes].tolist()
    runtime, bins, choices = session.runtime, model.bins, model.shared_choices[nodes]
    for role in sorted(model.blind):
        own = runtime.reveal(runtime.boolean(choices[:, bins.bins_of(role)]), role)
        if own is not None and own.size:
            found = [bins.split_of(role, choice) for choice in own]
            distinct = {key: at for at, key in enumerate(dict.fromkeys(filter(None, found)))}
            splits = tuple(replace(splits[at], missing_passes=way) for at, way in distinct)
            places = [key and distinct[key] for key in found]
    return splits, places


def _check_rounding(model: BoostShare) -> None:
    """Refuse a model for which XGBoost would give other answers."""
    blurred = {name for name, p in model.profiles.items() if p.blurred > p.rows * _TOLERANCE}
    names = [quoted(split.column) for split in model.splits if split.column in blurred]
    if model.units:
        reach = model.units.unit * 2**model.scale.fraction
        largest = abs(model.units.centre) + reach
        if largest * 2**-24 > reach * _TOLERANCE or not 1e-30 < largest < 1e38:
            names.append("the label")
    if names:
        raise InputError(
            f"XGBoost would answer otherwise, since its 32-bit floats cannot keep the values of "
            f"{names[0]} apart",
            "Subtract a constant from them, or write dates as dates, and train again. Or give "
            "⟦allow_rounding⟧: gcmpc itself reads the file exactly. The peer need not.",
            kind=Failure.LIMIT,
        )
