"""Files that hold one cloud or mesh. Each module of this folder is one format.

A module defines `SUFFIXES` and `read(file) -> Shape`. It may also define `write(points) -> bytes`,
`UP` if the format fixes the up axis, and `companions(file)` if `read` opens other files.
"""

import pkgutil
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from robench.base.errors import RobenchError
from robench.io.files import BadFileError, FilePath, check_is_data, reading
from robench.io.shape import Shape, check_indices

_MODULES = [import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__)]
FORMATS: dict[str, ModuleType] = {
    suffix: module for module in _MODULES for suffix in module.SUFFIXES
}


def read_shape(file: FilePath | str) -> Shape:
    """The cloud or mesh in a file, with every point as it is stored, even NaN."""
    file = Path(file) if isinstance(file, str) else file
    with reading(file), np.errstate(all="ignore"):
        if file.suffix.lower() not in FORMATS:
            raise BadFileError(f"the formats read are {' '.join(FORMATS)}")
        check_is_data(file)
        shape: Shape = FORMATS[file.suffix.lower()].read(file)
        if not len(shape.points):
            raise BadFileError("it has no points; fetch or write it again")
        if shape.triangles is None or not len(shape.triangles):
            return shape._replace(triangles=None)
        check_indices(shape.triangles, len(shape.points))
        return shape


def files_of(file: FilePath) -> tuple[FilePath, ...]:
    """The file, followed by any others that `read_shape` opens for it."""
    companions = getattr(FORMATS[file.suffix.lower()], "companions", lambda _: ())
    with reading(file):
        return (file, *companions(file))


def write_cloud(path: Path | str, points: ArrayLike, suffix: str | None = None) -> None:
    """Save points `[N, 3]` as float32, in the format of `suffix` or else of the path's suffix."""
    writable = [name for name, module in FORMATS.items() if hasattr(module, "write")]
    if (suffix := (suffix or Path(path).suffix).lower()) not in writable:
        raise RobenchError(f"{path}: the formats written are {' '.join(writable)}")
    Path(path).write_bytes(FORMATS[suffix].write(np.asarray(points, "<f4")))
