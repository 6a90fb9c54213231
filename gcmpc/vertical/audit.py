"""The record that a model carries for auditors."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from gcmpc.errors import printable
from gcmpc.session import Session
from gcmpc.settings import Values
from gcmpc.version import VERSION
from gcmpc.vertical.metrics.clear import Metrics


class Audit(msgspec.Struct, frozen=True):
    #: When the training ended, by this party's clock, in ISO 8601.
    date: str
    #: Of each party's card, by its name.
    fingerprints: dict[str, str]
    version: str
    settings: Values
    #: SHA-256 of this party's own rows, as they were used.
    data_digest: str
    #: The model's identifier, and the parts that this party gave to its own columns.
    model: str | None = None
    label: str | None = None
    positive: str | None = None
    weight: str | None = None
    monotone: dict[str, str] = {}
    #: For the label's holder: on the held-out rows, with the peer and from its own columns.
    holdout: Metrics | None = None
    alone: Metrics | None = None

    def lines(self) -> list[str]:
        """For people."""
        given = (f"{name} {value}" for name, value in self.settings.items() if value is not None)
        ways = ", ".join(f"{name} {way}" for name, way in self.monotone.items())
        parts = {"Model": self.model, "Label": self.label, "Positive class": self.positive}
        parts |= {"Weights": self.weight, "Monotone": ways}
        lines = [
            *(f"{title}: {value}" for title, value in parts.items() if value),
            f"Trained: {self.date}, with gcmpc {self.version}",
            *(f"Party {name}: {fingerprint}" for name, fingerprint in self.fingerprints.items()),
            f"Settings: {', '.join(given)}",
            f"Digest of this party's data: {self.data_digest}",
        ]
        return list(map(printable, lines))


def record(session: Session, settings: Values, digest: bytes, **parts: Any) -> Audit:
    """`digest` is from `Rows.digest`."""
    fingerprints = {name: card.fingerprint for name, card in sorted(session.cards.items())}
    date = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    return Audit(date, fingerprints, VERSION, settings, digest.hex(), **parts)
