"""One party's side of a prediction or a scoring with any learner's model.

The job checks the table, meets the peer, pairs the rows, and applies the rules on who sees what.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Generic

from gcmpc.errors import Failure, InputError
from gcmpc.session import Session
from gcmpc.session.batches import Loader, Runner, held
from gcmpc.settings import Values, checked, named
from gcmpc.table import Table
from gcmpc.vertical.consent import METRIC_ROWS, Consent, Floors, checked_consent
from gcmpc.vertical.model_share import Model, check_shares
from gcmpc.vertical.pairing import Ids, Pairing, Places
from gcmpc.vertical.settings import OwnColumns
from gcmpc.vertical.site import Site
from gcmpc.vertical.use import answers


class Use(Generic[Model]):
    """It is checked as far as it can be without the peers."""

    #: After the pairing: the common rows, and where they are in the table, unless that is hidden.
    rows: int
    places: Places | None = None

    def __init__(
        self,
        model: Model,
        table: Table,
        ids: Ids | None = None,
        to: str | None = None,
        *,
        site: Site | None = None,
        consent: Consent | None = None,
        label: answers.Label | None = None,
    ) -> None:
        #: The label's holder, or both where two have a label, unless all say otherwise.
        self.to: str = checked("to", to or model.holder or "both", (*model.parties, "both"))
        self.model, self.table, self._site = model, table, site or Site()
        self._consent = checked_consent(consent)
        for name in [*(split.column for split in model.splits), *([label.name] if label else [])]:
            table.find(name)
        ids, trained = ids or Ids(), OwnColumns(model.label, key=model.key)
        self._pairing = Pairing.for_model(table, trained, model.settings, ids, self._consent)
        asked = ids.columns or ids.by_position or self._pairing.hidden
        if model.settings.get("hide_matches") and not asked:
            raise InputError(
                "the model was trained with ⟦hide_matches⟧, and this would reveal the common rows",
                "To score, all parties give ⟦hide_matches⟧ and ⟦exact⟧. To reveal them, as a "
                "prediction must, all give ⟦id⟧.",
            )
        key = self._pairing.key or model.key
        #: The columns that name the rows of a result.
        self.identifiers = tuple(name for name in (key.columns if key else ()) if name in table)
        self._label, self._allow_drift = label, ids.allow_drift
        self._load = self._read(table) if self._pairing.is_ready else None

    @contextmanager
    def _meeting(self, session: Session, command: str, shared: Values) -> Iterator[Runner]:
        pairing, site = self._pairing, self._site
        with site.working(session):
            shared = {"to": self.to, **shared, **pairing.shared}
            session.agree(f"{self.model.learner} {command}", named(shared))
            check_shares(session, self.model)
            if pairing.hidden:
                assert self._load
                alignment = pairing.align(session, site)
                self.rows = alignment.common
                self._admit(session, self.rows)
                values = self._load(range(self.table.rows))().take(alignment.rows, axis=1)
                values[answers.MASK] = alignment.present
                yield site.runner(session, len(alignment.rows), partial(held, values))
            else:
                common, self.places = pairing.pair(session, site)
                self.rows = common.rows
                self._admit(session, self.rows)
                load = self._marked(session, common, self._load or self._read(common))
                yield site.runner(session, self.rows, load)

    def _read(self, rows: Table) -> Loader:
        """A stop must not tell a peer about a few rows of its choice. So those stop the job
        only if the whole table has drifted too.
        """
        read = partial(answers.loader, self.model, self.model.splits)
        try:
            return read(rows, self._label, self._allow_drift)
        except InputError as error:
            count = self._pairing.customers(rows.rows)
            if error.kind is not Failure.DRIFT or count >= min(METRIC_ROWS, self.table.rows):
                raise
        read(self.table, None, False)
        return read(rows, self._label, True)

    def _marked(self, session: Session, common: Table, load: Loader) -> Loader:
        """With whatever else a job needs of each common row."""
        return load

    def _admit(self, session: Session, rows: int) -> None:
        """What comes between the pairing and the first look at the common rows."""
        floors = Floors(self._consent, session.is_local)
        floors.check_metrics(self._pairing.customers(rows), "common rows")
