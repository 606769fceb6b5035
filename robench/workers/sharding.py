"""One part of a plan, for one job of an array."""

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


def narrow(plan: Plan, index: int, count: int, batch_size: int | None) -> None:
    """Leave the plan only this shard's samples. Neither the device nor the store has a say."""
    block = batch_size or DEFAULT_BLOCK_SIZE
    # Jobs with the same clouds start at the same turn, so that one shard makes those clouds.
    turns: dict[str, int] = {}
    dealt = 0
    for job in plan.jobs:
        if job.key not in turns:
            turns[job.key] = dealt
            dealt += -(-len(job.ids) // block)
    starts = {Shard.place_of(c.record): turns[job.key] for job in plan.jobs for c in job.cells}
    shard = plan.shard = Shard(index=index, count=count, block=block, starts=starts)
    plan.jobs = [replace(job, ids=shard.share(job.cells[0].record, job.ids)) for job in plan.jobs]
