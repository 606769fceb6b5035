"""What a worker process is asked to call. A Dask scheduler imports it too, so torch comes late."""

import os
import pickle
import signal
import sys
import threading
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from robench.engine.environment import Environment, differences, environment
from robench.errors import RobenchError

if TYPE_CHECKING:
    from robench.engine.orders import Workshop

# Blocks seed the global generators, so two threads of one process cannot each do one.
_turn = threading.Lock()
_workshops: dict[str, "Workshop"] = {}


@dataclass(frozen=True)
class Brief:
    """What holds for all of one command's orders."""

    command: str
    environment: Environment
    device: str
    batch_size: int | None


def introduce(device: str) -> tuple[Environment, str, str]:
    """Its environment, and the type and name of the device that it would use."""
    from robench.engine.devices import find_device, name_of

    found = find_device(device)
    return environment(), found.type, name_of(found)


def serve(brief: Brief, jobs: bytes, order: bytes, threads: int) -> bytes:
    """Carry out an order. The packed `jobs` are read only with a command's first one."""
    from robench.engine.orders import Workshop

    with _turn:
        if brief.command not in _workshops:
            if different := differences(environment(), brief.environment):
                raise RobenchError(different)
            _workshops.clear()
            _workshops[brief.command] = Workshop(jobs, brief.device, brief.batch_size)
        return pickle.dumps(_workshops[brief.command].do(pickle.loads(order), threads))


def attach(parent: int) -> None:
    """Make this process a helper of a command on the same machine."""
    # Ctrl-C reaches the whole group; the command ends its workers itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a plugin prints is not the result.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()

    from loky import process_executor

    # It takes a second, larger victim for a leak, and would start the process afresh.
    process_executor._USE_PSUTIL = False


def _end_with(parent: int) -> None:
    """A command that is killed cannot end its workers."""
    import psutil

    first = os.getppid()  # On Windows a launcher stands between the two.
    while os.getppid() == first and psutil.pid_exists(parent):
        time.sleep(0.5)
    os._exit(1)
