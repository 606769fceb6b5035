"""Which files a path stands for."""

import re
from pathlib import Path

from robench import RobenchError, did_you_mean
from robench_datasets.common import Split
from robench_datasets.stored.sidecars import listed_files

_SUFFIXES = (".h5", ".hdf5")
_SPLIT_WORD = re.compile(r"(?<![a-z])(test|train|val)(?:ing|id|idation)?(?![a-z])")
_MOST_NAMES_SHOWN = 4


def holds_hdf5(path: Path) -> bool:
    """Whether the path is named as an HDF5 file, or is a folder with such a file in it."""
    return bool(_hdf5_files(path)) if path.is_dir() else path.suffix.lower() in _SUFFIXES


def series_name(file: Path) -> str:
    """A file's name without suffix and serial number: `ply_data_test` for `ply_data_test0.h5`."""
    return file.stem.rstrip("0123456789").rstrip("_-.")


def files_of(path: Path, split: Split) -> list[Path]:
    """The file itself, or a folder's files of that split in the order of their numbers."""
    if path.is_file():
        return [path]
    if not path.exists():
        nearby = [file.name for file in _hdf5_files(path.parent)]
        hint = did_you_mean(path.name, nearby) if nearby else "(name an HDF5 file or its folder)"
        raise RobenchError(f"{path}: no such file or folder {hint}")
    if not path.is_dir():
        raise RobenchError(f"{path}: not a regular file; name an HDF5 file or its folder")

    if not (found := _hdf5_files(path)):
        inner = min((file.parent for file in path.glob("*/*.h5")), default=None)
        hint = f"did you mean {inner}?" if inner else "only HDF5 is read, not meshes or text"
        raise RobenchError(f"{path}: the folder has no .h5 or .hdf5 file ({hint})")
    files = [file for file in found if _split_of(file) == split]
    if not files and any(map(_split_of, found)):
        raise RobenchError(
            f"{path}: no file of the {split} split among {_some(found)}; "
            "choose another split, or name one file"
        )
    files = files or found
    if len({series_name(file) for file in files}) > 1:
        raise RobenchError(f"{path}: {_some(files)} are not one numbered series; name one file")
    _check_complete(path / f"{split}_files.txt", files)
    return sorted(files, key=lambda file: (len(file.stem), file.name))


def _hdf5_files(folder: Path) -> list[Path]:
    # Archives made on macOS put a hidden twin, `._NAME`, beside each file.
    named = (file for file in folder.glob("[!.]*") if file.suffix.lower() in _SUFFIXES)
    return sorted(file for file in named if file.is_file())


def _split_of(file: Path) -> str | None:
    word = _SPLIT_WORD.search(file.stem.lower())
    return word[1] if word else None


def _check_complete(listing: Path, files: list[Path]) -> None:
    """A half-copied split would otherwise pass for the whole."""
    if missing := sorted(set(listed_files(listing)) - {file.name for file in files}):
        raise RobenchError(
            f"{listing}: it lists {missing[0]}, which is not in the folder; "
            "fetch that file, or name one file instead of the folder"
        )


def _some(files: list[Path]) -> str:
    names = ", ".join(file.name for file in files[:_MOST_NAMES_SHOWN])
    return names + (", ..." if len(files) > _MOST_NAMES_SHOWN else "")
