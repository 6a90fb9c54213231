"""The methods of Miyajima, Shigei, Miyajima and Shiratori, "Proposal of BP learning with IoT
using Secure Multiparty Computation". THE SCHEME IS NOT PRIVATE: see `LEAK`.

Inputs and weights are products of Q real shares, and targets are sums. Many independent trainings,
such as the folds of a trial, run side by side as tracks, so that one NumPy call or one message
serves them all. Tables are [share, track, row, column], and weights are [share, k, track].

Departures from the printed text, without which its results do not come out:

- Equation 4 gets the factor h_s. Equations 20 and 21, and the split of h, are sums.
- T counts epochs, and the error is checked once an epoch, without the factor 1/2 of equation 3.
- A refresh moves from one bounded set of factors to another, since independent factors would
  make the shares drift until they overflow.

Departures that change no result: server 0 deals the first weights, names the rows of many updates
in one message, and multiplies p1 and p2 by α before it sends them.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import Indices, Reals, Widths, count_weights
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.link import slices
from gcmpc.mpc.ring import Bits
from gcmpc.net.channel import Channel
from gcmpc.progress import Progress, no_progress

LEAK = (
    "The scheme paper is not private. Server 0 can recover every row, label, weight and answer, "
    "and any other server can read the labels, and the inputs up to a scale. "
    "Use it on public data only; the scheme additive keeps these secret."
)
#: A track's status.
UNFINISHED, CONVERGED, DIVERGED = range(3)
_Shares = TypeVar("_Shares", Reals, list[NDArray[Any]])
_HISTORY_GROWTH = 1.05
_MAX_STRETCH = 256  # updates whose rows and randomness are drawn together
_FACTOR_RANGE = (0.8, 1.25)
_CHUNK_NUMBERS = 1 << 16  # a message of this many products stays in the cache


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

    def refreshes_at(self, step: int) -> bool:
        return self.refresh_every > 0 and step % self.refresh_every == 0


class PlainMethod:
    """Method A, in which the one share is the value itself, and the course that all methods follow.

    Its attributes say how far each track has come.
    """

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
        periods = [period for period in (plan.epoch, plan.refresh_every) if period]
        while step < plan.max_epochs * plan.epoch:
            # No refresh and no check of the error interrupts a stretch of updates.
            stretch = min(_MAX_STRETCH, *(period - step % period for period in periods))
            step += stretch
            rows, current = plan.rows[tracks], weights.take(tracks, -1)
            draws = uniform(self._random, 0, 1, (stretch, len(tracks)))
            picks = self._announce((draws * rows).astype(np.int64))
            if ((picks < 0) | (picks >= rows)).any():
                raise ProtocolError("server 0 picked a row that does not exist")
            x, d = (table[:, tracks, picks].transpose(1, 0, 3, 2) for table in (inputs, targets))
            self._update(current, np.insert(x, 0, 1, axis=2), d.copy())
            weights[..., tracks] = current
            if plan.refreshes_at(step):
                self._refresh(inputs, targets)
            if step % plan.epoch == 0:
                residuals = self._residuals(current, inputs[:, tracks], targets[:, tracks])
                tracks = self._judge(tracks, residuals, step)
            left = (1 - step / (plan.max_epochs * plan.epoch)) * len(tracks) / len(plan.rows)
            error = f", error {self.errors.mean():.4f}" if self.history else ""
            progress(f"Training, epoch {step // plan.epoch:,}{error}", 1 - left)
            if not len(tracks):
                break
            on_pause(step)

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
    return np.asarray(1 / (np.exp(-z) + 1))


class SharedMethod(PlainMethod):
    """Methods B and C. Server 0, the `coordinator`, combines what the Q `holders` send it.

    All of them run this same code on the shares that they hold: none at server 0, and one at each
    of the others. A benchmark can play them all in one process, with Q shares and no channels.
    """

    def __init__(
        self,
        plan: TrackPlan,
        random: Randomness,
        channels: Mapping[str, Channel],
        holders: Sequence[str],
        coordinator: str | None,
    ) -> None:
        super().__init__(plan, random)
        self._up = channels.get(coordinator or "")
        self._down = [] if self._up else [channels[name] for name in holders if name in channels]
        #: How many shares of a value this party deals, or has room for.
        self._count = 1 if self._up else len(holders)
        #: Where the refreshes have moved the shares: [server, factor or term, track].
        self._offsets = np.tile([[1.0], [0.0]], (self._count, 1, len(plan.rows)))

    def start(self) -> Reals:
        return self._deal(split_product(super().start()[0], self._count, self._random))

    @np.errstate(all="ignore")
    def outputs(self, weights: Reals, inputs: Reals) -> Reals:
        """Only server 0 learns them."""
        w, v = (layer[..., None] for layer in layers(self._plan.widths, weights))
        _, tracks, rows, _ = inputs.shape
        h = np.zeros((v.shape[1], tracks, rows))
        for chunk in slices(rows, _CHUNK_NUMBERS // (weights.shape[1] * tracks)):
            x = np.insert(inputs[:, :, chunk].transpose(0, 3, 1, 2), 0, 1, axis=1)
            y = np.ones((v.shape[2], *x.shape[2:]))
            if (wx := self._collect(w * x[:, None])) is not None:
                y[1:] = sigmoid(wx.prod(0).sum(1))
            y_shares = self._deal(split_product(y, self._count, self._random))
            if (vy := self._collect(v * y_shares[:, None])) is not None:
                h[:, :, chunk] = sigmoid(vy.prod(0).sum(1))
        return h.transpose(1, 2, 0)

    def _update(self, weights: Reals, inputs: Reals, targets: Reals) -> None:
        """Steps 3 to 9 of the paper's table 2, once for each row."""
        plan, add, multiply = self._plan, np.add.reduce, np.multiply.reduce
        p = np.empty(weights.shape[1:])
        (w, v), (p1, p2) = layers(plan.widths, weights), layers(plan.widths, p)
        factors = split_product(np.ones((len(inputs), *v.shape[2:])), self._count, self._random)
        terms = split_sum(np.zeros((len(inputs), *targets.shape[2:])), self._count, self._random)
        steps = inputs[:, :, None], targets, factors.swapaxes(0, 1), terms.swapaxes(0, 1)
        for x, d, y_shares, h_shares in zip(*steps, strict=True):
            if (wx := self._collect(w * x)) is not None:
                y = sigmoid(add(multiply(wx, out=p1), 1))
                y_shares[-1, 1:] *= y
            if (vy := self._collect(v * self._deal(y_shares)[:, None])) is not None:
                h = sigmoid(add(multiply(vy, out=p2), 1))
                h_shares[-1] += h
            if (residuals := self._collect(d - self._deal(h_shares))) is not None:
                p2 *= (plan.rate * add(residuals) * (h - h * h))[:, None]
                p1 *= (add(p2[:, 1:]) * (1 - y))[:, None]
            weights += self._announce(p) / weights

    def _residuals(self, weights: Reals, inputs: Reals, targets: Reals) -> Reals | None:
        h = self._deal(split_sum(self.outputs(weights, inputs), self._count, self._random))
        shares = self._collect(targets - h)
        return None if shares is None else shares.sum(0)

    def _refresh(self, inputs: Reals, targets: Reals) -> None:
        """Move the shares from one offset to another."""
        old, ones = self._offsets, np.ones(len(self._plan.rows))
        factors = split_product(ones, self._count, self._random)
        terms = split_sum(0 * ones, self._count, self._random)
        self._offsets = new = np.where(self._plan.refreshed, np.stack([factors, terms], 1), old)
        moves = self._deal(np.stack([new[:, 0] / old[:, 0], new[:, 1] - old[:, 1]], 1))
        if not (np.isfinite(moves).all() and moves[:, 0].all()):
            raise ProtocolError("server 0 sent a refresh that would destroy the shares")
        inputs *= moves[:, 0, :, None, None]
        targets += moves[:, 1, :, None, None]

    def _deal(self, shares: _Shares) -> _Shares:
        """Server 0 hands out its shares. Each party gets those that it then holds."""
        if self._up:
            self._up.receive_into(shares[0])
        for index, channel in enumerate(self._down):
            channel.send_array(shares[index])
        return shares[len(self._down) :]

    def _announce(self, values: NDArray[Any]) -> NDArray[Any]:
        self._deal([values] * self._count)
        return values

    def _collect(self, own: Reals) -> Reals | None:
        """Every server's share, for server 0."""
        if self._up:
            self._up.send_array(own)
            return None
        shares = np.empty((self._count, *own.shape[1:])) if self._down else own
        for index, channel in enumerate(self._down):
            channel.receive_into(shares[index])
        return shares


def held(share: Reals | None, *shape: int) -> Reals:
    """A server's share, or server 0's None, with the axis of the shares."""
    return np.empty((0, *shape)) if share is None else share.reshape(1, *shape)


def split_product(values: Reals, servers: int, random: Randomness) -> Reals:
    low, high = _FACTOR_RANGE
    offsets = uniform(random, low - high, high - low, (servers - 1, *values.shape))
    factors = offsets + np.copysign(low, offsets)
    return np.concatenate([factors, [1 / factors.prod(0) * values]])


def split_sum(values: Reals, servers: int, random: Randomness) -> Reals:
    terms = uniform(random, -1, 1, (servers - 1, *values.shape))
    return np.concatenate([terms, [values - terms.sum(0)]])
