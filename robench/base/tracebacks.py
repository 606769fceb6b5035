"""An error as a plugin's author needs it: without the frames of the code that called the plugin."""

import importlib
import traceback
from itertools import dropwhile
from pathlib import Path

from robench.base.errors import CheckpointError, RobenchError

_CALLERS = (Path(__file__).parents[1], Path(importlib.__file__).parent)


def one_line(error: BaseException) -> str:
    kind = "" if isinstance(error, RobenchError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())


def plugins_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The frames that are neither robench's nor the import system's."""
    return [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_caller(frame)]


def plugins_traceback(error: BaseException) -> str:
    """The frames from the plugin's first one on, and its cause, to follow the error's own line."""
    if isinstance(error, CheckpointError):
        return ""
    frames = traceback.extract_tb(error.__traceback__)
    own = list(dropwhile(_is_caller, frames))
    # A plugin's own message, or the referee's about its result, needs no trace.
    if isinstance(error, RobenchError) and not (own and _is_caller(own[-1])):
        return ""
    lines = (
        []
        if isinstance(error, SyntaxError) and not own
        else traceback.format_list(own or frames[-1:])
    )
    if error.__cause__:
        lines += ["caused by\n", *traceback.format_exception(error.__cause__)]
    return f"\n{''.join(lines)}".rstrip()


def _is_caller(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    return (
        any(map(path.is_relative_to, _CALLERS))
        or path.name == "contextlib.py"
        # Once any package imports this backport, it is what loads entry points.
        or path.parent.name == "importlib_metadata"
        or frame.filename.startswith("<frozen ")
    )
