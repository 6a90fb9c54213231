"""A training's public sizes and settings, and the steps, first weights and rates that follow.

Training sees each layer's inputs less their mean, which lets it take much longer steps. Only the
biases differ from those of the plain network, which is the one that is stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil, sqrt
from typing import Any, NamedTuple, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import MAX_LAYERS, Activation, Flat, Reals, Widths
from gcmpc.errors import Failure, GcmpcError, InputError, past_limit, printable
from gcmpc.kernel.randomness import SEED_BYTES, PublicCoins

# With these two and `MAX_INPUT`, no unit's sum can leave the range of a shared number.
MAX_WEIGHT = 2**8  # a model with a weight of this size has diverged
MAX_UNITS = 2**14 - 1  # inputs, or hidden units

MAX_CLASSES = 2048  # the circuit that picks a row's class must fit in one message
MAX_BATCH = 4096
MAX_RATE = 1000

Hidden: TypeAlias = int | tuple[int, ...]
#: What is taken from a hidden unit's value in training.
CENTRE: dict[Activation, float] = {"sigmoid": 0.5, "relu": 0.0}


def as_layers(hidden: Hidden) -> tuple[int, ...]:
    return tuple(hidden) if isinstance(hidden, tuple | list) else (hidden,)


@dataclass(frozen=True)
class Sizes:
    """The public sizes of a table: its rows, the network's inputs, and the classes."""

    rows: int
    features: int
    classes: int


