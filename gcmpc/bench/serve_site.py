"""What `gcmpc bench serve` measures on: a model, two tables, both services, and HTTP callers."""

import asyncio
import csv
import json
import socket
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np

from gcmpc.bench.harness import GCMPC, command
from gcmpc.bench.relay import Relay
from gcmpc.net.address import Address, bind
from gcmpc.net.keys import Identity
from gcmpc.net.speed import LinkSpeed

COLUMNS, TRAINING_ROWS, BATCH_ROWS = 10, 5000, 100_000
PATIENCE = 30  # seconds, after which a request counts as left hanging

_APPLICANTS = 2000


class Reply(NamedTuple):
    status: int  # 0 where none came
    seconds: float
    is_wrong: bool


class Deployment:
    """The partner is a, and the client is b. One applicant in ten is unknown to the partner."""

    def __init__(self, rows: int, *training: str) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self.folder, self.rows = Path(self._folder.name), rows
        self.batch_rows = few = min(rows, BATCH_ROWS)
        random = np.random.default_rng(0)
        a, b = (random.standard_normal((COLUMNS, count)).round(3) for count in (rows, few))
        label = a[:, :few].sum(axis=0) + b.sum(axis=0) + random.standard_normal(few) > 0
        for name, count in ("train", TRAINING_ROWS), ("batch", few):
            self._write(f"a-{name}", a[:, :count])
            self._write(f"b-{name}", b[:, :count], y=label[:count].astype(int))
        self._write("a", a)
        self._run("train", "--label=b:y", "--id=id", "--trees=50", "--max-depth=4", *training)
        self.batch_seconds = self._run("batch", "--id=id", "--proba", "--out=batch.csv")
        self._applicants: list[tuple[bytes, dict[str, Any]]] = []
        with open(self.folder / "batch.csv", encoding="utf-8-sig") as file:
            for at, line in zip(range(_APPLICANTS), csv.DictReader(file), strict=False):
                row = {f"x{column}": value for column, value in enumerate(b[:, at].tolist())}
                body = {"id": line["id"] if at % 10 else f"unknown-{at}", "row": row}
                proba = {name: float(line[f"proba_{name}"]) for name in "01"}
                answer = {"matched": True, "prediction": line["prediction"], "proba": proba}
                expected = answer if at % 10 else {"matched": False}
                self._applicants.append((json.dumps(body).encode(), expected))

    @contextmanager
    def serving(self, network: LinkSpeed | None) -> Iterator["Services"]:
        with ExitStack() as stack:
            yield Services(self.folder, self._applicants, network, stack)

    def _write(self, name: str, cells: Any, **more: Any) -> None:
        columns = {f"x{at}": column for at, column in enumerate(cells)} | more
        with duckdb.connect() as database:
            database.register("cells", {"n": np.arange(cells.shape[1]), **columns})
            table = database.sql("select printf('c%09d', n) as id, * exclude n from cells")
            table.write_csv(str(self.folder / f"{name}.csv"))

    def _run(self, tables: str, *options: str) -> float:
        job = "train" if tables == "train" else "predict"
        files = [f"a-{tables}.csv", f"b-{tables}.csv", "--model=a.model", "--model=b.model"]
        return command("boost", job, "--local", *options, *files, folder=self.folder)[0]


class Services:
    """Both commands, as processes. They start at once, and end with the `stack`."""

    def __init__(
        self,
        folder: Path,
        applicants: list[tuple[bytes, dict[str, Any]]],
        network: LinkSpeed | None,
        stack: ExitStack,
    ) -> None:
        self._folder, self._applicants, self._stack = folder, applicants, stack
        self._keys = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self._link, http = (stack.enter_context(*bind(Address("127.0.0.1", 0))) for _ in range(2))
        called, self._http = Address(*self._link.getsockname()), Address(*http.getsockname())
        if network:
            called = stack.enter_context(Relay(called, network)).address
        Identity.generate("a", called).save(self._keys / "a")
        Identity.generate("b").save(self._keys / "b")
        started = time.perf_counter()
        self._partner = self._start_partner()
        self._client = self._start("b", "a", "--http", http)
        self.wait_until_ready()
        self.seconds_to_start = time.perf_counter() - started

    def kill_partner(self) -> None:
        """And start it again."""
        self._partner.kill()
        self._partner.wait()
        self._partner = self._start_partner()

    def wait_until_ready(self) -> None:
        while self._partner.poll() is None and self._client.poll() is None:
            with suppress(OSError):
                self._get("health")
                return
            time.sleep(0.05)
        raise AssertionError("a service has ended")

    def metric(self, name: str) -> float:
        lines = (line.split() for line in self._get("metrics").splitlines())
        return next((float(words[1]) for words in lines if words[0] == name), float("nan"))

    def call(
        self, callers: int, count: int, on_answer: Callable[[int], None] = lambda done: None
    ) -> list[Reply]:
        """Until `count` requests have an answer. Each caller sends its next after its last."""
        replies: list[Reply] = []
        turns, answered = iter(range(count)), iter(range(1, count + 1))

        async def caller() -> None:
            streams = await asyncio.open_connection(*self._http)
            for turn in turns:
                body, expected = self._applicants[turn % len(self._applicants)]
                deadline = time.monotonic() + 10 * PATIENCE
                while (reply := await _post(*streams, body, expected)).status == 503:
                    replies.append(reply)
                    await asyncio.sleep(0.1)
                    if time.monotonic() > deadline:
                        raise AssertionError("the service did not come back")
                replies.append(reply)
                if not reply.status:
                    streams = await asyncio.open_connection(*self._http)
                on_answer(next(answered))
            streams[1].close()

        async def everyone() -> None:
            await asyncio.gather(*(caller() for _ in range(callers)))

        asyncio.run(everyone())
        return replies

    def _get(self, path: str) -> str:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self._http}/{path}", timeout=PATIENCE) as response:
            return str(response.read().decode())

    def _start_partner(self) -> "subprocess.Popen[bytes]":
        return self._start("a", "b", "--listen", self._link, "a.csv", f"--max-per-hour={10**9}")

    def _start(
        self, name: str, peer: str, option: str, port: socket.socket, *options: str
    ) -> "subprocess.Popen[bytes]":
        peers = f"--key={self._keys / name}.key", f"--peer={self._keys / peer}.card"
        serve, silent = [*GCMPC, "serve", f"--model={name}.model", "--proba"], subprocess.DEVNULL
        process = subprocess.Popen(
            [*serve, *peers, *options, f"{option}=fd://{port.fileno()}"],
            cwd=self._folder,
            stdout=silent,
            stderr=silent,
            pass_fds=[port.fileno()],
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process


async def _post(
    reader: asyncio.StreamReader, writer: asyncio.StreamWriter, body: bytes, expected: object
) -> Reply:
    """By hand, since a full HTTP client would take more of the cores than the service does."""
    started, head = time.perf_counter(), b"POST /predict HTTP/1.1\r\nHost: localhost\r\n"
    writer.write(b"%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body))
    try:
        async with asyncio.timeout(PATIENCE):
            words = (await reader.readuntil(b"\r\n\r\n")).lower().split()
            answer = await reader.readexactly(int(words[words.index(b"content-length:") + 1]))
    except (OSError, EOFError):
        return Reply(0, time.perf_counter() - started, False)
    status, seconds = int(words[1]), time.perf_counter() - started
    found = {} if status == 503 else json.loads(answer)
    found.pop("model", None)
    return Reply(status, seconds, status != 503 and found != expected)
