"""`additive` as a `Scheme`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp import additive
from gcmpc.bp.files import SharedScheme
from gcmpc.bp.options import Options
from gcmpc.bp.roster import channels_to
from gcmpc.bp.scheme import Array, Learned, Panel, Run
from gcmpc.bp.tracks import Indices, Reals, Shape
from gcmpc.errors import Failure, PeerError
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.progress import notices
from gcmpc.session import Session


class Additive:
    name: ClassVar[SharedScheme] = "additive"
    steps_between_writes: ClassVar[int] = 32
    split_inputs = split_targets = staticmethod(additive.split)
    sigmoid = staticmethod(additive.twin.sigmoid)

    def warn(self, panel: Panel | None = None) -> None:
        if panel and panel.dealer == panel.asker:
            notices.warning(
                "Server 0 does not attend, so the asker deals in its place: together with any one "
                "server, the asker could read the weights."
            )

    def settings(self, options: Options) -> dict[str, Any]:
        return asdict(options.additive())

    def train(self, run: Run) -> Learned:
        settings, count = run.options.additive(), run.shape.weights
        sizes = additive.Sizes(run.roster.rows, run.shape.inputs, run.shape.classes)
        epoch = additive.Schedule(sizes, settings).steps_per_epoch
        inputs, targets, saved = run.open(2 * count + 1)
        parts = [] if saved is None else np.split(saved, [count, 2 * count])

        def pause(x: Array, d: Array, state: additive.State, refreshed: bool) -> None:
            shares = [s for s in (state.weights, state.velocity, state.error) if s is not None]
            run.pause(state.step, epoch, np.concatenate(shares), (x, d) if refreshed else None)

        trained = additive.train(
            additive.Party(run.session, dealer=run.roster.names[0]),
            inputs,
            targets,
            sizes,
            settings,
            additive.State(run.start, *parts) if run.start else None,
            pause,
            run.session.progress,
            pause_every=self.steps_between_writes if run.roster.checkpoint else 0,
        )
        weights = np.concatenate(trained.weights or [[]], axis=None)
        return Learned(weights, trained.steps, trained.steps // epoch, trained.converged)

    def deal(self, session: Session, panel: Panel) -> Array | None:
        return self.answer(session, panel, None, None)

    def answer(
        self, session: Session, panel: Panel, weights: Array | None, inputs: Array | None
    ) -> Array | None:
        party, shape = _party_among(session, panel.dealer, panel.servers), panel.label.shape
        sizes = additive.Sizes(panel.rows, shape.inputs, shape.classes)
        layers = None if weights is None else _layers(shape, weights)
        return additive.predict(party, inputs, layers, sizes, shape.hidden, session.progress)

    def hear(self, session: Session, panel: Panel, dealt: Array | None) -> Indices:
        servers = channels_to(session, panel.servers)
        answers = [server.receive_array((panel.rows + 1,), np.uint64) for server in servers]
        try:
            return additive.read_answers(answers, panel.label.shape.classes)
        except PeerError as error:
            if error.kind is Failure.DIVERGED:
                # That depends on the data, so the servers must see the end of any other prediction.
                with suppress(PeerError):
                    session.confirm()
                session.close()
            raise

    def open(self, shape: Shape, shares: Sequence[Array]) -> tuple[Reals, Reals, Reals, Reals]:
        w, v = weights = _layers(shape, additive.combine(shares))
        additive.check_weights(weights)
        return w[:-1], w[-1], v[:-1], v[-1]


@dataclass(frozen=True)
class _Mesh:
    name: str
    channels: Mapping[str, Channel]
    random: Randomness


def _party_among(session: Session, dealer: str, servers: Sequence[str]) -> additive.Party:
    """This party in a computation on shares that leaves the session's other parties out."""
    channels = {name: session.channels[name] for name in (dealer, *servers) if name != session.name}
    return additive.Party(_Mesh(session.name, channels, session.random), dealer)


def _layers(shape: Shape, weights: NDArray[Any]) -> additive.Weights:
    """The flat weights as two matrices."""
    w, v = np.split(weights, [(shape.inputs + 1) * shape.hidden])
    return additive.Weights(w.reshape(-1, shape.hidden), v.reshape(-1, shape.classes))
