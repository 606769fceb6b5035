"""Running a plan's tasks: in this process, in local worker processes, on Dask, or in shards.

`execution` chooses where the tasks run, and `dispatch` hands them to a `pool`: the `local_pool` or
the `dask_pool`. In both, each task is done by a `worker` in a `worker_process` of its own.
"""
