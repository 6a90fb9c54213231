"""A network's answers on shares. Unlike a training's steps, these never overflow unseen.

A client shares its rows among the servers and adds up their answers. It learns each row's class,
its probabilities if it asks, the network's sizes, and whether its training diverged. The servers
and the dealer learn the number of rows.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import cast

import numpy as np
from numpy.typing import NDArray

from gcmpc import sharing
from gcmpc.bp.additive.recipe import MAX_WEIGHT, Hidden, Layers, Sizes, as_layers, diverged
from gcmpc.bp.architecture import MAX_INPUT, Activation, Link, Reals, shapes
from gcmpc.circuit import Fixed, Secret, UInt, maximum, minimum
from gcmpc.errors import InputError, PeerError, ProtocolError, past_limit
from gcmpc.mpc.link import slices
from gcmpc.mpc.pairwise import Pairwise
from gcmpc.mpc.ring import Values
from gcmpc.progress import Progress, no_progress
from gcmpc.sharing import Party, Shared
from gcmpc.sharing.array import as_typed, each, holding
from gcmpc.sharing.ring import FRACTION, MAX_VALUE

#: A row's class where a value passed its limit.
OVERFLOW = -1
_MAX_LOG_ODDS = 16
_CELLS_AT_ONCE = 1 << 18
_WHOLE = Fixed(64 - FRACTION, FRACTION)  # all that a product can hold


def times(columns: Sequence[Shared], matrix: Shared) -> Shared:
    """The product of a table, which comes in blocks of columns, with a matrix's first rows."""
    ends = pairwise(accumulate((block.shape[1] for block in columns), initial=0))
    first, *rest = (x @ matrix[start:end] for x, (start, end) in zip(columns, ends, strict=True))
    return sum(rest, first)


def count_diverged(weights: Shared) -> Shared:
    """How many weights are too large for the circuits to have been given whole sums."""
    return sharing.outside(weights, MAX_WEIGHT).sum()


def _relu_gates(z: Secret, bits: int) -> Secret:
    """The ReLU of z below 2^bits, and then for each row 1 if a value was beyond that, else 0."""
    y = maximum(z, 0)
    beyond = (y >= 2**bits).any(axis=1)[:, None]
    return cast(Secret, np.concatenate([y.wrap(Fixed(bits + 1 + FRACTION, FRACTION)), beyond], 1))


