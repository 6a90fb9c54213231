"""Back-propagation on additive shares. The dealer and every server run this same code.

The roles are those of Miyajima, Shigei, Miyajima and Shiratori; the arithmetic is not, as theirs
shows the data to server 0. Unlike theirs, the outputs are a softmax with the cross-entropy, and
steps take batches, with momentum and a falling rate. `reference.py` does the same in the clear.
"""

import operator
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from gcmpc import sharing
from gcmpc.bp.additive import recipe
from gcmpc.bp.additive.network import answer, count_diverged, times
from gcmpc.bp.additive.settings import Schedule, Settings, Sizes, TrainingStep
from gcmpc.bp.architecture import MAX_INPUT, cut
from gcmpc.circuit import Fixed
from gcmpc.errors import Failure, InputError
from gcmpc.mpc.link import slices
from gcmpc.mpc.ring import Values
from gcmpc.progress import Progress, no_progress
from gcmpc.sharing import Party, Shared, coarse
from gcmpc.sharing.array import each, holding
from gcmpc.sharing.ring import representable

#: The few bits that values keep where there is no dealer, since there a product costs by the bit.
INPUT = Fixed(11, 7)
_MISS, _UNIT, _BLAME = Fixed(11, 9), Fixed(13, 6), Fixed(14, 10)

_ROWS_AT_ONCE = 1024
_STEPS_BETWEEN_CHECKS = 32


@dataclass(frozen=True)
class Trained:
    """The result of `train`: the weights, the steps taken, and whether θ stopped it."""

    weights: recipe.Layers | None  # None at the dealer
    steps: int
    converged: bool  # whether θ stopped it
    accuracy: float | None = None  # on the held-out rows; None at the dealer


@dataclass(frozen=True)
class State:
    """A server's shares of all that a training carries from step to step, as flat arrays.

    The dealer holds none, and resumes from `State(step)`.
    """

    step: int
    weights: Values | None = None
    velocity: Values | None = None
    error: Values | None = None  # one element: the squared error so far in this epoch


#: Called on each server, not on the dealer, with its shares of inputs, targets and state, and
#: whether they have just been refreshed.
OnPause: TypeAlias = Callable[[Values, Values, State, bool], None]


class _Checksum:
    """With no dealer a gradient is summed in 32 bits, and is off by 2^16 where it wraps.

    So u · (xᵀ blame) · v, for public u and v, is compared with the exact (x u) · (blame v).
    """

    def __init__(self, party: Party) -> None:
        self._party = party
        self._parts: list[tuple[Shared, Shared, Shared]] = []

    def product(self, x: Shared, blame: Shared) -> Shared:
        result = x.T @ blame
        if self._party.dealer is None:
            u = np.resize([1, 2, 3], x.shape[1])
            v = np.resize([1, -2, 3, -1, 2, -3], blame.shape[1])
            self._parts.append((x @ u, blame @ v, (u @ result @ v).reshape(1)))
        return result

    def check(self) -> None:
        """Both servers learn one bit: whether a product since the last check has wrapped."""
        if self._parts:
            x, blame, totals = map(sharing.concatenate, zip(*self._parts, strict=True))
            self._parts = []
            if self._party.reveal(sharing.outside(totals.sum() - x @ blame, 2**14)):
                raise InputError(
                    "the model's training diverged: a batch's gradient has wrapped around",
                    "Train again with a smaller ⟦batch⟧ or a lower ⟦rate⟧.",
                    kind=Failure.DIVERGED,
                )


