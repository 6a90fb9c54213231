"""A stretch of a plan as a plan of its own, so that another back end can run it.

A result that a later stretch reads is an output, which must stay in XOR shares. It comes in again
as an input of each role.
"""

from functools import lru_cache, reduce

from msgspec.structs import replace

from gcmpc.circuit.compile import graph
from gcmpc.circuit.compile.lanes import Selection
from gcmpc.circuit.compile.netlist import Netlist
from gcmpc.circuit.compile.plan import Plan
from gcmpc.circuit.compile.pruning import Read, Step
from gcmpc.roles import ROLES, Parties

#: The nodes that any stretch can run again.
SOURCES = graph.InputNode, graph.ConstantNode


def share_name(role: str, output: str) -> str:
    """No name of a program's has an equals sign."""
    return f"{role}={output}"


def part_of(plan: Plan, first: int, stop: int, roles: Parties = ROLES) -> Plan:
    own = dict.fromkeys(plan.steps[first:stop])
    copies: dict[Step, Step] = {}
    steps: list[Step] = []
    for step in own:
        if isinstance(step.node, SOURCES):
            continue
        for source in (read.step for read in step.reads if read.step not in copies):
            steps += [source] if isinstance(source.node, SOURCES) else _entering(source, roles)
            copies[source] = steps[-1]
        reads = tuple(replace(read, step=copies[read.step]) for read in step.reads)
        steps.append(copies.setdefault(step, replace(step, reads=reads)))
        if plan.last_reader.get(step, step) not in own:
            whole = _whole(copies[step])
            operand = graph.Operand(step.node, whole.rows, whole.lanes)
            name = f"={step.node.number}"
            node = graph.OutputNode(0, step.lanes, None, name, "shared", operand, step.rows)
            steps.append(Step(node, step.rows, step.lanes, (whole,)))
    return Plan(steps)


def _whole(step: Step) -> Read:
    return Read(step, tuple(range(step.rows)), Selection(step.lanes))


def _entering(step: Step, roles: Parties) -> list[Step]:
    rows, lanes, name = step.rows, step.lanes, f"={step.node.number}"
    nodes = (graph.InputNode(0, lanes, None, share_name(role, name), role, rows) for role in roles)
    shares, trace = [Step(node, rows, lanes) for node in nodes], _xor(rows, len(roles))
    node, block = graph.GateNode(0, lanes, None, trace, ()), trace.block((1 << rows) - 1)
    return [*shares, Step(node, rows, lanes, tuple(map(_whole, shares)), block)]


@lru_cache(maxsize=64)
def _xor(width: int, count: int) -> graph.Trace:
    net = Netlist(count * width)
    places = (map(net.input, range(place, net.inputs, width)) for place in range(width))
    return graph.Trace(net, [reduce(net.xor, shares) for shares in places])
