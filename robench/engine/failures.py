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
    """Reports each failure once, and marks the cells that it spoils.

    A worker's is `silent`: the command reports what it has been `told`.
    """

    def __init__(self, debug: bool = False, *, silent: bool = False) -> None:
        self._debug, self._silent = debug, silent
        self.told: dict[str, tuple[int, str]] = {}
        self.crashes = dict(crashes.earlier)

    def running(self, activity: str) -> AbstractContextManager[None]:
        """Name a component's call. If that call has crashed a process, this raises in its place."""
        return crashes.skippable(activity, self.crashes)

    def tell(self, level: int, text: str, topic: str = "") -> None:
        """Log the first text on each topic. By default a text is its own topic."""
        if (topic := topic or text) not in self.told:
            self.told[topic] = level, text
            if not self._silent:
                logger.log(level, "%s", text)

    @contextmanager
    def contained(
        self, culprit: str, cells: Sequence[CellRecord], fatal: tuple[type[Exception], ...] = ()
    ) -> Iterator[None]:
        """Only an error of a `fatal` kind stops the command, as bad input."""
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
        self.tell(logging.ERROR, message + plugins_traceback(error), message)
        if self._debug and not isinstance(error, crashes.CrashError):
            pdb.post_mortem(error.__traceback__)
            raise RobenchError("stopped after debugging; finished blocks are kept") from None
