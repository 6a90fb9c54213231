"""Spreading a job's rows over each party's own Dask cluster. `vertical.site` is the way in.

Only `dask_pool` imports Dask, and it is imported only for a party that has a cluster.
"""