@dataclass(frozen=True)
class Settings:
    """How to train. None stands for a value that follows from the `Sizes`."""

    hidden: Hidden | None = 10  # the units of one layer, or of each
    rate: float = 4.0  # on the mean gradient; it falls linearly to zero
    momentum: float = 0.9
    batch: int | None = None  # None: to suit the number of rows
    max_epochs: int | None = None  # None: to suit the number of rows
    stop_below: float | None = None  # θ
    refresh_every: int | None = None  # steps; None: once an epoch; 0: never
    activation: Activation = "sigmoid"
    holdout: float | None = None  # the part of the rows that only tests the model

    def __post_init__(self) -> None:
        batch, epochs = self.batch, self.max_epochs
        theta, every = self.stop_below, self.refresh_every
        layers = (1,) if self.hidden is None else as_layers(self.hidden)
        for name, valid, allowed in [
            ("hidden", 1 <= len(layers) <= MAX_LAYERS, f"1 to {MAX_LAYERS} layers"),
            ("hidden", all(1 <= n <= MAX_UNITS for n in layers), f"from 1 to {MAX_UNITS:,}"),
            ("activation", self.activation in get_args(Activation), "sigmoid or relu"),
            ("holdout", self.holdout is None or 0 < self.holdout < 1, "above 0 and below 1"),
            ("rate", 0 < self.rate <= MAX_RATE, f"above 0 and at most {MAX_RATE:,}"),
            ("momentum", 0 <= self.momentum < 1, "at least 0 and below 1"),
            ("batch", batch is None or 1 <= batch <= MAX_BATCH, f"from 1 to {MAX_BATCH:,}"),
            ("max_epochs", epochs is None or epochs >= 1, "at least 1"),
            ("stop_below", theta is None or 0 < theta <= 2, "above 0 and at most 2"),
            ("refresh_every", every is None or every >= 0, "at least 0"),
        ]:
            if not valid:
                given = printable(getattr(self, name), 40)
                raise InputError(f"⟦{name}⟧ must be {allowed}, not {given}")

    def suited(self, sizes: Sizes) -> "Settings":
        """These settings, with the hidden units, the batch and the epochs filled in."""
        rows = max(1, sizes.rows - self.held_out(sizes.rows))
        batch = self.batch or min(max(32, rows // 25), 128)
        steps = min(max(400, rows * 2 // 3), 1000 + 60 * sizes.classes, 2000)
        return replace(
            self,
            hidden=self.hidden or max(32 if rows < 1000 else 64, min(5 * sizes.classes, 256)),
            batch=batch,
            max_epochs=self.max_epochs or ceil(steps / ceil(rows / batch)),
        )

    def held_out(self, rows: int) -> int:
        """How many of these rows only test the model."""
        return max(1, round(rows * self.holdout)) if self.holdout else 0

    def widths(self, sizes: Sizes) -> tuple[int, ...]:
        """The inputs, each hidden layer's units, and the classes."""
        return sizes.features, *as_layers(self.suited(sizes).hidden or ()), sizes.classes


@dataclass(frozen=True)
class TrainingStep:
    number: int  # from 1
    rows: NDArray[np.intp]
    rate: float
    decay: float  # a weight loses its own multiple of this part
    ends_epoch: bool
    refreshes: bool


class Schedule:
    """Which rows each step takes, and at what rate. It depends on no data."""

    def __init__(self, sizes: Sizes, settings: Settings) -> None:
        if min(sizes.rows, sizes.features, sizes.classes) < 1:
            raise InputError("training needs at least one row, one input and one class")
        if sizes.features > MAX_UNITS or sizes.classes > MAX_CLASSES:
            problem = f"a network has at most {MAX_UNITS:,} inputs and {MAX_CLASSES:,} classes"
            raise past_limit(problem, "Leave out text columns with very many values.")
        held = settings.held_out(sizes.rows)
        if held >= sizes.rows:
            raise InputError("⟦holdout⟧ leaves no row to train on", "Give a smaller part.")
        self._settings = settings = settings.suited(sizes)
        assert settings.batch
        assert settings.max_epochs
        order = _order(-1, sizes.rows) if held else np.arange(sizes.rows)
        #: The rows that only test the model, and those that train it.
        self.held_out, self.rows = order[:held], order[held:]
        self.steps_per_epoch = ceil(len(self.rows) / settings.batch)
        self.epochs = settings.max_epochs
        self.steps = self.epochs * self.steps_per_epoch
        #: About a kilobyte for each row, epoch and unit.
        self.rough_bytes = 1e3 * len(self.rows) * self.epochs * sum(settings.widths(sizes)[1:])

    def after(self, done: int) -> Iterator[TrainingStep]:
        """The steps that remain after the first `done`."""
        per_epoch, every = self.steps_per_epoch, self._settings.refresh_every
        every = per_epoch if every is None else every
        penalty = (1 + 150 / len(self.rows)) / (8 * len(self.rows))  # small tables overfit
        for epoch in range(done // per_epoch, self.epochs):
            order = self.rows[_order(epoch, len(self.rows))]
            for number, rows in enumerate(np.array_split(order, per_epoch), epoch * per_epoch + 1):
                if number > done:
                    rate = self._settings.rate * (1 - (number - 1) / self.steps)
                    refreshes = every > 0 and number % every == 0
                    decay, ends_epoch = min(rate * penalty, 0.01), number % per_epoch == 0
                    yield TrainingStep(number, rows, rate, decay, ends_epoch, refreshes)


def _order(epoch: int, rows: int) -> NDArray[np.intp]:
    """It is public. AES makes it the same under every version of NumPy."""
    return PublicCoins(epoch.to_bytes(SEED_BYTES, "little", signed=True)).permutation(rows)


class Weights(NamedTuple):
    """A network's weights, or one server's shares of them. Each last row holds the biases."""

    hidden: NDArray[Any]  # (features + 1, hidden units)
    output: NDArray[Any]  # (hidden units + 1, classes)


#: `Weights`, or for a deeper network a plain tuple with a matrix for each layer.
Layers: TypeAlias = tuple[NDArray[Any], ...]


def as_weights(layers: Sequence[NDArray[Any]]) -> Layers:
    return Weights(*layers) if len(layers) == 2 else tuple(layers)


def diverged(error: type[GcmpcError]) -> GcmpcError:
    return error(
        f"the model's training diverged: a weight has passed ±{MAX_WEIGHT}",
        "Train again with a lower ⟦rate⟧ or ⟦momentum⟧, and check the scaling of the inputs.",
        kind=Failure.DIVERGED,
    )


def check_weights(weights: Layers) -> None:
    """Refuse opened weights that come from a training that diverged."""
    if not all(np.all((layer >= -MAX_WEIGHT) & (layer < MAX_WEIGHT)) for layer in weights):
        raise diverged(InputError)


def start(uniform: Flat, widths: Widths, activation: Activation) -> Flat:
    """The first weights, from flat draws between -1 and 1, in the clear or shared."""
    inputs, units, *_ = widths
    first, inner, last, bend = {
        "sigmoid": ((6, 1), (8, 1), (6, 0), 2.75 if len(widths) == 3 else 1),
        "relu": ((3, 0.5), (2.5, 0), (2, 0), 0),
    }[activation]
    kinds = [first, *[inner] * (len(widths) - 3), last]
    pairs = [(gain / sqrt(n), bias) for (gain, bias), n in zip(kinds, widths[:-1], strict=True)]
    # A sigmoid is straight in its middle, so the first units start at one bend or the other.
    middles = np.zeros(uniform.shape)
    middles[inputs * units :][:units] = np.resize([bend, -bend], units)
    drawn: Flat = uniform * _flat(widths, pairs) + middles
    return drawn


def rates(widths: Widths, activation: Activation) -> Reals:
    """Each weight's part of the rate."""
    inputs, *hidden, _ = widths
    if activation == "sigmoid":
        later = [(24 / max(units, 24) / len(hidden) ** 2, 1 / 16) for units in hidden]
        return _flat(widths, [(1 / sqrt(inputs), 1 / 48), *later])
    later = [(1 / max(units, 24) / len(hidden), 1 / 64) for units in hidden]
    return _flat(widths, [(0.4 / sqrt(inputs) / len(hidden), 1 / 64), *later])


def decays(widths: Widths, activation: Activation) -> Reals:
    """Each weight's multiple of the decay. Sigmoids' biases have none, and so stay at the bends."""
    if activation == "sigmoid" and len(widths) == 3:
        return _flat(widths, [(min(widths[0], 16), 0), (0.25, 1)])  # many inputs overfit
    return _flat(widths, [(2, 2)] * (len(widths) - 1))


def _flat(widths: Widths, pairs: Sequence[tuple[float, float]]) -> Reals:
    """One value for each layer's weights, and one for its biases."""
    counts = [count for inputs, units in pairwise(widths) for count in (inputs * units, units)]
    return np.repeat(np.ravel(pairs).astype(np.float64), counts)
