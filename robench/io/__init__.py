"""Reading and writing clouds, meshes and arrays, for datasets, `judge` and `export`.

Nothing here imports torch, unpickles a file or uses the network. To add a format of clouds or
meshes, add one module to `robench/io/formats/`.
"""

from robench.base.files import atomically
from robench.io.arrays import HDF5_SUFFIXES, Array, Arrays, is_hdf5, open_arrays
from robench.io.files import BadFileError, FilePath, folder_of, parsing, read_text, reading, size_of
from robench.io.formats import FORMATS, files_of, read_shape, write_cloud
from robench.io.formats.array import (
    ARRAY_SUFFIXES,
    check_channels,
    cloud_key,
    split_channels,
    stack_size,
)
from robench.io.formats.table import read_columns
from robench.io.lines import Lines
from robench.io.missing import without_missing_returns
from robench.io.shape import Shape, from_fields
from robench.io.tree import Tree, is_zip, open_tree, walk
from robench.io.values import as_frame, as_indices, as_scale, as_texts

__all__ = [
    "ARRAY_SUFFIXES",
    "FORMATS",
    "HDF5_SUFFIXES",
    "Array",
    "Arrays",
    "BadFileError",
    "FilePath",
    "Lines",
    "Shape",
    "Tree",
    "as_frame",
    "as_indices",
    "as_scale",
    "as_texts",
    "atomically",
    "check_channels",
    "cloud_key",
    "files_of",
    "folder_of",
    "from_fields",
    "is_hdf5",
    "is_zip",
    "open_arrays",
    "open_tree",
    "parsing",
    "read_columns",
    "read_shape",
    "read_text",
    "reading",
    "size_of",
    "split_channels",
    "stack_size",
    "walk",
    "without_missing_returns",
    "write_cloud",
]
