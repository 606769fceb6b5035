"""Reading the clouds, labels and ids for `judge` from a file, a folder, an archive or an array."""

import csv
import logging
import math
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench import io
from robench.external.cloud_file import CloudFile
from robench.io import BadFileError

# Maps `data` and `clean` to a `CloudFile`, and every other name to an array.
Columns = dict[str, Any]

_MAX_CLOUDS = 100_000
_MAX_BYTES = 4 * 2**30
_NUMBERS_AT_ONCE = 2**20
_INDEX = PurePosixPath("index.csv")
_INDEX_HEADER = re.compile(r'(^|[,;\t])[ "]*file[ "]*($|[,;\t])', re.IGNORECASE)
_TEXT_SUFFIXES = (".txt", ".csv", ".tsv")
_WHOLE_FILE_KEYS = ("classes", "up", "mirrored")

logger = logging.getLogger("robench")


def read_path(path: Path, keys: Collection[str]) -> Columns:
    """Read the clouds as `data`, and any columns named in `keys`. Call it inside `io.reading`."""
    clouds = {"data": CloudFile(), "clean": CloudFile()}
    if not path.is_dir() and not io.is_zip(path):
        return _read_file(path, keys, clouds) | clouds
    with io.open_tree(path) as tree:
        files = _cloud_files(tree)
        _check_count(len(files))
        rows = []
        if _INDEX in tree.files:
            with io.reading(tree.files[_INDEX]):
                rows = _index_rows(tree.files[_INDEX], files)
            files = {row["file"]: files[row["file"]] for row in rows}
        found = []
        for file in files.values():
            before = len(clouds["data"])
            with io.reading(file):
                columns = _read_file(file, keys, clouds)
            found.append(
                {"id": [file.stem]} | columns if len(clouds["data"]) == before + 1 else columns
            )
    # Ignore the index's `count`, which a spreadsheet may have reformatted. Each file has its size.
    listed = {key: [row[key] for row in rows] for key in keys if rows and key in rows[0]}
    listed.pop("count", None)
    return _concatenate_columns(found) | listed | clouds


def read_array(path: Path) -> NDArray[Any]:
    with io.open_arrays(path) as arrays:
        return _size_checked(arrays, "data").read()


def add_clouds(clouds: CloudFile, array: NDArray[Any]) -> None:
    """Append the clouds of `[..., N, channels]` or `[..., channels, N]`."""
    if array.ndim < 2 or not array.size:
        raise BadFileError(
            f"the clouds have the shape {list(array.shape)}, not [clouds, points, 3]"
        )
    if array.shape[-1] not in (3, 6) and array.shape[-2] in (3, 6):
        array = array.swapaxes(-1, -2)
    points = io.split_channels(array).points
    _check_count(len(clouds) + math.prod(points.shape[:-2]))
    clouds.extend(points.reshape(-1, *points.shape[-2:]))


def _read_file(file: io.FilePath, keys: Collection[str], clouds: dict[str, CloudFile]) -> Columns:
    """Append the file's clouds to `clouds`, and return its other columns."""
    columns: Columns = {}
    key = None
    if file.suffix.lower() in io.ARRAY_SUFFIXES:
        with io.open_arrays(file) as arrays:
            for name in set(keys) - {"clean"}:
                if name in arrays:
                    columns[name] = _size_checked(arrays, name).read()
                elif (value := arrays.attribute(name)) is not None:
                    columns[name] = np.asarray(value)
            if key := _attacked_array_name(arrays, keys):
                _add_array(clouds["data"], arrays, key)
            if "clean" in arrays:
                _add_array(clouds["clean"], arrays, "clean")
    if not key:
        # Keep every point as stored: an attack may have put one at the origin, or made it NaN.
        clouds["data"].extend([io.read_shape(file).points])
    return columns


def _attacked_array_name(arrays: io.Arrays, keys: Collection[str]) -> str | None:
    """The name of the array of attacked clouds. None if the file holds one cloud."""
    for name in ("data", "test_pc"):
        if name in arrays:
            return None if arrays[name].dtype.names else name
    stacks = []
    for name in arrays.names:
        with suppress(BadFileError):  # Skip entries that are not plain arrays.
            stacks += [name] * (name not in keys and len(arrays[name].shape) > 2)
    return io.cloud_key(stacks) if stacks else None


