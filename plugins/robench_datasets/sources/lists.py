"""Reading lists of classes and of files, in the many forms that editors and spreadsheets save."""

import csv
import json
import re
from itertools import dropwhile

from robench.io import BadFileError, FilePath, read_text, reading

_MAX_BYTES = 64 * 2**20
_SEPARATORS = "\t;|,"
_HEADING = re.compile(r"(class(es)?|labels?|categor(y|ies))([ _]?names?)?|names?|.*:", re.I)
_INTEGER = re.compile(r"(\d{1,18})(\.0)?", re.A)
_NUMBER_FIRST = re.compile(r"(?P<number>\d{1,9})[.:)]?\s+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+?):?\s+(?P<number>\d{1,9})")


def lines_of(file: FilePath) -> list[str]:
    """The lines, without blank ones and comments."""
    lines = (line.strip() for line in _text(file).splitlines())
    return [line for line in lines if line and not line.startswith(("#", "//", "```"))]


def names_in_json(file: FilePath) -> list[str]:
    text = _text(file)
    with reading(file):
        try:
            entries = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise BadFileError(f"not valid JSON ({error}); restore it") from None
        if not isinstance(entries, list) or not all(isinstance(name, str) for name in entries):
            raise BadFileError("not a list of file names; restore it")
    return entries


def class_names(file: FilePath) -> tuple[str, ...]:
    """Read class names, which are either one on each line, perhaps numbered, or all on one line."""
    lines = lines_of(file)
    with reading(file):
        rows = [cells for cells in _rows(lines) if cells]
        if 2 * sum(len(cells) > 1 for cells in rows) > max(len(rows), 2):
            # Lines with a single cell above a table are its title.
            return _from_table(list(dropwhile(lambda cells: len(cells) == 1, rows)))
        names = [", ".join(cells) for cells in rows]
        if names and _HEADING.fullmatch(names[0]):
            del names[0], rows[0]
        if names[1:] and names[0] == str(len(names) - 1) and not names[1].isdecimal():
            del names[0], rows[0]
        if not names:
            raise BadFileError("it is empty; list one class a line, or remove it")
    return tuple(rows[0]) if len(rows) == 1 else _by_number(names)


def _rows(lines: list[str]) -> list[list[str]]:
    separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error as error:
        raise BadFileError(f"not a list of classes ({error})") from None
    return [[name for cell in cells if (name := cell.strip())] for cells in rows]


def _from_table(rows: list[list[str]]) -> tuple[str, ...]:
    """The column of names, in the order of a column that numbers them."""
    columns = list(zip(*rows, strict=False))
    numbers = [cells for cells in columns if all(map(_INTEGER.fullmatch, cells[1:]))]
    texts = [cells for cells in columns if cells not in numbers]
    if len(columns) < 2 or not texts:
        raise BadFileError("a row lacks its name or its number; list one class a line")
    headed = [cells for cells in texts if _HEADING.fullmatch(cells[0])]
    top = int(bool(headed) or not all(_INTEGER.fullmatch(cells[0]) for cells in numbers))
    names = (headed or texts)[0][top:]
    return next(filter(None, (_ordered(names, cells[top:]) for cells in numbers)), names)


def _by_number(lines: list[str]) -> tuple[str, ...]:
    """Sort lines like `0 chair` or `chair 0` by number. Lines like `type 1`, `type 2` are names."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        names = tuple(match["name"] for match in found)
        numbers = tuple(match["number"] for match in found)
        if len(set(names)) == len(lines) and (ordered := _ordered(names, numbers)):
            return ordered
    return tuple(lines)


def _ordered(names: tuple[str, ...], numbers: tuple[str, ...]) -> tuple[str, ...]:
    """The names in the order of their numbers, if those count them from 0 or 1."""
    by_number = dict(zip(map(float, numbers), names, strict=True))
    order = sorted(by_number)
    counts = order in ([*range(len(names))], [*range(1, len(names) + 1)])
    return tuple(by_number[number] for number in order) if counts else ()


def _text(file: FilePath) -> str:
    with reading(file):
        return read_text(file, _MAX_BYTES)
