"""Methods B and C. Server 0 stores nothing, and combines what the servers 1 to Q send it.

All of them run this same code, on arrays whose first axis has the shares that they hold: none at
server 0, and one at each of the others. A benchmark can play them all in one process, with Q.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.architecture import Reals
from gcmpc.bp.paper.plain import PlainMethod, TrackPlan, layers, sigmoid, uniform
from gcmpc.errors import ProtocolError
from gcmpc.kernel.randomness import Randomness
from gcmpc.mpc.link import slices
from gcmpc.net.channel import Channel

_FACTOR_RANGE = (0.8, 1.25)
_CHUNK_NUMBERS = 1 << 16  # a message of this many products stays in the cache


class SharedMethod(PlainMethod):
    """`holders` are the servers 1 to Q, and `coordinator` is server 0."""

    def __init__(
        self,
        plan: TrackPlan,
        random: Randomness,
        channels: Mapping[str, Channel],
        holders: Sequence[str],
        coordinator: str | None,
    ) -> None:
        super().__init__(plan, random)
        self._up = channels.get(coordinator or "")
        self._down = [] if self._up else [channels[name] for name in holders if name in channels]
        #: How many shares of a value this party deals, or has room for.
        self._count = 1 if self._up else len(holders)
        #: Where the refreshes have moved the shares: [server, factor or term, track].
        self._offsets = np.tile([[1.0], [0.0]], (self._count, 1, len(plan.rows)))

    def start(self) -> Reals:
        return self._deal(split_product(super().start()[0], self._count, self._random))

    @np.errstate(all="ignore")
    def outputs(self, weights: Reals, inputs: Reals) -> Reals:
        """Only server 0 learns them."""
        w, v = (layer[..., None] for layer in layers(self._plan.widths, weights))
        _, tracks, rows, _ = inputs.shape
        h = np.zeros((v.shape[1], tracks, rows))
        for chunk in slices(rows, _CHUNK_NUMBERS // (weights.shape[1] * tracks)):
            x = np.insert(inputs[:, :, chunk].transpose(0, 3, 1, 2), 0, 1, axis=1)
            y = np.ones((v.shape[2], *x.shape[2:]))
            if (wx := self._collect(w * x[:, None])) is not None:
                y[1:] = sigmoid(wx.prod(0).sum(1))
            y_shares = self._deal(split_product(y, self._count, self._random))
            if (vy := self._collect(v * y_shares[:, None])) is not None:
                h[:, :, chunk] = sigmoid(vy.prod(0).sum(1))
        return h.transpose(1, 2, 0)

    def _update(self, weights: Reals, inputs: Reals, targets: Reals) -> None:
        """Steps 3 to 9 of the paper's table 2, once for each row."""
        plan, add, multiply = self._plan, np.add.reduce, np.multiply.reduce
        p = np.empty(weights.shape[1:])
        (w, v), (p1, p2) = layers(plan.widths, weights), layers(plan.widths, p)
        factors = _factors_of_one(self._random, self._count, (len(inputs), *v.shape[2:]))
        terms = _terms_of_zero(self._random, self._count, (len(inputs), *targets.shape[2:]))
        steps = inputs[:, :, None], targets, factors.swapaxes(0, 1), terms.swapaxes(0, 1)
        for x, d, y_shares, h_shares in zip(*steps, strict=True):
            if (wx := self._collect(w * x)) is not None:
                y = sigmoid(add(multiply(wx, out=p1), 1))
                y_shares[-1, 1:] *= y
            if (vy := self._collect(v * self._deal(y_shares)[:, None])) is not None:
                h = sigmoid(add(multiply(vy, out=p2), 1))
                h_shares[-1] += h
            if (residuals := self._collect(d - self._deal(h_shares))) is not None:
                p2 *= (plan.rate * add(residuals) * (h - h * h))[:, None]
                p1 *= (add(p2[:, 1:]) * (1 - y))[:, None]
            weights += self._announce(p) / weights

    def _residuals(self, weights: Reals, inputs: Reals, targets: Reals) -> Reals | None:
        h = self._deal(split_sum(self.outputs(weights, inputs), self._count, self._random))
        shares = self._collect(targets - h)
        return None if shares is None else shares.sum(0)

    def _refresh(self, inputs: Reals, targets: Reals) -> None:
        """Move the shares from one offset to another."""
        old, size = self._offsets, (self._count, self._plan.rows.shape)
        drawn = _factors_of_one(self._random, *size), _terms_of_zero(self._random, *size)
        self._offsets = new = np.where(self._plan.refreshed, np.stack(drawn, 1), old)
        moves = self._deal(np.stack([new[:, 0] / old[:, 0], new[:, 1] - old[:, 1]], 1))
        if not (np.isfinite(moves).all() and moves[:, 0].all()):
            raise ProtocolError("server 0 sent a refresh that would destroy the shares")
        inputs *= moves[:, 0, :, None, None]
        targets += moves[:, 1, :, None, None]

    def _deal(self, shares: NDArray[Any]) -> NDArray[Any]:
        """Server 0 hands out its shares. Each party gets those that it then holds."""
        if self._up:
            self._up.receive_into(shares)
        for index, channel in enumerate(self._down):
            channel.send_array(shares[index])
        return shares[len(self._down) :]

    def _announce(self, values: NDArray[Any]) -> NDArray[Any]:
        if self._up:
            self._up.receive_into(values)
        for channel in self._down:
            channel.send_array(values)
        return values

    def _collect(self, own: Reals) -> Reals | None:
        """Every server's share, for server 0."""
        if self._up:
            self._up.send_array(own)
            return None
        shares = np.empty((self._count, *own.shape[1:])) if self._down else own
        for index, channel in enumerate(self._down):
            channel.receive_into(shares[index])
        return shares


def held(share: Reals | None, *shape: int) -> Reals:
    """A server's share, or server 0's None, with the axis of the shares."""
    return np.empty((0, *shape)) if share is None else share.reshape(1, *shape)


def _factors_of_one(random: Randomness, servers: int, shape: tuple[int, ...]) -> Reals:
    low, high = _FACTOR_RANGE
    offsets = uniform(random, low - high, high - low, (servers - 1, *shape))
    factors = offsets + np.copysign(low, offsets)
    return np.concatenate([factors, 1 / factors.prod(0, keepdims=True)])


def _terms_of_zero(random: Randomness, servers: int, shape: tuple[int, ...]) -> Reals:
    terms = uniform(random, -1, 1, (servers - 1, *shape))
    return np.concatenate([terms, -terms.sum(0, keepdims=True)])


def split_product(values: Reals, servers: int, random: Randomness) -> Reals:
    shares = _factors_of_one(random, servers, values.shape)
    shares[-1] *= values
    return shares


def split_sum(values: Reals, servers: int, random: Randomness) -> Reals:
    shares = _terms_of_zero(random, servers, values.shape)
    shares[-1] += values
    return shares
