"""Getting a plan's tasks done: in this process, by local workers, on Dask, or in shards."""
