"""What a worker process is asked to call. A Dask scheduler imports it too, so torch comes late."""

import pickle
from dataclasses import dataclass
from typing import TYPE_CHECKING

from robench.base import crashes
from robench.base.errors import RobenchError
from robench.engine.environment import Environment, differences, environment
from robench.workers.team import Work

if TYPE_CHECKING:
    from robench.workers.orders import Workshop

_workshop: "Workshop | None" = None


@dataclass(frozen=True)
class Brief:
    """What holds for all of one command's orders."""

    command: str
    environment: Environment
    libraries: list[str]
    device: str
    batch_size: int | None


def introduce(brief: Brief) -> tuple[Environment, str, str]:
    """Its environment, and the type and name of the device that it would use."""
    from robench.tensors.devices import find_device, name_of

    found = find_device(brief.device)
    return environment(brief.libraries), found.type, name_of(found)


def serve(brief: Brief, jobs: bytes, work: Work, threads: int) -> bytes:
    """Carry out an order. A process serves one command, and reads the packed `jobs` only once."""
    from robench.workers.orders import Workshop

    global _workshop
    if _workshop is None:
        if different := differences(environment(brief.libraries), brief.environment):
            raise RobenchError(different)
        with crashes.running("the code that loads the components in a worker"):
            _workshop = Workshop(jobs, brief.device, brief.batch_size)
    crashes.earlier.update(work.crashes)
    return pickle.dumps(_workshop.do(pickle.loads(work.order), threads))
