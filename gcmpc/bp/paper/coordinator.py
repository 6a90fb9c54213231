"""Server 0, which stores nothing and combines what the others send."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import Architecture, Reals
from gcmpc.bp.paper.server import Simulated
from gcmpc.bp.paper.tracks import (
    TrackPlan,
    WatchedCourse,
    chunks,
    factors_of_one,
    first_weights,
    mean_errors,
    pick_rows,
    sigmoid,
    split_product,
    split_sum,
    terms_of_zero,
)
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.channel import Channel
from gcmpc.progress import Progress, no_progress


class Coordinator:
    def __init__(
        self, servers: Sequence[Channel | Simulated], shape: Architecture, random: Randomness
    ) -> None:
        self._servers, self._shape, self._random = servers, shape, random

    def start(self, tracks: int) -> None:
        weights = first_weights(self._random, self._shape, tracks)
        self._deal(split_product(weights, len(self._servers), self._random))

    @np.errstate(all="ignore")  # a track that overflows is reported as diverged
    def train(
        self,
        plan: TrackPlan,
        step: int = 0,
        progress: Progress = no_progress,
        refreshed: NDArray[np.bool_] | bool = True,
    ) -> WatchedCourse:
        """Train from `step` on. Tracks that are not `refreshed` follow method B."""
        course = WatchedCourse(len(plan.rows), step)
        offsets = np.ones((len(self._servers), 2, len(plan.rows)))
        offsets[:, 1] = 0
        for start, end in plan.stretches(step):
            rows = plan.rows[course.active]
            picks = pick_rows(self._random, rows, end - start)
            self._deal([picks] * len(self._servers))
            self._update(end - start, len(rows), plan.rate)
            if plan.refreshes_at(end):
                offsets = self._refresh(offsets, refreshed)
            if end % plan.epoch == 0:
                errors = mean_errors(self._residuals(len(rows), plan.epoch), rows)
                self._deal([course.judge(errors, plan, end)] * len(self._servers))
            course.report(progress, plan, end)
            if not len(course.active):
                break
        return course

    @np.errstate(all="ignore")
    def forward(self, tracks: int, rows: int) -> Reals:
        """The outputs h[track, row, s] of rows that the servers hold."""
        shape, servers = self._shape, len(self._servers)
        outputs = np.empty((shape.classes, tracks, rows))
        for chunk in chunks(shape, tracks, rows):
            size = (tracks, chunk.stop - chunk.start)
            wx = self._collect(np.empty((servers, shape.hidden, shape.inputs + 1, *size))).prod(0)
            y = np.ones((shape.hidden + 1, *size))
            y[1:] = sigmoid(wx.sum(1))
            self._deal(split_product(y, servers, self._random))
            vy = self._collect(np.empty((servers, shape.classes, *y.shape))).prod(0)
            outputs[:, :, chunk] = sigmoid(vy.sum(1))
        return outputs.transpose(1, 2, 0)

    def _update(self, steps: int, tracks: int, rate: float) -> None:
        """Steps 3 to 8 of the paper's table 2, `steps` times over."""
        shape, servers = self._shape, len(self._servers)
        add, multiply = np.add.reduce, np.multiply.reduce
        p = np.empty((shape.weights, tracks))
        p1, p2 = shape.layers(p)
        wx_shares, vy_shares = np.empty((servers, *p1.shape)), np.empty((servers, *p2.shape))
        residual_shares = np.empty((servers, shape.classes, tracks))
        factors = factors_of_one(self._random, servers, (steps, shape.hidden + 1, tracks))
        terms = terms_of_zero(self._random, servers, (steps, shape.classes, tracks))
        to_all = [p] * servers
        for y_shares, h_shares in zip(factors.swapaxes(0, 1), terms.swapaxes(0, 1), strict=True):
            multiply(self._collect(wx_shares), out=p1)
            y = sigmoid(add(p1, 1))
            y_shares[-1, 1:] *= y
            self._deal(y_shares)

            multiply(self._collect(vy_shares), out=p2)
            h = sigmoid(add(p2, 1))
            h_shares[-1] += h
            self._deal(h_shares)

            p2 *= (rate * add(self._collect(residual_shares)) * (h - h * h))[:, None]
            p1 *= (add(p2[:, 1:]) * (1 - y))[:, None]
            self._deal(to_all)

    def _residuals(self, tracks: int, rows: int) -> Reals:
        shares = split_sum(self.forward(tracks, rows), len(self._servers), self._random)
        self._deal(shares)
        return np.asarray(self._collect(shares).sum(0))

    def _refresh(self, old: Reals, refreshed: NDArray[np.bool_] | bool) -> Reals:
        """Move the shares from one offset to another: [server, factor or term, track]."""
        servers, _, tracks = old.shape
        factors = factors_of_one(self._random, servers, (tracks,))
        terms = terms_of_zero(self._random, servers, (tracks,))
        new = np.where(refreshed, np.stack([factors, terms], 1), old)
        self._deal(np.stack([new[:, 0] / old[:, 0], new[:, 1] - old[:, 1]], 1))
        return new

    def _deal(self, shares: Reals | Sequence[NDArray[np.generic]]) -> None:
        for index, server in enumerate(self._servers):
            server.send_array(shares[index])

    def _collect(self, shares: Reals) -> Reals:
        for index, server in enumerate(self._servers):
            server.receive_into(shares[index])
        return shares
