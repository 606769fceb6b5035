"""Handling an error in an attack, defense or victim, so that only the cells that use it fail."""

import logging
import pdb
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from robench.base import crashes
from robench.base.errors import RobenchError
from robench.base.tracebacks import one_line, plugins_traceback
from robench.store.manifest import CellRecord

logger = logging.getLogger("robench")


class Failures:
    """Reports each failure once, and marks the cells that it affects.

    Args:
        debug: Open the debugger at the first error, and then stop the run (`--pdb`).
        silent: Only collect the messages. A worker does so, and the main process logs them.

    Attributes:
        logged: The log level and text of the first message on each topic.
        crashes: For each call that has crashed a process, how that process ended.
    """

    def __init__(self, debug: bool = False, *, silent: bool = False) -> None:
        self._debug, self._silent = debug, silent
        self.logged: dict[str, tuple[int, str]] = {}
        self.crashes = dict(crashes.earlier)

    def running(self, activity: str) -> AbstractContextManager[None]:
        """A context for one call of a component. `activity` names the call if the process crashes.

        If that call has crashed an earlier process, entering the context raises `CrashError`.
        """
        return crashes.skippable(activity, self.crashes)

    def log_once(self, level: int, text: str, topic: str = "") -> None:
        """Log only the first text on each topic. By default a text is its own topic."""
        if (topic := topic or text) not in self.logged:
            self.logged[topic] = level, text
            if not self._silent:
                logger.log(level, "%s", text)

    @contextmanager
    def contained(
        self, culprit: str, cells: Sequence[CellRecord], fatal: tuple[type[Exception], ...] = ()
    ) -> Iterator[None]:
        """A context that catches an error, and marks `cells` as failed.

        `culprit` starts the message, as in "defense sor". An error of one of the `fatal` types
        stops the command instead.
        """
        try:
            yield
        except fatal as error:
            raise RobenchError(f"{culprit}: {error}") from None
        except (Exception, SystemExit) as error:
            self.record(error, culprit, cells)

    def record(self, error: BaseException, culprit: str, cells: Sequence[CellRecord]) -> None:
        """Mark `cells` as failed, and log the error with the plugin's part of the traceback."""
        message = f"{culprit}: {one_line(error)}"
        for cell in cells:
            cell.error = message
        self.log_once(logging.ERROR, message + plugins_traceback(error), message)
        if self._debug and not isinstance(error, crashes.CrashError):
            pdb.post_mortem(error.__traceback__)
            raise RobenchError("stopped after debugging; finished blocks are kept") from None
