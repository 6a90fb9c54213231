"""Prediction for a client, who shares its rows among the servers and adds up their answers.

The client learns each row's class, its probabilities if it asks, the network's sizes, and whether
its training diverged. The servers and the dealer learn the number of rows. The client may be the
dealer, but then it could read the weights together with any one server.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gcmpc import sharing
from gcmpc.bp.additive import recipe
from gcmpc.bp.additive.model import Layers, diverged, overflowed
from gcmpc.bp.additive.network import (
    OVERFLOW,
    Link,
    answer,
    count_diverged,
    probabilities,
    read_classes,
)
from gcmpc.bp.additive.settings import Activation, Hidden, Sizes, as_layers
from gcmpc.errors import PeerError, ProtocolError
from gcmpc.mpc.ring import Values
from gcmpc.progress import Progress, no_progress
from gcmpc.sharing import Party, Shared

_CELLS_AT_ONCE = 1 << 18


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

    def columns(rows: slice) -> list[Shared]:
        shape = rows.stop - rows.start, sizes.features
        return [party.from_share(None if inputs is None else inputs[rows], shape)]

    widths = sizes.features, *as_layers(hidden), sizes.classes
    own = weights or [None] * (len(widths) - 1)
    layers = [party.from_share(*each) for each in zip(own, recipe.shapes(widths), strict=True)]
    share = answer_all(columns, sizes.rows, layers, activation, link, progress).to_share()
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
    at_once = max(1, _CELLS_AT_ONCE // (sum(map(len, layers)) + layers[-1].shape[1]))
    for start in range(0, rows, at_once):
        stop = min(start + at_once, rows)
        answers.append(answer(columns(slice(start, stop)), layers, activation, link))
        progress("Predicting", stop / rows)
    return sharing.concatenate(answers, axis=None)


def read_answers(shares: Sequence[Values], classes: int) -> NDArray[np.intp]:
    """The index of each row's class, from what `predict` gave every server."""
    return read_opened(sharing.combine(shares), classes, None).classes


def read_probabilities(shares: Sequence[Values], classes: int, link: Link) -> NDArray[np.float64]:
    """Each row's probability of each class, from what `predict` gave with this `link`."""
    return np.asarray(read_opened(sharing.combine(shares), classes, link).probabilities)


class Answers(NamedTuple):
    classes: NDArray[np.intp]
    probabilities: NDArray[np.float64] | None = None


def read_opened(
    opened: NDArray[np.float64],
    classes: int,
    link: Link | None,
    places: NDArray[np.intp] | None = None,
) -> Answers:
    """`places` are the rows' own in their table, for naming one that overflows."""
    if opened[0] == 1:
        raise diverged(PeerError)
    if opened[0]:
        raise ProtocolError("the answer does not say whether the model diverged")
    rows = opened[1:].reshape(-1, 1 + classes if link else 1)
    found = read_classes(rows[:, 0], classes)
    if len(beyond := np.flatnonzero(found == OVERFLOW)):
        raise overflowed(beyond if places is None else np.sort(places[beyond]))
    return Answers(found, probabilities(rows[:, 1:], link) if link else None)
