"""The settings of a network's training, for the command line and for `NetworkClassifier`."""

from dataclasses import dataclass
from typing import Annotated

from gcmpc.settings import Setting


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """None stands for the scheme's default. A `stop_below` or `refresh_every` of 0 means never."""

    hidden: Annotated[int, Setting("The size of the hidden layer.", "UNITS")] = 10
    rate: Annotated[
        float | None,
        Setting("The learning rate: 4, falling to 0; 0.01 under paper.", "ALPHA"),
    ] = None
    momentum: Annotated[
        float | None, Setting("0.75 by default. Only for additive.", "FRACTION")
    ] = None
    batch: Annotated[
        int | None,
        Setting("The rows of one step: 32 to 128. Only for additive.", "ROWS"),
    ] = None
    max_epochs: Annotated[
        int | None,
        Setting("Passes over the rows: enough for 60 steps; 50,000 under paper.", "N"),
    ] = None
    stop_below: Annotated[
        float | None,
        Setting(
            "Stop when the mean squared error is below this: never; 0.04 under paper.", "THETA"
        ),
    ] = None
    refresh_every: Annotated[
        int | None,
        Setting(
            "Refresh the shares this often: each epoch; 100 under paper. 0 turns it off.", "STEPS"
        ),
    ] = None
