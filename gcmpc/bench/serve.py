"""`gcmpc bench serve`: 50 trees of depth 4, asked over HTTP. Each answer is held against the
batch prediction.
"""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from gcmpc.bench.harness import Bench, Row, named, require, seconds_of
from gcmpc.bench.serve_site import Deployment, Reply, Services
from gcmpc.table import read_table
from gcmpc.table.identifiers import Key, identifiers

_CALLERS = 8
_MEMORY = "process_resident_memory_bytes"


def requests(bench: Bench) -> Iterator[Row]:
    site = Deployment(bench.rows)
    reading = seconds_of(_read, site.folder / "a.csv")
    yield Row(f"batch prediction of {site.batch_rows:,} rows", site.batch_seconds, "s")
    yield Row(f"reading the partner's {site.rows:,} rows", reading, "s")
    with site.serving(bench.network) as services:
        due = 2 * site.batch_seconds + reading
        yield Row("ready after the start", services.seconds_to_start, "s", at_most=due)
        count, on_loopback = (30, False) if bench.network else (500, True)
        one, replies = _rate(services, 1, count)
        median, tail = np.percentile([1e3 * reply.seconds for reply in replies], [50, 99])
        yield Row("one caller: median", median, "ms", at_most=30 if on_loopback else None)
        yield Row("one caller: 99th percentile", tail, "ms")
        trips = services.metric("gcmpc_round_trips_total") / services.metric("gcmpc_batches_total")
        yield Row("round trips to the partner", trips, "a request", at_most=3)
        many, _ = _rate(services, _CALLERS, 4 * count)
        yield Row("one caller", one, "requests/s")
        yield Row("eight callers", many, "requests/s")
        yield Row("eight callers / one", many / one, "×", at_least=3)


def endurance(bench: Bench) -> Iterator[Row]:
    count, kills = bench.own["requests"], bench.own["kills"]
    moments = {count * kill // (kills + 1) for kill in range(1, kills + 1)}
    site, memory = Deployment(bench.rows), []
    with site.serving(bench.network) as services:

        def on_answer(done: int) -> None:
            bench.progress("Asking", done / count)
            if done in moments or done == count:
                memory.append(services.metric(_MEMORY) / 1e6)
            if done in moments:
                services.kill_partner()

        replies = services.call(2 * _CALLERS, count, on_answer)
        connections = services.metric("gcmpc_connections_total")
    refused = [1e3 * reply.seconds for reply in replies if reply.status == 503]
    yield Row("answers", sum(reply.status == 200 for reply in replies), at_least=count)
    yield Row("new connections after a kill", connections - 1, at_least=len(moments))
    yield Row("wrong answers", sum(reply.is_wrong for reply in replies), at_most=0)
    yield Row("requests left hanging", sum(not reply.status for reply in replies), at_most=0)
    yield Row("503 while the partner is away: median", float(np.median(refused)), "ms")
    early, late = memory[len(memory) // 4], memory[-1]
    yield Row("the client's memory at the end", late, "MB")
    yield Row("that / after a quarter of the requests", late / early, "×", at_most=1.1)


def _read(path: Path) -> None:
    identifiers(table := read_table(path), Key(("id",)))
    for name in table.names[1:]:
        table.column(name)


def _rate(services: Services, callers: int, count: int) -> tuple[float, list[Reply]]:
    services.call(callers, 10 * callers)
    started = time.perf_counter()
    replies = services.call(callers, count)
    require(all(reply.status == 200 and not reply.is_wrong for reply in replies), "an answer")
    return count / (time.perf_counter() - started), replies


PARTS, EXTRA = named(requests), named(endurance)
