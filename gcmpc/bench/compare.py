"""Add-then-compare against multiply-then-compare over the bit width.

This is Figure 2 of Kikuchi, Ito, Ushida, Tsuda and Yamaoka's tree paper, which chose the L2 score
because it needs no multiplication.
"""

import operator
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gcmpc.bench.harness import Bench, Row, named, require
from gcmpc.circuit import Circuit, UInt
from gcmpc.progress import no_progress
from gcmpc.session import Session

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.figure import Figure

WIDTHS = (4, 8, 12, 16, 20, 24, 32, 48, 64)
PAPER_BITS = 20
#: The paper's bound for Fairplay on one add-then-compare of that width, on its authors' machine.
FAIRPLAY_SECONDS = 3

_OPERATIONS = {"add": operator.add, "multiply": operator.mul}
_CASES = [(name, bits) for name in _OPERATIONS for bits in WIDTHS]
_TITLES = {"gates": "AND gates", "ms": "One comparison in a run", "µs": "Each of many in a run"}
_BATCH_GATES = 2_000_000


def comparison(operation: str, bits: int, count: int = 1) -> Circuit:
    c = Circuit()
    u0, u1 = (c.input(name, UInt(bits), "a", count) for name in ("u0", "u1"))
    v0, v1 = (c.input(name, UInt(bits), "b", count) for name in ("v0", "v1"))
    combine = _OPERATIONS[operation]
    c.output("greater", combine(u0, v0) > combine(u1, v1))
    return c


def _case(operation: str, bits: int, batched: bool, session: Session) -> Iterator[float]:
    """Endless runs, each giving the seconds of one comparison."""
    count = _BATCH_GATES // comparison(operation, bits).plan().and_gates if batched else 1
    circuit, combine = comparison(operation, bits, count), _OPERATIONS[operation]
    numbers = np.random.default_rng(bits).integers(0, 2**bits, (4, count), np.uint64)
    u0, u1, v0, v1 = numbers.astype(object)
    expected, ports = combine(u0, v0) > combine(u1, v1), circuit.inputs.items()
    own = {name: numbers[at] for at, (name, port) in enumerate(ports) if port.party == session.role}
    while True:
        start = time.perf_counter()
        greater = session.run(circuit, own).outputs["greater"]
        yield (time.perf_counter() - start) / count
        require((greater == expected).all(), "a comparison")


def _time_runs(batched: bool, repeats: int, session: Session) -> list[float]:
    """Each case's median. The cases take turns, so that the machine's drift reaches all alike."""
    session.progress = no_progress
    cases = [_case(*case, batched, session) for case in _CASES]
    _set_up, *rounds = [[next(case) for case in cases] for _ in range(1 + repeats)]
    return [statistics.median(seconds) for seconds in zip(*rounds, strict=True)]


def _points(figures: Sequence[float], unit: str) -> Iterator[Row]:
    by_case = dict(zip(_CASES, figures, strict=True))
    for (operation, bits), figure in by_case.items():
        label = f"{operation}, then compare: {bits} bits"
        most = 61 if (operation, bits, unit) == ("add", PAPER_BITS, "gates") else None
        yield Row(label, figure, unit, at_most=most, drawn=(operation, bits))
    ratio = by_case["multiply", PAPER_BITS] / by_case["add", PAPER_BITS]
    yield Row(f"multiply / add at {PAPER_BITS} bits", ratio, "×")


def gates(bench: Bench) -> Iterator[Row]:
    return _points([comparison(*case).plan().and_gates for case in _CASES], "gates")


def _seconds(bench: Bench, *, batched: bool, repeats: int) -> list[float]:
    return list(map(max, *bench.both(_time_runs, batched, repeats).values))


def single(bench: Bench) -> Iterator[Row]:
    return _points([1e3 * s for s in _seconds(bench, batched=False, repeats=41)], "ms")


def batch(bench: Bench) -> Iterator[Row]:
    return _points([1e6 * s for s in _seconds(bench, batched=True, repeats=5)], "µs")


PARTS = named(gates, single, batch)


def draw(figure: "Figure", rows: Sequence[Row]) -> None:
    points = [row for row in rows if row.drawn]
    units = list(dict.fromkeys(point.unit for point in points))
    figure.set_size_inches(4 * max(len(units), 2), 4)
    legend: dict[str, Artist] = {}
    for axes, unit in zip(figure.subplots(1, len(units), squeeze=False)[0], units, strict=True):
        for operation, sign, marker in (("multiply", "×", "s"), ("add", "+", "o")):
            line = [p for p in points if (p.unit, p.drawn[0]) == (unit, operation)]
            label = f"u {sign} v > u′ {sign} v′"
            axes.plot(WIDTHS, [p.value for p in line], marker=marker, label=label)
        if unit == "ms":
            paper = "Fairplay, u + v: the paper's bound"
            axes.plot(PAPER_BITS, 1e3 * FAIRPLAY_SECONDS, "kv", label=paper)
        axes.set(title=_TITLES[unit], xlabel="bits of each number", ylabel=unit, yscale="log")
        axes.set_xticks(range(0, WIDTHS[-1] + 1, 8))
        axes.grid(alpha=0.3)
        handles, labels = axes.get_legend_handles_labels()
        legend.update(zip(labels, handles, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(legend))
