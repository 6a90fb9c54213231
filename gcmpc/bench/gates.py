"""`gcmpc bench gates`: AND gates a second between two processes, with the inputs' OT included.

The clock runs from the first message of a built circuit to its decoded output, and so includes
the base OTs. Every output is checked.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from timeit import timeit

import numpy as np

from gcmpc.bench import workloads
from gcmpc.bench.harness import (
    Bench,
    Measurement,
    Row,
    command,
    named,
    require,
    seconds_of,
    start_clock,
    stop_clock,
)
from gcmpc.bench.workloads import Workload
from gcmpc.circuit import Circuit, UInt, build, read_bristol
from gcmpc.kernel import backend, backend_name
from gcmpc.kernel.randomness import Randomness
from gcmpc.net.speed import ORDINARY, LinkSpeed
from gcmpc.session import Session
from gcmpc.yao import DEFAULT_SCHEME, SCHEMES, Engine
from gcmpc.yao.authenticated import AuthenticatedEngine
from gcmpc.yao.side import Garbler, new_delta

MILLION = 1_000_000

_REPEATS = 3  # of a job in one process, of which the fastest counts
_PRODUCTS = 50_000
_LIMIT_CALLS = 20_000


def _run(run: Callable[..., Measurement], work: Workload, malicious: bool = False) -> Measurement:
    def party(session: Session) -> None:
        circuit, (x, y, z) = work.circuit(), work.values()
        engine: Engine | AuthenticatedEngine = session.engine
        if malicious:
            engine = AuthenticatedEngine(session.channel, session.role, session.random)
        start_clock(session)
        outputs = engine.run(circuit, {"x": x} if session.role == "a" else {"y": y})
        stop_clock(session)
        if session.role == "b":
            require(np.array_equal(outputs["z"], np.array(z, outputs["z"].dtype)), work.name)

    return run(party, party)


def _rate(figure: str, run: Measurement) -> Row:
    return Row(figure, run.and_gates / run.seconds / MILLION, "million/s")


def arrays(bench: Bench) -> Iterator[Row]:
    """A slow link gets smaller ones."""
    scale = 128 if bench.network else 1
    works = [
        workloads.add(MILLION // scale),
        workloads.compare(MILLION // scale),
        workloads.multiply(65_536 // scale),
    ]
    if bench.data:
        works.append(workloads.aes(bench.data, 8192 // scale))
        works.append(workloads.sha256(bench.data, 2048 // scale))
    for work in works:
        run = _run(bench.run, work)
        yield _rate(f"{work.name}, encrypted", run)
        if not bench.network:
            yield _rate(f"{work.name}, unencrypted", plain := _run(bench.run_plain, work))
            share = plain.seconds / run.seconds
            yield Row(f"{work.name}: encrypted / unencrypted", share, "×", at_least=0.8)


def narrow(bench: Bench) -> Iterator[Row]:
    for work in workloads.sorting(256 if bench.network else 16_384), *_chain(bench):
        yield _rate(f"{work.name}, encrypted", _run(bench.run, work))


def _chain(bench: Bench) -> list[Workload]:
    return [workloads.sha256_chain(bench.data, 100)] if bench.data else []


def schemes(bench: Bench) -> Iterator[Row]:
    products = workloads.multiply(512 if bench.network else 65_536)
    for scheme, most_bytes in zip(SCHEMES, (25, None), strict=True):
        for work in *_chain(bench), products:
            run = _run(partial(bench.run, garbling=scheme), work)
            yield _rate(f"{work.name}, {scheme}, encrypted", run)
        each = run[0].cost.bytes_sent / run.and_gates
        yield Row(f"{scheme}: sent for each gate", each, "bytes", at_most=most_bytes)
        run = _run(partial(bench.run_plain, garbling=scheme), products)
        yield _rate(f"{products.name}, {scheme}, unencrypted", run)


def _garbling_rate(work: Workload, scheme: str) -> float:
    circuit, random = work.circuit(), Randomness()
    garbler = Garbler(
        scheme,
        count(),
        lambda node, lanes: np.zeros((node.width, lanes.count, 2), np.uint64),
        send=lambda tables: None,
        inputs=circuit.encode_inputs({"x": work.values()[0]}, "a"),
        delta=new_delta(random),
        random=random,
    )
    return circuit.plan().and_gates / seconds_of(garbler.run, circuit.plan())


def _aes_limit() -> float:
    """The gates a second of a garbler that did nothing but half-gates' eight AES calls."""
    blocks = np.empty((16_384, 2), np.uint64)
    expand = partial(backend().expand_labels, bytes(16), 0, blocks)
    return _LIMIT_CALLS * len(blocks) / 8 / timeit(expand, number=_LIMIT_CALLS)


