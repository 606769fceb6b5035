"""The named arrays of an NPY, NPZ or HDF5 file. An array is read only on request."""

import math
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import IO, Any

import h5py
import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from robench.base.errors import did_you_mean
from robench.io.files import (
    BadFileError,
    FilePath,
    check_archive,
    check_is_data,
    cut_short,
    parsing,
    read_bytes,
    size_of,
)

HDF5_SUFFIXES = (".h5", ".hdf5")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_MAX_CHUNK_BYTES = 2**30


@dataclass(frozen=True)
class Array:
    """An array in an open file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    _read: Callable[[Any], Any]

    def read(self, rows: slice | None = None) -> NDArray[Any]:
        """The whole array, or a range of its first axis. Check `shape` first: it may be huge."""
        return np.asarray(self._read(rows or ()))


@dataclass(frozen=True)
class Arrays:
    """A file's arrays by name. The array of an NPY file is called `data`.

    `attribute(name)` gives an attribute of an HDF5 file, or None.
    """

    names: Collection[str]
    _open: Callable[[str], Array]
    attribute: Callable[[str], Any] = lambda name: None

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, name: str) -> Array:
        if name not in self.names:
            raise BadFileError(f"no array `{name}` {did_you_mean(name, self.names)}")
        return self._open(name)


def is_hdf5(file: FilePath) -> bool:
    with file.open("rb") as stream:
        # The signature may follow a user block of a multiple of 512 bytes, as in MATLAB's files.
        return stream.read(2**16).find(_HDF5_SIGNATURE) % 512 == 0


@contextmanager
def open_arrays(file: FilePath) -> Iterator[Arrays]:
    """Open an NPY or NPZ file by its suffix, and any other file as HDF5. Use it in `reading`."""
    check_is_data(file)
    with ExitStack() as stack:
        if file.suffix.lower() == ".npy":
            array = _npy_array(stack.enter_context(file.open("rb")), size_of(file))
            yield Arrays(["data"], lambda _: array)
            return
        # Seeking backwards in a member of an archive would unpack it again each time.
        stream = file.open("rb") if isinstance(file, Path) else BytesIO(read_bytes(file))
        stack.enter_context(stream)
        if file.suffix.lower() == ".npz":
            yield _npz_arrays(stream, size_of(file), stack)
        elif is_hdf5(file):
            yield _hdf5_arrays(stream, stack)
        elif stream.read(2) in (b"PK", b"\x1f\x8b"):
            raise BadFileError(
                "an archive, not HDF5; unpack it and name the .h5 file or its folder"
            )
        else:
            raise BadFileError("not an HDF5 file, or cut short; fetch or write it again")


def _npy_array(stream: IO[bytes], file_size: int) -> Array:
    # NumPy warns about headers that Python 2 wrote.
    with parsing("an NPY array"), warnings.catch_warnings(action="ignore"):
        is_version_1 = npy.read_magic(stream) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, is_fortran, dtype = read_header(stream)
    if dtype.hasobject:
        raise BadFileError(
            "it holds pickled objects, which could run code; if you trust it, load it yourself "
            "and save plain arrays of numbers"
        )
    offset, size = stream.tell(), math.prod(shape) * dtype.itemsize
    if min(shape, default=0) < 0 or not dtype.itemsize:
        raise BadFileError("its header is damaged; write the file again")
    if size > file_size - offset:
        raise cut_short(f"{file_size - offset:,} of the {size:,} bytes that its header declares")

    def read(rows: Any) -> NDArray[Any]:
        with parsing("an NPY array"):
            if is_fortran or rows == ():
                stream.seek(offset)
                order: Any = "F" if is_fortran else "C"
                return np.frombuffer(stream.read(size), dtype).reshape(shape, order=order)[rows]
            wanted, row_size = range(shape[0])[rows], size // shape[0]
            stream.seek(offset + wanted.start * row_size)
            return np.frombuffer(stream.read(len(wanted) * row_size), dtype).reshape(-1, *shape[1:])

    return Array(shape, dtype, read)


def _npz_arrays(stream: IO[bytes], file_size: int, stack: ExitStack) -> Arrays:
    archive = stack.enter_context(zipfile.ZipFile(stream))
    check_archive(archive, file_size)

    def open_array(name: str) -> Array:
        member = archive.getinfo(f"{name}.npy")
        return _npy_array(stack.enter_context(archive.open(member)), member.file_size)

    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return Arrays(names, open_array)


def _hdf5_arrays(stream: IO[bytes], stack: ExitStack) -> Arrays:
    # Given a stream, HDF5 takes no lock, which many cluster file systems would refuse. Unlike
    # `locking=False`, this also works if the caller has the same file open.
    with parsing("HDF5"):
        file = stack.enter_context(h5py.File(stream, "r"))
        names = list(map(str, file))

    @parsing("HDF5")
    def open_array(name: str) -> Array:
        # Following a link would let a file from a stranger read other files on this machine.
        if not isinstance(file.get(name, getlink=True), h5py.HardLink):
            raise BadFileError(f"`{name}` is a link, which is not followed; store the array itself")
        array = file[name]
        if not isinstance(array, h5py.Dataset) or array.shape is None:
            raise BadFileError(f"`{name}` is not an array; store one array under that name")
        if array.is_virtual or array.external:
            raise BadFileError(f"`{name}` is kept in other files; store the array in this one")
        if array.chunks and math.prod(array.chunks) * array.dtype.itemsize > _MAX_CHUNK_BYTES:
            raise BadFileError(f"`{name}` has chunks of over 1 GiB; store it in smaller ones")

        @parsing("HDF5")
        def read(rows: Any) -> Any:
            if array.ndim > 1 and array.size and not array.id.get_storage_size():
                raise BadFileError(f"`{name}` was declared but never written; write the file again")
            return array[rows]

        return Array(array.shape, array.dtype, read)

    return Arrays(names, open_array, parsing("HDF5")(file.attrs.get))