class _Learner:
    """The weights and their velocity, each as one flat array so that a step updates it at once."""

    def __init__(
        self, party: Party, mean: Shared, sizes: Sizes, settings: Settings, state: State | None
    ) -> None:
        self.party, self.mean, self.settings = party, mean, settings
        self.checksum = _Checksum(party)
        self._widths = widths = settings.widths(sizes)
        self._rates = recipe.rates(widths, settings.activation)
        self._decays = recipe.decays(widths, settings.activation)
        flat = self._rates.shape
        if state:
            plain = party.from_share(state.weights, flat)
            self.weights = sharing.concatenate(self._shifted(plain, 1), axis=None).rounded()
            self.velocity = party.from_share(state.velocity, flat)
            self.error = party.from_share(state.error, (1,))
        else:
            self.weights = recipe.start(party.uniform(flat), widths, settings.activation)
            self.velocity = party.constant(np.zeros(flat))
            self.error = party.constant([0])

    def _shifted(self, weights: Shared, sign: int) -> list[Shared]:
        """The layers of the centred network from the plain one's weights, or with -1 back."""
        layers = cut(weights.rounded(), self._widths)
        centre = recipe.CENTRE[self.settings.activation]
        offsets = [self.mean @ layers[0][:-1], *(centre * w[:-1].sum(0) for w in layers[1:])]
        pairs = zip(layers, offsets, strict=True)
        return [sharing.concatenate([w[:-1], w[-1:] + sign * offset]) for w, offset in pairs]

    def plain(self) -> Shared:
        return sharing.concatenate(self._shifted(self.weights, -1), axis=None).rounded()

    def _activate(self, z: Shared) -> tuple[Shared, Callable[[Shared], Shared]]:
        """The units' values, and what multiplies by their slopes."""
        if self.settings.activation == "relu":
            on = coarse.step(z)
            return coarse.narrow(on * z, _UNIT, coarse.LIMIT), on.__mul__
        y = coarse.centred_sigmoid(z)
        return y, partial(coarse.times_slope, y)

    def learn(
        self, columns: Sequence[Shared], is_centred: bool, d: Shared, step: TrainingStep
    ) -> None:
        first, *later = cut(self.weights.prepared(*columns, self.mean), self._widths)
        z, units = times(columns, first) + first[-1], []
        z = z if is_centred else z - self.mean @ first[:-1]
        for w in later:
            units.append(self._activate(z))
            z = units[-1][0] @ w[:-1] + w[-1]
        blame = coarse.narrow(d - coarse.softmax(z), _MISS)
        if self.settings.stop_below:
            self.error += (blame * blame).sum()
        gradient: list[Shared] = []
        for (y, times_slope), w in zip(reversed(units), reversed(later), strict=True):
            blame = coarse.narrow(blame, _BLAME, coarse.LIMIT)
            gradient[:0] = self.checksum.product(y, blame), blame.sum(0)
            blame = times_slope(blame @ w[:-1].T)
        raw = sharing.concatenate([self.checksum.product(x, blame) for x in columns])
        total = blame.sum(0)[None]
        gradient[:0] = raw if is_centred else raw - self.checksum.product(self.mean, total), total
        carried = self.velocity * representable(self.settings.momentum * len(d))
        self.velocity = (carried + sharing.concatenate(gradient, axis=None)) / len(d)
        moved = self.velocity * representable(step.rate * self._rates)
        decayed = representable(1 - step.decay * self._decays)
        self.weights = (self.weights * decayed + moved).rounded()

    def converged(self, rows: int, theta: float) -> bool:
        """Tell every party one bit: the epoch's error is below θ, and no weight has diverged."""
        faults = count_diverged(self.plain()) + (self.error / rows >= theta)
        self.error = self.party.constant([0])
        return bool(self.party.reveal(faults < 1, to=self.party.names))

    def state(self, step: int) -> State:
        return State(step, self.plain().to_share(), self.velocity.to_share(), self.error.to_share())


