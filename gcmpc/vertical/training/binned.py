"""The training of a learner that works on bins, from a party's table to its model share.

It pairs the rows, checks the floors, bins, resumes, and measures the held-out rows. A learner adds
how it reads its rows, and its protocol.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import Failure, InputError
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.ring import Bits
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Runner
from gcmpc.session.saving import Checkpoint, Stamp, make_checkpoint_folder, resume
from gcmpc.settings import values_of
from gcmpc.stored import FilePath, Format
from gcmpc.table import Table
from gcmpc.table.limits import listed, quoted
from gcmpc.vertical import audit
from gcmpc.vertical.consent import (
    SPLIT_ROWS,
    Floors,
    needs_matches,
    require_exact,
)
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import ClassType, refuse_hopeless_label
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.metrics.clear import Metrics, Rival, of_classes
from gcmpc.vertical.metrics.secure import Rate, Report, compared, measure
from gcmpc.vertical.model_share import Alone, Baseline, ModelShare
from gcmpc.vertical.pairing import Places
from gcmpc.vertical.settings import OwnColumns, Settings, checked_settings, label_is_truth
from gcmpc.vertical.training.examples import Examples
from gcmpc.vertical.training.job import Intent, Training
from gcmpc.vertical.training.outline import Public
from gcmpc.vertical.training.resuming import (
    BINNING,
    RELEASES,
    CheckpointKind,
    SavedSteps,
    digest_in_any_order,
)

Data = TypeVar("Data", bound=Examples)
Model = TypeVar("Model", bound=ModelShare)
#: Shares of a batch's scores, and this party's mask of the rows that were learned from. It must
#: pickle.
Scores: TypeAlias = Callable[[Batch], tuple[Arithmetic, Bits]]

BASELINE_ROWS = 8192


@dataclass(frozen=True)
class Run(Generic[Data]):
    """What a learner's protocol starts from."""

    session: Session
    data: Data
    #: How many of the rows are common.
    common: int
    intents: dict[Role, Intent]
    public: Public
    steps: SavedSteps
    digest: bytes


@dataclass(frozen=True)
class Outcome(Generic[Model]):
    model: Model
    #: For the label's holder: on the held-out rows, with the peers and from its own columns.
    holdout: Metrics | None = None
    alone: Metrics | None = None


class ByItself(NamedTuple):
    """What the label's holder reaches without its peers, on the held-out rows."""

    model: Alone
    metrics: Metrics
    #: Of two classes.
    rival: Rival | None

    @classmethod
    def of_classes(cls, model: Alone, scores: NDArray[Any], labels: NDArray[Any]) -> "ByItself":
        rival = Rival(scores[0], labels == 1) if len(scores) == 1 else None
        return cls(model, of_classes(scores, labels), rival)


