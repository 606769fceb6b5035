"""Lists of classes and of files, as people save them."""

import json
import re

from robench_datasets.sources.places import FileFaultError, Place, as_utf8, bytes_of, reading

_MOST_BYTES = 64 * 2**20
_SEPARATORS = re.compile(r"[,;\t|]")
_HEADING = re.compile(r"(class(es)?|labels?|categor(y|ies)|shapes?)?[ _]?(names?|id|index)?", re.I)
_NUMBER_FIRST = re.compile(r"(?P<number>\d{1,9})[.:)]?\s+(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+?):?\s+(?P<number>\d{1,9})")


def lines_of(file: Place) -> list[str]:
    """The lines, without blank ones and comments."""
    lines = (line.strip() for line in _text(file).splitlines())
    return [line for line in lines if line and not line.startswith(("#", "//"))]


def names_in_json(file: Place) -> list[str]:
    text = _text(file)
    with reading(file):
        try:
            entries = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FileFaultError(f"not valid JSON ({error}); restore it") from None
        if not isinstance(entries, list) or not all(isinstance(name, str) for name in entries):
            raise FileFaultError("not a list of file names; restore it")
    return entries


def class_names(file: Place) -> tuple[str, ...]:
    """One class a line, perhaps with its number, or all on one line."""
    rows = [cells for line in lines_of(file) if (cells := _cells(line))]
    if rows and all(map(_HEADING.fullmatch, rows[0])):
        del rows[0]
    if rows[1:] and rows[0] == [str(len(rows) - 1)] and not "".join(rows[1]).isdecimal():
        del rows[0]
    with reading(file):
        if not rows:
            raise FileFaultError("it is empty; list one class a line, or remove it")
        if len(rows) == 1:
            return tuple(rows[0])
        if all(len(cells) > 1 for cells in rows):
            return _from_columns(rows)
    return _by_number([", ".join(cells) for cells in rows])


def _cells(line: str) -> list[str]:
    return [name for cell in _SEPARATORS.split(line) if (name := cell.strip().strip('"').strip())]


def _from_columns(rows: list[list[str]]) -> tuple[str, ...]:
    columns = list(zip(*rows, strict=False))
    names = next((cells for cells in columns if not all(map(str.isdecimal, cells))), None)
    if names is None:
        raise FileFaultError("it has only numbers; list one class a line")
    orders = (_ordered(names, cells) for cells in columns if all(map(str.isdecimal, cells)))
    return next(filter(None, orders), names)


def _by_number(lines: list[str]) -> tuple[str, ...]:
    """`0 chair` and `chair 0` are numbered; `type 1`, `type 2` are names."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST):
        found = [match for line in lines if (match := pattern.fullmatch(line))]
        names = tuple(match["name"] for match in found)
        numbers = tuple(match["number"] for match in found)
        if len(set(names)) == len(lines) and (ordered := _ordered(names, numbers)):
            return ordered
    return tuple(lines)


def _ordered(names: tuple[str, ...], numbers: tuple[str, ...]) -> tuple[str, ...]:
    """The names in the order of their numbers, if those count them from 0 or 1."""
    by_number = {number.lstrip("0") or "0": n for number, n in zip(numbers, names, strict=True)}
    first = 0 if "0" in by_number else 1
    wanted = [str(number) for number in range(first, first + len(names))]
    return tuple(map(by_number.__getitem__, wanted)) if set(wanted) == set(by_number) else ()


def _text(file: Place) -> str:
    with reading(file):
        return as_utf8(bytes_of(file, _MOST_BYTES)).decode()
