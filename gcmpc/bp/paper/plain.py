"""Ordinary back-propagation in the clear: method A of Miyajima, Shigei, Miyajima and Shiratori,
"Proposal of BP learning with IoT using Secure Multiparty Computation".

It departs from the printed text as `gcmpc.bp.paper` does.
"""

import numpy as np

from gcmpc.bp.architecture import Architecture, Reals
from gcmpc.bp.paper.tracks import (
    TrackPlan,
    WatchedCourse,
    first_weights,
    gather,
    mean_errors,
    pick_rows,
    sigmoid,
)
from gcmpc.kernel.randomness import Randomness
from gcmpc.progress import Progress, no_progress


@np.errstate(all="ignore")
def outputs(shape: Architecture, weights: Reals, inputs: Reals) -> Reals:
    """h[track, row, s] for inputs[track, row, j]."""
    for layer in shape.layers(weights):
        by_track = np.ascontiguousarray(layer.T)
        inputs = sigmoid(inputs @ by_track[:, 1:] + by_track[:, :1])
    return inputs


def update(shape: Architecture, weights: Reals, inputs: Reals, targets: Reals, rate: float) -> None:
    """Equations 4 and 5, once for each of inputs[step, j, track] and targets[step, s, track]."""
    w, v = shape.layers(weights)
    y = np.ones(v.shape[1:])
    for x, d in zip(inputs, targets, strict=True):
        y[1:] = hidden = sigmoid(np.add.reduce(w * x, 1))
        h = sigmoid(np.add.reduce(v * y, 1))
        delta = (rate * (d - h) * (h - h * h))[:, None]
        back = np.add.reduce(delta * v[:, 1:]) * (hidden - hidden * hidden)
        v += delta * y
        w += back[:, None] * x


@np.errstate(all="ignore")
def train(
    plan: TrackPlan,
    inputs: Reals,
    targets: Reals,
    random: Randomness,
    progress: Progress = no_progress,
) -> tuple[Reals, WatchedCourse]:
    """Train on inputs[track, row, j] and targets[track, row, s]. Returns weights[k, track]."""
    course = WatchedCourse(len(plan.rows))
    weights = first_weights(random, plan.shape, len(plan.rows))
    for start, end in plan.stretches(0):
        tracks = course.active
        current = weights.take(tracks, 1)
        picks = pick_rows(random, plan.rows[tracks], end - start)
        x, d = gather(inputs, tracks, picks, bias=True), gather(targets, tracks, picks)
        update(plan.shape, current, x, d, plan.rate)
        weights[:, tracks] = current
        if end % plan.epoch == 0:
            residuals = targets[tracks] - outputs(plan.shape, current, inputs[tracks])
            course.judge(mean_errors(residuals, plan.rows[tracks]), plan, end)
        course.report(progress, plan, end)
        if not len(course.active):
            break
    return weights, course
