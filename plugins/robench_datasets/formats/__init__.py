"""Files that hold one cloud or mesh. Readers are handed bytes, so a file can open no other."""

from collections.abc import Callable

import numpy as np

from robench_datasets.formats.arrays import read_hdf5, read_npy, read_npz
from robench_datasets.formats.obj import read_obj
from robench_datasets.formats.off import read_off
from robench_datasets.formats.pcd import read_pcd
from robench_datasets.formats.ply import read_ply
from robench_datasets.formats.shape import Shape, checked
from robench_datasets.formats.stl import read_stl
from robench_datasets.formats.table import read_table
from robench_datasets.sources.places import Place, bytes_of, reading, refuse_impostor

Reader = Callable[[bytes], Shape]

READERS: dict[str, Reader] = {
    ".off": read_off,
    ".ply": read_ply,
    ".obj": read_obj,
    ".stl": read_stl,
    ".pcd": read_pcd,
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".h5", ".hdf5"), read_hdf5),
    **dict.fromkeys((".xyz", ".xyzn", ".txt", ".csv", ".tsv", ".pts", ".asc"), read_table),
}


def read_shape(file: Place, reader: Reader | None = None) -> Shape:
    """The file's cloud or mesh, by the reader for its suffix unless another is given."""
    with reading(file), np.errstate(all="ignore"):
        data = bytes_of(file)
        refuse_impostor(data)
        return checked((reader or READERS[file.suffix.lower()])(data))