def garbling(bench: Bench) -> Iterator[Row]:
    limit = max(_aes_limit() for _ in range(_REPEATS))
    yield Row(f"the AES limit on {backend_name()}", limit / MILLION, "million/s")
    works = [workloads.multiply(65_536), *([workloads.aes(bench.data, 8192)] if bench.data else [])]
    for work in works:
        for scheme in SCHEMES:
            rate = max(_garbling_rate(work, scheme) for _ in range(_REPEATS))
            yield Row(f"{work.name}, {scheme}, garbling alone", rate / MILLION, "million/s")
            yield Row(f"{work.name}, {scheme} / the AES limit", rate / limit, "×", at_least=0.6)


def memory(bench: Bench) -> Iterator[Row]:
    loop = _run(bench.run, work := workloads.multiplication_loop(10_000))
    yield _rate(work.name, loop)
    yield Row(f"{work.name}: peak memory", loop.peak_mb, "MB", at_most=500)
    billion = _run(bench.run, workloads.multiply(1_790_000))
    yield Row("a thousand million AND gates: peak memory", billion.peak_mb, "MB", at_most=300)


def _timed(figure: str, action: Callable[[], object]) -> Row:
    return Row(figure, seconds_of(action), "s", at_most=1)


def start_up(bench: Bench) -> Iterator[Row]:
    yield _timed("building a comparison of a million elements", workloads.compare(MILLION).circuit)
    yield _timed("building a sort of a million elements", workloads.sorting(MILLION).circuit)
    loop = partial(workloads.edit_distance, 100)
    yield _timed("building an edit distance of length 100", lambda: build(loop).plan())
    if bench.data:
        path = workloads.bristol_file(bench.data, "sha256.txt")
        yield _timed("reading sha256.txt", partial(read_bristol, path))
    yield _timed("gcmpc --help", partial(command, "--help"))


def slow_link(bench: Bench) -> Iterator[Row]:
    work = workloads.compare(65_536)
    return bench.slow_link("a large circuit", lambda link: _run(link.run, work), max_rounds=10)


def long_link(bench: Bench) -> Iterator[Row]:
    network = bench.network or LinkSpeed.of(1000, 50)
    for work in (workloads.compare(MILLION // 2), workloads.multiply(16_384)):
        run = _run(replace(bench, network=network).run, work)
        share = run[0].cost.bytes_sent / run.seconds / network.rate
        yield Row(f"{work.name}: tables / the link's bandwidth", share, "×", at_least=0.85)


def _products(session: Session) -> None:
    """As `gcmpc run` does it, with the building of the circuit and the choice of a back end."""

    def program(c: Circuit) -> None:
        x, y = (c.input(role, UInt(16), role, _PRODUCTS) for role in "ab")
        c.output("z", x * y)

    x, y = np.random.default_rng(0).integers(1 << 16, size=(2, _PRODUCTS))
    z = session.run(program, {"a": x} if session.role == "a" else {"b": y}).outputs["z"]
    require(np.array_equal(z, x * y), "a product")


def shares(bench: Bench) -> Iterator[Row]:
    name = f"{_PRODUCTS:,} products of 16 bits"
    for network, least in ((bench.network or ORDINARY, 8), (None, 0.9)):
        run = partial(replace(bench, network=network).run, _products, _products)
        chosen, garbled = run(), run(garbling=DEFAULT_SCHEME)
        where = f"{name}, {network or 'loopback'}"
        yield from chosen.figures(where)
        gain = garbled.seconds / chosen.seconds
        yield Row(f"{where}: time if all is garbled / this", gain, "×", at_least=least)


def malicious(bench: Bench) -> Iterator[Row]:
    """Authenticated garbling, with its triples in the time."""
    scale = 16 if bench.network else 1
    works = [workloads.multiply(18_000 // scale), workloads.compare(300_000 // scale)]
    works += [workloads.aes(bench.data, 1600 // scale)] if bench.data else []
    for work in works:
        run, name = _run(bench.run, work, malicious=True), f"{work.name}, malicious"
        yield _rate(f"{name}, encrypted", run)
        yield from run.beside(_run(bench.run, work), f"{name} / semi-honest", time=12)
        each = 1e6 * run.megabytes / run.and_gates
        yield Row(f"{name}: both ways for each gate", each, "bytes", at_most=200)
    run = _run(bench.run_plain, works[0], malicious=True)
    yield _rate(f"{works[0].name}, malicious, unencrypted", run)
    run = _run(bench.run, workloads.compare(1), malicious=True)
    yield from run.figures("one comparison, malicious")


def malicious_memory(bench: Bench) -> Iterator[Row]:
    run = _run(bench.run, workloads.multiply(179_000), malicious=True)
    return run.figures("a hundred million AND gates, malicious", memory=1000)


PARTS = named(arrays, narrow, schemes, garbling, memory, start_up, slow_link, long_link)
PARTS |= named(shares, malicious, malicious_memory)
