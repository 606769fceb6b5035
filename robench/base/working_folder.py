"""Undoing an `os.chdir` in imported code, so that the user's relative paths keep their meaning."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

# For each model file or plugin, the folder that it last changed to as it was imported.
_chosen: dict[str, Path] = {}


@contextmanager
def importing(origin: str) -> Iterator[None]:
    """Restore the working folder after an import, and remember any that the import changed to."""
    with chdir(before := Path.cwd()):
        yield
        if Path.cwd() != before:
            _chosen[origin] = Path.cwd()


def chosen_by(origin: str) -> Path | None:
    """The folder that this model file or plugin changed to when it was imported, if any."""
    return _chosen.get(origin)
