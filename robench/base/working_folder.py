"""Undoing an `os.chdir` in imported code, so that the user's relative paths keep their meaning."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

# For each file, module or package, the folder that it changed to as it was imported.
_chosen: dict[Path | str, Path] = {}


@contextmanager
def importing(origin: Path | str) -> Iterator[None]:
    """Restore the working folder after an import, and remember any that the import changed to."""
    if isinstance(origin, Path):
        _chosen.pop(origin, None)  # A file is executed again, where a module is only looked up.
    with chdir(before := Path.cwd()):
        yield
        if Path.cwd() != before:
            _chosen[origin] = Path.cwd()


def chosen_by(origin: Path | str) -> Path | None:
    """The folder that this model file or plugin changed to when it was imported, if any."""
    return _chosen.get(origin)
