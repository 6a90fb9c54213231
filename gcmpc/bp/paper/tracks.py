"""What the methods have in common: many independent trainings side by side, and their shares.

Each training (a fold of a trial, say) is a track. While a step is computed the tracks are the last
axis of every array, so that one NumPy call, or one message, serves them all. Shares are products
or sums of Q real numbers, and their first axis is the server.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import Architecture, Indices, Reals
from gcmpc.kernel.randomness import Randomness
from gcmpc.progress import Progress

_FIRST_WEIGHT_BOUND = 0.5
_HISTORY_GROWTH = 1.05
_MAX_STRETCH = 256  # updates whose rows and randomness are drawn together
_FACTOR_RANGE = (0.8, 1.25)
_CHUNK_NUMBERS = 1 << 16  # a message of this many products stays in the cache


@dataclass(frozen=True)
class TrackPlan:
    """All that is public about a training."""

    shape: Architecture
    rows: Indices  # of each track; a shorter track's arrays are padded
    rate: float
    max_epochs: int
    stop_below: float  # no error is below 0
    refresh_every: int = 0

    @property
    def epoch(self) -> int:
        """The updates from one check of the error to the next."""
        return int(self.rows.max())

    def stretches(self, step: int) -> Iterator[tuple[int, int]]:
        """Runs of updates from `step` on, which no refresh and no check interrupts."""
        periods = [period for period in (self.epoch, self.refresh_every) if period]
        while step < self.max_epochs * self.epoch:
            end = min(step + _MAX_STRETCH, *((step // period + 1) * period for period in periods))
            yield step, end
            step = end

    def refreshes_at(self, step: int) -> bool:
        return self.refresh_every > 0 and step % self.refresh_every == 0


class Status(IntEnum):
    UNFINISHED = 0
    CONVERGED = 1
    DIVERGED = 2


class Course:
    """How far each track has come. A track that has converged or diverged leaves `active`."""

    def __init__(self, tracks: int, step: int = 0) -> None:
        self.active: Indices = np.arange(tracks)
        self.status = np.full(tracks, Status.UNFINISHED, np.uint8)
        self.updates: Indices = np.full(tracks, step)

    def settle(self, status: NDArray[np.uint8], step: int) -> None:
        self.status[self.active] = status
        self.updates[self.active] = step
        self.active = self.active[status == Status.UNFINISHED]

    def report(self, progress: Progress, plan: TrackPlan, step: int, detail: str = "") -> None:
        """Show how much of the longest possible training is over."""
        left = (1 - step / (plan.max_epochs * plan.epoch)) * len(self.active) / len(plan.rows)
        progress(f"Training, epoch {step // plan.epoch:,}{detail}", 1 - left)


class WatchedCourse(Course):
    """The course as seen by the party that knows the errors."""

    def __init__(self, tracks: int, step: int = 0) -> None:
        super().__init__(tracks, step)
        self.errors: Reals = np.zeros(tracks)
        #: The update count and all errors at ever rarer checks. A stopped track keeps its last.
        self.history: list[tuple[int, Reals]] = []

    def report(self, progress: Progress, plan: TrackPlan, step: int, detail: str = "") -> None:
        error = f", error {self.errors.mean():.4f}" if self.history else ""
        super().report(progress, plan, step, detail + error)

    def judge(self, errors: Reals, plan: TrackPlan, step: int) -> NDArray[np.uint8]:
        """Settle the active tracks by their errors, and return their status."""
        status = np.where(errors < plan.stop_below, Status.CONVERGED, Status.UNFINISHED)
        status = np.where(np.isfinite(errors), status, Status.DIVERGED).astype(np.uint8)
        self.errors[self.active] = errors
        if not self.history or step >= _HISTORY_GROWTH * self.history[-1][0]:
            self.history.append((step, self.errors.copy()))
        self.settle(status, step)
        return status


def uniform(random: Randomness, low: float, high: float, shape: tuple[int, ...]) -> Reals:
    """Reals strictly between the bounds, and never their midpoint: a weight of 0 stays 0."""
    return np.asarray(low + (random.array(shape, np.uint32) + 0.5) * ((high - low) / 2**32))


def first_weights(random: Randomness, shape: Architecture, tracks: int) -> Reals:
    return uniform(random, -_FIRST_WEIGHT_BOUND, _FIRST_WEIGHT_BOUND, (shape.weights, tracks))


def pick_rows(random: Randomness, rows: Indices, steps: int) -> Indices:
    """A random row of each track for each step."""
    return (uniform(random, 0, 1, (steps, len(rows))) * rows).astype(np.int64)


def gather(table: Reals, tracks: Indices, picks: Indices, *, bias: bool = False) -> Reals:
    """Picked rows of table[track, row, column] as [step, column, track], after a 1 if `bias`."""
    rows = np.ones((len(picks), table.shape[2] + bias, len(tracks)))
    rows[:, bias:] = table[tracks, picks].transpose(0, 2, 1)
    return rows


def sigmoid(z: Reals) -> Reals:
    """Far below 0 the exponential overflows on the way to the right answer."""
    denominator: Reals = np.exp(-z) + 1
    return 1 / denominator


def mean_errors(residuals: Reals, rows: Indices) -> Reals:
    """Each track's mean over its rows of Σ_s (d_s − h_s)², from residuals[track, row, s]."""
    real = np.arange(residuals.shape[1]) < rows[:, None]
    return np.asarray(np.square(residuals).sum(2).sum(1, where=real) / rows)


def factors_of_one(random: Randomness, servers: int, shape: tuple[int, ...]) -> Reals:
    low, high = _FACTOR_RANGE
    factors = np.empty((servers, *shape))
    offsets = uniform(random, low - high, high - low, (servers - 1, *shape))
    np.add(offsets, np.copysign(low, offsets), out=factors[:-1])
    factors[-1] = 1 / factors[:-1].prod(0)
    return factors


def terms_of_zero(random: Randomness, servers: int, shape: tuple[int, ...]) -> Reals:
    terms = np.empty((servers, *shape))
    terms[:-1] = uniform(random, -1, 1, (servers - 1, *shape))
    terms[-1] = -terms[:-1].sum(0)
    return terms


def split_product(values: Reals, servers: int, random: Randomness) -> Reals:
    shares = factors_of_one(random, servers, values.shape)
    shares[-1] *= values
    return shares


def split_sum(values: Reals, servers: int, random: Randomness) -> Reals:
    shares = terms_of_zero(random, servers, values.shape)
    shares[-1] += values
    return shares


def chunks(shape: Architecture, tracks: int, rows: int) -> Iterator[slice]:
    """The rows that go through the network together, when all of them have to."""
    size = max(1, _CHUNK_NUMBERS // (shape.weights * tracks))
    for start in range(0, rows, size):
        yield slice(start, min(start + size, rows))
