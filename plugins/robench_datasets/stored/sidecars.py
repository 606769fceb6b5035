"""The text files that lie beside HDF5 files: class names, sample names and lists of files."""

import json
import re
from pathlib import Path, PureWindowsPath

from robench import RobenchError

CLASS_LIST = "shape_names.txt"
_MOST_BYTES = 64 * 2**20


def class_names(folder: Path) -> tuple[str, ...]:
    """The folder's class list, one name a line; empty if it has none."""
    path = folder / CLASS_LIST
    if not (names := _lines(path)) and path.is_file():
        raise RobenchError(f"{path}: it is empty; list one class a line, or remove it")
    return tuple(names)


def listed_files(listing: Path) -> list[str]:
    """The base names in a list of files; empty if there is no such list."""
    # A Windows path splits at either kind of slash.
    return [PureWindowsPath(line).name for line in _lines(listing)]


def sample_names(file: Path, count: int) -> list[str] | None:
    """The ids for `ply_data_test0.h5` from `ply_data_test_0_id2file.json`, if that is there."""
    sidecar = file.with_name(re.sub(r"_?(\d+)$", r"_\1", file.stem) + "_id2file.json")
    if not sidecar.is_file():
        return None
    advice = "restore it, or remove it to number the samples instead"
    try:
        entries = json.loads(_text(sidecar))
    except (ValueError, RecursionError) as error:
        raise RobenchError(f"{sidecar}: not valid JSON ({error}); {advice}") from None
    if not isinstance(entries, list) or not all(isinstance(entry, str) for entry in entries):
        raise RobenchError(f"{sidecar}: not a list of file names; {advice}")
    if len(entries) != count:
        raise RobenchError(
            f"{sidecar}: {len(entries)} names for the {count} clouds of {file.name}; {advice}"
        )
    return [PureWindowsPath(entry).stem for entry in entries]


def _lines(path: Path) -> list[str]:
    if not path.is_file():
        return []
    return [name for line in _text(path).splitlines() if (name := line.strip())]


def _text(path: Path) -> str:
    if (size := path.stat().st_size) > _MOST_BYTES:
        raise RobenchError(f"{path}: {size:,} bytes; a list of names may have {_MOST_BYTES:,}")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise RobenchError(f"{path}: not UTF-8 text; save it as UTF-8") from None
