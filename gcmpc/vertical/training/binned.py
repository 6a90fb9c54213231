"""The training of a learner that works on bins, from a party's table to its model share.

It pairs the rows, checks the floors, bins, resumes, and measures the held-out rows. A learner adds
how it reads its rows, and its protocol. There is one rule for resuming: with the same settings and
data, all parties go on from the newest step that they all have.
"""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeAlias, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from gcmpc.errors import InputError, bad_identifiers, bad_table, listed, quoted
from gcmpc.mpc import Arithmetic
from gcmpc.mpc.link import Report
from gcmpc.net.speed import LinkSpeed
from gcmpc.progress import notices
from gcmpc.roles import Role
from gcmpc.session import Session, estimate
from gcmpc.session.batches import Batch, Runner
from gcmpc.session.saving import Checkpoint, Saved, Stamp, make_checkpoint_folder, resume
from gcmpc.settings import values_of
from gcmpc.stored import FilePath, Format, damaged
from gcmpc.table import Table
from gcmpc.vertical import audit
from gcmpc.vertical.consent import SPLIT_ROWS, Floors, needs_matches, require_exact
from gcmpc.vertical.holdout import held_out, row_hashes
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.labels import ClassType, refuse_hopeless_label
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.metrics.clear import Rival, of_classes, of_errors
from gcmpc.vertical.metrics.secure import Rated, compared, measure
from gcmpc.vertical.model_share import Alone, Baseline, Model
from gcmpc.vertical.pairing import Places
from gcmpc.vertical.settings import OwnColumns, Settings, checked_settings, label_is_truth
from gcmpc.vertical.training.examples import BatchRows, Examples
from gcmpc.vertical.training.job import Intent, Training
from gcmpc.vertical.training.plan import Outline, Plan

State = TypeVar("State")
#: A batch's rows, and shares of their scores as (outputs, rows). It must pickle.
Scored: TypeAlias = Callable[[Batch], tuple[BatchRows[Any], Arithmetic]]
#: The model of the label's holder without its peers, and the held-out rows' scores and labels.
ByItself: TypeAlias = tuple[Alone, NDArray[Any], NDArray[Any]]

BASELINE_ROWS = 8192
#: A job that an earlier release began goes on with that release's bins and digest.
BINNING = "the thresholds"
RELEASES = {1: "plain quantiles", 2: "not given", 3: "padded"}


