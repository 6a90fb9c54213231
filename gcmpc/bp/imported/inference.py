"""The two sides of an inference. The owner's weights choose in every product, and nothing wraps.

Each layer's inputs are tested against a limit under which its sums must fit, and a row that
passes one is answered with `OVERFLOW` alone.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from gcmpc import sharing
from gcmpc.bp.additive import network
from gcmpc.bp.additive.model import overflowed
from gcmpc.bp.additive.scheme import kept_quiet
from gcmpc.bp.files import Rows
from gcmpc.bp.imported.columns import input_places
from gcmpc.bp.imported.dense import Dense, Layout
from gcmpc.bp.imported.onnx_file import load_onnx
from gcmpc.bp.roster import refusal
from gcmpc.bp.tracks import Reals
from gcmpc.circuit import Fixed, Secret, UInt, lookup, minimum, where
from gcmpc.errors import Failure, InputError
from gcmpc.progress import notices
from gcmpc.session import Session
from gcmpc.sharing import Party, Shared
from gcmpc.sharing.functions import each, holding
from gcmpc.sharing.pair import Pair
from gcmpc.sharing.ring import FRACTION, MAX_VALUE
from gcmpc.sharing.transfers import Terms
from gcmpc.stored import FilePath
from gcmpc.table import Table
from gcmpc.table.limits import bad_table, quoted

#: An asker's number has this many bits on either side of the point.
_HALF_BITS = 48
#: A scaled input's bits. A scaled centre may have one more, and one bit's worth two more.
_SCALED_BITS = 22
_MAX_SCALE, _MAX_BIAS = 2**36, 2**28
_BALANCED, _AFTER_SIGMOID = Fixed(18, FRACTION), Fixed(32, FRACTION)
_ROWS_AT_ONCE = 256
#: A regression's values below this have fewer than three digits that are right.
_SMALL = 0.01

_KNOTS = np.rint(2**FRACTION / (1 + np.exp(-np.arange(193) / 16))).astype(np.int64)


class Question(Struct, tag=True):
    rows: Rows
    proba: bool


class Offer(Struct, tag=True):
    layout: Layout


class Greeting(Struct):
    part: Offer | None


class Inferred(NamedTuple):
    layout: Layout
    #: Each row's index among the classes, or a regression's value.
    predictions: Any
    probabilities: Reals | None


class OnnxModel:
    """The owner's side: a linear model or a dense network, which answers a peer's private rows.

    A file with any other operator is refused here, before a peer is needed.
    """

    def __init__(self, path: FilePath) -> None:
        self._dense = dense = load_onnx(path)
        figures = [
            *(("weight", layer[:-1], 2**15 - 1) for layer in dense.layers),
            *(("bias", layer[-1], _MAX_BIAS) for layer in dense.layers),
            ("weight", dense.scales, _MAX_SCALE),
            (
                "column's mean times its weight",
                dense.centres * dense.scales,
                2 ** (_SCALED_BITS + 1),
            ),
        ]
        for what, values, limit in figures:
            if not np.all(np.abs(values) < limit):
                raise InputError(
                    f"gcmpc cannot run {path}: a {what} is not finite, or would overflow",
                    "If the model predicts large numbers, train it on them in larger units.",
                    kind=Failure.LIMIT,
                )

    def serve(self, session: Session) -> int:
        """Answer one `predict` or `predict_proba` of the peer. Returns its number of rows."""
        rows = answer(session, self)
        session.confirm()
        return rows


def answer(session: Session, model: OnnxModel) -> int:
    dense = model._dense
    _meet(session, Offer(dense.layout))
    question = session.channel.receive(Question)
    if question.proba:
        notices.warning("The asker gets each row's probabilities, and not only its class.")
    elif dense.layout.is_regression:
        notices.warning("The model has one output, so the asker gets its value, and not a class.")
    _run(session, dense.layout, question, dense, None)
    return question.rows


def read_rows(table: Table, names: Sequence[str]) -> Reals:
    values = np.empty((table.rows, len(names)))
    for column, name in zip(values.T, names, strict=True):
        column[:] = table.numbers(name).values
        if len(bad := np.flatnonzero(~(np.abs(column) < 2**_HALF_BITS))):
            problem = "no number" if np.isnan(column[bad[0]]) else "a number that would overflow"
            raise bad_table(
                f"{table.source}: column {quoted(name)} has {problem} on {table.place(bad)}",
                f"The model takes a number within ±{2**_HALF_BITS:.1e} from every cell.",
            )
    return values


def ask(
    session: Session, values: Reals, names: Sequence[str] = (), *, proba: bool = False
) -> Inferred:
    layout = _meet(session, None)
    values = values[:, input_places(layout, values.shape[1], names)]
    if proba and (layout.is_regression or (layout.labels and layout.ending == "none")):
        raise InputError(
            "the model gives no probabilities", "Ask without.", kind=Failure.DISAGREEMENT
        )
    question = Question(len(values), proba)
    session.channel.send(question)
    opened = np.concatenate(_run(session, layout, question, None, values))
    with kept_quiet(session):
        found = network.read_classes(opened[:, 0], layout.widths[-1])
        if len(beyond := np.flatnonzero(found == network.OVERFLOW)):
            raise overflowed(beyond)
    scores = opened[:, 1:]
    if layout.ending == "each":
        scores = np.exp(-np.logaddexp(0, -scores))
    elif proba:
        scores = network.probabilities(scores, _link(layout))
    if layout.is_regression:
        if layout.ending == "none" and np.abs(scores).max() < _SMALL:
            notices.warning(
                f"Every answer lies within ±{_SMALL}, so few digits or none are right: answers "
                "have about four decimals. The owner can train the model in smaller units."
            )
        return Inferred(layout, scores[:, 0].round(5), None)
    return Inferred(layout, found, scores if proba else None)


def _link(layout: Layout) -> network.Link:
    return "sigmoid" if layout.ending in ("sigmoid", "each") else "softmax"


def _meet(session: Session, own: Offer | None) -> Layout:
    session.agree("bp infer", {})
    with session.meter.phase("settings"):
        theirs = session.channel.exchange(Greeting(own)).part
    offer = own or theirs
    if offer is None or (own and theirs):
        raise refusal(
            "both parties have a model" if own else "neither party has a model",
            "One gives ⟦model⟧, and the other a table.",
        )
    return offer.layout


def _run(
    session: Session, layout: Layout, question: Question, dense: Dense | None, values: Reals | None
) -> list[Reals]:
    """The asker's opened answers, in blocks of rows."""
    [peer] = session.channels
    owner, asker = (session.name, peer) if dense else (peer, session.name)
    opened, layers = [], []
    with session.meter.phase("predicting"):
        party = Party(session)
        for index, before in enumerate(["relu", *layout.activations]):
            own, (inputs, units) = (
                dense.layers[index] if dense else None,
                layout.widths[index : index + 2],
            )
            kind = _BALANCED if before == "relu" else _AFTER_SIGMOID
            weights = party.input(None if own is None else own[:-1], owner, (inputs, units), kind)
            layers.append((weights, party.input(None if own is None else own[-1], owner, (units,))))
        for start in range(0, question.rows, _ROWS_AT_ONCE):
            stop = min(start + _ROWS_AT_ONCE, question.rows)
            rows = (
                np.zeros((stop - start, layout.widths[0])) if values is None else values[start:stop]
            )
            answers = _forward(_scaled(party, rows, dense), layers, layout, question.proba)
            if (block := party.reveal(answers, to=asker)) is not None:
                opened.append(block)
            session.progress("Predicting", stop / question.rows)
    return opened


