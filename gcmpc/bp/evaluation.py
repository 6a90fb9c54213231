"""Cross-validation on this machine. The caller is the owner, and each server is a process."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace

from gcmpc.bp import additive
from gcmpc.bp.additive.model import Layers
from gcmpc.bp.architecture import MAX_TRACKS, Indices, Reals, count_servers
from gcmpc.bp.data.draft import rescale
from gcmpc.bp.data.labelled import LabelledRows
from gcmpc.bp.data.schema import SchemeName
from gcmpc.bp.options import Options
from gcmpc.bp.paper import plain
from gcmpc.bp.paper.coordinator import Coordinator
from gcmpc.bp.paper.server import PaperServer, Script, Simulated, play
from gcmpc.bp.paper.tracks import Status, TrackPlan, WatchedCourse, split_product, split_sum
from gcmpc.bp.roster import check_no_dealer, run_servers, server_name
from gcmpc.bp.schemes import scheme_named
from gcmpc.errors import Failure, InputError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.ring import Bits
from gcmpc.net.meter import Cost, Figures
from gcmpc.progress import Progress, no_progress, notices
from gcmpc.session import Session
from gcmpc.sharing import Party, split
from gcmpc.vertical.settings import check_size

_NUMBERS_AT_ONCE = 1 << 23  # more folds than fit in this go to another group of processes


class FoldRows(NamedTuple):
    """All rows of `data` in an order that puts the `size` training rows first."""

    data: LabelledRows
    order: Indices
    size: int

    @property
    def labels(self) -> Indices:
        return self.data.labels[self.order]

    def inputs(self, scheme: SchemeName) -> Reals:
        """A scaling that comes from the data comes from the training rows alone."""
        schema, values = self.data.schema, self.data.values[self.order]
        if self.data.drafted:
            schema = rescale(schema, values[: self.size])
        return schema.scaled(values, scheme)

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
        self._costs: list[Cost] = []

    def evaluate(self, data: LabelledRows, scheme: str, folds: int, trials: int) -> Errors:
        if scheme != "plain":
            scheme_named(scheme).warn()
        options = self.options
        theta = options.stop_below if scheme == "additive" else options.paper()["stop_below"]
        if self.no_dealer:
            check_no_dealer(scheme, self.servers)
        if options.holdout:
            raise InputError("the folds hold rows out already", "Leave out ⟦holdout⟧.")
        made, learn = make_folds(data, folds, trials, self.random), getattr(self, scheme)
        at_once = max(1, _NUMBERS_AT_ONCE // data.values.size)
        groups = (made[start : start + at_once] for start in range(0, len(made), at_once))
        errors = summarise(made, [outcome for group in groups for outcome in learn(group)])
        if diverged := errors.diverged:
            notices.warning(f"{diverged} of {len(made)} trainings diverged, and are left out.")
        if theta and (short := len(made) - errors.converged - diverged):
            notices.warning(f"{short} of {len(made)} trainings did not converge below {theta:g}.")
        return errors

    @property
    def cost(self) -> Cost:
        """Server 1's."""

        def total(parts: Iterable[Figures]) -> list[Any]:
            return [sum(each) for each in zip(*(astuple(part)[:5] for part in parts), strict=True)]

        costs, names = self._costs, sorted({name for cost in self._costs for name in cost.phases})
        phases = {n: Figures(*total(c.phases.get(n, Figures()) for c in costs)) for n in names}
        return replace(Cost(*total([Figures(), *costs])), phases=phases)

    def plain(self, folds: Sequence[FoldRows]) -> list[FoldOutcome]:
        plan, inputs, targets = self._tracks(folds)
        training = inputs[:, : plan.epoch]
        weights, course = plain.train(plan, training, targets, self.random, self.progress)
        return _outcomes(course, plain.outputs(plan.shape, weights, inputs))

    def paper(
        self, folds: Sequence[FoldRows], refreshed: Bits | bool = True, one_process: bool = False
    ) -> list[FoldOutcome]:
        """All folds travel as tracks of the same messages. Those not `refreshed` are method B.

        With `one_process` the servers run the same code on the same shares, with no sockets.
        """
        plan, inputs, targets = self._tracks(folds)
        x = split_product(inputs, self.servers, self.random)
        d, rows = split_sum(targets, self.servers, self.random), inputs.shape[1]
        scripts = [partial(_script, plan, *shares) for shares in zip(x, d, strict=True)]

        def coordinate(servers: Any, random: Randomness, progress: Progress) -> list[FoldOutcome]:
            coordinator = Coordinator(servers, plan.shape, random)
            coordinator.start(len(plan.rows))
            course = coordinator.train(plan, 0, progress, refreshed)
            return _outcomes(course, coordinator.forward(len(plan.rows), rows))

        if one_process:
            simulated = [Simulated(script(nullcontext)) for script in scripts]
            return coordinate(simulated, self.random, self.progress)
        parties = [lambda s: coordinate([*s.channels.values()], s.random, s.progress)]
        outcomes, cost, *_ = run_servers(
            [*parties, *(partial(_play, script) for script in scripts)], self.progress
        )
        self._costs.append(cost)
        return list(outcomes)

    def additive(
        self, folds: Sequence[FoldRows], starts: Sequence[Layers] | None = None
    ) -> list[FoldOutcome]:
        """One fold after another. `starts` are first weights, to compare with floating point."""
        schema = folds[0].data.schema
        inputs, classes = len(schema.inputs), len(schema.classes)
        sizes = [additive.Sizes(fold.size, inputs, classes) for fold in folds]
        held: list[list[Any]] = [[] for _ in range(self.servers + 1)]
        for at, fold in enumerate(folds):
            tables: list[Any] = [fold.inputs("additive"), fold.targets()[: fold.size]]
            if starts:
                tables += [first := np.concatenate(starts[at], axis=None), 0 * first, [0]]
            shares = zip(*(split(t, self.servers, self.random) for t in tables), strict=True)
            for own, part in zip(held, [[None] * len(tables), *shares], strict=True):
                own.append(part)
        public = sizes, len(folds[0].order), self.options.suited(sizes[0]), self.no_dealer
        parties = [partial(_train_folds, own, *public) for own in held]
        results = run_servers(parties, self.progress, self.no_dealer)[-self.servers :]
        self._costs.append(results[0][1])
        return [_read(fold, classes) for fold in zip(*(done for done, _ in results), strict=True)]

    def _tracks(self, folds: Sequence[FoldRows]) -> tuple[TrackPlan, Reals, Reals]:
        schema, rows = folds[0].data.schema, np.array([fold.size for fold in folds])
        plan = self.options.plan(len(schema.inputs), len(schema.classes), rows)
        inputs = np.stack([fold.inputs("paper") for fold in folds])
        return plan, inputs, np.stack([fold.targets()[: plan.epoch] for fold in folds])