class BinnedTraining(Training[Outcome[Model]], Generic[Settings, Data, Model]):
    file: ClassVar[Format[Any]]
    resumable: ClassVar[CheckpointKind]
    has_classes = needs_columns = True

    def __init__(
        self,
        table: Table,
        columns: OwnColumns,
        settings: Settings,
        *,
        checkpoint: FilePath | None = None,
        class_type: ClassType = "str",
        **job: Any,
    ) -> None:
        self.settings = settings = checked_settings(settings)
        self._folder, self._class_type = checkpoint, class_type
        columns.check(table, settings)
        self.check(table, columns)
        super().__init__(table, columns, values_of(settings), **job)
        if settings.compare_alone and self.pairing.hidden:
            raise needs_matches("⟦compare_alone⟧", "Leave out one of the two.")
        if self.opens_splits or settings.holdout:
            require_exact(self.consent, "splits" if self.opens_splits else "metrics")
        self._ready = self.read(table, Cutting(settings.bins)) if self.pairing.is_ready else None
        if self._ready is None and table.in_memory and self.has_classes:
            refuse_hopeless_label(table, columns, settings)
        if checkpoint is not None:
            make_checkpoint_folder(checkpoint)

    @abstractmethod
    def check(self, table: Table, columns: OwnColumns) -> None:
        """Refuse what the learner can tell from the settings and the columns' names."""

    @abstractmethod
    def read(self, table: Table, cutting: Cutting) -> Data: ...

    @abstractmethod
    def learn(self, run: Run[Data]) -> Outcome[Model]: ...

    def encode(self, outcome: Outcome[Model]) -> bytes:
        return self.file.encode(outcome.model)

    @contextmanager
    def training(self, session: Session, intents: dict[Role, Intent]) -> Iterator[Outcome[Model]]:
        with ExitStack() as stack:
            checkpoint, role, count = None, session.role, len(session.parties)
            if self._folder is not None:
                path = Path(self._folder, f"{self.learner}-{role}.checkpoint")
                checkpoint = stack.enter_context(closing(Checkpoint(path, self.resumable.format)))
                hiding = "given" if self.pairing.hidden else None
                checkpoint.expect({"role": role, **self.shared, "hide_matches": hiding})
                checkpoint.expect({"the number of parties": count if count > 2 else None})
            run = self._start(session, intents, checkpoint)
            yield self.learn(run)
            if run.steps.checkpoint:
                run.steps.checkpoint.clear(session.confirm)

    def facts(self, run: Run[Data], **changed: Any) -> dict[str, Any]:
        """The fields of a `ModelShare`, with any settings that the learner has `changed`."""
        columns, public = self.columns, run.public
        settings = values_of(self.settings) | changed | self.pairing.remembered
        settings.pop("compare_alone", None)  # it does not bear on the model
        if monotone := [role for role in run.intents if run.intents[role].monotone]:
            settings["monotone_at"] = " and ".join(monotone)
        parts: dict[str, Any] = {"model": public.training.hex()[:16], "label": columns.label}
        parts |= {"weight": columns.weight, "monotone": dict(columns.monotone)}
        if columns.label is not None and len(public.classes) == 2:
            parts["positive"] = columns.positive or public.classes[1]
        return {
            "training": public.training,
            "role": run.session.role,
            "rows": run.common,
            "settings": settings,
            "classes": public.classes,
            "class_type": public.class_type,
            "target": public.target,
            "label": columns.label,
            "label_is_truth": label_is_truth(columns, self.settings),
            "positive": columns.positive,
            "key": columns.key,
            "columns": columns.inputs(self.table),
            "profiles": {feature.name: feature.profile for feature in run.data.rows.features},
            "audit": audit.record(run.session, settings, run.digest, **parts),
        }

    def validated(
        self,
        run: Run[Data],
        model: Model,
        runner: Runner,
        rate: Rate,
        scores: Scores | None,
        alone: Callable[[], ByItself],
        unit: float = 1.0,
    ) -> Outcome[Model]:
        """With the metrics of the held-out rows, which `rate` rates, in a regression's `unit`.

        A model with one score gives its `scores`, of which a sample is kept for `stability`.
        """
        session, settings, to = run.session, self.settings, model.holder or "both"
        sample, held, (own_model, own, rival) = None, None, (None, None, None)
        if scores:
            with session.meter.phase("baseline"):
                work = partial(_sampled, scores, -(-run.data.rows.count // BASELINE_ROWS))
                shares, masks, bits = zip(*runner.run(work, lambda done: None), strict=True)
            sample = Baseline(bits[0], b"".join(shares), b"".join(masks))
        if settings.compare_alone and model.label is not None:
            with session.meter.phase("alone"):
                own_model, own, rival = alone()
        if settings.holdout:
            with session.meter.phase("holdout"):
                job = session, runner, rate, run.common, to
                is_ranked = settings.compare_alone and scores and model.classes
                held = compared(*job, rival) if is_ranked else measure(*job, unit)
        assert model.audit
        record = msgspec.structs.replace(model.audit, holdout=held, alone=own)
        model = msgspec.structs.replace(model, audit=record, baseline=sample, alone=own_model)
        return Outcome(model, held and replace(held, curve=()), own)

    def check_rows(self, floors: Floors, common: int, held: int) -> None:
        """Any floor of the learner's own."""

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
            outlines = session.gather(data.outline(self._class_type, session.random.seed()))
        first = next(role for role in intents if intents[role].has_label)
        public = Public.of(outlines, first, self.settings.target, self.has_classes)
        if self.needs_columns and not any(public.shapes.values()):
            raise InputError(
                "no column of any party has two different values",
                "There is nothing to learn from. Check ⟦ignore⟧, and the tables.",
                kind=Failure.TABLE,
            )
        saving = None if stamp is None else checkpoint
        steps = SavedSteps(session, saving, stamp or Stamp(), public.training)
        return Run(session, data, common, intents, public, steps, digest)

    def _check_sizes(
        self, floors: Floors, intents: dict[Role, Intent], table: Table, common: int
    ) -> None:
        settings, holdout = self.settings, self.settings.holdout
        held = round(common * (holdout or 0))
        if holdout and not self.pairing.hidden:
            held = int(held_out(row_hashes(table, self.columns.key, settings), settings).sum())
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
        self.check_rows(floors, common, held)

    def _check_whole_table(self) -> None:
        """A stop must not tell a peer that one of a few rows of its choice has a bad cell."""
        try:
            self.read(self.table, Cutting(self.settings.bins))
        except InputError as error:
            error.hint += (
                f" With under {SPLIT_ROWS:,} common rows this holds for the others too, or a stop "
                "would tell a peer about those few."
            )
            raise

    def _check_classes(self, floors: Floors, rows: Rows) -> None:
        absent = [name for name, n in zip(rows.classes, rows.class_rows, strict=False) if not n]
        if not absent or self.settings.target:
            return
        if len(rows.classes) - len(absent) == 1 and not floors.apply:
            raise self._few_matches(rows.count, "are all of one class")
        # Only a notice, since a stop would tell a peer so.
        notices.warning(
            f"No common row is of the class {listed(list(map(quoted, absent)))}, so the model "
            "cannot learn it. The classes are those of your whole table."
        )

    def _few_matches(self, common: int, problem: str) -> InputError:
        return InputError(
            f"only {common:,} of your {self.table.rows:,} rows matched, which {problem}",
            "Check that all parties give ⟦id⟧ for the same identifier. ⟦id_match⟧ says which "
            "spellings count as the same.",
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
        """The rows in bins, and the step from which all parties go on."""
        today = max(RELEASES)

        def read(release: int) -> tuple[Data, dict[str, str]]:
            with session.meter.phase("binning"):
                ready = self._ready if release == today else None
                is_part = self.pairing.customers(table.rows) < self.table.rows
                whole = self.table if release == today and is_part else None
                cutting = Cutting(self.settings.bins, release, whole, few=few)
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


def _sampled(scores: Scores, step: int, batch: Batch, report: Report) -> tuple[bytes, bytes, int]:
    values, mask = scores(batch)
    shares = (values.share & values.ring.mask)[::step].astype("<u8")
    return shares.tobytes(), mask[::step].tobytes(), values.bits
