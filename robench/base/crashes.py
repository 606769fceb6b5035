"""Finding out which component ended a process, and getting past it.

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

# The activities that ended this command's earlier processes, and how each of those ended.
earlier: dict[str, str] = {}

_descriptor: int | None = None
_states = [""]


class CrashError(RobenchError):
    """This activity crashed another process, so it is not tried again."""


class Exit(NamedTuple):
    """How a watched process ended. A negative `status` is a signal's number."""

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
    """The parent's side: the file that one child process writes its activity to."""

    def __init__(self) -> None:
        descriptor, self.path = tempfile.mkstemp(prefix="robench-activity-")
        os.close(descriptor)

    def exit_of(self, status: int) -> Exit:
        """Call it once the child has ended. It removes the file."""
        file, state, text = Path(self.path), "", ""
        with suppress(OSError):
            state, _, text = file.read_bytes().decode(errors="replace").partition(" ")
            file.unlink()
        if state == _FINISHED:
            return Exit(status or int(text), finished=True)
        return Exit(status, text, skippable=state == _SKIPPABLE)


def be_watched(path: str, parent: int) -> None:
    """The child's side. The process also ends if its parent is killed."""
    global _descriptor
    _descriptor = os.open(path, os.O_WRONLY)
    with suppress(OSError, ValueError):  # Standard error may be closed.
        faulthandler.enable(2, all_threads=False)
    threading.Thread(target=_end_with, args=(parent, path), daemon=True).start()


def finish(status: int) -> None:
    """Tell the parent that the work came to its proper end, with this exit status."""
    _write(f"{_FINISHED} {status}")


@contextmanager
def running(activity: str) -> Iterator[None]:
    """A plugin's code that the command cannot do without, such as `dataset scans`."""
    try:
        with _in_state(f"{_RUNNING} {activity}"):
            yield
    except SystemExit as error:
        raise RobenchError(f"{activity} called sys.exit({error.code!r})") from None


@contextmanager
def skippable(activity: str, crashes: Mapping[str, str] = earlier) -> Iterator[None]:
    """A plugin's code whose errors the caller handles. Its name is the same in every process."""
    # As the parent reads it back: a file's name may hold bytes that are not text.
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


def _end_with(parent: int, path: str) -> None:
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
