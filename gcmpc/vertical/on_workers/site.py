"""A `Site` on a party's own cluster."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gcmpc.cluster import Cluster
from gcmpc.cluster.parquet import ParquetTable
from gcmpc.session import Session
from gcmpc.session.batches import Load, Runner
from gcmpc.stored import FilePath
from gcmpc.table import Table, TableOptions
from gcmpc.vertical.inputs.features import Cutting
from gcmpc.vertical.inputs.rows import Rows
from gcmpc.vertical.on_workers.rows import WorkerRows
from gcmpc.vertical.settings import LearnerSettings, OwnColumns
from gcmpc.vertical.site import Site


class ClusterSite(Site):
    def __init__(self, cluster: Cluster) -> None:
        self.cluster, self.spread = cluster, cluster.spread

    def open_table(self, path: FilePath, options: TableOptions | None = None) -> Table:
        return self.cluster.open_table(path, options)

    def rows(
        self,
        table: Table,
        columns: OwnColumns,
        settings: LearnerSettings,
        cutting: Cutting | None = None,
    ) -> Rows:
        if isinstance(table, ParquetTable):
            return WorkerRows(
                table, columns, settings, cutting or Cutting(settings.bins), self.spread
            )
        return super().rows(table, columns, settings, cutting)

    @contextmanager
    def working(self, session: Session) -> Iterator[None]:
        session.require_two("work on ⟦workers⟧")
        with self.cluster.working(session):
            yield

    def dispatcher(
        self, session: Session, rows: int, load: Callable[[range], Load]
    ) -> Runner | None:
        own = self.cluster.workforce
        theirs = session.channel.exchange(own)
        if own.has_workers or theirs.has_workers:
            return self.cluster.dispatcher(session, theirs, rows, load)
        return None
