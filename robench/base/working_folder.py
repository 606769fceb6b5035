"""Research code changes the working folder. That must not change what the user's paths mean."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

# For each model file or plugin, the folder that it last changed to as it was imported.
_chosen: dict[str, Path] = {}


@contextmanager
def importing(origin: str) -> Iterator[None]:
    """Return to the user's working folder after an import, and remember where it went."""
    with chdir(before := Path.cwd()):
        yield
        if Path.cwd() != before:
            _chosen[origin] = Path.cwd()


def chosen_by(origin: str) -> Path | None:
    """The folder that the code of this origin expects to run in, if not the user's."""
    return _chosen.get(origin)
