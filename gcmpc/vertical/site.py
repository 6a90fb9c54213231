"""Where a party's rows are worked on. This is the plain way, which `on_workers.site` wraps."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from gcmpc.session import Session
from gcmpc.session.batches import InProcess, Load, Runner, Spread, Workforce
from gcmpc.stored import FilePath
from gcmpc.table import Table, TableOptions, read_table
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.rows import Rows, TableRows
from gcmpc.vertical.settings import LearnerSettings, OwnColumns


class Site:
    """This process. Only a peer that has workers brings the cluster's code into play."""

    def __init__(self) -> None:
        self.spread: Spread = map
        self._job = ExitStack()

    def open_table(self, path: FilePath, options: TableOptions | None = None) -> Table:
        return read_table(path, options)

    def rows(
        self,
        table: Table,
        columns: OwnColumns,
        settings: LearnerSettings,
        cutting: Cutting | None = None,
    ) -> Rows:
        return TableRows(table, columns, settings, cutting)

    @contextmanager
    def working(self, session: Session) -> Iterator[None]:
        """Around one job."""
        with self._job:
            yield

    def dispatcher(
        self, session: Session, rows: int, load: Callable[[range], Load]
    ) -> Runner | None:
        """None if neither party has workers."""
        if len(session.peers) > 1:  # a peer with workers has refused the job
            return None
        theirs = session.channel.exchange(Workforce(has_workers=False, has_address=False))
        if not theirs.has_workers:
            return None
        from gcmpc.cluster import Cluster

        threads = Cluster()
        self._job.enter_context(threads.working(session))
        return threads.dispatcher(session, theirs, rows, load)

    def runner(self, session: Session, rows: int, load: Callable[[range], Load]) -> Runner:
        return self.dispatcher(session, rows, load) or InProcess(
            session.runtime, load(range(rows))()
        )


def site_for(
    session: Session,
    client: Any = None,
    address: str | None = None,
    listen: str | None = None,
    allow: str | Iterable[str] | None = None,
    allow_unencrypted: bool = False,
) -> Site:
    """This process, or the workers of a Dask `client`. The rest is as for `Cluster`."""
    if client is None and address is None and listen is None and allow is None:
        return Site()
    from gcmpc.cluster import Cluster
    from gcmpc.vertical.on_workers.site import ClusterSite

    session.require_two("work on ⟦workers⟧")
    cluster = Cluster(
        client,
        address=address,
        listen=listen,
        allow=allow,
        allow_unencrypted=allow_unencrypted,
        timeout=session.channel.timeout,
    )
    return ClusterSite(cluster)
