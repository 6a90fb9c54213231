"""The same rows and splits as in one process, from a party's Dask workers."""
