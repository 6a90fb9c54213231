"""Two owners of different columns train one network on their common rows, with no dealer.

Each keeps its own scaling in the clear, and a share of every weight. Of its columns, the peer
learns only how many inputs they make. The label's holder gets the predictions.
"""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from msgspec import Meta, Struct, field, msgpack
from msgspec.structs import force_setattr

from gcmpc.bp import additive, architecture
from gcmpc.bp.additive.network import answer_all, read_opened
from gcmpc.bp.additive.training import INPUT, NetworkLearner
from gcmpc.bp.architecture import MAX_INPUTS, MAX_LAYERS, Indices, Reals, Units, check_numbers
from gcmpc.bp.data.labelled import draft_column
from gcmpc.bp.data.schema import Column, NumberColumn, TextColumn, check_columns
from gcmpc.bp.files import expect, same_body, starts_with
from gcmpc.bp.options import Options, as_text, as_values
from gcmpc.bp.prediction import PredictionTerms
from gcmpc.bp.roster import ending_quietly, no_probabilities
from gcmpc.bp.training import Report, check_floors, outcome
from gcmpc.circuit import UInt
from gcmpc.errors import Failure, ProtocolError
from gcmpc.forest.splits import Split
from gcmpc.roles import ROLES, Role, other
from gcmpc.session import Session
from gcmpc.session.estimate import forecasting
from gcmpc.session.saving import Id
from gcmpc.settings import Values
from gcmpc.sharing import Party, Shared
from gcmpc.stored import Format
from gcmpc.table import Table
from gcmpc.table.drift import Profile
from gcmpc.table.identifiers import persons
from gcmpc.table.limits import MAX_CLASSES
from gcmpc.vertical.audit import Audit, record
from gcmpc.vertical.holdout import hashed
from gcmpc.vertical.inputs.features import read_column
from gcmpc.vertical.inputs.labels import ClassType
from gcmpc.vertical.model_share import ModelShare
from gcmpc.vertical.pairing import Ids
from gcmpc.vertical.settings import OwnColumns, check_size
from gcmpc.vertical.training.job import Intent, Training
from gcmpc.vertical.truth import Target, target_of
from gcmpc.vertical.use.prediction import Prediction, Predictions

#: With so many a command ends: two around its file, and one more. A program does the same.
CONFIRMATIONS = 3
_TOP = 2 ** (INPUT.bits - INPUT.fraction - 1) - 2**-INPUT.fraction


class InputCounts(Struct, frozen=True):
    """A party's inputs. One of 0 or 1, for a text's value, takes one OT where a number takes 11."""

    numbers: Annotated[int, Meta(ge=0, le=MAX_INPUTS)]
    flags: Annotated[int, Meta(ge=0, le=MAX_INPUTS)]

    @classmethod
    def of(cls, columns: Sequence[Column]) -> "InputCounts":
        flags = sum(len(column.inputs) for column in columns if isinstance(column, TextColumn))
        return cls(sum(isinstance(column, NumberColumn) for column in columns), flags)

    @property
    def total(self) -> int:
        return self.numbers + self.flags


class VerticalShare(ModelShare, frozen=True, kw_only=True):
    learner: ClassVar[str] = "bp"

    scaling: tuple[Column, ...]
    #: Role a's inputs, and b's.
    inputs: tuple[InputCounts, InputCounts]
    hidden: Annotated[tuple[Units, ...], Meta(min_length=1, max_length=MAX_LAYERS)]
    activation: architecture.Activation
    outputs: Annotated[int, Meta(ge=2, le=MAX_CLASSES)]
    weights: bytes
    audit: Audit | None = None
    profiles: dict[str, Profile] = field(default_factory=dict)
    # The common fields that follow from the others, or that a network does not use.
    target: Target = ()
    settings: Values = field(default_factory=dict)
    rows: int = 0
    class_type: ClassType = "str"
    label_is_truth: bool = False
    positive: str | None = None
    splits: tuple[Split, ...] = ()

    def __post_init__(self) -> None:
        holder = other(self.role) if self.label is None else self.role
        force_setattr(self, "target", target_of(holder, ROLES, range(self.outputs)))
        force_setattr(self, "settings", self.audit.settings if self.audit else {})
        if self.label is None:  # it never learns the classes' names
            force_setattr(self, "classes", tuple(map(str, range(self.outputs))))
        super().__post_init__()
        expect(self.inputs[ROLES.index(self.role)] == InputCounts.of(self.scaling))
        expect(self.widths[0] > 0)
        expect(len(self.weights) == 8 * architecture.count_weights(self.widths))

    @property
    def widths(self) -> tuple[int, ...]:
        return sum(counts.total for counts in self.inputs), *self.hidden, self.outputs


