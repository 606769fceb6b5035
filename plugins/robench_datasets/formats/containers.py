"""Arrays out of NPY, NPZ and HDF5 files, checked before they are read. Nothing is unpickled."""

import math
import tokenize
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from robench import did_you_mean
from robench_datasets.formats.shape import cut_short
from robench_datasets.sources.places import (
    FileFaultError,
    Place,
    bytes_of,
    check_archive,
    refuse_impostor,
)

_MOST_CHUNK_BYTES = 2**30


def npy_array(data: bytes) -> NDArray[Any]:
    stream = BytesIO(data)
    try:
        with warnings.catch_warnings(action="ignore"):  # About headers that Python 2 wrote.
            is_first = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0
            shape, by_column, kind = read_header(stream)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise FileFaultError("not an NPY array, or its header is cut short or damaged") from None
    if kind.hasobject:
        raise FileFaultError(
            "it holds pickled objects, which could run code; save a plain array of numbers"
        )
    size, stored = math.prod(shape) * kind.itemsize, len(data) - stream.tell()
    if size > stored:
        raise cut_short(f"{stored:,} of the {size:,} bytes that its header declares")
    if min(shape, default=1) <= 0 or not size:
        raise FileFaultError(f"its array has shape {list(shape)}, and so no points")
    return np.ndarray(shape, kind, data, stream.tell(), order="F" if by_column else "C")


def npz_members(data: bytes) -> dict[str, zipfile.Path]:
    """The arrays by name, each for `npy_array(bytes_of(member))`."""
    archive = zipfile.ZipFile(BytesIO(data))
    check_archive(archive, len(data))
    names = [name for name in archive.namelist() if name.endswith(".npy")]
    return {name.removesuffix(".npy"): zipfile.Path(archive, name) for name in names}


@contextmanager
def hdf5_file(source: Place | bytes) -> Iterator[h5py.File]:
    """The open file. What HDF5 raises while it is read becomes a fault."""
    try:
        with h5py.File(_checked_hdf5(source), "r") as file:
            yield file
    except UnicodeDecodeError:
        raise FileFaultError("an id or a name is not UTF-8; store them as UTF-8") from None
    except PermissionError:
        raise FileFaultError("permission denied; make the file readable") from None
    except BlockingIOError:
        raise FileFaultError("another program is writing it; close it there") from None
    # HDF5 reports damage through any of these, depending on where it lies.
    except (OSError, KeyError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        raise FileFaultError(
            f"the file is cut short or damaged; fetch or write it again (HDF5: {error})"
        ) from None


def _checked_hdf5(source: Place | bytes) -> Path | BytesIO:
    if isinstance(source, Path):
        if h5py.is_hdf5(source):
            return source
        with source.open("rb") as stream:
            head = stream.read(512)
    else:
        head = source if isinstance(source, bytes) else bytes_of(source)
        if b"\x89HDF" in head[: 2**16]:
            return BytesIO(head)
    refuse_impostor(head)
    if head.startswith((b"PK\x03\x04", b"\x1f\x8b")):
        raise FileFaultError("an archive, not HDF5; unpack it and name the .h5 file or its folder")
    raise FileFaultError(
        "not an HDF5 file; store the clouds in one, as `data` [samples, N, 3] and `label`"
    )


def hdf5_array(
    file: h5py.File, key: str, *shapes: tuple[int, ...], text: bool = False
) -> h5py.Dataset:
    """An array that is stored in the file itself, and has one of the shapes if any are given."""
    link = file.get(key, getlink=True)
    if link is None:
        raise FileFaultError(
            f"no array `{key}` {did_you_mean(key, map(str, file))}; "
            "it needs `data` [samples, N, 3] and `label` [samples]"
        )
    # Following a link would let a file from a stranger read other files on this machine.
    if not isinstance(link, h5py.HardLink):
        raise FileFaultError(f"`{key}` is a link, which is not followed; store the array itself")
    array = file[key]
    if not isinstance(array, h5py.Dataset) or array.shape is None:
        raise FileFaultError(f"`{key}` is not an array; store one array under that name")
    if array.is_virtual or array.external:
        raise FileFaultError(f"`{key}` is kept in other files; store the array in this one")
    is_text = h5py.check_string_dtype(array.dtype) is not None
    if array.dtype.kind not in "iuf" and not (text and is_text):
        found = "text" if is_text else array.dtype
        raise FileFaultError(f"`{key}` holds {found}; store {'names' if text else 'plain numbers'}")
    if shapes and array.shape not in shapes:
        raise FileFaultError(f"`{key}` has shape {list(array.shape)}, not {list(shapes[0])}")
    if array.chunks and math.prod(array.chunks) * array.dtype.itemsize > _MOST_CHUNK_BYTES:
        raise FileFaultError(f"`{key}` has chunks of over 1 GiB; store it in smaller ones")
    return array
