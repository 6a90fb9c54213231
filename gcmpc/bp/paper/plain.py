"""Method A, which is back-propagation in the clear, and the course that all the methods follow.

Many independent trainings, such as the folds of a trial, run side by side as tracks, so that one
NumPy call or one message serves them all. Tables are [share, track, row, column], and weights are
[share, k, track]. In the clear, the one share is the value itself.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import Indices, Reals, Widths, count_weights
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.ring import Bits
from gcmpc.progress import Progress, no_progress

#: A track's status.
UNFINISHED, CONVERGED, DIVERGED = range(3)
_HISTORY_GROWTH = 1.05
_MAX_STRETCH = 256  # updates whose rows and randomness are drawn together


@dataclass(frozen=True)
class TrackPlan:
    """All that is public about a training."""

    widths: Widths
    rows: Indices  # of each track; a shorter track's arrays are padded
    rate: float
    max_epochs: int
    stop_below: float  # no error is below 0
    refresh_every: int = 0
    refreshed: Bits | bool = True  # the other tracks follow method B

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


class PlainMethod:
    """One party's training. Its attributes say how far each track has come."""

    def __init__(self, plan: TrackPlan, random: Randomness) -> None:
        self._plan, self._random = plan, random
        self.status = np.full(len(plan.rows), UNFINISHED, np.uint8)
        self.updates, self.errors = np.zeros_like(plan.rows), np.zeros(len(plan.rows))
        #: The update count and all errors at ever rarer checks. A stopped track keeps its last.
        self.history: list[tuple[int, Reals]] = []

    def start(self) -> Reals:
        """The first weights."""
        shape = 1, count_weights(self._plan.widths), len(self.status)
        return uniform(self._random, -0.5, 0.5, shape)

    @np.errstate(all="ignore")  # a track that overflows is reported as diverged
    def train(
        self,
        weights: Reals,
        inputs: Reals,
        targets: Reals,
        progress: Progress = no_progress,
        step: int = 0,
        on_pause: Callable[[int], None] = lambda step: None,
    ) -> None:
        """Train from `step` on, changing the three arrays in place. `on_pause` gets the number of
        updates at each point from which an unfinished training could go on.
        """
        plan, tracks = self._plan, np.arange(len(self.status))
        self.updates[:] = step
        for start, end in plan.stretches(step):
            rows, current = plan.rows[tracks], weights.take(tracks, -1)
            draws = uniform(self._random, 0, 1, (end - start, len(tracks)))
            picks = self._announce((draws * rows).astype(np.int64))
            if ((picks < 0) | (picks >= rows)).any():
                raise ProtocolError("server 0 picked a row that does not exist")
            x, d = (table[:, tracks, picks].transpose(1, 0, 3, 2) for table in (inputs, targets))
            self._update(current, np.insert(x, 0, 1, axis=2), d.copy())
            weights[..., tracks] = current
            if plan.refreshes_at(end):
                self._refresh(inputs, targets)
            if end % plan.epoch == 0:
                residuals = self._residuals(current, inputs[:, tracks], targets[:, tracks])
                tracks = self._judge(tracks, residuals, end)
            left = (1 - end / (plan.max_epochs * plan.epoch)) * len(tracks) / len(plan.rows)
            error = f", error {self.errors.mean():.4f}" if self.history else ""
            progress(f"Training, epoch {end // plan.epoch:,}{error}", 1 - left)
            if not len(tracks):
                break
            on_pause(end)

    def _judge(self, tracks: Indices, residuals: Reals | None, step: int) -> Indices:
        """The tracks that go on. An error is the mean over a track's rows of Σ_s (d_s − h_s)²."""
        if residuals is not None:
            rows = self._plan.rows[tracks]
            real = np.arange(residuals.shape[1]) < rows[:, None]
            self.errors[tracks] = np.square(residuals).sum(2).sum(1, where=real) / rows
            if not self.history or step >= _HISTORY_GROWTH * self.history[-1][0]:
                self.history.append((step, self.errors.copy()))
        cases = [~np.isfinite(self.errors[tracks]), self.errors[tracks] < self._plan.stop_below]
        status = self._announce(np.select(cases, [DIVERGED, CONVERGED]).astype(np.uint8))
        if status.max() > DIVERGED:
            raise ProtocolError("server 0 gave a verdict that does not exist")
        self.status[tracks], self.updates[tracks] = status, step
        return tracks.compress(status == UNFINISHED)

    @np.errstate(all="ignore")
    def outputs(self, weights: Reals, inputs: Reals) -> Reals:
        """h[track, row, s]."""
        for layer in layers(self._plan.widths, weights[0]):
            by_track = np.ascontiguousarray(layer.T)
            inputs = sigmoid(inputs @ by_track[:, 1:] + by_track[:, :1])
        return np.asarray(inputs[0])

    def _update(self, weights: Reals, inputs: Reals, targets: Reals) -> None:
        """Equations 4 and 5, once for each of the rows [step, share, column, track]."""
        w, v = layers(self._plan.widths, weights[0])
        y = np.ones(v.shape[1:])
        for x, d in zip(inputs[:, 0], targets[:, 0], strict=True):
            y[1:] = hidden = sigmoid(np.add.reduce(w * x, 1))
            h = sigmoid(np.add.reduce(v * y, 1))
            delta = (self._plan.rate * (d - h) * (h - h * h))[:, None]
            back = np.add.reduce(delta * v[:, 1:]) * (hidden - hidden * hidden)
            v += delta * y
            w += back[:, None] * x

    def _residuals(self, weights: Reals, inputs: Reals, targets: Reals) -> Reals | None:
        """d − h, for the party that judges."""
        return np.asarray(targets[0] - self.outputs(weights, inputs))

    def _announce(self, values: NDArray[Any]) -> NDArray[Any]:
        """Where there are several parties, all take server 0's values."""
        return values

    def _refresh(self, inputs: Reals, targets: Reals) -> None:
        """Values in the clear have no shares to change."""


def layers(widths: Widths, weights: Reals) -> tuple[Reals, Reals]:
    """Views w[..., i, j, track] and v[..., s, i, track] of the weights. Column 0 is the bias."""
    inputs, hidden, classes = widths
    *shares, _, tracks = weights.shape
    w, v = np.split(weights, [hidden * (inputs + 1)], axis=-2)
    w = w.reshape(*shares, hidden, inputs + 1, tracks)
    return w, v.reshape(*shares, classes, hidden + 1, tracks)


def uniform(random: Randomness, low: float, high: float, shape: tuple[int, ...]) -> Reals:
    """Reals strictly between the bounds, and never their midpoint: a weight of 0 stays 0."""
    return np.asarray(low + (random.array(shape, np.uint32) + 0.5) * ((high - low) / 2**32))


def sigmoid(z: Reals) -> Reals:
    """Far below 0 the exponential overflows on the way to the right answer."""
    denominator: Reals = np.exp(-z) + 1
    return 1 / denominator
