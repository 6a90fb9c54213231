"""Spreading a job's rows over each party's own Dask cluster. `vertical.site` is the way in.

Only `connection` and `dask_pool` import Dask, and they are imported only for a party that has one.
"""
