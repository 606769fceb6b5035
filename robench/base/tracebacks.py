"""Formatting an error for a plugin's author, without robench's own stack frames."""

import importlib
import traceback
from itertools import dropwhile
from pathlib import Path

from robench.base.errors import CheckpointError, RobenchError

_FRAMEWORK_FOLDERS = (Path(__file__).parents[1], Path(importlib.__file__).parent)


def one_line(error: BaseException) -> str:
    kind = "" if isinstance(error, RobenchError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())


def plugins_frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The stack frames that belong neither to robench nor to Python's import system."""
    return [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not _is_framework_frame(frame)
    ]


def plugins_traceback(error: BaseException) -> str:
    """The traceback from the plugin's first frame on, to append to the error's message."""
    if isinstance(error, CheckpointError):
        return ""
    frames = traceback.extract_tb(error.__traceback__)
    own = list(dropwhile(_is_framework_frame, frames))
    # A RobenchError needs no traceback, unless the plugin caused it by calling into robench.
    if isinstance(error, RobenchError) and not (own and _is_framework_frame(own[-1])):
        return ""
    lines = (
        []
        if isinstance(error, SyntaxError) and not own
        else traceback.format_list(own or frames[-1:])
    )
    if error.__cause__:
        lines += ["caused by\n", *traceback.format_exception(error.__cause__)]
    return f"\n{''.join(lines)}".rstrip()


def _is_framework_frame(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    return (
        any(map(path.is_relative_to, _FRAMEWORK_FOLDERS))
        or path.name == "contextlib.py"
        # Once any package imports this backport, it is what loads entry points.
        or path.parent.name == "importlib_metadata"
        or frame.filename.startswith("<frozen ")
    )
