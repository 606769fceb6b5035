"""A failing component fails its own cells only."""

import logging
import pdb
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from robench.components.tracebacks import one_line, plugins_traceback
from robench.errors import RobenchError
from robench.store.manifest import CellRecord

logger = logging.getLogger("robench")


class Failures:
    """Reports each failure once, and marks the cells that it spoils."""

    def __init__(self, debug: bool = False) -> None:
        self._debug = debug
        self._reported: set[str] = set()

    @contextmanager
    def contained(self, culprit: str, cells: Sequence[CellRecord]) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.record(error, culprit, cells)

    def record(self, error: BaseException, culprit: str, cells: Sequence[CellRecord]) -> None:
        message = f"{culprit}: {one_line(error)}"
        for cell in cells:
            cell.error = message
        if message not in self._reported:
            self._reported.add(message)
            logger.error("%s%s", message, plugins_traceback(error))
        if self._debug:
            pdb.post_mortem(error.__traceback__)
            raise RobenchError("stopped after debugging; finished blocks are kept") from None
