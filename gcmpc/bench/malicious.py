"""The parts of `gcmpc bench gates` on authenticated garbling, beside the semi-honest engine.

The clock runs from the first message of a built circuit to its decoded output, and so includes
the base OTs and the triples. Every output is checked.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from gcmpc.bench import workloads
from gcmpc.bench.harness import Bench, Measured, Part, duration
from gcmpc.bench.report import Row
from gcmpc.bench.workloads import Workload
from gcmpc.session import Session
from gcmpc.yao.authenticated import AuthenticatedEngine

_MILLION = 1_000_000


def _party(work: Workload, malicious: bool, session: Session) -> None:
    circuit, (x, y, z) = work.circuit(), work.values()
    engine = session.engine
    if malicious:
        engine = AuthenticatedEngine(session.channel, session.role, session.random)
    session.confirm()
    session.meter.reset()
    outputs = engine.run(circuit, {"x": x} if session.role == "a" else {"y": y})
    if session.role == "b" and not np.array_equal(outputs["z"], np.array(z, outputs["z"].dtype)):
        raise RuntimeError(f"{work.name} gave a wrong result")


def _run(
    run: Callable[..., Sequence[Measured]], work: Workload, malicious: bool = True
) -> Sequence[Measured]:
    return run(*[partial(_party, work, malicious)] * 2)


def _rate(figure: str, parties: Sequence[Measured]) -> Row:
    return Row(figure, parties[0].cost.and_gates / duration(parties) / _MILLION, "million/s")


def arrays(bench: Bench) -> Iterator[Row]:
    scale = 16 if bench.network else 1
    works = [workloads.multiply(10_000 // scale), workloads.compare(300_000 // scale)]
    works += [workloads.aes(bench.data, 1600 // scale)] if bench.data else []
    for work in works:
        trusting, parties = _run(bench.run, work, malicious=False), _run(bench.run, work)
        name, cost = f"{work.name}, malicious", parties[0].cost
        yield _rate(f"{name}, with TLS", parties)
        ratio = duration(parties) / duration(trusting)
        yield Row(f"{name}: time / semi-honest time", ratio, "×", at_most=12)
        traffic = (cost.bytes_sent + cost.bytes_received) / cost.and_gates
        yield Row(f"{name}: both ways for each gate", traffic, "bytes", at_most=200)
    yield _rate(f"{works[0].name}, malicious, without TLS", _run(bench.run_plain, works[0]))
    parties = _run(bench.run, workloads.compare(1))
    yield Row("one comparison, malicious", duration(parties), "s")
    yield Row("one comparison, malicious: rounds", parties[0].cost.rounds, "rounds")


def memory(bench: Bench) -> Iterator[Row]:
    parties = _run(bench.run, workloads.multiply(101_000))
    name = "a hundred million AND gates, malicious"
    yield _rate(name, parties)
    yield Row(f"{name}: peak memory", max(party.peak_mb for party in parties), "MB", at_most=1000)


PARTS: dict[str, Part] = {"malicious": arrays, "malicious-memory": memory}
