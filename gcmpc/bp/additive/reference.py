"""The scheme `additive` in floating point, on the joined table: its reference implementation."""

import numpy as np
from numpy.typing import NDArray

from gcmpc.bp.additive import recipe
from gcmpc.bp.additive.network import probabilities
from gcmpc.bp.additive.recipe import Hidden, Layers, Schedule, Settings, Sizes, as_layers
from gcmpc.bp.additive.training import Trained
from gcmpc.bp.architecture import Activation, Reals, cut
from gcmpc.kernel.randomness import Randomness


def sigmoid(z: Reals) -> Reals:
    """Straight lines that halve the distance to 0 or 1 from each whole number to the next."""
    whole, part = np.divmod(np.abs(z), 1)
    tail = np.where(whole < 8, (2 - part) / 4 * 0.5**whole, 0)
    return np.where(z < 0, tail, 1 - tail)


def activate(z: Reals, activation: Activation) -> Reals:
    return sigmoid(z) if activation == "sigmoid" else np.maximum(z, 0)


def _shifted(layers: Layers, mean: Reals | float, centre: float) -> Layers:
    """The same network, for inputs less `mean` and hidden units less `centre`."""
    means = [mean, *[centre] * (len(layers) - 1)]
    pairs = zip(layers, means, strict=True)
    return recipe.as_weights([np.vstack([w[:-1], w[-1] + (w[:-1].T * m).sum(1)]) for w, m in pairs])


def initial_weights(
    sizes: Sizes,
    hidden: Hidden,
    random: Randomness,
    activation: Activation = "sigmoid",
    mean: Reals | float = 0,
) -> Layers:
    widths = sizes.features, *as_layers(hidden), sizes.classes
    uniform = random.array(recipe.rates(widths, activation).shape, np.int32) / 2**31
    drawn = cut(recipe.start(uniform, widths, activation), widths)
    return _shifted(tuple(drawn), -mean, -recipe.CENTRE[activation])


def train(
    inputs: Reals, targets: Reals, settings: Settings, start: Layers | None = None
) -> Trained:
    """Train on scaled inputs and one-hot targets, by default from random weights."""
    sizes, activation = Sizes(len(inputs), inputs.shape[1], targets.shape[1]), settings.activation
    schedule, widths = Schedule(sizes, settings), settings.widths(sizes)
    mean, centre = inputs[schedule.rows].mean(0), recipe.CENTRE[activation]
    start = start or initial_weights(sizes, widths[1:-1], Randomness(), activation, mean)
    weights = np.concatenate(_shifted(start, mean, centre), axis=None)
    layers, rates = cut(weights, widths), recipe.rates(widths, activation)
    decays = recipe.decays(widths, activation)
    velocity, error, converged = np.zeros_like(weights), 0.0, False
    for step in schedule.after(0):
        seen = [inputs[step.rows] - mean]
        for w in layers[:-1]:
            seen.append(activate(seen[-1] @ w[:-1] + w[-1], activation) - centre)
        z = seen[-1] @ layers[-1][:-1] + layers[-1][-1]
        blame = targets[step.rows] - probabilities(z, "softmax")
        error += np.sum(blame**2)
        gradient: list[Reals] = []
        for y, w in zip(reversed(seen), reversed(layers), strict=True):
            gradient[:0] = y.T @ blame, blame.sum(0)
            if y is not seen[0]:
                blame = blame @ w[:-1].T * (0.25 - y * y if activation == "sigmoid" else y > 0)
        velocity = settings.momentum * velocity + np.concatenate(gradient, axis=None) / len(z)
        weights += step.rate * rates * velocity - step.decay * decays * weights
        if step.ends_epoch:
            if converged := bool(error / len(schedule.rows) < (settings.stop_below or 0)):
                break
            error = 0.0
    plain, held = _shifted(tuple(layers), -mean, -centre), schedule.held_out
    recipe.check_weights(plain)
    right = predict(plain, inputs[held], activation) == targets[held].argmax(1)
    return Trained(plain, step.number, converged, float(right.mean()) if len(held) else None)


def scores(weights: Layers, inputs: Reals, activation: Activation = "sigmoid") -> Reals:
    for w in weights[:-1]:
        inputs = activate(inputs @ w[:-1] + w[-1], activation)
    return np.asarray(inputs @ weights[-1][:-1] + weights[-1][-1])


def predict(weights: Layers, inputs: Reals, activation: Activation = "sigmoid") -> NDArray[np.intp]:
    """The index of each row's class."""
    return np.asarray(np.argmax(scores(weights, inputs, activation), axis=1))