def _script(
    plan: TrackPlan, inputs: Reals, targets: Reals, phase: Callable[[str], Any]
) -> Script[None]:
    server = PaperServer(plan.shape)
    with phase("steps"):
        weights = yield from server.start(len(plan.rows))
        yield from server.train(plan, weights, inputs[:, : plan.epoch], targets)
    with phase("predicting"):
        yield from server.forward(weights, inputs)


def _play(script: Callable[..., Script[None]], session: Session) -> Cost:
    play(script(session.meter.phase), session.channels[server_name(0)])
    return session.meter.cost()


def _outcomes(course: WatchedCourse, outputs: Reals) -> list[FoldOutcome]:
    return [
        FoldOutcome(
            None if status == Status.DIVERGED else outputs[track].argmax(1),
            int(course.updates[track]),
            bool(status == Status.CONVERGED),
            [(step, float(errors[track])) for step, errors in course.history],
        )
        for track, status in enumerate(course.status)
    ]


def _train_folds(
    shares: Sequence[Any],
    all_sizes: Sequence[additive.Sizes],
    rows: int,
    settings: additive.Settings,
    no_dealer: bool,
    session: Session,
) -> tuple[list[FoldOutcome], Cost]:
    """From shares of each fold's inputs, targets and any first state, shares of its classes."""
    party, done = Party(session, None if no_dealer else server_name(0)), list[FoldOutcome]()

    def progress(task: str, part: float) -> None:
        session.progress(task, (len(done) + part) / len(shares))

    for (x, d, *start), sizes in zip(shares, all_sizes, strict=True):
        training = None if x is None else x[: sizes.rows]
        state = additive.State(0, *start) if start else None
        try:
            trained = additive.train(party, training, d, sizes, settings, state, progress=progress)
        except InputError as error:
            if error.kind is not Failure.DIVERGED:
                raise
            done.append(FoldOutcome(None, 0, False))
            continue
        shape = additive.Sizes(rows, sizes.features, sizes.classes), settings.widths(sizes)[1:-1]
        with session.meter.phase("predicting"):
            own = additive.predict(
                party, x, trained.weights, *shape, activation=settings.activation
            )
        done.append(FoldOutcome(own, trained.steps, trained.converged))
    return done, session.meter.cost()


def _read(shares: Sequence[Any], classes: int) -> FoldOutcome:
    """A fold with a row that overflows counts as diverged."""
    first: FoldOutcome = shares[0]
    if first.classes is None:
        return first
    try:
        return first._replace(classes=additive.read_answers([s.classes for s in shares], classes))
    except InputError as error:
        if error.kind is not Failure.LIMIT:
            raise
        return FoldOutcome(None, first.steps, False)
