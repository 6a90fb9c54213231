"""The folds of a cross-validation, and what their trainings add up to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from gcmpc.bp.architecture import MAX_TRACKS, Indices, Reals, check_limit
from gcmpc.bp.data.draft import rescale
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.data.schema import SchemeName
from gcmpc.errors import InputError
from gcmpc.kernel.randomness import Randomness


class FoldRows(NamedTuple):
    """All rows of `data` in an order that puts the `size` training rows first."""

    data: LabelledRows
    order: Indices
    size: int

    @property
    def labels(self) -> Indices:
        return self.data.labels[self.order]

    def inputs(self, scheme: SchemeName) -> Reals:
        """A scaling that comes from the data comes from the training rows alone."""
        schema, values = self.data.schema, self.data.values[self.order]
        if self.data.drafted:
            schema = rescale(schema, values[: self.size])
        return schema.scaled(values, scheme)

    def targets(self) -> Reals:
        return self.data.schema.targets(self.labels)


class FoldOutcome(NamedTuple):
    """One fold's training."""

    #: The class that it gives each row of the fold's order, or None if it diverged.
    classes: Indices | None
    steps: int
    converged: bool
    #: Steps and training errors, where a scheme shows them.
    curve: Sequence[tuple[int, float]] = ()


class Errors(Struct, frozen=True):
    """The errors are in percent, and are means over the trainings that did not diverge."""

    train_error: float
    test_error: float
    trainings: int
    #: How many trainings reached θ, and how many diverged.
    converged: int
    diverged: int
    median_steps: int


def make_folds(data: LabelledRows, folds: int, trials: int, random: Randomness) -> list[FoldRows]:
    """Each trial deals the rows out afresh, with the classes spread evenly over its folds."""
    rows = len(data.labels)
    if not 2 <= folds <= rows:
        raise InputError(f"⟦folds⟧ is {folds:,}", f"Give from 2 to {rows:,}, the number of rows.")
    if trials < 1:
        raise InputError(f"⟦trials⟧ is {trials:,}", "Give 1 or more.")
    hint = "Give fewer ⟦trials⟧."
    check_limit("trainings (folds times trials)", folds * trials, MAX_TRACKS, hint)
    made = []
    for _ in range(trials):
        shuffled = random.permutation(rows)
        by_class = shuffled[np.argsort(data.labels[shuffled], kind="stable")]
        for fold in range(folds):
            test = by_class[fold::folds]
            train = shuffled[~np.isin(shuffled, test)]
            made.append(FoldRows(data, np.concatenate([train, test]), len(train)))
    return made


def summarise(folds: Sequence[FoldRows], outcomes: Sequence[FoldOutcome]) -> Errors:
    errors = [
        [100 * part.mean() for part in np.split(outcome.classes != fold.labels, [fold.size])]
        for fold, outcome in zip(folds, outcomes, strict=True)
        if outcome.classes is not None
    ]
    if not errors:
        raise InputError("every training diverged", "Give a lower ⟦rate⟧.")
    train_error, test_error = np.mean(errors, axis=0).tolist()
    converged = sum(outcome.converged for outcome in outcomes)
    steps = round(np.median([outcome.steps for outcome in outcomes]).item())
    return Errors(train_error, test_error, len(folds), converged, len(folds) - len(errors), steps)
