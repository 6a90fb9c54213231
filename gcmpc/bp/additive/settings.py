"""The public facts of a training: its sizes, its settings, and the steps that follow from them."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError
from gcmpc.kernel.randomness import SEED_BYTES, Prg

# With these three, no unit's sum can leave the range of a shared number.
MAX_INPUT = 2**8  # the size of a scaled input
MAX_WEIGHT = 2**8  # a model with a weight of this size has diverged
MAX_UNITS = 2**14 - 1  # inputs, or hidden units

MAX_CLASSES = 2048  # the circuit that picks a row's class must fit in one message
MAX_BATCH = 4096
MAX_RATE = 1000
_STEPS = 60  # the default number of epochs is the least that gives this many steps


@dataclass(frozen=True)
class Sizes:
    """The public sizes of a table: its rows, the network's inputs, and the classes."""

    rows: int
    features: int
    classes: int


@dataclass(frozen=True)
class Settings:
    """How to train. None stands for a value that follows from the `Sizes`."""

    hidden: int = 10
    rate: float = 4.0  # on the mean gradient; it falls linearly to zero
    momentum: float = 0.75
    batch: int | None = None  # None: to suit the number of rows
    max_epochs: int | None = None  # None: to suit the number of rows
    stop_below: float | None = None  # θ
    refresh_every: int | None = None  # steps; None: once an epoch; 0: never

    def __post_init__(self) -> None:
        batch, epochs, theta, every = (
            self.batch,
            self.max_epochs,
            self.stop_below,
            self.refresh_every,
        )
        for name, valid, allowed in [
            ("hidden", 1 <= self.hidden <= MAX_UNITS, f"from 1 to {MAX_UNITS:,}"),
            ("rate", 0 < self.rate <= MAX_RATE, f"above 0 and at most {MAX_RATE:,}"),
            ("momentum", 0 <= self.momentum < 1, "at least 0 and below 1"),
            ("batch", batch is None or 1 <= batch <= MAX_BATCH, f"from 1 to {MAX_BATCH:,}"),
            ("max_epochs", epochs is None or epochs >= 1, "at least 1"),
            ("stop_below", theta is None or 0 < theta <= 2, "above 0 and at most 2"),
            ("refresh_every", every is None or every >= 0, "at least 0"),
        ]:
            if not valid:
                raise InputError(f"⟦{name}⟧ must be {allowed}, not {getattr(self, name)}")


@dataclass(frozen=True)
class Step:
    number: int  # from 1
    rows: NDArray[np.intp]
    rate: float
    ends_epoch: bool
    refreshes: bool


class Schedule:
    """Which rows each step takes, and at what rate. It depends on no data."""

    def __init__(self, sizes: Sizes, settings: Settings) -> None:
        if min(sizes.rows, sizes.features, sizes.classes) < 1:
            raise InputError("training needs at least one row, one input and one class")
        if sizes.features > MAX_UNITS or sizes.classes > MAX_CLASSES:
            raise InputError(
                f"a network has at most {MAX_UNITS:,} inputs and {MAX_CLASSES:,} classes",
                "Leave out text columns with very many values.",
                kind=Failure.LIMIT,
            )
        self._rows = sizes.rows
        self._settings = settings
        batch = settings.batch or min(max(32, sizes.rows // 100), 128)
        self.steps_per_epoch = ceil(sizes.rows / batch)
        self.epochs = settings.max_epochs or ceil(_STEPS / self.steps_per_epoch)
        self.steps = self.epochs * self.steps_per_epoch

    def after(self, done: int) -> Iterator[Step]:
        """The steps that remain after the first `done`."""
        per_epoch, every = self.steps_per_epoch, self._settings.refresh_every
        every = per_epoch if every is None else every
        for epoch in range(done // per_epoch, self.epochs):
            # The order is public. AES makes it the same under every version of NumPy.
            order = Prg(epoch.to_bytes(SEED_BYTES, "little")).permutation(self._rows)
            for number, rows in enumerate(np.array_split(order, per_epoch), epoch * per_epoch + 1):
                if number > done:
                    rate = self._settings.rate * (1 - (number - 1) / self.steps)
                    refreshes = every > 0 and number % every == 0
                    yield Step(number, rows, rate, number % per_epoch == 0, refreshes)