def train(
    party: Party,
    inputs: Values | None,
    targets: Values | None,
    sizes: Sizes,
    settings: Settings,
    resume: State | None = None,
    on_pause: OnPause | None = None,
    progress: Progress = no_progress,
    pause_every: int = 0,
) -> Trained:
    """Train on this server's shares of the scaled inputs and of the one-hot targets.

    The dealer passes None for both. The parties must have agreed on `sizes`, `settings`,
    `pause_every` and the step of `resume`. Training pauses at each refresh, and besides every
    `pause_every` steps. If it diverges, every party raises `InputError`.
    """
    Schedule(sizes, settings)  # refuses bad sizes
    x = party.from_share(inputs, (sizes.rows, sizes.features))
    d = party.from_share(targets, (sizes.rows, sizes.classes))

    def pause(learner: _Learner, step: TrainingStep) -> None:
        if step.refreshes or (pause_every and step.number % pause_every == 0):
            with party.meter.phase("saving"):
                state = learner.state(step.number)
                if on_pause and not party.is_dealer:
                    on_pause(x.share, d.share, state, step.refreshes)

    return train_on(party, [x], d, settings, progress, resume, pause)


def train_on(
    party: Party,
    table: Sequence[Shared],
    d: Shared,
    settings: Settings,
    progress: Progress,
    resume: State | None = None,
    after_step: Callable[[_Learner, TrainingStep], None] = lambda learner, step: None,
    scored_for: Collection[str] | None = None,
) -> Trained:
    """`train`, for inputs that are shared already, in blocks of columns.

    The held-out accuracy goes to the parties in `scored_for`, by default the servers.
    """
    sizes = Sizes(len(d), sum(block.shape[1] for block in table), d.shape[1])
    schedule = Schedule(sizes, settings)
    with party.meter.phase("start"):
        totals = [block.sum(0) - block[schedule.held_out].sum(0) for block in table]
        mean = sharing.concatenate(totals)[None] / len(schedule.rows)
        mean = coarse.narrow(mean, INPUT, MAX_INPUT)
        # Shares that need digits anyway are centred once. Other inputs are centred in each step.
        is_centred = party.dealer is None and not table[0].digits
        blocks = [sharing.concatenate(table, axis=1) - mean] if is_centred else table
        columns = [coarse.narrow(block, INPUT, 2 * MAX_INPUT) for block in blocks]
        learner = _Learner(party, mean, sizes, settings, resume)
    kept = {id(array): array for array in (*table, *columns, d, mean)}.values()
    done, converged = resume.step if resume else 0, False
    for step in schedule.after(done):
        with party.meter.phase("steps"):
            learner.learn([block[step.rows] for block in columns], is_centred, d[step.rows], step)
            if step.refreshes or step.number % _STEPS_BETWEEN_CHECKS == 0:
                learner.checksum.check()
        done = step.number
        progress("Training", done / schedule.steps)
        if step.ends_epoch and settings.stop_below:
            with party.meter.phase("stopping"):
                if converged := learner.converged(len(schedule.rows), settings.stop_below):
                    break
        if step.refreshes:
            with party.meter.phase("refresh"):
                party.refresh(*kept, learner.weights, learner.velocity, learner.error)
        after_step(learner, step)
    with party.meter.phase("steps"):
        learner.checksum.check()
        weights, accuracy = learner.plain(), None
        if party.reveal(count_diverged(weights) > 0, to=party.names):
            raise recipe.diverged(InputError)
    if settings.holdout:
        with party.meter.phase("holdout"):
            held = [block[schedule.held_out] for block in (*table, d)]
            layers = cut(weights, settings.widths(sizes))
            right = party.reveal(_count_right(held[:-1], held[-1], layers, settings), scored_for)
            accuracy = None if right is None else float(right) / len(schedule.held_out)
    shares = recipe.as_weights(cut(weights.to_share(), settings.widths(sizes)))
    return Trained(None if party.is_dealer else shares, done, converged, accuracy)


def _count_right(
    columns: Sequence[Shared], d: Shared, layers: Sequence[Shared], settings: Settings
) -> Shared:
    counts = []
    for part in slices(len(d), _ROWS_AT_ONCE):
        *x, wanted = (block[part] for block in (*columns, d))
        gaps = answer(x, layers, settings.activation, None)[:, 0] - wanted @ np.arange(d.shape[1])
        counts.append(each(operator.eq, gaps, holding(d.shape[1], 0), 0))
    return sharing.concatenate(counts).sum()
