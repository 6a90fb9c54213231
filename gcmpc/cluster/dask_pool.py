"""A party's own Dask cluster: starting or joining it, and its `Pool`. The peer has no part here."""

import logging
import pkgutil
import signal
import ssl
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from ipaddress import ip_address
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, Security, secede
from distributed.comm.addressing import get_address_host, parse_address

from gcmpc.cluster.pool import Pool, PoolTask, TaskSlot, cluster_error, held_notices, wait_for
from gcmpc.errors import GcmpcError, PeerError, Spelling, printable
from gcmpc.progress import notices
from gcmpc.stored import reading
from gcmpc.version import VERSION

_ROLL_CALL_SECONDS = 2.0
_RESTART_SECONDS = 5.0  # for a nanny to replace a worker
_QUEUED_PER_SLOT = 4
_LEAST_PATIENCE = 10.0  # for a call's answer, however short the time-out
_CONNECT_SECONDS = 10.0

# Nobody looks at a local cluster's dashboard, and watching itself is most of what an idle one does.
_LOCAL_SETTINGS = {
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.limit": "2h",
    "distributed.client.scheduler-info-interval": "1h",
    # Dask would have every array go back to the system, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
}


class DaskPool(Pool):
    def __init__(self, client: Any, timeout: float, allow_unencrypted: bool = False) -> None:
        self._client = client
        self._allow_unencrypted = allow_unencrypted
        self._timeout, self._patience = timeout, max(timeout, _LEAST_PATIENCE)
        self._threads: dict[str, int] = {}
        self._called = self._staffed = time.monotonic()
        #: Called while waiting. It raises if there is no point in going on.
        self.check: Callable[[], None] = lambda: None
        _check_encryption(self._client.scheduler.address, allow_unencrypted)
        self._roll_call()

    def slots(self, wanted: int = 1) -> list[TaskSlot]:
        self._roll_call()
        if not self._threads:
            notices.warning("The Dask cluster has no worker. Waiting for one.")
        patience = time.monotonic() + _RESTART_SECONDS
        while (count := sum(self._threads.values())) < wanted:
            if count and time.monotonic() > patience:
                break
            self._keep_watch()
            time.sleep(_ROLL_CALL_SECONDS / 8)
            self._roll_call()
        return sorted(
            TaskSlot(thread, worker, _remote_host(worker))
            for worker, threads in self._threads.items()
            for thread in range(threads)
        )

    def workers(self) -> dict[str, int]:
        """The threads of each worker, as of a moment ago."""
        if time.monotonic() - self._called > _ROLL_CALL_SECONDS:
            self._roll_call()
        return self._threads

    def submit(self, slot: TaskSlot, function: Callable[..., Any], *arguments: Any) -> PoolTask:
        values = [a.future if isinstance(a, _PinnedTask) else a for a in arguments]
        future = self._submit(_beside_the_queue, function, *values, workers=[slot.worker])
        return _PinnedTask(self, slot.worker, future)

    def map(self, function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """A `Spread`, for work that involves no peer, which Dask may repeat as it likes."""
        window = _QUEUED_PER_SLOT * (sum(self.workers().values()) or len(self.slots()))
        futures: deque[Future[Any]] = deque()
        for item in items:
            futures.append(self._submit(_guarded, partial(function, item)))
            if len(futures) >= window:
                yield self._await(futures.popleft())
        while futures:
            yield self._await(futures.popleft())

    def _await(self, future: Any) -> Any:
        while True:
            while not wait_for([future], self._keep_watch, self._timeout):
                self._refuse_paused_workers()
            try:
                return _fetch(future, self._timeout)
            except TimeoutError:
                continue  # its worker went with the result, and Dask works it out again
            except PeerError as error:
                raise cluster_error(str(error), "See the workers' logs.") from None

    def _refuse_paused_workers(self) -> None:
        """Dask keeps a paused worker's tasks waiting, and nothing here would free its memory."""
        client = self._client
        with self.scheduler():
            found = client.sync(client.scheduler.identity, callback_timeout=self._patience)
        for worker, details in found["workers"].items():
            if details["status"] == "paused":
                problem = f"Dask has paused the worker {worker}, which is near its memory limit"
                raise cluster_error(problem, "Start the workers with --memory-limit 0.")

    def _submit(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        with self.scheduler(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            arguments = Spelling.as_flags, *arguments
            return self._client.submit(function, *arguments, pure=False, **options)

    def _keep_watch(self) -> None:
        self.check()
        if not self.workers() and time.monotonic() - self._staffed > self._timeout:
            hint = "Start one with `dask worker ADDRESS`. ⟦timeout⟧ sets this wait."
            raise cluster_error(f"the Dask cluster has had no worker for {self._timeout:g} s", hint)

    def _roll_call(self) -> None:
        with self.scheduler():
            threads = self._client.nthreads(callback_timeout=self._patience)
            new = [worker for worker in threads if worker not in self._threads]
            for worker in new:
                _check_encryption(worker, self._allow_unencrypted)
            if new:
                self._check_versions(new)
        self._threads, self._called = threads, time.monotonic()
        if threads:
            self._staffed = self._called

    def _check_versions(self, workers: list[str]) -> None:
        # The standard library's function, since the worker may lack ours.
        ask = partial(self._client.run, pkgutil.resolve_name, "gcmpc.version:VERSION")
        found = ask(workers=workers, on_error="return", callback_timeout=self._patience)
        for worker, version in found.items():
            if version != VERSION and not isinstance(version, OSError):  # or it is gone again
                has = f"gcmpc {printable(version, 40)}" if isinstance(version, str) else "no gcmpc"
                problem = f"the Dask worker {worker} has {has}, and this is gcmpc {VERSION}"
                hint = "Install the same version of gcmpc on the scheduler and on every worker."
                raise cluster_error(problem, hint)

    @contextmanager
    def scheduler(self) -> Iterator[None]:
        """Around a use of the scheduler, which must be running."""
        try:
            if self._client.status != "running":
                raise ConnectionError
            yield
        except TimeoutError:
            hint = "Its scheduler or a worker may be frozen. ⟦timeout⟧ sets this wait."
            raise cluster_error("the Dask cluster does not answer", hint) from None
        except (OSError, CancelledError):
            hint = "Start it again, and then this job."
            raise cluster_error("lost the Dask scheduler", hint) from None


def _check_encryption(address: str, allow_unencrypted: bool) -> None:
    is_encrypted = parse_address(address)[0] in ("tls", "wss")
    if _remote_host(address) and not (is_encrypted or allow_unencrypted):
        raise cluster_error(
            f"the Dask cluster does not use TLS at {printable(address, 100)}",
            "This party's rows and secrets would cross its network in the clear. Start the cluster "
            "with TLS. If you trust that whole network, give ⟦allow_unencrypted⟧ here.",
        )


def _remote_host(worker: str) -> str | None:
    host = get_address_host(worker)
    try:
        local = ip_address(host).is_loopback
    except ValueError:
        local = host == "localhost"
    return None if local or worker.startswith("inproc") else host


@dataclass(frozen=True)
class _PinnedTask:
    """Dask would keep such a task until its worker came back, which may be never."""

    pool: DaskPool
    worker: str
    future: Any

    def done(self) -> bool:
        return self.future.done() or self.worker not in self.pool.workers()

    def result(self) -> Any:
        seconds = 2.0
        while self.worker in self.pool.workers():
            try:
                return _fetch(self.future, seconds)
            except TimeoutError:
                self.pool.check()
                seconds *= 2
            except PeerError:
                with self.pool.scheduler():  # if that is what was lost, no worker can take over
                    raise
        raise PeerError(f"the worker {self.worker} is gone")


def _fetch(future: Any, seconds: float) -> Any:
    try:
        result = future.result(seconds)
    except TimeoutError:
        raise
    except (KilledWorker, CancelledError, OSError) as error:
        raise PeerError(f"Dask gave up a task ({type(error).__name__})") from None
    except Exception as error:
        problem = f"the Dask cluster cannot run a task: {printable(error, 300)}"
        hint = "Install the same gcmpc and Dask on the scheduler and on every worker."
        raise cluster_error(problem, hint) from None
    if isinstance(result, GcmpcError):
        raise result
    return result


def _beside_the_queue(*arguments: Any) -> Any:
    secede()  # a task that waits for the peer must not hold a thread that another waits for
    return _guarded(*arguments)


def _guarded(as_flags: bool, function: Callable[..., Any], *arguments: Any) -> Any:
    """Errors come back as results, since Dask would log a failed task's secret arguments."""
    Spelling.as_flags = as_flags
    try:
        with held_notices():
            return function(*arguments)
    except GcmpcError as error:
        return error.with_traceback(None)
    except Exception as error:
        hint = "Check its memory and its disk."
        return cluster_error(f"a worker failed: {printable(repr(error), 300)}", hint)


def dask_setup(_worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C is for the coordinator, which stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@contextmanager
def local_client(workers: int) -> Iterator[Client]:
    """On loopback, and under throw-away TLS keys, since whoever can reach Dask can run code."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="gcmpc-"))
        stack.enter_context(dask.config.set({**_LOCAL_SETTINGS, "temporary-directory": folder}))
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            preload=[__name__],
            memory_limit=0,
            scheduler_sync_interval=3600,
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
        yield stack.enter_context(Client(cluster, set_as_default=False))


class _RemoteClient(Client):
    def start(self, **options: Any) -> None:
        """Dask leaves a client that failed to start open, and it then holds up Python's exit."""
        dask_client: Any = super()
        try:
            dask_client.start(**options)
        except BaseException:
            dask_client.close()
            raise


@contextmanager
def remote_client(
    address: str, tls: Sequence[str | None], timeout: float, allow_unencrypted: bool = False
) -> Iterator[Client]:
    """`tls` is the authority's file, the certificate and the key. Dask's settings fill the gaps."""
    files = zip(("tls_ca_file", "tls_client_cert", "tls_client_key"), tls, strict=True)
    given: dict[str, Any] = {name: path for name, path in files if path}
    for path in given.values():
        with reading(path):
            pass
    for name in ("distributed", "distributed.client"):  # their tracebacks repeat our messages
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        _check_encryption(address, allow_unencrypted or bool(given))  # with files, Dask insists
        client: Any = _RemoteClient(  # type: ignore[no-untyped-call]
            address,
            security=Security(require_encryption=bool(given) or None, **given),
            timeout=min(timeout, _CONNECT_SECONDS),
            set_as_default=False,
        )
    except GcmpcError:
        raise
    except Exception as error:  # Dask raises many kinds for an address that it cannot use
        cause = error.__cause__ or error
        hint = "Check the address, which `dask scheduler` prints when it starts."
        if given or isinstance(cause, ssl.SSLError) or "tls" in f"{address}{error}".lower():
            hint += " With TLS, check ⟦tls_ca_file⟧, ⟦tls_cert⟧ and ⟦tls_key⟧ too."
        problem = f"cannot reach the Dask scheduler at {printable(address, 100)}"
        raise cluster_error(f"{problem}: {printable(error, 200)}", hint) from None
    try:
        yield client
    finally:
        with suppress(TimeoutError):  # the scheduler may be frozen
            client.close()
