"""One party's side of any training on split columns, from its table to its model share.

It agrees on the settings, pairs the rows, checks the floors, bins, resumes and saves. A
learner subclasses `Training`, and adds how it reads its rows and its protocol.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol, Self, TypeVar

import msgspec
import numpy as np

from gcmpc.errors import Failure, InputError
from gcmpc.matching import Alignment
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.ring import Bits
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.session.checkpoint import Checkpoint, make_checkpoint_folder, resume
from gcmpc.session.saving import Stamp, save_result
from gcmpc.settings import Values, named, values_of
from gcmpc.stored import FilePath
from gcmpc.table import Table
from gcmpc.table.limits import listed, quoted
from gcmpc.vertical import audit
from gcmpc.vertical.consent import (
    SPLIT_ROWS,
    Consent,
    Floors,
    checked_consent,
    require_exact,
    to_agree,
)
from gcmpc.vertical.folds import Fold
from gcmpc.vertical.holdout import Holdout, held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import ClassType, refuse_hopeless_label
from gcmpc.vertical.inputs.rows import AlignedRows, Rows
from gcmpc.vertical.metrics.clear import Metrics
from gcmpc.vertical.metrics.secure import Report
from gcmpc.vertical.model_share import Baseline, ModelShare
from gcmpc.vertical.pairing import Pairing, Places
from gcmpc.vertical.settings import LearnerSettings, OwnColumns, label_is_truth
from gcmpc.vertical.site import Site
from gcmpc.vertical.training.outline import (
    Intent,
    Outline,
    exchange_intents,
    exchange_outlines,
    training_id,
)
from gcmpc.vertical.training.resuming import (
    BINNING,
    RELEASES,
    CheckpointKind,
    SavedSteps,
    digest_in_any_order,
)
from gcmpc.vertical.truth import Target, holder

BASELINE_ROWS = 8192


class Job:
    """`settings` are the learner's. A job that `holds_out` rows must know their persons."""

    has_monotone = False
    #: Whether more than two parties can take part.
    takes_several = False
    #: Whether each party learns the splits on its own columns.
    opens_splits = True

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: Values,
        consent: Consent | None,
        *,
        holds_out: bool,
    ) -> None:
        self.table, self.columns, self.consent = table, columns, checked_consent(consent)
        key, repeats = columns.key, (columns.max_rows_per_id, columns.label is not None)
        self.pairing = Pairing(table, key, columns.max_peer_rows, self.consent, *repeats)
        #: What both parties must give alike.
        self.shared = settings | self.pairing.shared
        if key and (key.person or holds_out):
            places = [place + 1 for place in key.person_places()]
            self.shared["person"] = f"the key's columns {places}" if key.columns[1:] else None

    def meet(self, session: Session, command: str, fold: Fold | None) -> dict[Role, Intent]:
        if not self.takes_several:
            session.require_two(command)
        session.agree(command, named(self.shared | to_agree(self.consent)))
        own = Intent.of(self.table, self.columns, fold, monotone=self.has_monotone)
        intents = exchange_intents(session, own, self.shared.get("target"), fold)
        if any(intents[role].monotone for role in session.peers) and self.opens_splits:
            notices.warning(
                "The peer gives ⟦monotone⟧, so its splits tell it which way the score goes."
            )
        return intents


class Examples(Protocol):
    """A party's training rows, with whatever a learner adds to them."""

    @property
    def rows(self) -> Rows: ...

    def aligned(self, alignment: Alignment) -> Self:
        """From the whole table, for hidden matches."""

    def digest(self, of_rows: bytes) -> bytes:
        """Of all the data. The order of identified rows must not change it."""


@dataclass(frozen=True)
class Binned:
    """`Examples` that are bins and labels alone."""

    rows: Rows

    def aligned(self, alignment: Alignment) -> Self:
        return replace(self, rows=AlignedRows(self.rows, alignment))

    def digest(self, of_rows: bytes) -> bytes:
        return of_rows


Data = TypeVar("Data", bound=Examples)

Outcome = TypeVar("Outcome")

Model = TypeVar("Model", bound=ModelShare)


@dataclass(frozen=True)
class Run(Generic[Data]):
    """What a learner's protocol starts from."""

    session: Session
    data: Data
    #: How many of the rows are common.
    common: int
    intents: dict[Role, Intent]
    outlines: dict[Role, Outline]
    steps: SavedSteps
    digest: bytes


