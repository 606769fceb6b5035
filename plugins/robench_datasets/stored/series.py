"""Reading numbered HDF5 files, such as `ply_data_test0.h5` and `ply_data_test1.h5`, as one set."""

from dataclasses import replace
from pathlib import Path

from robench import RobenchError
from robench.io import HDF5_SUFFIXES, FilePath, folder_of, size_of
from robench_datasets.layouts.layout import Options
from robench_datasets.layouts.naming import SPLIT_WORD
from robench_datasets.stored.clouds import StoredClouds
from robench_datasets.stored.sidecars import listed_files
from robench_datasets.stored.stacks import holds_one_cloud, read_stack

_MAX_NAMES_SHOWN = 4


def holds_hdf5(path: Path) -> bool:
    """Whether the path is named as an HDF5 file, or is a folder with such a file in it."""
    return bool(hdf5_files(path)) if path.is_dir() else path.suffix.lower() in HDF5_SUFFIXES


def hdf5_files(folder: Path) -> list[FilePath]:
    # Skip hidden files: archives made on macOS have a file `._NAME` beside each real one.
    named = (file for file in folder.glob("[!.]*") if file.suffix.lower() in HDF5_SUFFIXES)
    return [file for file in sorted(named) if file.is_file()]


def are_series(found: list[FilePath]) -> bool:
    """Whether the files hold many labelled clouds each, rather than one cloud each."""
    return bool(found) and not holds_one_cloud(min(found, key=size_of))


def files_of(found: list[FilePath], split: str) -> list[FilePath]:
    """Of one folder's files, those of the split in the order of their numbers."""
    folder = folder_of(found[0])
    files = [file for file in found if _split_of(file) == split]
    if not files and any(map(_split_of, found)):
        raise RobenchError(
            f"{folder}: no file of the {split} split among {_first_names(found)}; "
            "choose another split, or name one file"
        )
    files = files or found
    if len({_series_name(file) for file in files}) > 1:
        raise RobenchError(
            f"{folder}: {_first_names(files)} are not one numbered series; name one file"
        )
    for listing in (f"{split}_files.txt", f"{split}_hdf5_file_list.txt"):
        _check_complete(folder / listing, files)
    return sorted(files, key=lambda file: (len(file.stem), file.name))


def read_series(files: list[FilePath], options: Options) -> StoredClouds:
    pieces: list[StoredClouds] = []
    for file in files:
        points_so_far = sum(piece.points.size // 3 for piece in pieces)
        pieces.append(read_stack(file, options, points_so_far))
        for name, value in pieces[0].shared_properties().items():
            if pieces[-1].shared_properties()[name] != value:
                raise RobenchError(
                    f"{file}: it differs from {files[0].name} in its {name}; name one file"
                )
    first, *rest = pieces
    name = _series_name(files[0]) or "hdf5"
    return replace(first.concatenated(rest), name=name) if rest else first


def _series_name(file: FilePath) -> str:
    """A file's name without suffix and serial number: `ply_data_test` for `ply_data_test0.h5`."""
    return file.stem.rstrip("0123456789").rstrip("_-.")


def _split_of(file: FilePath) -> str | None:
    word = SPLIT_WORD.search(file.stem.lower())
    return word[1] if word else None


def _check_complete(listing: FilePath, files: list[FilePath]) -> None:
    """Refuse a split if a listed file is missing, as after an interrupted copy."""
    if missing := sorted(set(listed_files(listing)) - {file.name for file in files}):
        raise RobenchError(
            f"{listing}: it lists {missing[0]}, which is not in the folder; "
            "fetch that file, or name one file instead of the folder"
        )


def _first_names(files: list[FilePath]) -> str:
    names = ", ".join(file.name for file in files[:_MAX_NAMES_SHOWN])
    return names + (", ..." if len(files) > _MAX_NAMES_SHOWN else "")
