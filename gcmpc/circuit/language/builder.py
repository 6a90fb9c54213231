"""`Circuit`: the inputs and outputs of a two-party program, and the gates between them."""

import hashlib
import inspect
import operator
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from gcmpc.circuit.compile import clear
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language import encoding, limits, value
from gcmpc.circuit.language.encoding import Array, Shape
from gcmpc.circuit.language.number_types import NumberType, check_type
from gcmpc.circuit.language.secret import Operand, Secret, to_value
from gcmpc.circuit.origin import ProgramError, mistake
from gcmpc.errors import InputError, printable
from gcmpc.roles import ROLES

#: `program(c, **parameters)` declares inputs and outputs on the circuit that it is given.
Program: TypeAlias = Callable[..., object]


@dataclass(frozen=True)
class Port:
    """An input and its owner, or an output and who sees it: "a", "b" or "both"."""

    type: NumberType
    shape: Shape
    party: str


class Circuit:
    """A two-party program: its inputs, its outputs, and the gates between them.

    A program receives one as its first argument. `inputs` and `outputs` hold what it has
    declared, by name, each with a `type`, a `shape` and a `party`.

    Examples:
        >>> from gcmpc import Circuit, UInt
        >>> c = Circuit()
        >>> a, b = c.input("a", UInt(8), owner="a"), c.input("b", UInt(8), owner="b")
        >>> c.output("richer", a > b)
        >>> c.evaluate({"a": 200, "b": 31})
        {'richer': array(1)}
    """

    def __init__(self) -> None:
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        self._graph = limits.LimitedGraph()
        self._plan: Plan | None = None

    def input(
        self, name: str, type: NumberType, owner: str, shape: int | Sequence[int] = ()
    ) -> Secret:
        """A number, or an array of this shape, that only role `owner` knows."""
        _check_name(name, "input", self.inputs)
        if owner not in ROLES:
            raise mistake(f"the owner of {name} is {owner!r}", 'Write owner="a" or owner="b".')
        port = self.inputs[name] = Port(check_type(type), _as_shape(shape), owner)
        bundle = self._graph.input(name, owner, type.bits, port.shape)
        return Secret(value.of_type(self._graph, bundle, type))

    def constant(self, public: object, type: NumberType | None = None) -> Secret:
        """A number or an array that both know. With a type, it is rounded as an input is."""
        if type is None:
            return Secret(to_value(public, self._graph))
        stored = encoding.stored("this constant", public, check_type(type))
        value.warn_of_zeros(encoding.as_numbers(public, "this constant"), stored, type)
        return Secret(value.integers(self._graph, stored).with_type(type))

    def output(self, name: str, result: Operand, to: str = "both") -> None:
        """Reveal a number or an array to role "a", to role "b", or to "both"."""
        _check_name(name, "output", self.outputs)
        if to not in (*ROLES, "both"):
            raise mistake(f"the output {name} goes to {to!r}", 'Write to="a", "b" or "both".')
        held = to_value(result, self._graph)
        value.common_graph([value.integer(self._graph, 0), held])
        if held.fraction is not None and held.type.bits - held.fraction >= sys.float_info.max_exp:
            raise mistake(f"{held.type} is too large for a float", "Output math.floor(x).")
        self.outputs[name] = Port(held.type, held.shape, to)
        self._graph.output(name, held.declared(), to)
        self._plan = None

    def plan(self) -> Plan:
        """The order in which the gates run. It is for the engines."""
        if self._plan is None:
            self._plan = Plan(self._graph)
        return self._plan

    def digest(self) -> bytes:
        """Equal for two parties just if they agree on the gates and on what each wire means."""
        ports = repr((self.inputs, self.outputs)).encode()
        return hashlib.sha256(self.plan().digest + ports).digest()

    def evaluate(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """All the outputs from both parties' inputs, in the clear."""
        words = self.encode_inputs(inputs, None)
        return self.decode_outputs(clear.evaluate(self.plan(), words))

    def encode_inputs(self, values: Mapping[str, object], owner: str | None) -> dict[str, Words]:
        """For the engines: the bits of `owner`'s inputs, or of both if that is None."""
        return {
            name: encoding.encode(name, values[name], port.type, port.shape)
            for name, port in self.check_names(values, owner).items()
        }

    def check_names(self, values: Collection[str], owner: str | None) -> dict[str, Port]:
        """The inputs of `owner`, or of both if that is None. `values` must name exactly those."""
        own = {name: port for name, port in self.inputs.items() if owner in (None, port.party)}
        whose = "The inputs" if owner is None else f"Role {owner}'s inputs"
        hint = f"{whose} are: {_listed(own)}."
        for name in values:
            if name not in self.inputs:
                raise InputError(f"the program has no input {printable(name, 60)}", hint)
            if name not in own:
                raise InputError(
                    f"input {printable(name)} belongs to role {self.inputs[name].party}, "
                    f"and this party has role {owner}",
                    f"{hint} The first name in order has role a, unless ⟦role⟧ says otherwise.",
                )
        for name in own:
            if name not in values:
                raise InputError(f"input {printable(name)} is missing", hint)
        return own

    def decode_outputs(self, words: Mapping[str, Words]) -> dict[str, Array]:
        """For the engines: the values of those outputs whose bits are given."""
        return {
            name: encoding.decode(words[name], port.type, port.shape)
            for name, port in self.outputs.items()
            if name in words
        }


def build(program: Program, /, **parameters: Any) -> Circuit:
    """Call `program(c, **parameters)` on a new circuit, and return the circuit.

    Examples:
        >>> from gcmpc import UInt, build
        >>> def total(c, count):
        ...     c.output("total", c.input("x", UInt(8), owner="a", shape=(count,)).sum())
        >>> build(total, count=3).evaluate({"x": [200, 100, 7]})
        {'total': array(307)}
    """
    circuit = Circuit()
    name = getattr(program, "__name__", "the program")
    signature = inspect.signature(program)
    try:
        signature.bind(circuit, **parameters)
    except TypeError as error:
        raise ProgramError(
            f"cannot call {name}: {printable(error)}",
            "A program takes the circuit and then its parameters, which here are: "
            f"{', '.join(list(signature.parameters)[1:]) or 'none'}.",
        ) from None
    program(circuit, **parameters)
    if not circuit.outputs:
        raise ProgramError(f"{name} has no output", 'End it with c.output("name", x, to="both").')
    return circuit


def _listed(ports: Mapping[str, Port], most: int = 10) -> str:
    shown = [
        f"{printable(name)} ({port.type}, {encoding.describe_shape(port.shape)})"
        for name, port in list(ports.items())[:most]
    ]
    return ", ".join(shown + ["..."] * (len(ports) > most)) or "none"


def _check_name(name: object, kind: str, taken: Mapping[str, Port]) -> None:
    if not isinstance(name, str) or not name or "=" in name:
        raise mistake(f"an {kind} needs a name first, as text without '=', not {name!r}")
    if name in taken:
        raise mistake(f"there is already an {kind} named {name}", "Give each its own name.")


def _as_shape(shape: int | Sequence[int]) -> Shape:
    sizes = (shape,) if isinstance(shape, int | np.integer) else shape
    try:
        result = tuple(map(operator.index, sizes))
    except TypeError:
        result = (-1,)
    if min(result, default=0) < 0:
        raise mistake(f"{shape!r} is not a shape", "Write shape=(rows,) or shape=(rows, columns).")
    limits.check_shape(result)
    return result
