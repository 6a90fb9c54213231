"""`Circuit`: the inputs and outputs of a program, and the gates between them."""

import hashlib
import inspect
import operator
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from gcmpc.circuit import limits
from gcmpc.circuit.compile import clear
from gcmpc.circuit.compile.graph import Graph
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.words import Words
from gcmpc.circuit.language import constants, encoding, value
from gcmpc.circuit.language.encoding import Array, Port, Shape
from gcmpc.circuit.language.number_types import Float, NumberType, UInt, check_type
from gcmpc.circuit.language.report import Stats, estimate_bytes, gates_by_line
from gcmpc.circuit.language.secret import Operand, Secret, to_value
from gcmpc.circuit.origin import ProgramError, mistake
from gcmpc.errors import InputError, for_two, printable
from gcmpc.roles import OWNERS, ROLES

#: `program(c, **parameters)` declares inputs and outputs on the circuit that it is given.
Program: TypeAlias = Callable[..., object]
#: The owner, or the receiver, of a secret that the parties hold in halves.
SHARED = "shared"


def mask_name(output: str, role: str) -> str:
    """The input that is a party's fresh share of an output."""
    return f"{output}.share" + f".{role}" * (role != "a")


def as_json(ports: dict[str, Port], party: str) -> dict[str, dict[str, object]]:
    """`party` is the key for that: "owner" or "to"."""
    return {
        name: {"type": str(port.type), "shape": port.shape, party: port.party}
        for name, port in ports.items()
    }


class AbsentPartyError(InputError):
    """A program names a role that no party has."""

    role: str


