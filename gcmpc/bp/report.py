"""What a training has come to."""

from msgspec import Struct

from gcmpc.bp.additive import Trained
from gcmpc.progress import notices


class HoldoutScore(Struct, frozen=True):
    """How the model does on the rows that were kept back."""

    rows: int
    accuracy: float


class Report(Struct, frozen=True):
    """What a party knows of a training."""

    scheme: str
    server: int
    servers: int
    owners: int
    rows: int
    resumed_from: int
    hidden: tuple[int, ...]
    steps: int
    epochs: int
    #: Whether the error fell below θ, or None if there was no θ.
    converged: bool | None
    #: Neither server 0 nor an owner without the label learns it.
    holdout: HoldoutScore | None


def outcome(
    trained: Trained, steps_per_epoch: int, theta: float | None, held_out: int = 0
) -> tuple[int, int, bool | None, HoldoutScore | None]:
    """The last fields of a `Report`."""
    epochs = trained.steps // steps_per_epoch
    if theta and not trained.converged:
        notices.warning(
            f"The training did not converge: after {epochs:,} epochs its error is not "
            f"below {theta:g}. The model is kept as it stands."
        )
    score = None if trained.accuracy is None else HoldoutScore(held_out, trained.accuracy)
    return trained.steps, epochs, trained.converged if theta else None, score
