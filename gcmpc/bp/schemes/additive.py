"""`additive` as a `Scheme`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, ClassVar

import numpy as np

from gcmpc.bp import additive
from gcmpc.bp.additive import recipe
from gcmpc.bp.additive.model import Layers
from gcmpc.bp.additive.network import Link
from gcmpc.bp.additive.prediction import Answers, read_opened
from gcmpc.bp.files import SharedScheme
from gcmpc.bp.options import Options
from gcmpc.bp.report import Learned
from gcmpc.bp.roster import channels_to, ending_quietly
from gcmpc.bp.schemes.interface import Array, Panel, ServerRun
from gcmpc.bp.tracks import Architecture
from gcmpc.session import Session
from gcmpc.session.estimate import forecasting
from gcmpc.sharing import Party, combine, split


class Additive:
    name: ClassVar[SharedScheme] = "additive"
    link: ClassVar[Link] = "softmax"
    steps_between_writes: ClassVar[int] = 32
    split_inputs = split_targets = staticmethod(split)
    sigmoid = staticmethod(additive.twin.sigmoid)

    def warn(self) -> None:
        pass

    def settings(self, options: Options, sizes: additive.Sizes) -> dict[str, Any]:
        return asdict(options.additive(sizes))

    def train(self, run: ServerRun) -> Learned:
        settings, count = run.options.additive(), run.shape.weights
        sizes = additive.Sizes(run.roster.rows, run.shape.inputs, run.shape.classes)
        schedule = additive.Schedule(sizes, settings)
        inputs, targets, saved = run.open(2 * count + 1)
        parts = [] if saved is None else np.split(saved, [count, 2 * count])

        def pause(x: Array, d: Array, state: additive.State, refreshed: bool) -> None:
            shares = [s for s in (state.weights, state.velocity, state.error) if s is not None]
            tables = (x, d) if refreshed else None
            run.pause(state.step, schedule.steps_per_epoch, np.concatenate(shares), tables)

        trained = additive.train(
            Party(run.session, dealer=run.roster.dealer),
            inputs,
            targets,
            sizes,
            settings,
            additive.State(run.start, *parts) if run.start else None,
            pause,
            forecasting(run.session, schedule.rough_bytes),
            pause_every=self.steps_between_writes if run.roster.checkpoint else 0,
        )
        return Learned.of(trained, schedule)

    def deal(self, session: Session, panel: Panel) -> Array | None:
        return self.answer(session, panel, None, None)

    def answer(
        self, session: Session, panel: Panel, weights: Array | None, inputs: Array | None
    ) -> Array | None:
        party = Party(session, panel.dealer, among=[*filter(None, [panel.dealer]), *panel.servers])
        shape = panel.label.shape
        sizes = additive.Sizes(panel.rows, shape.inputs, shape.classes)
        return additive.predict(
            party,
            inputs,
            None if weights is None else tuple(recipe.cut(weights, shape.widths)),
            sizes,
            shape.widths[1:-1],
            session.progress,
            activation=panel.label.activation,
            link=panel.link,
        )

    def hear(self, session: Session, panel: Panel, dealt: Array | None) -> Answers:
        classes, servers = panel.label.shape.classes, channels_to(session, panel.servers)
        size = 1 + panel.rows * (1 + classes * panel.proba)
        opened = combine([server.receive_array((size,), np.uint64) for server in servers])
        with ending_quietly(session):
            return read_opened(opened, classes, panel.link)

    def open(self, shape: Architecture, shares: Sequence[Array]) -> Layers:
        layers = tuple(recipe.cut(combine(shares), shape.widths))
        additive.check_weights(layers)
        return layers
