"""A disk cache of converted datasets. An entry expires when its files, options or code change."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from platformdirs import user_cache_path

import robench.io
from robench.io import FilePath, atomically, reading
from robench_datasets.stored.clouds import StoredClouds

_MISSING_OR_DAMAGED = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)
# The versions of these libraries affect which points are sampled from a mesh.
_LIBRARIES = ("trimesh", "mapbox-earcut")

logger = logging.getLogger("robench")


def cached(
    key: object, facts: object, sources: Iterable[FilePath], make: Callable[[], StoredClouds]
) -> StoredClouds:
    """Return the cached result of `make`, or call it if `sources` or `facts` have changed."""
    folder = Path(os.environ.get("ROBENCH_CACHE") or user_cache_path("robench")).expanduser()
    entry = folder / "datasets" / f"{_digest(key)[:32]}.npz"
    stamp = _digest([_code_digest(), facts, *map(_stamp, sources)])
    # An entry that is missing or damaged is simply made again.
    with suppress(*_MISSING_OR_DAMAGED), entry.open("rb") as file, np.load(file) as stored:
        if stored["stamp"] == stamp:
            return _contents(stored)
    contents = make()
    try:
        _write(entry, stamp, contents)
    except OSError as error:
        logger.warning(
            f"{entry.parent}: cannot keep the converted data ({error.strerror}); "
            "set ROBENCH_CACHE to another folder"
        )
    return contents


def _stamp(file: FilePath) -> tuple[object, ...]:
    with reading(file):
        if isinstance(file, Path):
            status = file.stat()
            return file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        member = file.root.getinfo(file.at)
        return file.name, member.file_size, member.CRC


def _contents(stored: np.lib.npyio.NpzFile) -> StoredClouds:
    fields: dict[str, Any] = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in json.loads(stored["fields"].item()).items()
    }
    fields.update((name, stored[name]) for name in stored if name not in ("stamp", "fields"))
    return StoredClouds(**fields)


def _write(entry: Path, stamp: str, contents: StoredClouds) -> None:
    arrays = contents.arrays()
    fields = {name: value for name, value in vars(contents).items() if name not in arrays}
    with atomically(entry) as partial, partial.open("wb") as file:
        np.savez(file, stamp=stamp, fields=json.dumps(fields), **arrays)


@cache
def _code_digest() -> str:
    packages = Path(__file__).parents[1], Path(robench.io.__file__).parent
    files = sorted(file for package in packages for file in package.rglob("*.py"))
    return _digest([*(file.read_bytes() for file in files), *map(version, _LIBRARIES)])


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()
