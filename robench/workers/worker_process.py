"""A `Worker` in a child process, which a crash can end. The parent needs no torch."""

import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Mapping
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
from robench.workers.pool import WorkerConfig, WorkerDied

_POLL_SECONDS = 0.1


class WorkerProcess:
    """A fresh interpreter, which is started when it is needed, and again after it has ended.

    Unlike those of `multiprocessing`, it does not run the main script.

    Args:
        config: The command's settings.
        variables: Environment variables to add.
        memory_limit: It is killed if it takes more bytes than this during a task.
        idle_seconds: It ends if it gets no work for this long.
    """

    def __init__(
        self,
        config: WorkerConfig,
        variables: Mapping[str, str] | None = None,
        memory_limit: int | None = None,
        idle_seconds: float | None = None,
    ) -> None:
        self._config, self._variables = config, dict(variables or {})
        self.memory_limit, self._idle_seconds = memory_limit, idle_seconds
        self._process: Any = None
        self._lock = threading.Lock()
        self._closed = self._has_jobs = False

    def describe(self) -> Any:
        """The result of `Worker.describe`, or `WorkerDied`."""
        self._start()
        return self._call("describe", (), None)

    def run(self, jobs: bytes, request: bytes, threads: int) -> bytes | WorkerDied:
        """The result of `Worker.run`, unless the process dies."""
        self._start()
        arguments = b"" if self._has_jobs else jobs, request, threads
        self._has_jobs = True
        return self._call("run", arguments, self.memory_limit)

    def close(self) -> None:
        """End it, and do not start it again. Another thread may be waiting for its result."""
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
                arguments = theirs, self._config, self._watch.path, os.getpid(), self._idle_seconds
                # A daemon, or this process would wait for it at exit.
                process = context.Process(
                    target=_answer_calls, args=arguments, env=self._variables, daemon=True
                )
                process.start()
            self._process = process

    def _call(self, method: str, arguments: Any, memory_limit: int | None) -> Any:
        process = self._process
        with suppress(EOFError, OSError, psutil.Error):
            self._connection.send((method, arguments))
            while not self._connection.poll(_POLL_SECONDS):
                if not process.is_alive():
                    return WorkerDied(self._end())
                if memory_limit and psutil.Process(process.pid).memory_info().rss > memory_limit:
                    return WorkerDied(self._end(), exceeded_limit=memory_limit)
            result, error = self._connection.recv()
            if error:
                raise RobenchError(error)
            return result
        # Its end of the pipe closes a moment before it has an exit status.
        process.join(5)
        return WorkerDied(self._end())

    def _end(self) -> crashes.Exit:
        with self._lock:
            process, self._process = self._process, None
            if process is None:
                return crashes.Exit(1)
            if process.is_alive():
                kill_process_tree(process)
            return self._watch.exit_of(process.exitcode or 0)


def _allow_children() -> None:
    """A daemon process, such as Dask's worker, may not start processes. Ours end with it anyway."""
    multiprocessing.current_process().daemon = False


def _answer_calls(
    connection: Connection, config: WorkerConfig, path: str, parent: int, idle: float | None
) -> None:
    """The child's main loop. Each answer is a result, and the text of an error if there was one."""
    # Ctrl-C reaches the whole group; the command ends its workers itself.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    # Whatever a plugin prints is not the result.
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    crashes.be_watched(path, parent)
    _allow_children()

    from robench.workers.worker import Worker  # It imports torch.

    worker = Worker(config)
    with suppress(EOFError, ConnectionError):
        while connection.poll(idle):
            method, arguments = connection.recv()
            try:
                answer = getattr(worker, method)(*arguments), ""
            except Exception as error:
                answer = None, one_line(error) or type(error).__name__
            connection.send(answer)
    with suppress(OSError):
        Path(path).unlink()