class BinnedTraining(Training[Model], Generic[Settings, Plan, Model]):
    file: ClassVar[Format[Any]]
    checkpoint_file: ClassVar[Format[Saved]]
    #: What a checkpoint saves at a time, such as "tree", and its name for the data's digest.
    step: ClassVar[str]
    digest_name: ClassVar[str]
    plan_type: type[Plan]
    needs_columns = True
    #: Whether the peers are told which columns have missing numbers.
    tells_missing = False
    #: Whether the label's holder learns statistics of the rows that are trained on.
    opens_statistics = False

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
        if self.opens_statistics:
            require_exact(self.consent, "the columns' statistics")
        self._ready = self.read(table, Cutting(settings.bins)) if self.pairing.is_ready else None
        if self._ready is None and table.in_memory and settings.has_classes:
            refuse_hopeless_label(table, columns, settings)
        if checkpoint is not None:
            make_checkpoint_folder(checkpoint)

    @abstractmethod
    def check(self, table: Table, columns: OwnColumns) -> None:
        """Refuse what the learner can tell from the settings and the columns' names."""

    @abstractmethod
    def read(self, table: Table, cutting: Cutting) -> Examples: ...

    @abstractmethod
    def learn(self, plan: Plan, data: Examples) -> Model: ...

    def encode(self, model: Model) -> bytes:
        return self.file.encode(model)

    @contextmanager
    def training(self, session: Session, intents: dict[Role, Intent]) -> Iterator[Model]:
        self.session, self.intents = session, intents
        self.floors = Floors(self.consent, session.is_local)
        self._checkpoint: Checkpoint | None = None
        with ExitStack() as stack:
            if self._folder is not None:
                path = Path(self._folder, f"{self.learner}-{session.role}.checkpoint")
                saved = stack.enter_context(closing(Checkpoint(path, self.checkpoint_file)))
                hiding, count = "given" if self.pairing.hidden else None, len(session.parties)
                saved.expect({"role": session.role, **self.shared, "hide_matches": hiding})
                saved.expect({"the number of parties": count if count > 2 else None})
                self._checkpoint = saved
            data = self._paired()
            yield self.learn(self._agreed(data), data)
            if self._checkpoint:
                self._checkpoint.clear(session.confirm)

    def restored(self, kind: type[State], is_possible: Callable[[State], bool]) -> State | None:
        """The state after the steps of `stamp`, or None at the start."""
        if not self._checkpoint or (saved := self._checkpoint.open(self.stamp)) is None:
            return None
        with suppress(ValueError, RecursionError):
            if is_possible(state := msgspec.msgpack.decode(saved, type=kind)):
                return state
        raise damaged(self._checkpoint.name)

    def save(self, steps: int, state: object) -> None:
        if self._checkpoint:
            with self.session.meter.phase("saving"):
                stamp = Stamp(steps, self._training.hex())
                self._checkpoint.save(stamp, msgspec.msgpack.encode(state), self.session.confirm)

    def announce(self, on_link: Callable[[LinkSpeed], estimate.Estimate]) -> None:
        advice = estimate.PAILLIER_ADVICE * (self.settings.engine == "paillier")
        estimate.announce(self.session, on_link, advice)

    def facts(self, plan: Plan, data: Examples) -> dict[str, Any]:
        """The fields of a `ModelShare`."""
        columns, settings = self.columns, values_of(plan.settings) | self.pairing.remembered
        settings.pop("compare_alone", None)  # it does not bear on the model
        if monotone := [role for role, intent in self.intents.items() if intent.monotone]:
            settings["monotone_at"] = " and ".join(monotone)
        parts: dict[str, Any] = {"model": self._training.hex()[:16], "label": columns.label}
        parts |= {"weight": columns.weight, "monotone": dict(columns.monotone)}
        if columns.label is not None and len(plan.classes) == 2:
            parts["positive"] = columns.positive or plan.classes[1]
        return {
            "training": self._training,
            "role": self.session.role,
            "rows": self._common,
            "settings": settings,
            "classes": plan.classes,
            "class_type": self._class_type,
            "target": plan.target,
            "label": columns.label,
            "label_is_truth": label_is_truth(columns, self.settings),
            "positive": columns.positive,
            "key": columns.key,
            "columns": columns.inputs(self.table),
            "profiles": {feature.name: feature.profile for feature in data.rows.features},
            "audit": audit.record(self.session, settings, self._digest, **parts),
        }

    def validated(
        self, model: Model, runner: Runner, scored: Scored, by_itself: Callable[[], ByItself]
    ) -> Model:
        """With the held-out rows' metrics. Of one score, a sample is kept for `stability`."""
        session, settings, forest = self.session, self.settings, model.forest
        has_one_score = forest.base.size == 1
        is_ranked = settings.compare_alone and has_one_score and model.classes
        sample = own_model = own = rival = held = None
        if has_one_score:
            with session.meter.phase("baseline"):
                work = partial(_sampled, scored)
                shares, masks, bits = zip(*runner.run(work, lambda done: None), strict=True)
            sample = Baseline(bits[0], b"".join(shares), b"".join(masks))
        if settings.compare_alone and model.label is not None:
            with session.meter.phase("alone"):
                own_model, found, labels = by_itself()
                own = of_classes(found, labels) if model.classes else of_errors(found[0] - labels)
                rival = Rival(found[0], labels == 1) if is_ranked else None
        if settings.holdout:
            with session.meter.phase("holdout"):
                rate, to = partial(_rated, model, forest.bits, scored), model.holder or "both"
                _, unit = model.units_for(session, to)
                job = session, runner, rate, self._common, to
                held = compared(*job, rival) if is_ranked else measure(*job, unit)
        assert model.audit
        record = msgspec.structs.replace(model.audit, holdout=held, alone=own)
        return msgspec.structs.replace(model, audit=record, baseline=sample, alone=own_model)

    def _paired(self) -> Examples:
        """The rows that go with the peers', in bins."""
        session, pairing = self.session, self.pairing
        alignment = pairing.align(session, self.site) if pairing.hidden else None
        table, places = (self.table, slice(None)) if alignment else pairing.pair(session, self.site)
        self._common = alignment.common if alignment else table.rows
        # Before a cell is read, since a failure would tell about the few rows that a peer chose.
        distinct = table if pairing.firsts is None else table.take(pairing.firsts)
        self._check_sizes(distinct, pairing.customers(self._common))
        if few := self.floors.apply and distinct.rows < min(SPLIT_ROWS, self.table.rows):
            self._check_whole_table()
        data = self._resumed(table, places, few)
        self._check_classes(data.rows)
        with session.meter.phase("binning"):
            self._digest = data.digest(data.rows.digest())
            data.rows.keep_only_bins()
        self._ready = None  # another run would need the cells
        return replace(data, alignment=alignment) if alignment else data

    def _resumed(self, table: Table, places: Places, few: bool) -> Examples:
        """The rows in bins. It finds the `stamp` of the step from which all parties go on."""
        session, checkpoint, today = self.session, self._checkpoint, max(RELEASES)

        def read(release: int) -> tuple[Examples, dict[str, str]]:
            with session.meter.phase("binning"):
                is_part = self.pairing.customers(table.rows) < self.table.rows
                whole = self.table if release == today and is_part else None
                cutting = Cutting(self.settings.bins, release, whole, few=few)
                data = (release == today and self._ready) or self.read(table, cutting)
                if not checkpoint:
                    return data, {}
                if release == today and self.columns.key:
                    names = np.array(self.pairing.identifiers, object)[places].tolist()
                    of_rows = data.rows.digest_in_any_order(names)
                else:
                    of_rows = data.rows.digest()
            return data, {self.digest_name: data.digest(of_rows).hex(), BINNING: RELEASES[release]}

        began = checkpoint.recall(BINNING) if checkpoint else None
        release = next((number for number, name in RELEASES.items() if name == began), today)
        data, job = read(release)
        if checkpoint:
            checkpoint.expect(job)
        with session.meter.phase("settings"):
            stamp = resume(session, checkpoint, self.step)
        self.stamp = stamp or Stamp()
        self._checkpoint = None if stamp is None else checkpoint  # it serves only if all keep one
        if checkpoint and release != today and not self.stamp.count:
            data, job = read(today)
            checkpoint.amend(job)
        return data

    def _agreed(self, data: Examples) -> Plan:
        rows, session, weighs = data.rows, self.session, data.weights is not None
        tells = self.tells_missing
        columns = [(len(f.values), f.ordered, tells and f.has_missing) for f in rows.features]
        nonce = session.random.seed()
        own = Outline(columns, rows.classes, self._class_type, weighs, data.wide_label, nonce)
        with session.meter.phase("settings"):
            told = session.gather(own)
        holder = next(role for role, intent in self.intents.items() if intent.has_label)
        plan = self.plan_type.of(self.settings, data.count, told, holder, bool(data.alignment))
        if self.needs_columns and not plan.columns:
            raise bad_table(
                "no column of any party has two different values",
                "There is nothing to learn from. Check ⟦ignore⟧, and the tables.",
            )
        self._class_type = told[holder].class_type
        #: Random, and the same at all parties.
        self._training = hashlib.sha256(b"".join(o.nonce for o in told.values())).digest()[:16]
        return plan

    def _check_sizes(self, table: Table, common: int) -> None:
        settings, holdout, intents = self.settings, self.settings.holdout, self.intents.values()
        held = round(common * (holdout or 0))
        if holdout and not self.pairing.hidden:
            held = int(held_out(row_hashes(table, self.columns.key, settings), settings).sum())
        if self.opens_splits:
            # Those who lack the label may pool their columns. With two, each lacks the other's.
            lacking = [intent.columns for intent in intents if not intent.has_label]
            width = sum(lacking) if lacking else max(intent.columns for intent in intents)
            self.floors.check_splits(common, held, width)
        if holdout:
            self.floors.check_metrics(held, "held-out rows")
        if holdout and held in (0, common):
            problem = f"⟦holdout⟧ holds out {'all' if held else 'none'} of the {common:,} rows"
            raise InputError(problem, "Give another share, or more rows.")
        if common == 1 < self.table.rows:
            raise self._few_matches(1, "is too few to learn from")
        if self.opens_statistics:
            self.floors.check_metrics(common - held, "rows to train on")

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

    def _check_classes(self, rows: Rows) -> None:
        absent = [name for name, n in zip(rows.classes, rows.class_rows, strict=False) if not n]
        if not absent or self.settings.target:
            return
        if len(rows.classes) - len(absent) == 1 and not self.floors.apply:
            raise self._few_matches(rows.count, "are all of one class")
        # Only a notice, since a stop would tell a peer so.
        notices.warning(
            f"No common row is of the class {listed(list(map(quoted, absent)))}, so the model "
            "cannot learn it. The classes are those of your whole table."
        )

    def _few_matches(self, common: int, problem: str) -> InputError:
        return bad_identifiers(
            f"only {common:,} of your {self.table.rows:,} rows matched, which {problem}",
            "Check that all parties give ⟦id⟧ for the same identifier. ⟦id_match⟧ says which "
            "spellings count as the same.",
        )


def _sampled(scored: Scored, batch: Batch, report: Report) -> tuple[bytes, bytes, int]:
    rows, scores = scored(batch)
    step = -(-rows.plan.rows // BASELINE_ROWS)
    shares = (scores.share & scores.ring.mask)[0, ::step].astype("<u8")
    return shares.tobytes(), rows.training[::step].tobytes(), scores.bits


def _rated(model: Model, bits: int, scored: Scored, batch: Batch, report: Report) -> Rated:
    rows, scores = scored(batch)
    sums = scores[:, rows.rated].narrow(bits)[None]
    return model.rated(sums, rows.held_out, full=True, curve=True)
