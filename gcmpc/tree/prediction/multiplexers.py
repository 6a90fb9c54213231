"""The circuits that take rows down the tree, for any block of paired rows.

Each owner puts in one bit for each of its nodes and each row, and multiplexers select among the
leaves, whose values exist only inside the circuit. Nobody learns which leaf a row reaches.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gcmpc.circuit import Secret, UInt, broadcast_to, lookup
from gcmpc.circuit.compile.netlist import Netlist, Word
from gcmpc.circuit.language.elementwise import elementwise
from gcmpc.circuit.recipes.logic import select
from gcmpc.errors import ProtocolError
from gcmpc.learning.levels import ROOT
from gcmpc.learning.misfits import note_misfits
from gcmpc.learning.spellings import known_labels, known_truth
from gcmpc.roles import ROLES, Role
from gcmpc.sharing.two_party import SharingCircuit
from gcmpc.table import Column, Reading, Table
from gcmpc.tree.model import Model
from gcmpc.tree.nodes import FRACTION_BITS
from gcmpc.yao import Garbling

Receiver: TypeAlias = Literal["a", "b", "both"]
Report: TypeAlias = Callable[[float], None]

#: Shares of the number of right predictions add up modulo 2 to this power.
TALLY_BITS = 48

_BLOCK_TESTS = 1 << 22  # rows times inner nodes in one circuit, which bounds its memory
NODES_A_WORD = 32
_LEAVES_A_WORD = 1024


class Words(Protocol):
    """What a party's own tests say of its rows."""

    rows: int

    def words(self, block: slice) -> Iterator[NDArray[np.uint32]]:
        """One bit for each test, in words of `NODES_A_WORD`."""


class Answers:
    """`Words` from the columns that the model uses, each of which `read` must give."""

    def __init__(self, model: Model, rows: int, read: Callable[[str, Reading], Column]) -> None:
        self.rows = rows
        self._rules = model.rules
        readings = {rule.column: rule.reading for rule in self._rules}
        self._columns = {name: read(name, like) for name, like in readings.items()}
        self._familiar = model.familiar

    def note_misfits(self, names: Iterable[str] | None = None) -> None:
        for name in self._columns if names is None else names:
            rules = [rule for rule in self._rules if rule.column == name]
            note_misfits(rules, self._columns[name], self._familiar.get(name))

    def words(self, block: slice) -> Iterator[NDArray[np.uint32]]:
        for rules in _groups(self._rules, NODES_A_WORD):
            word = np.zeros(block.stop - block.start, np.uint32)
            for place, rule in enumerate(rules):
                holds = rule.holds(self._columns[rule.column], block)
                word |= holds.astype(np.uint32) << np.uint32(place)
            yield word

    def stacked(self, labels: NDArray[np.uint8]) -> NDArray[np.uint32]:
        """All the words and then the labels, as a batch holds them."""
        return np.stack([*self.words(slice(0, self.rows)), labels], dtype=np.uint32)


def read_labels(model: Model, table: Table, labelled: bool) -> NDArray[np.uint8]:
    """This party's labels as in training. A class that training never saw comes after the rest."""
    if model.label is None or not labelled:
        return np.zeros(table.rows, np.uint8)
    if model.label_is_truth:
        return known_truth(table, model.label, model.positive)
    return known_labels(table, model.label, model.classes)


def predict(
    engine: Garbling, model: Model, answers: Words, to: Receiver, proba: bool, report: Report
) -> dict[str, NDArray[Any]]:
    """For a receiver, each row's `class`, and with `proba` its `fractions` in millionths."""
    circuit = cache(partial(prediction_circuit, model, to=to, proba=proba))
    leaves = _leaf_inputs(model, proba)
    parts = [
        circuit(block.stop - block.start).run(engine, model.role, leaves | inputs)
        for block, inputs in _blocks(model, answers, report)
    ]
    outputs = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if outputs and outputs["class"].max() >= len(model.classes):
        raise ProtocolError("the peer's half of the model gave a class that does not exist")
    return outputs


def tally(
    engine: Garbling,
    model: Model,
    answers: Words,
    labels: NDArray[np.uint8],
    report: Report,
) -> int:
    """This party's share of the number of rows that are predicted rightly."""
    circuit = cache(partial(tally_circuit, model))
    leaves = _leaf_inputs(model, proba=False)
    share = 0
    for block, inputs in _blocks(model, answers, report):
        if model.label is not None:
            inputs[f"{model.role}.label"] = labels[block]
        outputs = circuit(block.stop - block.start).run(engine, model.role, leaves | inputs)
        share += int(outputs["right"])
    return share % (1 << TALLY_BITS)