VERTICAL_SHARE = Format("network-half", 2, VerticalShare, [same_body])


def is_vertical(model: Path) -> bool:
    return starts_with(model, f"gcmpc {VERTICAL_SHARE.name} ")


def read_inputs(columns: Sequence[Column], table: Table) -> Reals:
    """The scaled numbers, and then the texts' inputs."""
    total = InputCounts.of(columns).total
    check_numbers(table.rows, total)
    inputs, start = np.zeros((table.rows, total)), 0
    for column in sorted(columns, key=lambda column: isinstance(column, TextColumn)):
        own = inputs[:, start : (start := start + len(column.inputs))]
        column.read(table, True, own)
        if isinstance(column, NumberColumn):
            own[:] = column.scaled(own, "additive", _TOP)
    return inputs


def shared_columns(session: Session, own: Reals, inputs: Sequence[InputCounts]) -> list[Shared]:
    """Role a's numbers and texts, and then b's."""
    blocks, party = [], Party(session)
    for role, counts in zip(ROLES, inputs, strict=True):
        owner = session.name if role == session.role else session.channel.peer
        numbers, flags = np.hsplit(own, [counts.numbers]) if role == session.role else (None, None)
        for values, count, kind in (numbers, counts.numbers, INPUT), (flags, counts.flags, UInt(1)):
            if count:
                blocks.append(party.input(values, owner, (len(own), count), kind))
    return blocks


class InputOutline(Struct):
    """All that a party tells of its table. It follows from all rows, and so singles out none."""

    nonce: Id
    inputs: InputCounts
    classes: Annotated[int, Meta(ge=0, le=MAX_CLASSES)]


