"""Where a party's rows are worked on. The cluster's code is loaded only if a party has workers."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from gcmpc.errors import GcmpcError
from gcmpc.session import Session
from gcmpc.session.batches import Batch, Loader, Runner, Spread, Workforce
from gcmpc.stored import FilePath
from gcmpc.table import ParquetFolder, Table, TableOptions, read_table
from gcmpc.table.formats.parquet import is_parquet
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.on_workers import ParquetTable, WorkerRows
from gcmpc.vertical.settings import LearnerSettings, OwnColumns

if TYPE_CHECKING:
    from gcmpc.cluster.dask_pool import DaskPool
    from gcmpc.cluster.dispatcher import Dispatcher
    from gcmpc.cluster.hosts import Hosts


class Site:
    """This process, whether or not the peer has workers, unless `with_workers` follows.

    `address` is HOST:FIRST-LAST, where the peer's workers are to call this party's, and `listen`
    is the host to bind in its place. Without them, workers call in the direction that the
    coordinators did, on any free port. They call only the peer's own host, or else only the hosts
    and networks in `allow`.
    """

    def __init__(
        self, address: str | None = None, listen: str | None = None, allow: "Hosts" = None
    ) -> None:
        self.spread: Spread = map
        #: That of the last job, if a party had workers.
        self.dispatcher: Dispatcher | None = None
        self._pool: DaskPool | None = None
        self._hosts = None
        if (address, listen, allow) != (None, None, None):
            from gcmpc.cluster.hosts import WorkerHosts

            self._hosts = WorkerHosts.parse(address, listen, allow)

    def with_workers(self, client: Any, timeout: float, allow_unencrypted: bool = False) -> "Site":
        """Work on the cluster of a Dask `client` of this party's own, unless that is None."""
        if client is not None:
            from gcmpc.cluster import dask_pool

            self._pool = dask_pool.DaskPool(client, timeout, allow_unencrypted)
            self.spread = self._pool.map
        return self

    def open_table(self, path: FilePath, options: TableOptions | None = None) -> Table:
        """`read_table`, except that the rows of Parquet files are left to the workers."""
        if not (self._pool and is_parquet(path)):
            return read_table(path, options)
        return ParquetTable.of(ParquetFolder(path, options), self.spread)

    def rows(
        self, table: Table, columns: OwnColumns, settings: LearnerSettings, cutting: Cutting
    ) -> Rows:
        kind = Rows if table.in_memory else WorkerRows
        return kind(table, columns, settings, cutting, self.spread)

    @contextmanager
    def working(self, session: Session) -> Iterator[None]:
        """Around one job. However it ends, the workers stop and forget it."""
        self.dispatcher = None
        if self._pool or self._hosts:
            session.require_two("work on ⟦workers⟧")
        if self._pool:
            self._pool.check = session.check
        try:
            yield
        finally:
            if self._pool:
                self._pool.check = lambda: None
            if self.dispatcher:
                with suppress(GcmpcError):  # a scheduler that is gone has ended the job itself
                    self.dispatcher.close()

    def runner(self, session: Session, rows: int, load: Loader) -> Runner:
        own = Workforce(self._pool is not None, bool(self._hosts and self._hosts.ports))
        # Among more than two, a party with workers has refused the job.
        theirs = session.channel.exchange(own) if len(session.peers) == 1 else own
        if not (own.has_workers or theirs.has_workers):
            return Batch(session.runtime, load(range(rows))())
        from gcmpc.cluster.dispatcher import Dispatcher
        from gcmpc.cluster.hosts import WorkerHosts
        from gcmpc.cluster.pool import Pool

        hosts = (self._hosts or WorkerHosts()).toward(session, theirs.has_address)
        self.dispatcher = Dispatcher(session, self._pool or Pool(), hosts, rows, load)
        return self.dispatcher


def site_for(
    session: Session,
    client: Any = None,
    address: str | None = None,
    listen: str | None = None,
    allow: "Hosts" = None,
    allow_unencrypted: bool = False,
) -> Site:
    """From the parameters that Python's callers give."""
    site = Site(address, listen, allow)
    if client is None:
        return site
    timeout = min(channel.timeout for channel in session.peers.values())
    return site.with_workers(client, timeout, allow_unencrypted)