def _scaled(party: Party, rows: Reals, dense: Dense | None) -> Shared:
    """Shares of (x - centre) * scale, for numbers of any size on either side.

    Each bit of |x| chooses what it is worth. That worth is cut off, so the sum cannot wrap, and
    where the cut counts, the result is beyond the limit that the first layer tests.
    """
    role, point, asks = party.role, 2.0 ** (2 * FRACTION), dense is None
    assert isinstance(role, Pair)
    scales = dense.scales if dense else np.zeros(rows.shape[1])
    part, whole = np.modf(np.abs(rows))
    size = np.zeros(rows.shape, np.uint64)
    for words, lowest in [(whole, 0), (part * 2.0**_HALF_BITS, -_HALF_BITS)]:
        worth = np.outer(2.0 ** np.arange(lowest, lowest + _HALF_BITS), scales)
        table = np.rint(worth.clip(0, 2 ** (_SCALED_BITS + 2)) * point).astype(np.uint64)
        terms = Terms(_HALF_BITS, asks, not asks, lambda columns, table=table: table[:, columns])  # type: ignore[misc]
        size += role.transfers.each(words.astype(np.uint64), np.arange(len(scales)), terms)
    negative = (rows < 0).astype(np.uint64)
    terms = Terms(1, asks, not asks, lambda share: share[None])
    size -= 2 * (negative * size + role.transfers.each(negative, size, terms))
    if dense:
        size -= np.rint(dense.centres * scales * point).astype(np.int64).view(np.uint64)
    return Shared(role, size, 2 * FRACTION)


def _sigmoid_gates(z: Secret) -> Secret:
    """Straight lines between the sixteenths, which are within 10^-4 of the curve."""
    size = minimum(abs(z), 12 - 2**-12).wrap(Fixed(17, 12)).reinterpret(UInt(16))
    knot, part = size >> 8, size.wrap(UInt(8))
    upper = lookup(_KNOTS[:-1], knot) + (lookup(np.diff(_KNOTS), knot) * part >> 8)
    return where(z < 0, 2**FRACTION - upper, upper).reinterpret(Fixed(18, FRACTION))


def _forward(
    z: Shared, layers: Sequence[tuple[Shared, Shared]], layout: Layout, proba: bool
) -> Shared:
    faults = []
    for (weights, biases), before in zip(layers, [None, *layout.activations], strict=True):
        if before == "sigmoid":
            y = each(_sigmoid_gates, z, holding(MAX_VALUE, 12))
        else:
            bits = min(_SCALED_BITS, (MAX_VALUE // 2 // len(weights)).bit_length() - 1)
            y, beyond = network.limited(z, bits, rectify=before == "relu")
            faults.append(beyond)
        z = y @ weights + biases
    if not layout.is_regression:
        answers = network.decide(z, MAX_VALUE, _link(layout) if proba else None)
    elif layout.ending == "each":
        answers = network.decide(z, MAX_VALUE, "sigmoid")
    else:
        answers = sharing.concatenate([0 * z.rounded(), z], axis=1)
    return network.withheld(answers, sum(faults[1:], faults[0]))