class VerticalTraining(Training[tuple[Report, VerticalShare]]):
    learner = "bp"

    def __init__(self, table: Table, columns: OwnColumns, options: Options, **job: Any) -> None:
        super().__init__(table, columns, {"holdout": options.holdout or None}, **job)
        key, self._options = columns.key, options
        self._persons = persons(table, key) if key and key.columns[1:] and options.holdout else None
        tested = columns.tested(table).items()
        self._drafts = [draft_column(read_column(table, *each)) for each in tested]
        self._counts = InputCounts.of(self._drafts)
        check_size("inputs", self._counts.total, MAX_INPUTS, "Leave out some text columns.")
        self._labels = None if columns.label is None else table.labels(columns.label)
        self._classes = tuple(self._labels.spellings) if self._labels else ()
        facts = self._drafts, self._classes, self.pairing.identifiers
        digest = hashlib.sha256(msgpack.encode(facts))
        digest.update(read_inputs(self._drafts, self.table).data)
        if self._labels:
            digest.update(self._labels.codes.astype("<i8").data)
        self._digest = digest.digest()

    def encode(self, result: tuple[Report, VerticalShare]) -> bytes:
        return VERTICAL_SHARE.encode(result[1])

    @contextmanager
    def training(
        self, session: Session, intents: dict[Role, Intent]
    ) -> Iterator[tuple[Report, VerticalShare]]:
        outline = InputOutline(session.random.seed().hex(), self._counts, len(self._classes))
        with session.meter.phase("settings"):
            a, b = session.gather(outline).values()
        if bool(a.classes) == bool(b.classes):
            raise ProtocolError("the peer's classes do not fit its label")
        rows = np.arange(self.table.rows)[self.pairing.pair(session, self.site)[1]]
        sizes = additive.Sizes(len(rows), a.inputs.total + b.inputs.total, a.classes + b.classes)
        settings = self._options.suited(sizes)
        session.agree("bp train", as_text(asdict(settings)))
        rows, settings = self._by_person(rows, sizes, settings)
        check_floors(session, self.consent.allow_small, settings, sizes.rows)
        schedule = additive.Schedule(sizes, settings)
        # Only these rows set a number's scale. The texts stay all, since their number is public.
        counting = self.table.take(rows[schedule.rows])
        scaling = tuple(
            draft_column(column.cells(counting)) if isinstance(column, NumberColumn) else column
            for column in self._drafts
        )
        holder = session.name if self._labels else session.channel.peer
        with session.meter.phase("start"):
            party, own = Party(session), read_inputs(scaling, self.table)[rows]
            table = shared_columns(session, own, (a.inputs, b.inputs))
            targets = np.eye(sizes.classes)[self._labels.codes[rows]] if self._labels else None
            d = party.input(targets, holder, (sizes.rows, sizes.classes), UInt(1))
        with ending_quietly(session, [Failure.DIVERGED]):
            progress = forecasting(session, schedule.rough_bytes)
            trained = NetworkLearner(party, table, d, settings).train(progress, scored_for=[holder])
        recorded = as_values(asdict(settings)) | self.pairing.remembered
        model = VerticalShare(
            training=bytes.fromhex(a.nonce + b.nonce),
            role=session.role,
            rows=sizes.rows,
            key=self.columns.key,
            columns=self.columns.inputs(self.table),
            scaling=scaling,
            inputs=(a.inputs, b.inputs),
            hidden=settings.widths(sizes)[1:-1],
            activation=settings.activation,
            outputs=sizes.classes,
            label=self._labels.name if self._labels else None,
            classes=self._classes,
            weights=np.concatenate(trained.weights or (), axis=None).tobytes(),
            audit=record(session, recorded, self._digest),
            profiles={column.name: column.profile(self.table) for column in scaling},
        )
        server, held_out = 1 + party.servers.index(session.name), len(schedule.held_out)
        end = outcome(trained, schedule.steps_per_epoch, settings.stop_below, held_out)
        yield Report("additive", server, 2, 2, sizes.rows, 0, model.hidden, *end), model

    def _by_person(
        self, rows: Indices, sizes: additive.Sizes, settings: additive.Settings
    ) -> tuple[Indices, additive.Settings]:
        """The rows in an order that gives the held-out places to whole persons."""
        if self._persons is None:
            return rows, settings
        hashes = hashed([self._persons[row] for row in rows], 0)
        last = np.sort(hashes)[settings.held_out(len(rows)) - 1]
        settings = replace(settings, holdout=min(float(np.mean(hashes <= last)), 1 - 1e-12))
        schedule = additive.Schedule(sizes, settings)
        places = np.concatenate([schedule.held_out, schedule.rows])
        return rows[np.argsort(hashes, kind="stable")][np.argsort(places)], settings


class VerticalPrediction(Prediction[VerticalShare]):
    def __init__(self, model: VerticalShare, table: Table, ids: Ids, proba: bool) -> None:
        check_columns(model.scaling, model.profiles, table, ids.allow_drift)
        self._inputs = read_inputs(model.scaling, table)
        super().__init__(model, table, ids, proba=proba)

    def _admit(self, session: Session, rows: int) -> None:
        wishes = session.gather(PredictionTerms(proba=self.proba))
        self.proba = wishes[self.to].proba
        for name, role in session.roles.items():
            if self.proba and not wishes[role].proba:
                raise no_probabilities(name, "its columns")
        super()._admit(session, rows)

    def run(self, session: Session) -> Predictions | None:
        with self._meeting(session, "predict", {}), session.meter.phase("predicting"):
            model, party = self.model, Party(session)
            places = np.arange(self.table.rows)[self.places]
            share = np.frombuffer(model.weights, np.uint64)
            link: architecture.Link | None = "softmax" if self.proba else None
            answers = answer_all(
                lambda part: shared_columns(session, self._inputs[places[part]], model.inputs),
                len(places),
                architecture.cut(party.from_share(share, share.shape), model.widths),
                model.activation,
                link,
                session.progress,
            )
            holder = [name for name, role in session.roles.items() if role == self.to]
            if (opened := party.reveal(answers, to=holder)) is None:
                return None
        with ending_quietly(session, confirmations=CONFIRMATIONS):
            found = Predictions(model.classes, *read_opened(opened, model.outputs, link, places))
        return found.placed(places, self.table.rows)
