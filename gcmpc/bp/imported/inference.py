"""The two sides of an inference: the owner of a model, and a client with rows."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from msgspec import Struct

from gcmpc.bp.additive import network
from gcmpc.bp.architecture import Reals, RowCount
from gcmpc.bp.imported.dense import INPUT_BITS, ModelLayout
from gcmpc.bp.imported.forward import SharedNetwork, read_values
from gcmpc.bp.imported.onnx_file import load_onnx
from gcmpc.bp.roster import ending_quietly, no_probabilities
from gcmpc.errors import Failure, InputError, PeerError, bad_table, listed, parties_disagree, quoted
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.stored import FilePath
from gcmpc.table import Table
from gcmpc.table.table import name_key
from gcmpc.vertical.use.prediction import Predictions

_LARGEST_POWER = 88  # of e, in a 32-bit float


class InferenceTerms(Struct):
    """The owner's have its model's layout, and the client's have its number of rows."""

    layout: ModelLayout | None = None
    rows: RowCount = 1
    #: Whether the client asks for probabilities, or the owner allows them.
    proba: bool = False


class OnnxModel:
    """The owner's side: a linear model or a dense network, which answers a peer's private rows.

    A file that gcmpc cannot run precisely is refused here, before a peer is needed. With
    `regression`, several outputs without labels are values to give, and not the scores of classes.
    """

    def __init__(self, path: FilePath, *, regression: bool = False) -> None:
        self._dense = load_onnx(path, regression)

    def serve(self, session: Session, *, proba: bool = False) -> int:
        """Answer one `predict` of the peer, or with `proba` also a `predict_proba`.

        Returns the number of rows.
        """
        rows = answer(session, self, proba=proba)
        session.confirm()
        return rows


def answer(session: Session, model: OnnxModel, *, proba: bool = False) -> int:
    layout, request = _meet(session, InferenceTerms(model._dense.layout, proba=proba))
    session.confirm()  # the client's columns fit
    if layout.is_regression:
        notices.warning("The model is a regression, so the client gets its values, not a class.")
    session.account.charge(predicted=request.rows)
    zeros = np.broadcast_to(0.0, (request.rows, layout.widths[0]))
    with session.meter.phase("predicting"):
        SharedNetwork(session, layout, model._dense).run(zeros, request.proba)
    return request.rows


def read_rows(table: Table, names: Sequence[str]) -> Reals:
    values = np.empty((table.rows, len(names)))
    for column, name in zip(values.T, names, strict=True):
        column[:] = table.numbers(name).values
        if len(bad := np.flatnonzero(~(np.abs(column) < 2**INPUT_BITS))):
            problem = "no number" if np.isnan(column[bad[0]]) else "a number that would overflow"
            raise bad_table(
                f"{table.source}: column {quoted(name)} has {problem} on {table.place(bad)}",
                f"The model takes a number within ±{2**INPUT_BITS:.1e} from every cell.",
            )
    return values


def ask(
    session: Session, values: Reals, names: Sequence[str] = (), *, proba: bool = False
) -> tuple[ModelLayout, Predictions]:
    """The model's public part, and its answers. A regression's have no classes."""
    layout, _ = _meet(session, InferenceTerms(None, len(values), proba))
    values = values[:, input_places(layout, values.shape[1], names)]
    session.confirm()
    if not layout.is_regression and layout.ending == "none" and layout.labels is None:
        notices.warning(
            "The model's outputs have no labels, so the prediction is the index of the largest. "
            "If they are values to predict, its owner gives ⟦regression⟧."
        )
    with session.meter.phase("predicting"):
        opened = np.concatenate(SharedNetwork(session, layout, None).run(values, proba))
    with ending_quietly(session):
        return layout, _read(opened, layout, proba)


def _read(opened: Reals, layout: ModelLayout, proba: bool) -> Predictions:
    classes = network.read_classes(opened[:, 0], layout.widths[-1])
    scores = read_values(opened, layout) if layout.is_regression else opened[:, 1:]
    beyond = classes == network.OVERFLOW
    if layout.ending == "exp":
        beyond |= (scores > _LARGEST_POWER).any(axis=1)
    if beyond.any():
        raise network.overflowed(np.flatnonzero(beyond))
    if layout.ending in ("exp", "each"):
        scores = np.exp(scores if layout.ending == "exp" else -np.logaddexp(0, -scores))
    elif proba:
        scores = network.probabilities(scores, layout.link)
    fractions = scores if proba else None
    if layout.is_regression:
        return Predictions((), scores[:, 0] if layout.widths[-1] == 1 else scores, fractions)
    return Predictions(cast(Any, layout.classes), classes, fractions)


def _meet(session: Session, own: InferenceTerms) -> tuple[ModelLayout, InferenceTerms]:
    """The owner's layout, and the client's request."""
    session.agree("bp infer", {})
    with session.meter.phase("settings"):
        theirs = session.channel.exchange(own)
    offer, request = (own, theirs) if own.layout else (theirs, own)
    if request.layout or not (layout := offer.layout):
        problem = "both parties have a model" if own.layout else "neither party has a model"
        raise parties_disagree(problem, "One gives ⟦model⟧, and the other a table.")
    if request.proba and not layout.has_probabilities:
        error = PeerError if own.layout else InputError
        problem = "the model gives no probabilities"
        raise error(problem, "Leave out ⟦proba⟧.", kind=Failure.DISAGREEMENT)
    is_probability = layout.is_regression and layout.has_probabilities
    if (request.proba or is_probability) and not offer.proba:
        owner = session.name if own.layout else session.channel.peer
        raise no_probabilities(owner, "the model's weights")
    return layout, request


def input_places(layout: ModelLayout, count: int, names: Sequence[str]) -> list[int]:
    """Each input's place among `count` columns: by name where both sides have names."""
    places = defaultdict(list)
    for place, name in enumerate(names):
        places[_key(name)].append(place)
    found = [places[_key(name)] for name in layout.names]
    by_name = [each[0] for each in found if len(each) == 1]
    if found and len(set(by_name)) == len(found):
        return by_name
    inputs = listed([quoted(name) for name in layout.names])
    if count != layout.widths[0]:
        raise bad_table(
            f"the model takes {layout.widths[0]:,} columns, and the table has {count:,}",
            f"Give its inputs{f' ({inputs})' if inputs else ''} in their order, "
            "and no label or identifier.",
        )
    if any(each and place not in each for place, each in enumerate(found)):
        pairs = zip(layout.names, found, strict=True)
        unclear = [quoted(name) for name, each in pairs if len(each) != 1 or found.count(each) > 1]
        raise bad_table(
            f"the columns are not in the model's order, and none alone is named {listed(unclear)}",
            f"Name or order them as its inputs are: {inputs}.",
        )
    if count > 1 and names:
        taken, advice = listed([*map(quoted, names)]), f"The model names its inputs {inputs}."
        if not inputs:
            advice = "The model does not name its inputs, so check that order with its owner."
        notices.warning(f"The columns are taken in the table's order: {taken}. {advice}")
    return list(range(count))


def _key(name: str) -> str:
    """skl2onnx writes "length (cm)" as length__cm_, and "2nd" as _2nd."""
    return "".join(filter(str.isalnum, name_key(name)))
