"""A failing component fails its own cells only."""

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

    In a worker it is `silent`, and only collects its messages in `logged` for the main process.
    """

    def __init__(self, debug: bool = False, *, silent: bool = False) -> None:
        self._debug, self._silent = debug, silent
        self.logged: dict[str, tuple[int, str]] = {}
        self.crashes = dict(crashes.earlier)

    def running(self, activity: str) -> AbstractContextManager[None]:
        """Name a component's call. If that call has crashed a process, this raises in its place."""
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
        """An error fails only these cells, unless its type is `fatal`, which stops the command."""
        try:
            yield
        except fatal as error:
            raise RobenchError(f"{culprit}: {error}") from None
        except (Exception, SystemExit) as error:
            self.record(error, culprit, cells)

    def record(self, error: BaseException, culprit: str, cells: Sequence[CellRecord]) -> None:
        message = f"{culprit}: {one_line(error)}"
        for cell in cells:
            cell.error = message
        self.log_once(logging.ERROR, message + plugins_traceback(error), message)
        if self._debug and not isinstance(error, crashes.CrashError):
            pdb.post_mortem(error.__traceback__)
            raise RobenchError("stopped after debugging; finished blocks are kept") from None