class Circuit:
    """A program: its inputs, its outputs, and the gates between them.

    A program receives one as its first argument. `inputs` and `outputs` hold what it has
    declared, by name, each with a `type`, a `shape` and a `party`. `parties` are the roles that
    run it, such as "abc", which `random` must know.

    Examples:
        >>> from gcmpc import Circuit, UInt
        >>> c = Circuit()
        >>> a, b = c.input("a", UInt(8), owner="a"), c.input("b", UInt(8), owner="b")
        >>> c.output("richer", a > b)
        >>> c.evaluate({"a": 200, "b": 31})
        {'richer': array(1)}
    """

    def __init__(self, parties: Sequence[str] = ROLES) -> None:
        self.parties = tuple(parties)
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        # What an engine sees: each party's half of a share, and each mask, is a port of its own.
        self._wired_in: dict[str, Port] = {}
        self._wired_out: dict[str, Port] = {}
        self._drawn: dict[str, Port] = {}  # the inputs that are fresh randomness in each run
        self._entering: dict[str, int] = {}  # the shares' widths
        self._leaving: list[str] = []
        self._graph = Graph()
        self._plan: Plan | None = None

    def __repr__(self) -> str:
        return f"<circuit from {_listed(self.inputs)} to {_listed(self.outputs)}>"

    def input(
        self, name: str, type: NumberType, owner: str, shape: int | Sequence[int] = ()
    ) -> Secret:
        """A value, or an array of this shape, that only role `owner` knows.

        With `owner="shared"` neither knows it: each gives its `Share` from an earlier run.
        """
        _check_name(name, "input", self.inputs)
        if owner not in (*OWNERS, SHARED):
            hint = 'Write owner="a", "b" or "shared". Further parties are "c" to "e".'
            raise mistake(f"the owner of {name} is {owner!r}", hint)
        port = Port(check_type(type), _as_shape(shape), owner)
        if owner == SHARED:
            secret = self._enter(name, type.bits, port.shape, bitwise=True).reinterpret(type)
        else:
            secret = self._wire_in(name, port)
        self.inputs[name] = port
        return secret

    def constant(self, public: object, type: NumberType | None = None) -> Secret:
        """A value or an array that both know. With a type, it is rounded as an input is."""
        if type is None:
            return Secret(to_value(public, self._graph))
        return Secret(constants.typed(self._graph, public, check_type(type)))

    def random(self, type: NumberType, shape: int | Sequence[int] = ()) -> Secret:
        """Uniform over the type, fresh in each run, and known to no party.

        A `Float` is uniform from 0 to just under 1.
        """
        if isinstance(check_type(type), Float):
            digits = 24 if type.bits == 32 else 53
            return (self.random(UInt(digits), shape) * 0.5**digits).wrap(type)
        name, word = f"random {len(self._drawn)}", UInt(type.bits)
        parts = [self._draw(f"{p}.{name}", Port(word, _as_shape(shape), p)) for p in self.parties]
        return reduce(Secret.__xor__, parts).reinterpret(type)

    def output(self, name: str, result: Operand, to: str = "both") -> None:
        """Reveal a value or an array to one role, such as "a", or to "both", which is all parties.

        With `to="shared"` nobody sees it: each party gets a `Share` for a later run.
        """
        _check_name(name, "output", self.outputs)
        if to not in (*OWNERS, "both", SHARED):
            hint = 'Write to="a", "b", "both" or "shared". Further parties are "c" to "e".'
            raise mistake(f"the output {name} goes to {to!r}", hint)
        held = to_value(result, self._graph)
        value.common_graph([value.integer(self._graph, 0), held])
        if to == SHARED:
            bits = held.type.bits
            self._leave(name, Secret(held).reinterpret(UInt(bits)), bits, bitwise=True)
        else:
            held = constants.for_float(held)
            self._wire_out(name, held, to)
        self.outputs[name] = Port(held.type, held.shape, to)

    def _wire_in(self, name: str, port: Port) -> Secret:
        _check_name(name, "input", self._wired_in)
        self._wired_in[name] = port
        bundle = self._graph.input(name, port.party, port.type.bits, port.shape)
        return Secret(value.of_type(self._graph, bundle, port.type))

    def _wire_out(self, name: str, held: value.Value, to: str) -> None:
        _check_name(name, "output", self._wired_out)
        if held.fraction is not None and held.type.bits - held.fraction >= sys.float_info.max_exp:
            raise mistake(f"{held.type} is too large for a float", "Output math.floor(x).")
        self._wired_out[name] = Port(held.type, held.shape, to)
        self._graph.output(name, held.declared(), to)
        self._plan = None

    def _draw(self, name: str, port: Port) -> Secret:
        self._drawn[name] = port
        return self._wire_in(name, port)

    def _enter(self, name: str, bits: int, shape: Shape = (), *, bitwise: bool = False) -> Secret:
        """The number that the parties' shares stand for, as a `UInt(bits)`."""
        self._entering[name] = bits
        word, shape = UInt(bits), _as_shape(shape)
        total, *shares = (self._wire_in(f"{p}.{name}", Port(word, shape, p)) for p in self.parties)
        for share in shares:
            total = total ^ share if bitwise else (total + share).wrap(word)
        return total

    def _leave(self, name: str, secret: Secret, bits: int, *, bitwise: bool = False) -> None:
        """Give out fresh shares. The last party gets the rest, and the others' are uniform."""
        self._leaving.append(name)
        word = UInt(bits)
        for role in self.parties[:-1]:
            own = self._draw(mask_name(name, role), Port(word, secret.shape, role))
            secret = (secret.wrap(word) ^ own if bitwise else secret - own).wrap(word)
        self._wire_out(name, secret._value, self.parties[-1])

    def check_parties(self, roles: Sequence[str]) -> None:
        """Refuse to run among other parties than those that the circuit is for."""
        named = {port.party for port in (*self.inputs.values(), *self.outputs.values())}
        if absent := named & (set(OWNERS) - set(roles)):
            problem = f"the program names role {max(absent)}, and there are {len(roles)} parties"
            error = AbsentPartyError(problem, "Give ⟦peer⟧ once for each other party.")
            error.role = max(absent)
            raise error
        if SHARED in named and len(roles) > 2:
            raise for_two('a program with a "shared" input or output', roles)
        if (self._drawn or self._entering) and self.parties != tuple(roles):
            raise InputError(
                f"the circuit has the secrets of {len(self.parties)} parties, "
                f"and there are {len(roles)}",
                f'Run the program itself, or build it on Circuit("{"".join(roles)}").',
            )

    def plan(self) -> Plan:
        """The order in which the gates run. It is for the engines."""
        if self._plan is None:
            self._plan = Plan(self._graph)
        return self._plan

    def digest(self) -> bytes:
        """Equal for two parties just if they agree on the gates and on what each wire means."""
        ports = repr((self.inputs, self.outputs)).encode()
        return hashlib.sha256(self.plan().digest + ports).digest()

    def stats(self) -> Stats:
        """The gates, the depth, the bytes of a run, and the lines that the gates come from."""
        plan = self.plan()
        figures = plan.and_gates, plan.xor_gates, clear.and_depth(plan), estimate_bytes(plan)
        ports = as_json(self.inputs, "owner"), as_json(self.outputs, "to")
        return Stats(*figures, self.digest().hex(), *ports, gates_by_line(plan))

    def evaluate(self, inputs: Mapping[str, object]) -> dict[str, Array]:
        """All the outputs from both parties' inputs, in the clear. Shared ones are plain values."""
        wired = dict(inputs)
        for name, port in self.check_names(inputs, None).items():
            if port.party == SHARED:
                words = port.encode(name, wired.pop(name))
                whole = encoding.unpack(words, port.type.bits, False).reshape(port.shape)
                wired |= {f"a.{name}": whole, f"b.{name}": np.zeros(port.shape, int)}
        kept = {name: port for name, port in self.outputs.items() if port.party == SHARED}
        wired |= {mask_name(name, "a"): np.zeros(port.shape, int) for name, port in kept.items()}
        found = clear.evaluate(self.plan(), self.encode_inputs(wired, None))
        return {name: port.decode(found[name]) for name, port in self.outputs.items()}

    def encode_inputs(self, values: Mapping[str, object], owner: str | None) -> dict[str, Words]:
        """For the engines: the bits of `owner`'s inputs, or of both if that is None."""
        given = dict(values)
        for name, port in self._drawn.items():
            if owner in (None, port.party) and name not in given:
                given[name] = encoding.uniform(port.type.bits, port.shape)
        ports = _own_ports(self._wired_in, given, owner)
        return {name: port.encode(name, given[name]) for name, port in ports.items()}

    def check_names(self, values: Collection[str], owner: str | None) -> dict[str, Port]:
        """The inputs that `owner` gives, or both if that is None. `values` must name just those."""
        return _own_ports(self.inputs, values, owner)

    def decode_outputs(self, words: Mapping[str, Words]) -> dict[str, Array]:
        """For the engines: the values of those outputs whose bits are given."""
        return {x: port.decode(words[x]) for x, port in self._wired_out.items() if x in words}


