"""One owner's side of a training."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct, msgpack

from gcmpc.bp import additive
from gcmpc.bp.additive.training import train_on
from gcmpc.bp.architecture import MAX_INPUTS, Indices, check_numbers
from gcmpc.bp.data.draft import draft_column
from gcmpc.bp.data.schema import NumberColumn
from gcmpc.bp.options import Options, as_text, as_values
from gcmpc.bp.roster import ending_quietly
from gcmpc.bp.training import Report, check_floors, outcome
from gcmpc.bp.vertical.model import (
    VERTICAL_SHARE,
    VerticalShare,
    Widths,
    read_inputs,
    shared_columns,
)
from gcmpc.circuit import UInt
from gcmpc.errors import Failure, ProtocolError
from gcmpc.roles import Role
from gcmpc.session import Session
from gcmpc.session.estimate import forecasting
from gcmpc.session.saving import Id
from gcmpc.sharing import Party
from gcmpc.table import Table
from gcmpc.table.identifiers import persons
from gcmpc.table.limits import MAX_CLASSES
from gcmpc.vertical import audit
from gcmpc.vertical.holdout import hashed
from gcmpc.vertical.inputs.features import read_column
from gcmpc.vertical.settings import OwnColumns, check_size
from gcmpc.vertical.training.job import Intent, Training


class InputOutline(Struct):
    """All that a party tells of its table. It follows from all rows, and so singles out none."""

    nonce: Id
    inputs: Widths
    classes: Annotated[int, Meta(ge=0, le=MAX_CLASSES)]


class VerticalTraining(Training[tuple[Report, VerticalShare]]):
    learner = "bp"

    def __init__(self, table: Table, columns: OwnColumns, options: Options, **job: Any) -> None:
        holds_out = bool(options.holdout)
        super().__init__(table, columns, {"holdout": options.holdout or None}, **job)
        key, self._options = columns.key, options
        self._persons = persons(table, key) if key and key.columns[1:] and holds_out else None
        tested = columns.tested(table).items()
        self._drafts = [draft_column(read_column(table, *each)) for each in tested]
        self._widths = Widths.of(self._drafts)
        check_size("inputs", self._widths.total, MAX_INPUTS, "Leave out some text columns.")
        self._labels = None if columns.label is None else table.labels(columns.label)
        self._classes = tuple(self._labels.spellings) if self._labels else ()
        self._digest = self._digest_of_table()

    def encode(self, result: tuple[Report, VerticalShare]) -> bytes:
        return VERTICAL_SHARE.encode(result[1])

    @contextmanager
    def training(
        self, session: Session, intents: dict[Role, Intent]
    ) -> Iterator[tuple[Report, VerticalShare]]:
        outline = InputOutline(session.random.seed().hex(), self._widths, len(self._classes))
        with session.meter.phase("settings"):
            a, b = session.gather(outline).values()
        if bool(a.classes) == bool(b.classes):
            raise ProtocolError("the peer's classes do not fit its label")
        rows = np.arange(self.table.rows)[self.pairing.pair(session, self.site)[1]]
        sizes = additive.Sizes(len(rows), a.inputs.total + b.inputs.total, a.classes + b.classes)
        settings = self._options.suited(sizes)
        session.agree("bp train", as_text(asdict(settings)))
        check_numbers(sizes.rows, sizes.features + sizes.classes)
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
            trained = train_on(party, table, d, settings, progress, scored_for=[holder])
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
            audit=audit.record(session, recorded, self._digest),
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

    def _digest_of_table(self) -> bytes:
        facts = self._drafts, self._classes, self.pairing.identifiers
        digest = hashlib.sha256(msgpack.encode(facts))
        digest.update(read_inputs(self._drafts, self.table).data)
        if self._labels:
            digest.update(self._labels.codes.astype("<i8").data)
        return digest.digest()
