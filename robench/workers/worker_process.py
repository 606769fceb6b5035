"""A process that does blocks, so that a plugin's crash ends nothing else. It imports no torch."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
from loky.backend import get_context
from loky.backend.utils import kill_process_tree

from robench.base import crashes
from robench.base.errors import RobenchError
from robench.base.tracebacks import one_line
from robench.workers import worker
from robench.workers.team import Death, Work

_SECONDS_BETWEEN_CHECKS = 0.1


class WorkerProcess:
    """A fresh interpreter, which is started when it is needed, and again after it has ended.

    Unlike those of `multiprocessing`, it does not run the main script.

    Args:
        variables: Added to its environment.
        memory_limit: It is killed if it takes more bytes than this during a block.
        idle_seconds: It ends if it gets no work for this long.
    """

    def __init__(
        self,
        variables: Mapping[str, str] | None = None,
        memory_limit: int | None = None,
        idle_seconds: float | None = None,
    ) -> None:
        self._variables, self._memory_limit = dict(variables or {}), memory_limit
        self._idle_seconds = idle_seconds
        self._process: Any = None
        self._lock = threading.Lock()
        self._closed = self._has_jobs = False

    def introduce(self, brief: worker.Brief) -> Any:
        """The result of `worker.introduce`, or a `Death`."""
        self._start()
        return self._call(worker.introduce, (brief,), None)

    def serve(self, brief: worker.Brief, jobs: bytes, work: Work, threads: int) -> bytes | Death:
        """The result of `worker.serve`, unless the process dies."""
        self._start()
        arguments = brief, b"" if self._has_jobs else jobs, work, threads
        self._has_jobs = True
        return self._call(worker.serve, arguments, self._memory_limit)

    def close(self) -> None:
        """End it for good. Another thread may be waiting for its result."""
        with self._lock:
            self._closed = True
        self._end()

    def _start(self) -> None:
        if self._process and self._process.is_alive():
            return
        self._end()
        with self._lock:
            if self._closed:
                raise RobenchError("the command has ended")
            _allow_children()
            context, self._watch, self._has_jobs = get_context("loky"), crashes.Watch(), False
            self._connection, theirs = context.Pipe()
            with theirs:
                arguments = theirs, self._watch.path, os.getpid(), self._idle_seconds
                # A daemon, or this process would wait for it at exit.
                process = context.Process(
                    target=_answer_calls, args=arguments, env=self._variables, daemon=True
                )
                process.start()
            self._process = process

    def _call(self, function: Callable[..., Any], arguments: Any, memory_limit: int | None) -> Any:
        process = self._process
        with suppress(EOFError, OSError, psutil.Error):
            self._connection.send((function, arguments))
            while not self._connection.poll(_SECONDS_BETWEEN_CHECKS):
                if not process.is_alive():
                    return Death(self._end())
                if memory_limit and psutil.Process(process.pid).memory_info().rss > memory_limit:
                    return Death(self._end(), exceeded=memory_limit)
            result, error = self._connection.recv()
            if error:
                raise RobenchError(error)
            return result
        # Its end of the pipe closes a moment before it has an exit status.
        process.join(5)
        return Death(self._end())

    def _end(self) -> crashes.Exit:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return crashes.Exit(1)
            if process.is_alive():
                kill_process_tree(process)
            return self._watch.exit_of(process.exitcode or 0)


def _allow_children() -> None:
    """`multiprocessing` forbids them to a daemon, lest they outlive it. Ours end with it."""
    multiprocessing.current_process().daemon = False


def _answer_calls(connection: Connection, path: str, parent: int, idle: float | None) -> None:
    # Ctrl-C reaches the whole group; the command ends its workers itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a plugin prints is not the result.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    crashes.be_watched(path, parent)
    _allow_children()
    with suppress(EOFError, ConnectionError):
        while connection.poll(idle):
            function, arguments = connection.recv()
            try:
                answer = function(*arguments), ""
            except Exception as error:
                answer = None, one_line(error) or type(error).__name__
            connection.send(answer)
    with suppress(OSError):
        Path(path).unlink()
