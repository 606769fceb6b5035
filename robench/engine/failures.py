"""A failing component fails its own cells only."""

import logging
import pdb
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from robench.errors import RobenchError
from robench.store.manifest import CellRecord

logger = logging.getLogger("robench")

_CORE = str(Path(__file__).parents[1] / "_")[:-1]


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
        kind = "" if isinstance(error, RobenchError) else f"{type(error).__name__}: "
        message = " ".join(f"{culprit}: {kind}{error}".split())
        for cell in cells:
            cell.error = message
        if message not in self._reported:
            self._reported.add(message)
            logger.error("%s%s", message, _plugins_traceback(error))
        if self._debug:
            pdb.post_mortem(error.__traceback__)
            raise RobenchError("stopped after debugging; finished blocks are kept") from None


def _plugins_traceback(error: BaseException) -> str:
    """The frames from the plugin's first one on."""
    frames = traceback.extract_tb(error.__traceback__)
    outside = [
        position
        for position, frame in enumerate(frames)
        if not frame.filename.startswith(_CORE) and Path(frame.filename).name != "contextlib.py"
    ]
    # A plugin's own message, or the referee's about its result, needs no trace.
    if isinstance(error, RobenchError) and (not outside or outside[-1] == len(frames) - 1):
        return ""
    return "\n" + "".join(traceback.format_list(frames[outside[0] if outside else -1 :])).rstrip()