def _own_ports(
    ports: Mapping[str, Port], values: Collection[str], owner: str | None
) -> dict[str, Port]:
    own = {name: p for name, p in ports.items() if not owner or p.party in (owner, SHARED)}
    whose = "The inputs" if owner is None else f"Role {owner}'s inputs"
    hint = f"{whose} are: {_listed(own)}."
    for name in values:
        if name not in ports:
            raise InputError(f"the program has no input {printable(name, 60)}", hint)
        if name not in own:
            raise InputError(
                f"input {printable(name)} belongs to role {ports[name].party}, "
                f"and this party has role {owner}",
                f"{hint} The first name in order has role a, unless ⟦role⟧ says otherwise.",
            )
    for name in own:
        if name not in values:
            raise InputError(f"input {printable(name)} is missing", hint)
    return own


def build(program: Program, /, **parameters: Any) -> Circuit:
    """Call `program(c, **parameters)` on a new circuit, and return the circuit.

    Examples:
        >>> from gcmpc import UInt, build
        >>> def total(c, count):
        ...     c.output("total", c.input("x", UInt(8), owner="a", shape=(count,)).sum())
        >>> build(total, count=3).evaluate({"x": [200, 100, 7]})
        {'total': array(307)}
    """
    return build_for(ROLES, program, parameters)


def build_for(parties: Sequence[str], program: Program, parameters: Mapping[str, Any]) -> Circuit:
    circuit = Circuit(parties)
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