def _add_array(clouds: CloudFile, arrays: io.Arrays, name: str) -> None:
    array, scale = _size_checked(arrays, name), io.as_scale(arrays.attribute("scale"))
    parts: list[slice | None] = [None]
    if len(array.shape) > 2 and 0 not in array.shape:
        _check_count(math.prod(array.shape[:-2]))
        step = max(1, _NUMBERS_AT_ONCE // math.prod(array.shape[1:]))
        parts = [slice(start, start + step) for start in range(0, array.shape[0], step)]
    for rows in parts:
        part = array.read(rows)
        add_clouds(clouds, part if scale == 1 else part * np.float32(scale))


def _size_checked(arrays: io.Arrays, name: str) -> io.Array:
    array = arrays[name]
    if (size := math.prod(array.shape) * max(array.dtype.itemsize, 4)) > _MAX_BYTES:
        raise BadFileError(
            f"`{name}` takes {size / 2**30:,.1f} GiB, and the limit is {_MAX_BYTES >> 30}; split it"
        )
    return array


def _check_count(count: int) -> None:
    if count > _MAX_CLOUDS:
        raise BadFileError(f"{count:,} clouds, and the limit is {_MAX_CLOUDS:,}; split them")


def _concatenate_columns(files: list[Columns]) -> Columns:
    """The columns that all the files have, one file after another."""
    joined = {}
    for key in set.intersection(*map(set, files)):
        values = [np.ravel(columns[key]).tolist() for columns in files]
        if key not in _WHOLE_FILE_KEYS:
            joined[key] = [value for each in values for value in each]
        elif all(each == values[0] for each in values):
            joined[key] = values[0]
        else:
            raise BadFileError(f"its files differ in `{key}`; name one file")
    return joined


def _cloud_files(tree: io.Tree) -> dict[str, io.FilePath]:
    """The files that hold clouds, by their paths within the tree.

    Text files are skipped if there are clouds in other formats, or in subfolders beside them.
    """
    if PurePosixPath("manifest.json") in tree.files and (tree.path / "blocks").is_dir():
        raise BadFileError("it is a run folder; export its clouds first")
    keys = [key for key in tree.files if key.suffix.lower() in io.FORMATS]
    keys = [key for key in keys if key != _INDEX and key.stem not in ("label", "labels")]
    if not keys:
        raise BadFileError(f"no cloud in it; the formats read are {' '.join(io.FORMATS)}")
    clouds = [key for key in keys if key.suffix.lower() not in _TEXT_SUFFIXES]
    clouds = clouds or [key for key in keys if key.parent.parts] or keys
    if rest := sorted(set(keys) - set(clouds)):
        logger.warning(
            f"{len(rest)} file(s) were not read as clouds, such as {tree.files[rest[0]]}"
        )
    return {str(key): tree.files[key] for key in clouds}


def _index_rows(file: io.FilePath, present: Collection[str]) -> list[dict[str, str]]:
    lines = io.read_text(file).splitlines(keepends=True)
    lines = list(dropwhile(lambda line: not _INDEX_HEADER.search(line), lines))
    delimiter = max(",;\t", key="".join(lines[:1]).count)
    with io.parsing("CSV"):
        table = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    header, *body = [cells for row in table if any(cells := [cell.strip() for cell in row])] or [[]]
    header = [name.lower() for name in header]
    if "file" not in header or not body:
        raise BadFileError("it needs a line that names the column `file`, and then rows")
    rows = [dict(zip(header, [*cells, *[""] * len(header)], strict=False)) for cells in body]
    listed = set()
    for name in (row["file"] for row in rows):
        if name not in present or name in listed:
            problem = "twice" if name in listed else "but that file is not in the folder"
            raise BadFileError(f"it lists {name!r}, {problem}")
        listed.add(name)
    suffixes = {PurePosixPath(name).suffix for name in listed}
    for name in present:
        if name not in listed and PurePosixPath(name).suffix in suffixes:
            raise BadFileError(f"it does not list {name!r}; add a row, or remove the file")
    return rows