def prediction_circuit(model: Model, rows: int, to: Receiver, proba: bool) -> SharingCircuit:
    c = SharingCircuit()
    tests = _test_inputs(c, model, rows)
    winners = _descend(c, model, tests, "winners", model.class_bits, ())
    c.output("class", _each_row(winners, (rows,)), to=to)
    if proba:
        tests, shape = [word[:, None] for word in tests], (len(model.classes),)
        fractions = _descend(c, model, tests, "fractions", FRACTION_BITS, shape)
        c.output("fractions", _each_row(fractions, (rows, *shape)), to=to)
    return c


def tally_circuit(model: Model, rows: int) -> SharingCircuit:
    c = SharingCircuit()
    predicted = _descend(c, model, _test_inputs(c, model, rows), "winners", model.class_bits, ())
    values = dict(zip(ROLES, np.shape(model.target), strict=True))
    if 1 in values.values():
        # One more value than the classes stands for a label that training never saw.
        owner = max(values, key=values.__getitem__)
        truth = c.input(
            f"{owner}.label", UInt(values[owner].bit_length()), owner=owner, shape=(rows,)
        )
    else:
        a, b = (c.input(f"{role}.label", UInt(1), owner=role, shape=(rows,)) for role in ROLES)
        truth = lookup(np.ravel(model.target), (a << 1) ^ b)
    c.leave("right", (predicted == truth).sum(), TALLY_BITS)
    return c


def _blocks(model: Model, answers: Words, report: Report) -> Iterator[tuple[slice, dict[str, Any]]]:
    step = max(1, _BLOCK_TESTS // len(model.leaves))
    for start in range(0, answers.rows, step):
        report(start / answers.rows)
        block = slice(start, min(start + step, answers.rows))
        yield block, {f"{model.role}.tests{i}": w for i, w in enumerate(answers.words(block))}
    report(1.0)


def _nodes_of(model: Model, role: Role) -> list[int]:
    return [node for node, split in sorted(model.splits.items()) if split.owner == role]


def _test_inputs(c: SharingCircuit, model: Model, rows: int) -> list[Secret]:
    return [
        c.input(f"{role}.tests{index}", UInt(len(nodes)), owner=role, shape=(rows,))
        for role in ROLES
        for index, nodes in enumerate(_groups(_nodes_of(model, role), NODES_A_WORD))
    ]


def _leaf_inputs(model: Model, proba: bool) -> dict[str, Any]:
    inputs: dict[str, Any] = {}
    leaves = [leaf for _, leaf in sorted(model.leaves.items())]
    for index, group in enumerate(_groups(leaves, _LEAVES_A_WORD)):
        winners = [leaf.winner for leaf in group]
        inputs[f"winners{index}"] = _packed(winners, model.class_bits)
        if proba:
            by_class = zip(*(leaf.fractions for leaf in group), strict=True)
            inputs[f"fractions{index}"] = [_packed(f, FRACTION_BITS) for f in by_class]
    return inputs


def _descend(
    c: SharingCircuit,
    model: Model,
    tests: list[Secret],
    name: str,
    bits: int,
    shape: tuple[int, ...],
) -> Secret:
    """The value of each row's leaf, from both parties' shares of all the leaves' values."""
    leaves = sorted(model.leaves)
    values = []
    for index, group in enumerate(_groups(leaves, _LEAVES_A_WORD)):
        values.append(c.enter(f"{name}{index}", len(group) * bits, shape, bitwise=True))
    inner = (*_nodes_of(model, "a"), *_nodes_of(model, "b"))
    return elementwise(_multiplexers, tests + values, inner, tuple(leaves))[0]


def _multiplexers(
    net: Netlist, words: list[Word], inner: tuple[int, ...], leaves: tuple[int, ...]
) -> list[Word]:
    bits = [bit for word in words for bit in word]
    holds = dict(zip(inner, bits, strict=False))
    width = (len(bits) - len(inner)) // len(leaves)
    value = dict(zip(leaves, _groups(bits[len(inner) :], width), strict=True))

    def reached(node: int) -> Word:
        if node in value:
            return list(value[node])
        return select(net, [holds[node]], reached(2 * node), reached(2 * node + 1))[0]

    return [reached(ROOT)]


def _each_row(secret: Secret, shape: tuple[int, ...]) -> Secret:
    """A tree of one leaf has one value for all the rows."""
    return secret if secret.shape == shape else broadcast_to(secret, shape)


def _packed(numbers: Sequence[int], bits: int) -> int:
    return sum(number << place * bits for place, number in enumerate(numbers))


def _groups(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
