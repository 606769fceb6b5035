"""Finding out which component crashed a process, and continuing the run without it.

Nothing in a process can catch a segmentation fault or `os._exit`. So a watched process keeps the
name of its current activity in a file, which its parent reads if it dies. The parent then starts
another process, in which that activity raises `CrashError` and is handled like any other failure.
"""

import faulthandler
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from robench.base.errors import RobenchError

_SECONDS_BETWEEN_CHECKS = 0.1
_RUNNING, _SKIPPABLE, _FINISHED = "running", "skippable", "finished"

# Maps each activity that crashed an earlier process of this command to how that process ended.
earlier: dict[str, str] = {}

_descriptor: int | None = None
_states = [""]


class CrashError(RobenchError):
    """This activity crashed another process, so it is not tried again."""


class Exit(NamedTuple):
    """How a watched process ended. A negative `status` is the number of the fatal signal."""

    status: int
    activity: str = ""
    skippable: bool = False
    finished: bool = False

    @property
    def signal_name(self) -> str:
        names = {each.value: each.name for each in signal.Signals}
        return names.get(-self.status, f"signal {-self.status}") if self.status < 0 else ""

    @property
    def was_stopped(self) -> bool:
        """Whether a person or a job scheduler asked it to end."""
        return self.signal_name in ("SIGINT", "SIGTERM", "SIGHUP")

    @property
    def was_killed(self) -> bool:
        return self.signal_name == "SIGKILL"

    @property
    def cause(self) -> str:
        if self.was_killed:
            return "was killed by SIGKILL, probably for lack of memory (try a smaller --batch-size)"
        if self.signal_name:
            return f"ended with {self.signal_name}"
        return f"ended early with exit code {self.status}"


class Watch:
    """Used by the parent process: a temporary file to which one child writes its activity."""

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="robench-activity-")
        os.close(descriptor)

    def exit_of(self, status: int) -> Exit:
        """Read what the child was doing when it ended with this status, and remove the file."""
        file, state, text = Path(self.path), "", ""
        with suppress(OSError):
            state, _, text = file.read_bytes().decode(errors="replace").partition(" ")
            file.unlink()
        if state == _FINISHED:
            return Exit(status or int(text), finished=True)
        return Exit(status, text, skippable=state == _SKIPPABLE)


def be_watched(path: str, parent: int) -> None:
    """Used by the child process: write activities to `path`, and exit if the parent dies."""
    global _descriptor
    _descriptor = os.open(path, os.O_WRONLY)
    with suppress(OSError, ValueError):  # Standard error may be closed.
        faulthandler.enable(2, all_threads=False)
    threading.Thread(target=_exit_when_parent_dies, args=(parent, path), daemon=True).start()


def finish(status: int) -> None:
    """Tell the parent that the work came to its proper end, with this exit status."""
    _write(f"{_FINISHED} {status}")


@contextmanager
def running(activity: str) -> Iterator[None]:
    """Mark plugin code whose crash ends the whole command, such as the loading of a dataset."""
    try:
        with _in_state(f"{_RUNNING} {activity}"):
            yield
    except SystemExit as error:
        raise RobenchError(f"{activity} called sys.exit({error.code!r})") from None


@contextmanager
def skippable(activity: str, crashes: Mapping[str, str] = earlier) -> Iterator[None]:
    """Mark plugin code that is skipped, with a `CrashError`, if it crashed an earlier process.

    The caller must handle that error, and must name the activity alike in every process.
    """
    # A file name may hold bytes that are not text. Replace them, as the activity file does.
    activity = activity.encode(errors="replace").decode()
    if activity in crashes:
        raise CrashError(f"its process {crashes[activity]}")
    with _in_state(f"{_SKIPPABLE} {activity}"):
        yield


@contextmanager
def _in_state(state: str) -> Iterator[None]:
    _states.append(state)
    _write(state)
    try:
        yield
    finally:
        _states.pop()
        _write(_states[-1])


def _write(state: str) -> None:
    if _descriptor is not None:
        # A full temporary folder must not look like the component's failure.
        with suppress(OSError):
            os.lseek(_descriptor, 0, os.SEEK_SET)
            os.ftruncate(_descriptor, os.write(_descriptor, state.encode(errors="replace")))


def _exit_when_parent_dies(parent: int, path: str) -> None:
    if os.name == "nt":
        import psutil

        # On Windows a process keeps its parent's id, and a launcher stands between the two.
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
    while os.name != "nt" and os.getppid() == parent:
        time.sleep(_SECONDS_BETWEEN_CHECKS)
    with suppress(OSError):
        Path(path).unlink()
    os._exit(1)