class Training(Job, ABC, Generic[Data, Outcome]):
    """A job whose input is checked as far as it can be without the peer."""

    #: As on the command line.
    learner: ClassVar[str]
    resumable: ClassVar[CheckpointKind]
    has_classes = True
    holdout: Holdout | None = None

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: LearnerSettings,
        *,
        consent: Consent | None = None,
        checkpoint: FilePath | None = None,
        class_type: ClassType = "str",
        site: Site | None = None,
        fold: Fold | None = None,
    ) -> None:
        columns.check(table, settings)
        super().__init__(table, columns, values_of(settings), consent, holds_out=bool(self.holdout))
        self._settings, self.site = settings, site or Site()
        self._folder, self._class_type, self._fold = checkpoint, class_type, fold
        if self.opens_splits or self.holdout:
            require_exact(self.consent, "splits" if self.opens_splits else "metrics")
        self._ready = self.read(table, Cutting(settings.bins)) if self.pairing.is_ready else None
        if self._ready is None and table.in_memory and self.has_classes:
            refuse_hopeless_label(table, columns, settings)
        if checkpoint is not None:
            make_checkpoint_folder(checkpoint)

    @abstractmethod
    def read(self, table: Table, cutting: Cutting) -> Data: ...

    @abstractmethod
    def learn(self, run: Run[Data]) -> Outcome: ...

    @abstractmethod
    def encode(self, outcome: Outcome) -> bytes:
        """The model's file."""

    def run(
        self, session: Session, out: FilePath | None = None, *, replace: bool = False
    ) -> Outcome:
        """Train, and write the model to `out` if that is given."""
        intents = self.meet(session, f"{self.learner} train", self._fold)
        with self._checkpoint(session) as checkpoint, self.site.working(session):
            run = self._start(session, intents, checkpoint)
            outcome = self.learn(run)
            data = b"" if out is None else self.encode(outcome)
            save_result(session, out, data, secret=True, replace=replace)
            if run.steps.checkpoint:
                run.steps.checkpoint.clear(session.confirm)
        return outcome

    def facts(self, run: Run[Data], settings: Values, target: Target) -> dict[str, Any]:
        """The fields of a `ModelShare`."""
        columns, labeller = self.columns, run.outlines[holder(target) or "a"]
        settings = settings | self.pairing.remembered
        if monotone := [role for role in run.intents if run.intents[role].monotone]:
            settings["monotone_at"] = " and ".join(monotone)
        parts = {"model": run.steps.training.hex()[:16], "label": columns.label}
        if columns.label is not None and len(labeller.classes) == 2:
            parts["positive"] = columns.positive or labeller.classes[1]
        return {
            "training": run.steps.training,
            "role": run.session.role,
            "rows": run.common,
            "settings": settings,
            "classes": labeller.classes,
            "class_type": labeller.class_type,
            "target": target,
            "label": columns.label,
            "label_is_truth": label_is_truth(columns, self._settings),
            "positive": columns.positive,
            "key": columns.key,
            "profiles": {feature.name: feature.profile for feature in run.data.rows.features},
            "audit": audit.record(run.session, settings, run.digest, **parts),
        }

    def recorded(
        self, model: Model, holdout: Metrics | None, alone: Metrics | None = None, **parts: Any
    ) -> Model:
        """With the metrics, and any `weight` and `monotone`, in its audit record."""
        assert model.audit
        record = msgspec.structs.replace(model.audit, holdout=holdout, alone=alone, **parts)
        return msgspec.structs.replace(model, audit=record)

    @contextmanager
    def _checkpoint(self, session: Session) -> Iterator[Checkpoint | None]:
        if self._folder is None:
            yield None
            return
        role, count = session.role, len(session.parties)
        path = Path(self._folder, f"{self.learner}-{role}.checkpoint")
        with closing(Checkpoint(path, self.resumable.format)) as checkpoint:
            hiding = "given" if self.pairing.hidden else None
            checkpoint.expect({"role": role, **self.shared, "hide_matches": hiding})
            checkpoint.expect({"the number of parties": count if count > 2 else None})
            yield checkpoint

    def _start(
        self, session: Session, intents: dict[Role, Intent], checkpoint: Checkpoint | None
    ) -> Run[Data]:
        alignment = None
        places: Places = slice(None)
        if self.pairing.hidden:
            alignment = self.pairing.align(session, self.site)
            table, common = self.table, alignment.common
        else:
            table, places = self.pairing.pair(session, self.site)
            common = table.rows
        # Before a cell is read, since a failure would tell about the few rows that a peer chose.
        floors = Floors.of(session, self.consent)
        firsts = self.pairing.firsts
        distinct = table if firsts is None else self.table.take(np.asarray(places)[firsts])
        self._check_sizes(floors, intents, distinct, self.pairing.customers(common))
        if few := floors.apply and distinct.rows < min(SPLIT_ROWS, self.table.rows):
            self._check_whole_table()
        data, stamp = self._resumed(session, table, places, checkpoint, few)
        self._check_classes(floors, data.rows)
        with session.meter.phase("binning"):
            digest = data.digest(data.rows.digest())
        data = data.aligned(alignment) if alignment else data
        with session.meter.phase("settings"):
            outlines = exchange_outlines(session, data.rows, self._class_type)
        saving = None if stamp is None else checkpoint
        steps = SavedSteps(session, saving, stamp or Stamp(), training_id(outlines))
        return Run(session, data, common, intents, outlines, steps, digest)

    def _check_sizes(
        self, floors: Floors, intents: dict[Role, Intent], table: Table, common: int
    ) -> None:
        held = 0
        if (holdout := self.holdout) and self.pairing.hidden:
            held = round(common * (holdout.holdout or 0))
        elif holdout:
            held = int(held_out(row_hashes(table, self.columns.key, holdout), holdout).sum())
        if self.opens_splits:
            # Those who lack the label may pool their columns. With two, each lacks the other's.
            lacking = [intent.columns for intent in intents.values() if not intent.has_label]
            width = sum(lacking) if lacking else max(each.columns for each in intents.values())
            floors.check_splits(common, held, width)
        if holdout:
            floors.check_metrics(held, "held-out rows")
        if holdout and held in (0, common):
            raise InputError(
                f"⟦holdout⟧ holds out {'all' if held else 'none'} of the {common:,} rows",
                "Give another share, or more rows.",
            )
        if common == 1 < self.table.rows:
            raise self._few_matches(1, "is too few to learn from")

    def _check_whole_table(self) -> None:
        """A stop must not tell the peer that one of a few rows of its choice has a bad cell."""
        try:
            self.read(self.table, Cutting(self._settings.bins))
        except InputError as error:
            error.hint += (
                f" With under {SPLIT_ROWS:,} common rows this holds for the others too, or a stop "
                "would tell the peer about those few."
            )
            raise

    def _check_classes(self, floors: Floors, rows: Rows) -> None:
        absent = [name for name, n in zip(rows.classes, rows.class_rows, strict=False) if not n]
        if not absent or self._settings.target:
            return
        if len(rows.classes) - len(absent) == 1 and not floors.apply:
            raise self._few_matches(rows.count, "are all of one class")
        # Only a notice, since a stop would tell the peer so.
        notices.warning(
            f"No common row is of the class {listed(list(map(quoted, absent)))}, so the model "
            "cannot learn it. The classes are those of your whole table."
        )

    def _few_matches(self, common: int, problem: str) -> InputError:
        return InputError(
            f"only {common:,} of your {self.table.rows:,} rows matched, which {problem}",
            "Check that both give ⟦id⟧ for the same identifier. ⟦id_match⟧ says which spellings "
            "count as the same.",
            kind=Failure.IDENTIFIERS,
        )

    def _resumed(
        self,
        session: Session,
        table: Table,
        places: Places,
        checkpoint: Checkpoint | None,
        few: bool,
    ) -> tuple[Data, Stamp | None]:
        """The rows in bins, and the step from which both parties go on."""
        today = max(RELEASES)

        def read(release: int) -> tuple[Data, dict[str, str]]:
            with session.meter.phase("binning"):
                ready = self._ready if release == today else None
                is_part = self.pairing.customers(table.rows) < self.table.rows
                whole = self.table if release == today and is_part else None
                cutting = Cutting(self._settings.bins, release, whole, few=few)
                data = ready or self.read(table, cutting)
                digest = self._digest(data, places, release == today).hex() if checkpoint else ""
            return data, {self.resumable.data: digest, BINNING: RELEASES[release]}

        began = checkpoint.recall(BINNING) if checkpoint else None
        release = next((number for number, name in RELEASES.items() if name == began), today)
        data, job = read(release)
        if checkpoint:
            checkpoint.expect(job)
        with session.meter.phase("settings"):
            stamp = resume(session, checkpoint, self.resumable.step)
        if checkpoint and release != today and not (stamp and stamp.count):
            data, job = read(today)
            checkpoint.amend(job)
        return data, stamp

    def _digest(self, data: Data, places: Places, in_any_order: bool) -> bytes:
        if not (in_any_order and self.columns.key):
            return data.digest(data.rows.digest())
        identifiers = np.array(self.pairing.identifiers, object)[places].tolist()
        return data.digest(digest_in_any_order(data.rows, identifiers, self.site.spread))


def baseline(
    runner: Runner, scores: Callable[[Batch], tuple[Arithmetic, Bits]], rows: int
) -> Baseline:
    """`scores` gives those of the training's `rows`, and this party's mask. It must pickle."""
    parts = runner.run(partial(_sampled, scores, -(-rows // BASELINE_ROWS)), lambda done: None)
    shares, masks, bits = zip(*parts, strict=True)
    return Baseline(bits[0], b"".join(shares), b"".join(masks))


def _sampled(
    scores: Callable[[Batch], tuple[Arithmetic, Bits]], step: int, batch: Batch, report: Report
) -> tuple[bytes, bytes, int]:
    values, mask = scores(batch)
    shares = (values.share & values.ring.mask)[::step].astype("<u8")
    return shares.tobytes(), mask[::step].tobytes(), values.bits
