"""Cross-validation on this machine. The caller is the owner, and each server is a process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from gcmpc.bp import additive, files, paper, roster
from gcmpc.bp.additive.recipe import Layers
from gcmpc.bp.architecture import Indices, Reals, count_servers
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.data.schema import SchemeName
from gcmpc.bp.options import Options
from gcmpc.errors import Failure, InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.link import slices
from gcmpc.mpc.ring import Bits
from gcmpc.net.meter import Figures, Meter
from gcmpc.progress import Progress, no_progress, notices
from gcmpc.session import Session
from gcmpc.sharing import Party, split
from gcmpc.vertical.settings import check_size

MAX_TRACKS = 10_000
_NUMBERS_AT_ONCE = 1 << 23  # more folds than fit in this go to another group of processes


class FoldRows(NamedTuple):
    """All rows of `data` in an order that puts the `size` training rows first."""

    data: LabelledRows
    order: Indices
    size: int

    @property
    def labels(self) -> Indices:
        return self.data.labels[self.order]

    @property
    def sizes(self) -> additive.Sizes:
        return additive.Sizes(self.size, self.data.values.shape[1], len(self.data.schema.classes))

    def inputs(self, scheme: SchemeName) -> Reals:
        """A scaling that comes from the data comes from the training rows alone."""
        schema = self.data.schema_for(self.order[: self.size])
        return schema.scaled(self.data.values[self.order], scheme)

    def targets(self) -> Reals:
        return self.data.schema.targets(self.labels)


class FoldOutcome(NamedTuple):
    """One fold's training."""

    #: The class that it gives each row of the fold's order, or None if it diverged.
    classes: Indices | None
    steps: int
    converged: bool
    #: Steps and training errors, where a scheme shows them.
    curve: Sequence[tuple[int, float]] = ()


class Errors(Struct, frozen=True):
    """The errors are in percent, and are means over the trainings that did not diverge."""

    train_error: float
    test_error: float
    trainings: int
    #: How many trainings reached θ, and how many diverged.
    converged: int
    diverged: int
    median_steps: int


def make_folds(data: LabelledRows, folds: int, trials: int, random: Randomness) -> list[FoldRows]:
    """Each trial deals the rows out afresh, with the classes spread evenly over its folds."""
    rows = len(data.labels)
    if not 2 <= folds <= rows:
        raise InputError(f"⟦folds⟧ is {folds:,}", f"Give from 2 to {rows:,}, the number of rows.")
    if trials < 1:
        raise InputError(f"⟦trials⟧ is {trials:,}", "Give 1 or more.")
    hint = "Give fewer ⟦trials⟧."
    check_size("trainings (folds times trials)", folds * trials, MAX_TRACKS, hint)
    made = []
    for _ in range(trials):
        shuffled = random.permutation(rows)
        by_class = shuffled[np.argsort(data.labels[shuffled], kind="stable")]
        for fold in range(folds):
            test = by_class[fold::folds]
            train = shuffled[~np.isin(shuffled, test)]
            made.append(FoldRows(data, np.concatenate([train, test]), len(train)))
    return made


def summarise(folds: Sequence[FoldRows], outcomes: Sequence[FoldOutcome]) -> Errors:
    errors = [
        [100 * part.mean() for part in np.split(outcome.classes != fold.labels, [fold.size])]
        for fold, outcome in zip(folds, outcomes, strict=True)
        if outcome.classes is not None
    ]
    if not errors:
        raise InputError("every training diverged", "Give a lower ⟦rate⟧.")
    train_error, test_error = np.mean(errors, axis=0).tolist()
    converged = sum(outcome.converged for outcome in outcomes)
    steps = round(np.median([outcome.steps for outcome in outcomes]).item())
    return Errors(train_error, test_error, len(folds), converged, len(folds) - len(errors), steps)


