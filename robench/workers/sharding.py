"""Shards: the parts of a plan that the jobs of a job array do."""

import re
from collections.abc import Sequence
from dataclasses import replace

from robench.base.errors import RobenchError
from robench.engine.batching import DEFAULT_BLOCK_SIZE
from robench.engine.plan import Plan
from robench.store.manifest import Shard


def parse_shard(given: str | Sequence[int]) -> tuple[int, int]:
    """The index and the count in `2/8` or `(2, 8)`."""
    text = "/".join(map(str, given)) if isinstance(given, tuple | list) else str(given)
    if not (found := re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", text)):
        raise RobenchError(f"shard '{text}': write it as I/N, such as 2/8")
    index, count = map(int, found.groups())
    if not 1 <= index <= count:
        raise RobenchError(f"shard {text}: shards count from 1 to N")
    return index, count


def keep_shard(plan: Plan, index: int, count: int, batch_size: int | None) -> None:
    """Remove other shards' samples from the plan. This depends on neither device nor store."""
    block = batch_size or DEFAULT_BLOCK_SIZE
    # All jobs' blocks are numbered, and go to the shards in turn. Jobs that share their attacked
    # clouds get the same numbers, so that only one shard computes those clouds.
    first_block: dict[str, int] = {}
    blocks = 0
    for job in plan.jobs:
        if job.key not in first_block:
            first_block[job.key] = blocks
            blocks += -(-len(job.ids) // block)
    starts = {
        Shard.place_of(c.record): first_block[job.key] for job in plan.jobs for c in job.cells
    }
    shard = plan.shard = Shard(index=index, count=count, block=block, starts=starts)
    plan.jobs = [replace(job, ids=shard.share(job.cells[0].record, job.ids)) for job in plan.jobs]
