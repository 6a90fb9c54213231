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
from gcmpc.bp.additive.recipe import Schedule, Settings, Sizes, TrainingStep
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


class NetworkLearner:
    """One party's side of a training, on inputs that are shared already, in blocks of columns.

    The weights and their velocity are each one flat array, so that a step updates it at once.
    """

    def __init__(
        self, party: Party, table: Sequence[Shared], d: Shared, settings: Settings
    ) -> None:
        self._party, self._table, self._d, self._settings = party, table, d, settings
        sizes = Sizes(len(d), sum(block.shape[1] for block in table), d.shape[1])
        self._schedule, self._widths = Schedule(sizes, settings), settings.widths(sizes)
        self._rates = recipe.rates(self._widths, settings.activation)
        self._decays = recipe.decays(self._widths, settings.activation)
        self._checksums: list[tuple[Shared, Shared, Shared]] = []

    def train(
        self,
        progress: Progress,
        resume: State | None = None,
        after_step: Callable[[TrainingStep], None] = lambda step: None,
        scored_for: Collection[str] | None = None,
    ) -> Trained:
        """The held-out accuracy goes to the parties in `scored_for`, by default the servers."""
        party, schedule, phase = self._party, self._schedule, self._party.meter.phase
        with phase("start"):
            self._start(resume)
        kept = {id(x): x for x in (*self._table, *self._columns, self._d, self._mean)}.values()
        done, converged = resume.step if resume else 0, False
        for step in schedule.after(done):
            with phase("steps"):
                self._learn(step)
                if step.refreshes or step.number % _STEPS_BETWEEN_CHECKS == 0:
                    self._check_gradients()
            done = step.number
            progress("Training", done / schedule.steps)
            if step.ends_epoch and self._settings.stop_below:
                with phase("stopping"):
                    if converged := self._converged(self._settings.stop_below):
                        break
            if step.refreshes:
                with phase("refresh"):
                    party.refresh(*kept, self._weights, self._velocity, self._error)
            after_step(step)
        with phase("steps"):
            self._check_gradients()
            weights, accuracy = self._shifted(self._weights, -1), None
            if party.reveal(count_diverged(weights) > 0, to=party.names):
                raise recipe.diverged(InputError)
        if self._settings.holdout:
            with phase("holdout"):
                right = party.reveal(self._count_right(cut(weights, self._widths)), scored_for)
                accuracy = None if right is None else float(right) / len(schedule.held_out)
        shares = recipe.as_weights(cut(weights.to_share(), self._widths))
        return Trained(None if party.is_dealer else shares, done, converged, accuracy)

    def _start(self, state: State | None) -> None:
        party, table, flat = self._party, self._table, self._rates.shape
        totals = [block.sum(0) - block[self._schedule.held_out].sum(0) for block in table]
        mean = sharing.concatenate(totals)[None] / len(self._schedule.rows)
        self._mean = coarse.narrow(mean, INPUT, MAX_INPUT)
        # Shares that need digits anyway are centred once. Other inputs are centred in each step.
        self._is_centred = party.dealer is None and not table[0].digits
        blocks = [sharing.concatenate(table, axis=1) - self._mean] if self._is_centred else table
        self._columns = [coarse.narrow(block, INPUT, 2 * MAX_INPUT) for block in blocks]
        if state:
            self._weights = self._shifted(party.from_share(state.weights, flat), 1)
            self._velocity = party.from_share(state.velocity, flat)
            self._error = party.from_share(state.error, (1,))
        else:
            uniform = party.uniform(flat)
            self._weights = recipe.start(uniform, self._widths, self._settings.activation)
            self._velocity, self._error = party.constant(np.zeros(flat)), party.constant([0])

    def _shifted(self, weights: Shared, sign: int) -> Shared:
        """The centred network's weights from the plain one's, or with -1 back."""
        layers = cut(weights.rounded(), self._widths)
        centre = recipe.CENTRE[self._settings.activation]
        offsets = [self._mean @ layers[0][:-1], *(centre * w[:-1].sum(0) for w in layers[1:])]
        pairs = zip(layers, offsets, strict=True)
        parts = [part for w, offset in pairs for part in (w[:-1], w[-1:] + sign * offset)]
        return sharing.concatenate(parts, axis=None).rounded()

    def _activate(self, z: Shared) -> tuple[Shared, Callable[[Shared], Shared]]:
        """The units' values, and what multiplies by their slopes."""
        if self._settings.activation == "relu":
            on = coarse.step(z)
            return coarse.narrow(on * z, _UNIT, coarse.LIMIT), on.__mul__
        y = coarse.centred_sigmoid(z)
        return y, partial(coarse.times_slope, y)

    def _learn(self, step: TrainingStep) -> None:
        columns, d = [block[step.rows] for block in self._columns], self._d[step.rows]
        first, *later = cut(self._weights.prepared(*columns, self._mean), self._widths)
        z, units = times(columns, first) + first[-1], []
        z = z if self._is_centred else z - self._mean @ first[:-1]
        for w in later:
            units.append(self._activate(z))
            z = units[-1][0] @ w[:-1] + w[-1]
        blame = coarse.narrow(d - coarse.softmax(z), _MISS)
        if self._settings.stop_below:
            self._error += (blame * blame).sum()
        gradient: list[Shared] = []
        for (y, times_slope), w in zip(reversed(units), reversed(later), strict=True):
            blame = coarse.narrow(blame, _BLAME, coarse.LIMIT)
            gradient[:0] = self._gradient(y, blame), blame.sum(0)
            blame = times_slope(blame @ w[:-1].T)
        raw = sharing.concatenate([self._gradient(x, blame) for x in columns])
        total = blame.sum(0)[None]
        raw = raw if self._is_centred else raw - self._gradient(self._mean, total)
        gradient[:0] = raw, total
        carried = self._velocity * representable(self._settings.momentum * len(d))
        self._velocity = (carried + sharing.concatenate(gradient, axis=None)) / len(d)
        moved = self._velocity * representable(step.rate * self._rates)
        decayed = representable(1 - step.decay * self._decays)
        self._weights = (self._weights * decayed + moved).rounded()

    def _gradient(self, x: Shared, blame: Shared) -> Shared:
        """With no dealer it is summed in 32 bits, and is off by 2^16 where it wraps.

        So u · (xᵀ blame) · v, for public u and v, is compared with the exact (x u) · (blame v).
        """
        result = x.T @ blame
        if self._party.dealer is None:
            u = np.resize([1, 2, 3], x.shape[1])
            v = np.resize([1, -2, 3, -1, 2, -3], blame.shape[1])
            self._checksums.append((x @ u, blame @ v, (u @ result @ v).reshape(1)))
        return result

    def _check_gradients(self) -> None:
        """Both servers learn one bit: whether a gradient since the last check has wrapped."""
        if self._checksums:
            x, blame, totals = map(sharing.concatenate, zip(*self._checksums, strict=True))
            self._checksums = []
            if self._party.reveal(sharing.outside(totals.sum() - x @ blame, 2**14)):
                problem = "the model's training diverged: a batch's gradient has wrapped around"
                hint = "Train again with a smaller ⟦batch⟧ or a lower ⟦rate⟧."
                raise InputError(problem, hint, kind=Failure.DIVERGED)

    def _converged(self, theta: float) -> bool:
        """Tell every party one bit: the epoch's error is below θ, and no weight has diverged."""
        faults = count_diverged(self._shifted(self._weights, -1))
        faults += self._error / len(self._schedule.rows) >= theta
        self._error = self._party.constant([0])
        return bool(self._party.reveal(faults < 1, to=self._party.names))

    def _count_right(self, layers: Sequence[Shared]) -> Shared:
        held, classes, counts = self._schedule.held_out, self._widths[-1], []
        for part in slices(len(held), _ROWS_AT_ONCE):
            *x, wanted = (block[held[part]] for block in (*self._table, self._d))
            found = answer(x, layers, self._settings.activation, None)[:, 0]
            gaps = found - wanted @ np.arange(classes)
            counts.append(each(operator.eq, gaps, holding(classes, 0), 0))
        return sharing.concatenate(counts).sum()

    def state(self, step: int) -> State:
        weights = self._shifted(self._weights, -1).to_share()
        return State(step, weights, self._velocity.to_share(), self._error.to_share())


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
    x = party.from_share(inputs, (sizes.rows, sizes.features))
    d = party.from_share(targets, (sizes.rows, sizes.classes))
    learner = NetworkLearner(party, [x], d, settings)

    def pause(step: TrainingStep) -> None:
        if step.refreshes or (pause_every and step.number % pause_every == 0):
            with party.meter.phase("saving"):
                state = learner.state(step.number)
                if on_pause and not party.is_dealer:
                    on_pause(x.share, d.share, state, step.refreshes)

    return learner.train(progress, resume, pause)
