"""Each of the servers 1 to Q, which hold the shares and talk to server 0 alone.

A server's part is a script: a generator of the arrays to send, and of the buffers to receive into.
"""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import Architecture, Indices, Reals
from gcmpc.bp.paper.tracks import Course, Status, TrackPlan, chunks, gather
from gcmpc.errors import ProtocolError
from gcmpc.net.channel import Channel
from gcmpc.progress import Progress, no_progress

Result = TypeVar("Result")
Script: TypeAlias = Generator[tuple[bool, NDArray[Any]], None, Result]

SEND, RECEIVE = True, False


@np.errstate(all="ignore")  # a track that overflows is reported as diverged
def play(script: Script[Result], coordinator: Channel) -> Result:
    send, receive = coordinator.send_array, coordinator.receive_into
    try:
        while True:
            sending, array = next(script)
            (send if sending else receive)(array)
    except StopIteration as end:
        result: Result = end.value
        return result


def _receive(shape: tuple[int, ...], dtype: type = np.float64) -> Script[NDArray[Any]]:
    array: NDArray[Any] = np.empty(shape, dtype)
    yield RECEIVE, array
    return array


class PaperServer:
    """Tables are shares [track, row, column], and weights are shares [k, track]."""

    def __init__(self, shape: Architecture) -> None:
        self._shape = shape

    def start(self, tracks: int) -> Script[Reals]:
        return _receive((self._shape.weights, tracks))

    def train(
        self,
        plan: TrackPlan,
        weights: Reals,
        inputs: Reals,
        targets: Reals,
        step: int = 0,
        progress: Progress = no_progress,
        on_pause: Callable[[int], None] | None = None,
    ) -> Script[Course]:
        """Train from `step` on, changing the three arrays in place. `on_pause` gets the number of
        updates at each point from which an unfinished training could go on.
        """
        course = Course(len(plan.rows), step)
        for start, end in plan.stretches(step):
            tracks = course.active
            picks = yield from _receive((end - start, len(tracks)), np.int64)
            if ((picks < 0) | (picks >= plan.rows[tracks])).any():
                raise ProtocolError("server 0 picked a row that does not exist")
            current = weights.take(tracks, 1)
            x, d = gather(inputs, tracks, picks, bias=True), gather(targets, tracks, picks)
            yield from self._update(current, x, d)
            weights[:, tracks] = current
            if plan.refreshes_at(end):
                yield from self._refresh(inputs, targets)
            if end % plan.epoch == 0:
                yield from self._residuals(current, inputs, targets, tracks)
                status = yield from _receive(tracks.shape, np.uint8)
                if status.max() > max(Status):
                    raise ProtocolError("server 0 gave a verdict that does not exist")
                course.settle(status, end)
            course.report(progress, plan, end)
            if not len(course.active):
                break
            if on_pause:
                on_pause(end)
        return course

    def forward(self, weights: Reals, inputs: Reals) -> Script[None]:
        w, v = self._shape.layers(weights[..., None])
        tracks, rows, columns = inputs.shape
        for chunk in chunks(self._shape, tracks, rows):
            x = np.ones((columns + 1, tracks, chunk.stop - chunk.start))
            x[1:] = inputs[:, chunk].transpose(2, 0, 1)
            yield SEND, w * x
            y = yield from _receive((v.shape[1], *x.shape[1:]))
            yield SEND, v * y

    def _update(self, weights: Reals, inputs: Reals, targets: Reals) -> Script[None]:
        """Steps 3 to 9 of the paper's table 2, once for each row."""
        w, v = self._shape.layers(weights)
        y, h, p = np.empty(v.shape[1:]), np.empty(targets.shape[1:]), np.empty(weights.shape)
        for x, d in zip(inputs, targets, strict=True):
            yield SEND, w * x
            yield RECEIVE, y
            yield SEND, v * y
            yield RECEIVE, h
            yield SEND, d - h
            yield RECEIVE, p
            p /= weights
            weights += p

    def _residuals(
        self, weights: Reals, inputs: Reals, targets: Reals, tracks: Indices
    ) -> Script[None]:
        yield from self.forward(weights, inputs[tracks])
        d = targets[tracks]
        h = yield from _receive(d.shape)
        yield SEND, d - h

    def _refresh(self, inputs: Reals, targets: Reals) -> Script[None]:
        offsets = yield from _receive((2, len(inputs), 1, 1))
        if not (np.isfinite(offsets).all() and offsets[0].all()):
            raise ProtocolError("server 0 sent a refresh that would destroy the shares")
        inputs *= offsets[0]
        targets += offsets[1]


class Simulated:
    """A server's script in the caller's process, in place of the link to it. For benchmarks."""

    def __init__(self, script: Script[object]) -> None:
        self._script = script
        _, self._array = next(script)

    def send_array(self, array: NDArray[Any], /) -> None:
        self._array[...] = array.reshape(self._array.shape)
        self._advance()

    def receive_into(self, out: NDArray[Any], /) -> None:
        out[...] = self._array
        self._advance()

    def _advance(self) -> None:
        _, self._array = next(self._script, (SEND, self._array))