@dataclass
class FoldTrainer:
    """Trains one network on each fold, and classifies all of the fold's rows with it."""

    options: Options
    given_servers: int | None = None
    progress: Progress = no_progress
    no_dealer: bool = False
    random: Randomness = field(default_factory=Randomness)

    def __post_init__(self) -> None:
        self.servers = count_servers(self.given_servers, self.no_dealer)
        #: Server 1's cost in all, and in each phase.
        self.cost, self.phases = Figures(), defaultdict[str, Figures](Figures)

    def evaluate(self, data: LabelledRows, scheme: str, folds: int, trials: int) -> Errors:
        if scheme != "plain":
            files.scheme_named(scheme).warn()
        options = self.options
        theta = options.stop_below if scheme == "additive" else options.paper()["stop_below"]
        if self.no_dealer:
            roster.check_no_dealer(scheme, self.servers)
        if options.holdout:
            raise InputError("the folds hold rows out already", "Leave out ⟦holdout⟧.")
        made, learn = make_folds(data, folds, trials, self.random), getattr(self, scheme)
        groups = slices(len(made), _NUMBERS_AT_ONCE // data.values.size)
        errors = summarise(made, [outcome for group in groups for outcome in learn(made[group])])
        if diverged := errors.diverged:
            notices.warning(f"{diverged} of {len(made)} trainings diverged, and are left out.")
        if theta and (short := len(made) - errors.converged - diverged):
            notices.warning(f"{short} of {len(made)} trainings did not converge below {theta:g}.")
        return errors

    def _tracks(self, folds: Sequence[FoldRows]) -> tuple[paper.TrackPlan, Reals, Reals]:
        plan = self.options.plan(folds[0].sizes, np.array([fold.size for fold in folds]))
        inputs = np.stack([fold.inputs("paper") for fold in folds])
        return plan, inputs, np.stack([fold.targets()[: plan.epoch] for fold in folds])

    def plain(self, folds: Sequence[FoldRows]) -> list[FoldOutcome]:
        plan, inputs, targets = self._tracks(folds)
        method = paper.PlainMethod(plan, self.random)
        return _train_tracks(method, inputs[None], targets[None], self.progress, Meter())

    def paper(
        self, folds: Sequence[FoldRows], refreshed: Bits | bool = True, one_process: bool = False
    ) -> list[FoldOutcome]:
        """All folds travel as tracks of the same messages. Those not `refreshed` are method B.

        With `one_process` the servers run the same code on the same shares, with no sockets.
        """
        plan, inputs, targets = self._tracks(folds)
        plan = replace(plan, refreshed=refreshed)
        x = paper.split_product(inputs, self.servers, self.random)
        d = paper.split_sum(targets, self.servers, self.random)
        zero, *holders = map(roster.server_name, range(self.servers + 1))
        if one_process:
            method = paper.SharedMethod(plan, self.random, {}, holders, zero)
            return _train_tracks(method, x, d, self.progress, Meter())

        def server(x: Reals, d: Reals, session: Session) -> list[FoldOutcome]:
            method = paper.SharedMethod(plan, session.random, session.channels, holders, zero)
            return _train_tracks(method, x, d, session.progress, session.meter)

        own = [slice(0), *slices(self.servers, 1)]
        return self._run([partial(server, x[part], d[part]) for part in own])[0]

    def additive(
        self, folds: Sequence[FoldRows], starts: Sequence[Layers] | None = None
    ) -> list[FoldOutcome]:
        """One fold after another. `starts` are first weights, to compare with floating point."""
        held: list[list[Any]] = [[] for _ in range(self.servers + 1)]
        for at, fold in enumerate(folds):
            tables: list[Any] = [fold.inputs("additive"), fold.targets()[: fold.size]]
            if starts:
                tables += [first := np.concatenate(starts[at], axis=None), 0 * first, [0]]
            shares = ([None, *split(table, self.servers, self.random)] for table in tables)
            for own, *parts in zip(held, *shares, strict=True):
                own.append((fold.sizes, *parts))
        public = len(folds[0].order), self.options.suited(folds[0].sizes), self.no_dealer
        results = self._run([partial(_train_folds, own, *public) for own in held])
        by_fold = zip(*results[-self.servers :], strict=True)
        return [_read(shares, folds[0].sizes.classes) for shares in by_fold]

    def _run(self, servers: Sequence[Callable[[Session], Any]]) -> list[list[FoldOutcome]]:
        jobs = [partial(lambda job, s: (job(s), s.meter.cost()), job) for job in servers]
        results, costs = zip(*roster.run_servers(jobs, self.progress, self.no_dealer), strict=True)
        self.cost += costs[-self.servers]
        for name, figures in costs[-self.servers].phases.items():
            self.phases[name] += figures
        return list(results)


def _train_tracks(
    method: paper.PlainMethod, inputs: Reals, targets: Reals, progress: Progress, meter: Meter
) -> list[FoldOutcome]:
    """Of several servers, only server 0 learns the classes and the errors."""
    with meter.phase("steps"):
        weights = method.start()
        method.train(weights, inputs[:, :, : targets.shape[2]], targets, progress)
    with meter.phase("predicting"):
        outputs = method.outputs(weights, inputs)
    return [
        FoldOutcome(
            None if status == paper.DIVERGED else outputs[track].argmax(1),
            int(method.updates[track]),
            status == paper.CONVERGED,
            [(step, float(errors[track])) for step, errors in method.history],
        )
        for track, status in enumerate(method.status.tolist())
    ]


def _train_folds(
    folds: Sequence[Any], rows: int, settings: additive.Settings, no_dealer: bool, session: Session
) -> list[FoldOutcome]:
    """From shares of each fold's inputs, targets and any first state, shares of its classes."""
    party, done = Party(session, None if no_dealer else roster.server_name(0)), list[FoldOutcome]()

    def progress(task: str, part: float) -> None:
        session.progress(task, (len(done) + part) / len(folds))

    for sizes, x, d, *start in folds:
        training = None if x is None else x[: sizes.rows]
        state = additive.State(0, *start) if start else None
        try:
            trained = additive.train(party, training, d, sizes, settings, state, progress=progress)
        except InputError as error:
            if error.kind is not Failure.DIVERGED:
                raise
            done.append(FoldOutcome(None, 0, False))
            continue
        network = trained.weights, replace(sizes, rows=rows), settings.widths(sizes)[1:-1]
        with session.meter.phase("predicting"):
            own = additive.predict(party, x, *network, activation=settings.activation)
        done.append(FoldOutcome(own, trained.steps, trained.converged))
    return done


def _read(shares: Sequence[Any], classes: int) -> FoldOutcome:
    """A fold with a row that overflows counts as diverged."""
    first: FoldOutcome = shares[0]
    if first.classes is None:
        return first
    try:
        return first._replace(classes=additive.read_answers([s.classes for s in shares], classes))
    except InputError:
        return FoldOutcome(None, first.steps, False)
