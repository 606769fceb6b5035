"""`robench.merge`. It needs no tensors, and so is apart from the rest of the API."""

from collections.abc import Iterable
from pathlib import Path

from robench.reports.results import Results
from robench.reports.rows import cells_of
from robench.store.merging import merge_shards


def merge(folders: Iterable[str | Path] | str | Path, out: str | Path) -> Results:
    """Join the run folders of a command's shards into the run folder `out`.

    A shard that is missing, unfinished, given twice or of another command is an error, and then
    nothing is written. The shards stay as they are.
    """
    folders = [folders] if isinstance(folders, str | Path) else folders
    path = Path(out).expanduser()
    manifest = merge_shards([Path(folder).expanduser() for folder in folders], path)
    return Results(path, cells_of(path, manifest))
