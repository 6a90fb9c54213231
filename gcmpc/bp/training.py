"""A training among Q + 1 servers, from their share files to their model files."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from gcmpc.bp import additive
from gcmpc.bp.additive.settings import as_layers
from gcmpc.bp.architecture import Architecture, check_numbers
from gcmpc.bp.files import CHECKPOINT, MODEL, ModelLabel, ServerModel, as_bytes, in_folder
from gcmpc.bp.options import Options, as_text, as_values
from gcmpc.bp.paper.coordinator import Coordinator
from gcmpc.bp.paper.server import PaperServer, play
from gcmpc.bp.paper.tracks import Course, Status
from gcmpc.bp.roster import Holding, channels_to, check_scheme, ending_quietly, roster_of, tell_all
from gcmpc.bp.schemes import PAPER
from gcmpc.bp.store import ShareStore
from gcmpc.errors import Failure, InputError
from gcmpc.mpc.ring import Values
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.session.estimate import forecasting
from gcmpc.session.saving import Checkpoint, Stamp, save_together
from gcmpc.sharing import Party
from gcmpc.stored import FilePath, check_writable, damaged, drafted
from gcmpc.vertical import audit
from gcmpc.vertical.consent import Consent, Floors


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
    trained: additive.Trained, steps_per_epoch: int, theta: float | None, held_out: int = 0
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


class Prepared(Struct):
    pass


@dataclass
class Trainer:
    """One server's part, which is server 0's if there is no share. Making it checks the server's
    own files, before any peer is needed.
    """

    files: Sequence[FilePath] | FilePath
    model: FilePath | None
    options: Options
    _: KW_ONLY
    scheme: str | None = None
    checkpoint: FilePath | None = None
    force: bool = False
    no_dealer: bool = False
    allow_small: bool = False

    def __post_init__(self) -> None:
        if self.model is not None:
            check_writable(self.model, replace=self.force)
        self.shares, self.saved = ShareStore(self.files) if self.files else None, None
        if self.shares and self.checkpoint is not None:
            path = in_folder(self.checkpoint, self.shares.server, "checkpoint")
            self.saved = Checkpoint(path, CHECKPOINT)

    def run(self, session: Session) -> tuple[Report, ServerModel]:
        with ExitStack() as stack:
            for store in filter(None, [self.shares, self.saved]):
                stack.enter_context(closing(store))
            return _TrainingRun(self, session).train()


class _TrainingRun:
    """Making it settles with the peers who is which server, and how they train."""

    def __init__(self, own: Trainer, session: Session) -> None:
        self.own, self.session, self.shares, self.saved = own, session, own.shares, own.saved
        flags = {"no-dealer": own.no_dealer, "allow-small": own.allow_small}
        session.agree("bp train", {n: "given" if on else "not given" for n, on in flags.items()})
        holding = Holding(session.random.seed().hex(), own.shares.offers() if own.shares else [])
        if own.saved:
            saved = {name: own.saved.recall(name) for name in as_text(asdict(own.options))}
            holding.checkpoints = own.saved.stamps
            holding.saved = {name: text for name, text in saved.items() if text}
        holdings = tell_all(session, holding)
        self.roster = roster = roster_of(holdings, own.no_dealer)
        self.scheme = check_scheme(own.scheme, roster.blueprint.scheme)
        self.start = roster.checkpoint.count if roster.checkpoint else 0
        self.options = own.options.resumed(holdings[roster.holders[0]].saved if self.start else {})
        inputs, classes = roster.blueprint.inputs, roster.blueprint.classes
        self.sizes = additive.Sizes(roster.rows, inputs, classes)
        is_paper = self.scheme is PAPER
        self.settings = (
            self.options.paper() if is_paper else asdict(self.options.suited(self.sizes))
        )
        # A party that told its peers different nonces would have them stamp their shares apart.
        session.agree("bp train", {**as_text(self.settings), "the run's identifier": roster.run})
        check_numbers(roster.rows, inputs + classes)
        if not is_paper:
            check_floors(session, own.allow_small, self.options.additive(), roster.rows)
        self.shape = Architecture.of(inputs, *as_layers(self.settings["hidden"]), classes)
        self._checkpointed_at = self._rewritten_at = self.start
        self._unwritten: tuple[Values, Values] | None = None

    def train(self) -> tuple[Report, ServerModel]:
        if self.start:
            notices.warning(f"Going on from the checkpoint of step {self.start:,}.")
        with ending_quietly(self.session, [Failure.DIVERGED]):
            try:
                trained, epoch, held_out = (
                    self._paper() if self.scheme is PAPER else self._additive()
                )
            except InputError as error:
                if error.kind is Failure.DIVERGED and self.saved:
                    self.saved.clear(self._confirm)  # or it would refuse a lower rate
                raise
        roster = self.roster
        report = Report(
            self.scheme.name,
            self.shares.server if self.shares else 0,
            roster.blueprint.servers,
            len(roster.stamps),
            roster.rows,
            self.start,
            self.shape.widths[1:-1],
            *outcome(trained, epoch, self.settings["stop_below"], held_out),
        )
        with self.session.meter.phase("saving"):
            self._rewrite_shares()
            model = self._save_model(np.concatenate(trained.weights or [[]], axis=None), report)
            if self.saved:
                self.saved.clear(self._confirm)
            self.session.confirm()
        return report, model

    def _additive(self) -> tuple[additive.Trained, int, int]:
        """The result, the steps of an epoch, and the rows that were held out."""
        settings, count = self.options.additive(), self.shape.weights
        schedule = additive.Schedule(self.sizes, settings)
        inputs, targets, saved = self._open(2 * count + 1)
        parts = [] if saved is None else np.split(saved, [count, 2 * count])

        def pause(x: Values, d: Values, state: Any, refreshed: bool) -> None:
            flat = np.concatenate([state.weights, state.velocity, state.error])
            self._pause(state.step, schedule.steps_per_epoch, flat, (x, d) if refreshed else None)

        trained = additive.train(
            Party(self.session, dealer=self.roster.dealer),
            inputs,
            targets,
            self.sizes,
            settings,
            additive.State(self.start, *parts) if self.start else None,
            pause,
            forecasting(self.session, schedule.rough_bytes),
            pause_every=self.scheme.steps_between_writes if self.roster.checkpoint else 0,
        )
        return trained, schedule.steps_per_epoch, len(schedule.held_out)

    def _paper(self) -> tuple[additive.Trained, int, int]:
        session, roster, weights = self.session, self.roster, np.empty(0)
        plan = self.options.plan(self.sizes.features, self.sizes.classes, np.array([roster.rows]))
        inputs, targets, saved = self._open(self.shape.weights)

        def pause(step: int) -> None:
            refreshed = (inputs, targets) if plan.refreshes_at(step) else None
            self._pause(step, plan.epoch, weights, refreshed)

        course: Course
        with session.meter.phase("steps"):
            if not self.shares:
                servers = channels_to(session, roster.holders)
                coordinator = Coordinator(servers, plan.shape, session.random)
                if not self.start:
                    coordinator.start(1)
                course = coordinator.train(plan, self.start, session.progress)
            else:
                server, channel = PaperServer(plan.shape), session.channels[str(roster.dealer)]
                weights = play(server.start(1), channel) if saved is None else saved[:, None]
                tables = inputs[None], targets[None]
                script = server.train(plan, weights, *tables, self.start, session.progress, pause)
                course = play(script, channel)
        steps, status = int(course.updates[0]), course.status[0]
        if status == Status.DIVERGED:
            problem = f"the training diverged: its weights overflowed within {steps:,} updates"
            raise InputError(problem, "Train again with a lower ⟦rate⟧.", kind=Failure.DIVERGED)
        return additive.Trained((weights,), steps, bool(status == Status.CONVERGED)), plan.epoch, 0

    def _open(self, state_size: int) -> tuple[Any, Any, Values | None]:
        """This server's inputs, targets and saved state."""
        shares, roster, settings = self.shares, self.roster, as_text(self.settings)
        if shares is None:
            return None, None, None
        inputs, targets = shares.open(roster, refreshing=self.settings["refresh_every"] != 0)
        if self.saved is None or roster.checkpoint is None:
            return inputs, targets, None
        data = f"{roster.rows:,} rows in the sharings {roster.digest.hex()[:16]}"
        self.saved.expect({"the data": data, **settings, "the server": shares.server})
        state = self.saved.open(roster.checkpoint)
        if state is not None and state.nbytes != 8 * state_size:
            raise damaged(self.saved.name)
        return inputs, targets, None if state is None else np.frombuffer(state, inputs.dtype).copy()

    def _pause(
        self, step: int, epoch: int, state: Values, refreshed: tuple[Values, Values] | None
    ) -> None:
        """Write what is due. That depends on the step alone, so all servers write together."""
        gap = self.scheme.steps_between_writes
        if refreshed:
            self._unwritten = refreshed
            if step - self._rewritten_at >= max(gap, epoch):
                self._rewritten_at = step
                self._rewrite_shares()
        if self.saved and step - self._checkpointed_at >= gap:
            self._checkpointed_at = step
            self.saved.save(Stamp(step, self.roster.run), as_bytes(state), self._confirm)

    def _rewrite_shares(self) -> None:
        if self.shares and self._unwritten:
            self.shares.rewrite(*self._unwritten, self.roster.run, self._confirm)
            self._unwritten = None

    def _save_model(self, weights: Values, report: Report) -> ServerModel:
        own, roster, scheme = self.own, self.roster, self.scheme
        label = ModelLabel(
            roster.blueprint,
            roster.run,
            report.server,
            self.shape.hidden,
            report.converged,
            self.shape.inner,
            self.settings.get("activation", "sigmoid"),
            scheme.link,
            own.no_dealer,
        )
        settings = as_values(self.settings) | {"scheme": scheme.name, "no_dealer": own.no_dealer}
        record = audit.record(self.session, settings, roster.digest)
        schema = self.shares.schemas[0] if self.shares else None
        data = MODEL.encode(model := ServerModel(label, schema, weights.tobytes(), record))
        drafts = [drafted(own.model, data, secret=True, replace=own.force)] if own.model else []
        save_together(drafts, self.session.confirm)
        return model

    def _confirm(self) -> None:
        """Among the servers with shares. Server 0 may be far ahead, and hears nothing."""
        others = channels_to(self.session, self.roster.holders)
        for channel in others:
            channel.send(Prepared())
        for channel in others:
            channel.receive(Prepared)


def check_floors(
    session: Session, allow_small: bool, settings: additive.Settings, rows: int
) -> None:
    """The held-out accuracy and the epoch at which θ is reached are metrics of the labels."""
    floors, held = Floors.of(session, Consent(allow_small=allow_small)), settings.held_out(rows)
    if settings.holdout:
        floors.check_metrics(held, "held-out rows")
    if settings.stop_below:
        floors.check_metrics(rows - held, "rows for ⟦stop_below⟧")
