"""Spreading a job's rows over each party's own Dask cluster.

Only `connection` and `dask_pool` import Dask, and they are imported only for a party that has one.
"""

from gcmpc.cluster.cluster import Cluster

__all__ = ["Cluster"]
