"""The check that two parties' files are the halves of one model."""

from typing import Protocol

import msgspec

from gcmpc.errors import Failure, PeerError
from gcmpc.roles import Role
from gcmpc.session import Session


class Model(Protocol):
    @property
    def training(self) -> bytes: ...

    @property
    def role(self) -> Role: ...


class Half(msgspec.Struct):
    """Which half of which training a party holds."""

    training: bytes
    role: Role


def check_halves(session: Session, model: Model) -> None:
    """Make sure that the two models are the halves of one training, each in its own role."""
    with session.meter.phase("settings"):
        theirs = session.channel.exchange(Half(model.training, model.role))
    if theirs.training != model.training:
        problem = "the two models come from different trainings"
        hint = "Use the two files that one training wrote, or train again."
    elif theirs.role == model.role:
        problem = f"both parties have the model of role {model.role}"
        hint = "Each party uses the file that its own training wrote."
    elif model.role != session.role:
        problem = f"this model is of role {model.role}, and this party has role {session.role}"
        hint = f"Give ⟦role {model.role}⟧, as in the training."
    else:
        return
    raise PeerError(problem, hint, kind=Failure.DISAGREEMENT)
