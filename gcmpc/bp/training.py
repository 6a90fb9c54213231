"""A training among Q + 1 servers, from their share files to their model files."""

from contextlib import ExitStack
from dataclasses import KW_ONLY, asdict, dataclass
from typing import Any

import numpy as np
from msgspec import Struct

from gcmpc.bp import additive, files
from gcmpc.bp.architecture import count_weights
from gcmpc.bp.options import Options, as_text, as_values
from gcmpc.bp.paper import CONVERGED, DIVERGED, SharedMethod, held
from gcmpc.bp.roster import Holding, Roster, check_scheme, ending_quietly, tell_all
from gcmpc.bp.share_files import ShareStore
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

    paths: files.Paths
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
        self.shares, self._saved = ShareStore(self.paths) if self.paths else None, None
        self._server = self.shares.server if self.shares else 0
        if self.shares and self.checkpoint is not None:
            path = files.in_folder(self.checkpoint, self._server, "checkpoint")
            self._saved = Checkpoint(path, files.CHECKPOINT)
        self._unwritten: tuple[Values, Values] | None = None

    def run(self, session: Session) -> tuple[Report, files.ServerModel]:
        with ExitStack() as stack:
            for store in filter(None, [self.shares, self._saved]):
                stack.callback(store.close)
            self._meet(session)
            with ending_quietly(session, [Failure.DIVERGED]):
                try:
                    trained = self._paper() if self._scheme is files.PAPER else self._additive()
                except InputError as error:
                    if error.kind is Failure.DIVERGED and self._saved:
                        self._saved.clear(self._confirm)  # or it would refuse a lower rate
                    raise
            roster, hidden = self._roster, tuple(self._widths[1:-1])
            facts = self._server, len(roster.holders), len(roster.stamps), roster.rows, self._start
            held_out = self.options.additive().held_out(roster.rows)
            end = outcome(trained, self._epoch, self._settings["stop_below"], held_out)
            report = Report(self._scheme.name, *facts, hidden, *end)
            with session.meter.phase("saving"):
                self._rewrite_shares()
                model = self._save_model(np.concatenate(trained.weights or [[]], axis=None), report)
                if self._saved:
                    self._saved.clear(self._confirm)
                session.confirm()
            return report, model

    def _meet(self, session: Session) -> None:
        """Settle with the peers who is which server, and how they train."""
        self._session = session
        flags = {"no-dealer": self.no_dealer, "allow-small": self.allow_small}
        session.agree("bp train", {n: "given" if on else "not given" for n, on in flags.items()})
        holding = Holding(session.random.seed().hex(), self.shares.offers if self.shares else [])
        if self._saved:
            saved = {name: self._saved.recall(name) for name in as_text(asdict(self.options))}
            holding.checkpoints = self._saved.stamps
            holding.saved = {name: text for name, text in saved.items() if text}
        holdings = tell_all(session, holding)
        self._roster = roster = Roster(holdings, self.no_dealer)
        self._scheme = check_scheme(self.scheme, roster.blueprint.scheme)
        self._sizes = additive.Sizes(roster.rows, roster.blueprint.inputs, roster.blueprint.classes)
        self._start = roster.checkpoint.count if roster.checkpoint else 0
        self._checkpointed_at = self._rewritten_at = self._start
        if self._start:
            self.options = self.options.resumed(holdings[roster.holders[0]].saved)

    def _open(self, settings: dict[str, Any], state_size: int) -> tuple[Any, Any, Any]:
        """Agree on the settings. Then this server's inputs, targets and saved state, or Nones."""
        roster, texts, self._settings = self._roster, as_text(settings), settings
        # A party that told its peers different nonces would have them stamp their shares apart.
        self._session.agree("bp train", {**texts, "the run's identifier": roster.run})
        if self._scheme is files.ADDITIVE:
            check_floors(self._session, self.allow_small, self.options.additive(), roster.rows)
        if self._start:
            notices.warning(f"Going on from the checkpoint of step {self._start:,}.")
        if self.shares is None:
            return None, None, None
        inputs, targets = self.shares.open(roster, refreshing=settings["refresh_every"] != 0)
        if self._saved is None or roster.checkpoint is None:
            return inputs, targets, None
        data = f"{roster.rows:,} rows in the sharings {roster.digest.hex()[:16]}"
        self._saved.expect({"the data": data, **texts, "the server": self._server})
        state = self._saved.open(roster.checkpoint)
        if state is not None and state.nbytes != 8 * state_size:
            raise damaged(self._saved.name)
        return inputs, targets, None if state is None else np.frombuffer(state, inputs.dtype).copy()

    def _additive(self) -> additive.Trained:
        settings = self.options.suited(self._sizes)
        self._widths = settings.widths(self._sizes)
        count = count_weights(self._widths)
        inputs, targets, saved = self._open(asdict(settings), 2 * count + 1)
        parts = [] if saved is None else np.split(saved, [count, 2 * count])
        schedule = additive.Schedule(self._sizes, settings)
        self._epoch = schedule.steps_per_epoch

        def pause(x: Values, d: Values, state: Any, refreshed: bool) -> None:
            flat = np.concatenate([state.weights, state.velocity, state.error])
            self._pause(state.step, flat, (x, d) if refreshed else None)

        return additive.train(
            Party(self._session, dealer=self._roster.dealer),
            inputs,
            targets,
            self._sizes,
            settings,
            additive.State(self._start, *parts) if self._start else None,
            pause,
            forecasting(self._session, schedule.rough_bytes),
            pause_every=self._scheme.steps_between_writes if self._roster.checkpoint else 0,
        )

    def _paper(self) -> additive.Trained:
        session, roster, sizes = self._session, self._roster, self._sizes
        plan = self.options.plan(sizes, np.array([sizes.rows]))
        self._widths, self._epoch = tuple(plan.widths), plan.epoch
        count = count_weights(plan.widths)
        inputs, targets, saved = self._open(self.options.paper(), count)
        x = held(inputs, 1, sizes.rows, sizes.features)
        d = held(targets, 1, sizes.rows, sizes.classes)
        method = SharedMethod(plan, session.random, session.channels, roster.holders, roster.dealer)

        def pause(step: int) -> None:
            self._pause(step, weights, (inputs, targets) if plan.refreshes_at(step) else None)

        with session.meter.phase("steps"):
            weights = held(saved, count, 1) if self._start else method.start()
            method.train(weights, x, d, session.progress, self._start, pause)
        steps, status = method.updates.item(), method.status.item()
        if status == DIVERGED:
            problem = f"the training diverged: its weights overflowed within {steps:,} updates"
            raise InputError(problem, "Train again with a lower ⟦rate⟧.", kind=Failure.DIVERGED)
        return additive.Trained((weights,), steps, status == CONVERGED)

    def _pause(self, step: int, state: Values, refreshed: tuple[Values, Values] | None) -> None:
        """Write what is due. That depends on the step alone, so all servers write together."""
        gap = self._scheme.steps_between_writes
        self._unwritten = refreshed or self._unwritten
        if refreshed and step - self._rewritten_at >= max(gap, self._epoch):
            self._rewritten_at = step
            self._rewrite_shares()
        if self._saved and step - self._checkpointed_at >= gap:
            self._checkpointed_at = step
            self._saved.save(Stamp(step, self._roster.run), files.as_bytes(state), self._confirm)

    def _rewrite_shares(self) -> None:
        if self.shares and self._unwritten:
            self.shares.rewrite(*self._unwritten, self._roster.run, self._confirm)
            self._unwritten = None

    def _save_model(self, weights: Values, report: Report) -> files.ServerModel:
        label = files.ModelLabel(
            self._roster.blueprint,
            self._roster.run,
            self._server,
            report.hidden[0],
            report.converged,
            report.hidden[1:],
            self._settings.get("activation", "sigmoid"),
            self._scheme.link,
            self.no_dealer,
        )
        settings = self._settings | {"scheme": report.scheme, "no_dealer": self.no_dealer}
        record = audit.record(self._session, as_values(settings), self._roster.digest)
        schema = self.shares.schemas[0] if self.shares else None
        model = files.ServerModel(label, schema, weights.tobytes(), record)
        data = files.MODEL.encode(model)
        drafts = [drafted(self.model, data, secret=True, replace=self.force)] if self.model else []
        save_together(drafts, self._session.confirm)
        return model

    def _confirm(self) -> None:
        """Among the servers with shares. Server 0 may be far ahead, and hears nothing."""
        others = [c for name, c in self._session.channels.items() if name in self._roster.holders]
        for channel in others:
            channel.send(Prepared())
        for channel in others:
            channel.receive(Prepared)


def check_floors(
    session: Session, allow_small: bool, settings: additive.Settings, rows: int
) -> None:
    """The held-out accuracy and the epoch at which θ is reached are metrics of the labels."""
    floors = Floors(Consent(allow_small=allow_small), session.is_local)
    held = settings.held_out(rows)
    if settings.holdout:
        floors.check_metrics(held, "held-out rows")
    if settings.stop_below:
        floors.check_metrics(rows - held, "rows for ⟦stop_below⟧")
