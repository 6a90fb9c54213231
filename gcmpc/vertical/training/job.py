"""One party's side of any training on split columns: it agrees on the settings, and saves in step.

A learner that works on bins subclasses `binned.BinnedTraining`, and any other `Training`.
"""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Annotated, ClassVar, Generic, TypeVar

import msgspec

from gcmpc.errors import parties_disagree, printable
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.settings import Values, named
from gcmpc.stored import FilePath
from gcmpc.table import Table
from gcmpc.vertical.consent import Consent, checked_consent, to_agree
from gcmpc.vertical.folds import Fold
from gcmpc.vertical.pairing import Pairing
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site

Result = TypeVar("Result")


class Intent(msgspec.Struct):
    """What a party tells of its part in a training, before a single row is matched."""

    has_label: bool
    columns: Annotated[int, msgspec.Meta(ge=0)]
    #: Whether any of its columns is monotone.
    monotone: bool
    #: For a `Fold`, whether it has an index.
    has_index: bool | None


class Training(ABC, Generic[Result]):
    """Making it checks the party's own input, as far as that can be done without the peers."""

    #: As on the command line.
    learner: ClassVar[str]
    #: Whether more than two parties can take part.
    takes_several = False
    #: Whether each party learns the splits on its own columns.
    opens_splits = False

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: Values,
        *,
        consent: Consent | None = None,
        site: Site | None = None,
        fold: Fold | None = None,
    ) -> None:
        self.table, self.columns, self.consent = table, columns, checked_consent(consent)
        self.site, self._fold = site or Site(), fold
        self.pairing, key = Pairing(table, columns, self.consent), columns.key
        #: What all parties must give alike.
        self.shared = settings | self.pairing.shared
        if key and (key.person or settings.get("holdout")):
            places = [place + 1 for place in key.person_places()]
            self.shared["person"] = f"the key's columns {places}" if key.columns[1:] else None

    @abstractmethod
    def training(
        self, session: Session, intents: dict[Role, Intent]
    ) -> AbstractContextManager[Result]:
        """Pair the rows and learn. The block ends once all parties have saved their shares."""

    @abstractmethod
    def encode(self, outcome: Result) -> bytes:
        """The model's file."""

    def run(
        self, session: Session, out: FilePath | None = None, *, replace: bool = False
    ) -> Result:
        """Train, and write the model share to `out` if that is given."""
        intents = self._meet(session)
        with self.site.working(session), self.training(session, intents) as outcome:
            data = b"" if out is None else self.encode(outcome)
            session.save(out, data, secret=True, replace=replace)
        return outcome

    def _meet(self, session: Session) -> dict[Role, Intent]:
        """Make sure that there is one set of settings, one target and one fold."""
        command, target, fold = f"{self.learner} train", self.shared.get("target"), self._fold
        if target or not self.takes_several:
            session.require_two("⟦target⟧" if self.takes_several else command)
        session.agree(command, named(self.shared | to_agree(self.consent)))
        columns, has_index = self.columns, None if fold is None else fold.index is not None
        width = len(columns.tested(self.table))
        with session.meter.phase("settings"):
            own = Intent(columns.label is not None, width, bool(columns.monotone), has_index)
            intents = session.gather(own)
            if fold and (has_index := intents[next(iter(session.peers))].has_index) is not None:
                fold.check(session, has_index)
        labelled = [name for name, role in session.roles.items() if intents[role].has_label]
        lacking = [name for name in session.roles if name not in labelled]
        if len(labelled) != (2 if target else 1):
            raise parties_disagree(
                f"{' and '.join(labelled)} give a ⟦label⟧, and no ⟦target⟧ joins them"
                if len(labelled) > 1
                else f"a label is missing: {' and '.join(lacking)} gave no ⟦label⟧",
                "One party gives ⟦label COLUMN⟧. For trees, two parties may each give their own if "
                "both give a formula such as ⟦target 'a & b'⟧.",
            )
        for role, channel in session.peers.items():
            if intents[role].monotone and self.opens_splits:
                notices.warning(
                    f"{printable(channel.peer)} gives ⟦monotone⟧, so its splits tell it which way "
                    "the score goes."
                )
        return intents
