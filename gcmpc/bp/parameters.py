"""The settings of a network's training, for the command line and for `NetworkClassifier`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, TypeAlias

from gcmpc.settings import Setting

if TYPE_CHECKING:
    Units: TypeAlias = int | Sequence[int] | str | None
else:  # as the command line reads it
    Units = str | None


@dataclass(kw_only=True, eq=False, repr=False)
class NetworkParameters:
    """None stands for the scheme's default. A `stop_below` or `refresh_every` of 0 means never."""

    hidden: Annotated[
        Units, Setting("Each hidden layer's units, as in 32,16: 32 or 64; 10 under paper.", "UNITS")
    ] = None
    activation: Annotated[
        str | None,
        Setting("The hidden units: sigmoid, or under additive relu.", allowed=("sigmoid", "relu")),
    ] = None
    rate: Annotated[
        float | None, Setting("The learning rate: 4, falling to 0; 0.01 under paper.", "ALPHA")
    ] = None
    momentum: Annotated[float | None, Setting("0.9 by default. Only for additive.", "FRACTION")] = (
        None
    )
    batch: Annotated[
        int | None, Setting("The rows of one step: 32 to 128. Only for additive.", "ROWS")
    ] = None
    max_epochs: Annotated[
        int | None, Setting("Passes over the rows: to suit the table; 50,000 under paper.", "N")
    ] = None
    stop_below: Annotated[
        float | None, Setting("Stop below this mean squared error: off; 0.04 under paper.", "THETA")
    ] = None
    refresh_every: Annotated[
        int | None,
        Setting("Refresh shares this often (0 is never): each epoch; 100 under paper.", "STEPS"),
    ] = None
    holdout: Annotated[
        float | None, Setting("Keep this part of the rows back to measure accuracy.", "FRACTION")
    ] = None