def answer(
    columns: Sequence[Shared], layers: Sequence[Shared], activation: Activation, link: Link | None
) -> Shared:
    """For each row its class, and with a `link` what `probabilities` needs."""
    if isinstance(layers[0].protocol, Pairwise):  # where a product costs by the bit
        columns = [x if x.digits else each(as_typed, x, holding(MAX_INPUT, 10)) for x in columns]
    z = times(columns, layers[0]) + layers[0][-1]
    bound, faults = len(layers[0]) * MAX_INPUT * MAX_WEIGHT, None
    for layer in layers[1:]:
        if activation == "sigmoid":
            y, bound = sharing.sigmoid(z, bound), len(layer) * MAX_WEIGHT
        else:
            bits = (MAX_VALUE // (len(layer) * MAX_WEIGHT)).bit_length() - 1
            both, bound = sharing.garbled(_relu_gates, z, _WHOLE, bits), MAX_VALUE
            y, faults = both[:, :-1], both[:, -1] + (0 if faults is None else faults)
        z = y @ layer[:-1] + layer[-1]
    return withheld(decide(z, bound, link), faults)


def _odds_gates(rows: Secret, link: Link) -> Secret:
    top = rows.max(axis=1)[:, None]
    if link == "softmax":
        return (rows - top).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
    # Sigmoids that are all tiny still have proportions, which a shift keeps and a cut loses.
    return (rows - minimum(top + _MAX_LOG_ODDS, 0)).clip(-2 * _MAX_LOG_ODDS, _MAX_LOG_ODDS)


def decide(scores: Shared, bound: float, link: Link | None) -> Shared:
    """The log-odds are opened. They say what a softmax does, or each sigmoid by itself."""
    if link is None:
        return sharing.argmax(scores, bound)[:, None]
    odds = sharing.garbled(_odds_gates, scores.rounded(), holding(bound, FRACTION), link)
    return sharing.concatenate([sharing.argmax(scores, bound)[:, None], odds], axis=1)


def withheld(answers: Shared, faults: Shared | None) -> Shared:
    """A row with a fault has `OVERFLOW` in every place."""
    if faults is None:
        return answers
    sound = each(operator.eq, faults, UInt(8), 0)
    return sound[:, None] * (answers - OVERFLOW) + OVERFLOW


def predict(
    party: Party,
    inputs: Values | None,
    weights: Layers | None,
    sizes: Sizes,
    hidden: Hidden,
    progress: Progress = no_progress,
    *,
    activation: Activation = "sigmoid",
    link: Link | None = None,
) -> Values | None:
    """A server's share of whether the model diverged, and then of each row's class.

    Each server gives its shares of the scaled inputs and of the weights. The dealer passes None.
    With a `link`, each class is followed by what `read_probabilities` needs.
    """
    x = party.from_share(inputs, (sizes.rows, sizes.features))
    widths = sizes.features, *as_layers(hidden), sizes.classes
    own = weights or [None] * (len(widths) - 1)
    layers = [party.from_share(*each) for each in zip(own, shapes(widths), strict=True)]
    share = answer_all(lambda at: [x[at]], len(x), layers, activation, link, progress).to_share()
    return None if party.is_dealer else share


def answer_all(
    columns: Callable[[slice], Sequence[Shared]],
    rows: int,
    layers: Sequence[Shared],
    activation: Activation,
    link: Link | None,
    progress: Progress,
) -> Shared:
    """What `predict` gives a share of. `columns` shares some rows, in blocks of columns."""
    answers = [count_diverged(sharing.concatenate(layers, axis=None)) > 0]
    at_once = _CELLS_AT_ONCE // (sum(map(len, layers)) + layers[-1].shape[1])
    for part in slices(rows, at_once):
        answers.append(answer(columns(part), layers, activation, link))
        progress("Predicting", part.stop / rows)
    return sharing.concatenate(answers, axis=None)


def read_answers(shares: Sequence[Values], classes: int) -> NDArray[np.intp]:
    """The index of each row's class, from what `predict` gave every server."""
    return read_opened(sharing.combine(shares), classes, None)[0]


def read_probabilities(shares: Sequence[Values], classes: int, link: Link) -> Reals:
    """Each row's probability of each class, from what `predict` gave with this `link`."""
    return np.asarray(read_opened(sharing.combine(shares), classes, link)[1])


def read_opened(
    opened: Reals, classes: int, link: Link | None, places: NDArray[np.intp] | None = None
) -> tuple[NDArray[np.intp], Reals | None]:
    """The classes, and any probabilities. `places` are the rows' own, for an error."""
    if opened[0] == 1:
        raise diverged(PeerError)
    if opened[0]:
        raise ProtocolError("the answer does not say whether the model diverged")
    rows = opened[1:].reshape(-1, 1 + classes if link else 1)
    found = read_classes(rows[:, 0], classes)
    if len(beyond := np.flatnonzero(found == OVERFLOW)):
        raise overflowed(beyond if places is None else np.sort(places[beyond]))
    return found, probabilities(rows[:, 1:], link) if link else None


def overflowed(rows: NDArray[np.intp]) -> InputError:
    return past_limit(
        f"{len(rows):,} of the rows, first row {rows[0] + 1:,}, would overflow in the network",
        "Look there for a number that is far larger than those that the model was trained on.",
    )


def read_classes(column: Reals, classes: int) -> NDArray[np.intp]:
    """The first column of opened answers, in which `OVERFLOW` may stand."""
    if not np.isin(column, np.arange(OVERFLOW, classes)).all():
        raise ProtocolError("the answer has a class that does not exist")
    return column.astype(np.intp)


def probabilities(scores: Reals, link: Link) -> Reals:
    logs = scores if link == "softmax" else -np.logaddexp(0, -scores)
    odds = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))
