"""The named arrays of a file or a folder, each checked for size before it is read."""

import csv
import math
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import dropwhile
from json import detect_encoding
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from robench.errors import RobenchError

Arrays = dict[str, Any]
Shapes = Mapping[str, tuple[int, ...]]

MOST_CLOUDS = 100_000
MOST_BYTES = 4 * 2**30
POINTS_KEYS = ("data", "test_pc")
INDEX = "index.csv"

_HEADER = re.compile(r'(^|[,;\t])[ "]*file[ "]*($|[,;\t])', re.IGNORECASE)
_PICKLED = (
    "is a pickled array, and loading a pickle can run code. If you trust it, load it yourself "
    "(allow_pickle=True) and pass list(clouds) to robench.judge, or save the clouds padded with "
    "zeros as `data`, with their lengths as `count`"
)


class UnreadableError(Exception):
    """A fault of a file's content; `naming` adds the file."""


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Turn whatever goes wrong in reading into one line that names the file."""
    try:
        yield
    except RobenchError:
        raise
    except UnreadableError as error:
        raise RobenchError(f"{source}: {error}") from None
    # NumPy, HDF5, zip and trimesh report damage through nearly every type of exception.
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise RobenchError(f"{error.filename}: {error.strerror}") from None
        detail = " ".join(str(error).split())[:100]
        raise RobenchError(
            f"{source}: cut short, damaged or of another format ({detail})"
        ) from None


def read_arrays(path: Path, keys: Collection[str]) -> Arrays:
    """Those of the `keys` that the file has, and its clouds as `data`."""
    readers = {".npy": _npy, ".npz": _npz, ".h5": _hdf5, ".hdf5": _hdf5, ".ply": _single_ply}
    if path.is_dir():
        return _ply_folder(path, keys)
    size = path.stat().st_size
    if path.suffix.lower() not in readers:
        raise UnreadableError(f"name a {', '.join(readers)} file, or a folder of .ply files")
    if not size:
        raise UnreadableError("the file is empty")
    return readers[path.suffix.lower()](path, keys)


def check_size(what: str, size: int) -> None:
    if size > MOST_BYTES:
        raise UnreadableError(
            f"{what} takes {size / 2**30:,.1f} GiB, and the limit is {MOST_BYTES >> 30}; split it"
        )


def check_count(count: int) -> None:
    if count > MOST_CLOUDS:
        raise UnreadableError(f"{count:,} clouds, and the limit is {MOST_CLOUDS:,}; split them")


def _wanted(shapes: Shapes, keys: Collection[str]) -> dict[str, str]:
    """The file's name for each array to read."""
    named = [key for key in POINTS_KEYS if key in shapes]
    unnamed = [key for key, shape in shapes.items() if len(shape) > 2 and key not in keys]
    if not named and len(unnamed) != 1:
        held = ", ".join(map(repr, list(shapes)[:12])) or "no array"
        raise UnreadableError(f"call the clouds `data` or `test_pc`; it holds {held}")
    return {"data": (named or unnamed)[0]} | {key: key for key in keys if key in shapes}


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    is_first_version = npy.read_magic(stream) == (1, 0)
    reader = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = reader(stream)
    return shape, dtype


def _array(stream: IO[bytes], what: str) -> NDArray[Any]:
    shape, dtype = _header(stream)
    if dtype.hasobject:
        raise UnreadableError(f"{what} {_PICKLED}")
    check_size(what, math.prod(shape) * max(dtype.itemsize, 4))
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _npy(path: Path, _keys: Collection[str]) -> Arrays:
    with path.open("rb") as stream:
        return {"data": _array(stream, "it")}


def _npz(path: Path, keys: Collection[str]) -> Arrays:
    shapes, arrays = {}, {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shapes[member.removesuffix(".npy")] = _header(stream)[0]
        for key, name in _wanted(shapes, keys).items():
            with archive.open(f"{name}.npy") as stream:
                arrays[key] = _array(stream, f"`{name}`")
    return arrays


def _hdf5(path: Path, keys: Collection[str]) -> Arrays:
    path.open("rb").close()  # HDF5's own message for a file that it may not open is a paragraph.
    with h5py.File(path, "r") as file:
        # Links and outside storage would let a stranger's file read other files on this machine.
        own = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
        stored = {
            name: array
            for name in own
            if isinstance(array := file[name], h5py.Dataset)
            and not (array.is_virtual or array.external or array.shape is None)
        }
        arrays = {key: np.asarray(file.attrs[key]) for key in keys if key in file.attrs}
        for key, name in _wanted({n: array.shape for n, array in stored.items()}, keys).items():
            array = stored[name]
            elements = max(math.prod(array.shape), math.prod(array.chunks or ()))
            check_size(f"`{name}`", elements * max(array.dtype.itemsize, 4))
            arrays[key] = np.asarray(array[()])
    return arrays


def _vertices(path: Path) -> NDArray[Any]:
    from trimesh.exchange.ply import load_ply

    with naming(path), path.open("rb") as stream:
        content = load_ply(stream, fix_texture=False, skip_materials=True)
        declared = content["metadata"]["_ply_raw"]["vertex"]["length"]
        vertices = np.asarray(content.get("vertices", ()), np.float32)
        # A text file that ends early would pass for a cloud with points dropped.
        if not declared or vertices.shape != (declared, 3):
            raise UnreadableError(f"it declares {declared} points, and holds {len(vertices)}")
        return vertices


def _single_ply(path: Path, _keys: Collection[str]) -> Arrays:
    check_size("it", path.stat().st_size)
    return {"data": [_vertices(path)]}


def _ply_folder(folder: Path, keys: Collection[str]) -> Arrays:
    present = {
        path.name: path
        for path in folder.iterdir()
        if path.suffix.lower() == ".ply" and not path.name.startswith(".")
    }
    if not present:
        raise UnreadableError("the folder has no .ply file; for a run folder, export it first")
    check_count(len(present))
    check_size("the folder", sum(path.stat().st_size for path in present.values()))
    if not (folder / INDEX).exists():
        files = [present[name] for name in sorted(present)]
        return {"data": [_vertices(path) for path in files], "id": [path.stem for path in files]}
    with naming(folder / INDEX):
        rows = _index_rows(folder / INDEX, present)
    # Each file has its own count, which a spreadsheet has not reformatted.
    columns = {key: [row[key] for row in rows] for key in keys if key in rows[0] and key != "count"}
    return {"data": [_vertices(present[row["file"]]) for row in rows], **columns}


def _index_rows(path: Path, present: Collection[str]) -> list[dict[str, str]]:
    check_size("it", path.stat().st_size)
    # As bytes, JSON's rule tells UTF-8 from UTF-16, with or without a byte-order mark.
    content = path.read_bytes()
    text = content.decode(detect_encoding(content))
    lines = list(dropwhile(lambda line: not _HEADER.search(line), text.splitlines()))
    delimiter = max(",;\t", key="".join(lines[:1]).count)
    table = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    header, *body = [cells for row in table if any(cells := [cell.strip() for cell in row])] or [[]]
    header = [name.lower() for name in header]
    if "file" not in header or not body:
        raise UnreadableError("it needs a line that names the column `file`, and then rows")
    rows = [dict(zip(header, [*cells, *[""] * len(header)], strict=False)) for cells in body]
    for row in rows:
        if row["file"] not in present:
            raise UnreadableError(f"it lists {row['file']!r}, which is not in the folder")
    if unlisted := set(present) - {row["file"] for row in rows}:
        raise UnreadableError(f"it does not list {min(unlisted)!r}; add a row, or remove the file")
    return rows
