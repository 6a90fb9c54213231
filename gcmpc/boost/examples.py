"""One party's rows for boosting, with their weights and a regression's label as whole numbers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gcmpc.boost.arithmetic import Penalties, Scale, Units, room
from gcmpc.boost.settings import BoostSettings
from gcmpc.errors import InputError, bad_label, bad_table, quoted
from gcmpc.progress import notices
from gcmpc.session.batches import Load
from gcmpc.table import Table
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import LARGEST, about, numbers, read_weights
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site
from gcmpc.vertical.training.examples import Examples

#: The steps in the bulk of the labels, below which they get more bits, and are then refused.
_FINE_STEPS, _FEWEST_STEPS = 1024, 256


def read_examples(
    table: Table, columns: OwnColumns, settings: BoostSettings, site: Site, cutting: Cutting
) -> Examples:
    """From rows that are paired already."""
    label, wide = None if settings.has_classes else columns.label, False
    amounts = None if label is None else numbers(table, label, "label")
    weights = read_weights(table, columns.weight, cutting.few)
    hashes, cutting = row_hashes(table, columns.key, settings), cutting.weighed(weights)
    if label is not None and amounts is not None:
        counts = held_out(hashes, settings)  # since the metrics ignore the weights
        counts[slice(None) if cutting.counted is None else cutting.counted] = True
        amounts = np.where(counts, amounts, amounts[counts].min())
        wide = _is_wide(table, label, amounts, cutting)
        columns = replace(columns, label=None, ignore=(*columns.ignore, label))
    rows = site.rows(table, columns, settings, cutting)
    signs = {table.find(name): 1 if way == "up" else -1 for name, way in columns.monotone.items()}
    for feature in rows.features:
        if feature.name in signs and not feature.ordered:
            hint = "Only numbers and dates have an order. `gcmpc table` shows how a column is read."
            raise bad_table(f"⟦monotone⟧ names {quoted(feature.name)}, which is text", hint)
    directions = tuple(signs.get(feature.name, 0) for feature in rows.features)
    return Examples(rows, hashes, weights, amounts, wide, directions)


def units_of(data: Examples) -> Units | None:
    return None if data.amounts is None else Units.of(data.amounts, data.wide_label)


def in_whole_numbers(
    data: Examples, settings: BoostSettings, scale: Scale, *, notify: bool = False
) -> tuple[Callable[[range], Load], Penalties]:
    """The loader of the rows, and the penalties in the unit of their weights."""
    penalty = 32 * max(settings.l2, settings.min_child_weight) / room(settings, data.count)
    weights, unit = data.whole_weights(scale.weight_bits, penalty)
    if notify and weights is not None and data.weights is not None:
        coarse = np.count_nonzero(abs(weights * unit - data.weights) > data.weights / 10)
        if coarse:
            notices.warning(
                f"Weights are rounded to multiples of {unit:.3g}, which changes {coarse:,} of them "
                "by more than a tenth. The largest weight sets that step."
            )
    units = units_of(data)
    labels = units.whole(data.amounts) if units and data.amounts is not None else None
    return data.loader(weights=weights, labels=labels), Penalties.of(settings, scale, unit)


def _is_wide(table: Table, label: str, amounts: NDArray[np.float64], cutting: Cutting) -> bool:
    """Whether the bulk of the labels needs finer units. The peer learns that."""
    every = amounts
    if cutting.whole:  # so that it learns nothing of the rows that it chose
        with suppress(InputError):
            every = cutting.whole.numbers(label).values
            every = every[abs(every) <= LARGEST]
    wide = cutting.release >= 3 and Units.of(every).steps_in_bulk(every) < _FINE_STEPS
    if not cutting.few and Units.of(amounts, wide).steps_in_bulk(amounts) < _FEWEST_STEPS:
        row = int(abs(amounts - np.median(amounts)).argmax())
        raise bad_label(
            f"{about(table, label)} is {amounts[row]:,.10g} on {table.place([row])}, so far from "
            "the others that they would be lost in rounding",
            "Correct it, remove that row, or train on the label's logarithm.",
        )
    return wide
