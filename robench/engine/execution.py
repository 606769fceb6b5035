"""One command's work in a run folder."""

import logging
import platform
import sys
from collections import defaultdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from robench.engine.plan import Plan
from robench.engine.runner import Runner
from robench.errors import RobenchError
from robench.reports.progress import Progress
from robench.store.blocks import Blocks
from robench.store.manifest import FILE_NAME, Invocation, Manifest

logger = logging.getLogger("robench")

_RECORDED_PACKAGES = ("robench", "torch", "numpy", "numba", "h5py")


def execute(plan: Plan, folder: Path, batch_size: int, progress: Progress) -> None:
    """Fill the plan's cells, and add them to the folder's manifest."""
    plan.manifest.invocations.append(_invocation(plan.device))
    _announce_inapplicable(plan)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise RobenchError(f"another run is working in {folder}; choose another --out") from None
    except OSError as error:
        raise RobenchError(f"cannot keep a run in {folder}: {error.strerror}") from None
    with lock:
        earlier = Manifest.read(folder) if (folder / FILE_NAME).exists() else Manifest()
        earlier.updated(plan.manifest, finished=False).write(folder)
        runner = Runner(Blocks(folder), plan.failures)
        tasks = runner.tasks(plan.jobs, batch_size)
        blocks = sum(-(-len(job.ids) // batch_size) for job in plan.jobs)
        progress.say(f"{len(plan.manifest.cells)} cells: {len(tasks)} of {blocks} blocks to do")
        for position in progress.track(
            [(task.job, task.job.name, len(task.ids)) for task in tasks]
        ):
            runner.do(tasks[position])
        earlier.updated(plan.manifest, finished=True).write(folder)


def _announce_inapplicable(plan: Plan) -> None:
    attacks: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for cell in plan.manifest.cells:
        if cell.not_applicable:
            attacks[cell.threat, cell.not_applicable][cell.attack] = None
    for (threat, reason), names in attacks.items():
        verb = "is" if len(names) == 1 else "are"
        logger.warning("%s %s not applicable under %s: %s", ", ".join(names), verb, threat, reason)


def _invocation(device: torch.device) -> Invocation:
    versions = {name: version(name) for name in _RECORDED_PACKAGES}
    return Invocation(
        command=[Path(sys.argv[0]).name, *sys.argv[1:]],
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        device=torch.cuda.get_device_name(device) if device.type == "cuda" else str(device),
        versions=versions | {"python": platform.python_version()},
    )
