"""Tables of points: XYZ, TXT, CSV and PTS."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench.io import dialect
from robench.io.files import BadFileError, FilePath, read_text
from robench.io.lines import Lines
from robench.io.shape import NORMAL_NAMES, XYZ, Shape, are_normals, check_count, from_fields

SUFFIXES = (".xyz", ".xyzn", ".xyzrgb", ".txt", ".csv", ".tsv", ".pts", ".asc")

Rows = Sequence[Sequence[str]]
Columns = dict[int, str]

_SAMPLE_LINES = 100
_COUNT = re.compile(r'[\s"]*(\d{1,18})([\s,;|"]+\d)?[\s,;|"]*', re.A)
_UNIT = re.compile(r"\s*[(\[].*?[)\]]|[ _](mm|cm|m)\b")
_ALIASES = {"easting": "x", "northing": "y", "elevation": "z", "height": "z", "altitude": "z"}
_ALIASES |= {f"points:{at}": name for at, name in enumerate(XYZ)}
_ALIASES |= dict(zip(NORMAL_NAMES[1], NORMAL_NAMES[0], strict=True))
_AFFIX = re.compile(r"^(pos(ition)?|point|coord)[ _.]?(?=[xyz]$)|(?<=^[xyz])[ _.]?(pos|coord\w*)$")
_DEGREES = {"lat", "latitude", "lon", "long", "longitude"}
_ROW_NUMBER = "row number"


def read(file: FilePath) -> Shape:
    return from_fields(read_columns(file))


def read_columns(file: FilePath, extra: Columns | None = None) -> NDArray[Any]:
    """The columns x, y and z, normals if there are any, and the `extra` ones by position."""
    lines = Lines(read_text(file))
    check_count(lines.text.count(b"\n"), "lines")
    sample = list(islice(lines, _SAMPLE_LINES))
    separator, width = dialect.separator_and_width(sample)
    split = [dialect.cells_of(line, separator) for line in sample]
    rows = [cells for cells in split if len(cells) == width and dialect.is_point(cells)]
    # A first row of 0 1 2 is a header only if the other rows have decimals. Otherwise it is a
    # point.
    if _is_numeric_header(rows[0]) and any("." in cell for row in rows for cell in row):
        del rows[0]
    top = split.index(rows[0])

    columns = _named_columns([*reversed(sample[:top]), *lines.comments], separator, width)
    if not columns and separator == ",":
        dialect.refuse_split_decimals(rows)
    columns = columns or _likely_columns(rows, width)
    numbers = [row[at] for row in rows for at in columns]
    convert = dialect.number_reader([cell for cell in numbers if dialect.is_number(cell)])
    if len(columns) < 6:
        columns |= _unnamed_normals(rows, max(columns) + 1, convert or float)
    columns |= extra or {}

    lines.rewind()
    declared = _skip_header(lines, top, separator, width)
    names = [columns.get(at) for at in range(width)]
    records = lines.records(iter(lines), names, separator, convert)
    if declared not in (None, len(records)):
        raise BadFileError(
            f"it has {len(records):,} points, but the count on top is {declared:,}: "
            "it is cut short, or the count is wrong"
        )
    if _ROW_NUMBER in names and not (np.diff(records[_ROW_NUMBER]) > 0).all():
        raise BadFileError(
            "its first column may be x or a row number; put a header such as id x y z on top"
        )
    return records


def _is_numeric_header(cells: Sequence[str]) -> bool:
    """Whether the row is the header that pandas writes for unnamed columns: 0, 1, 2."""
    named = [cell for cell in cells if cell]
    return len(named) >= 3 and named == [str(at) for at in range(len(named))]


def _skip_header(lines: Lines, count: int, separator: str | None, width: int) -> int | None:
    """Skip the lines above the first point. Return the number of points, if they state it."""
    declared = None
    for line in islice(lines, count):
        cells = dialect.cells_of(line, separator)
        if _is_numeric_header(cells):
            continue
        if found := _COUNT.fullmatch(line):
            declared = int(found[1])
        elif _is_damaged_point(cells, width):
            raise lines.error(f"is not a point of {width} columns")
    return declared


def _is_damaged_point(cells: Sequence[str], width: int) -> bool:
    """Whether a line above the first point looks more like a damaged point than like a title."""
    numbers = [cell for cell in cells if dialect.is_number(cell)]
    if not numbers or 2 * len(numbers) < len(cells):
        return False
    has_fractions = not all(number.lstrip("+-").isdecimal() for number in numbers)
    return cells[0] in ("", numbers[0]) or (has_fractions and len(cells) >= width)


def _named_columns(headings: Sequence[str], separator: str | None, width: int) -> Columns:
    for heading in headings:
        plain = _UNIT.sub("", heading.lower())
        for cells in (dialect.cells_of(plain, separator), re.split(r"[\s,;]+", plain.strip())):
            names = _standard_names(cells)
            # R leaves the column of row names without a heading, and quotes the others.
            shift = int('"' in heading and len(names) == width - 1)
            if set(XYZ) <= set(names) and len(names) + shift == width:
                wanted = XYZ + NORMAL_NAMES[0] * (set(NORMAL_NAMES[0]) <= set(names))
                return {names.index(name) + shift: name for name in wanted}
            if len(_DEGREES & set(names)) > 1:
                raise BadFileError(
                    "it has latitudes and longitudes; project them to metres, as x and y"
                )
    return {}


def _standard_names(cells: Sequence[str]) -> list[str]:
    names = [_AFFIX.sub("", cell) for cell in cells]
    aliases = {alias: name for alias, name in _ALIASES.items() if name not in names}
    return [aliases.get(name, name) for name in names]


def _likely_columns(rows: Rows, width: int) -> Columns:
    """Without a header, use the first three adjacent numeric columns, after any row numbers."""
    tally = Counter(at for row in rows for at, cell in enumerate(row) if dialect.is_number(cell))
    numeric = {at for at, count in tally.items() if 2 * count > len(rows)}
    start = next((at for at in range(width) if {at, at + 1, at + 2} <= numeric), None)
    if start is None:
        raise BadFileError(
            "it has no three adjacent columns of numbers; add a header with x, y and z"
        )
    is_numbered = start + 3 in numeric and _is_row_number_column(
        [row[start : start + 2] for row in rows]
    )
    return dict(enumerate((_ROW_NUMBER, *XYZ) if is_numbered else XYZ, start))


def _is_row_number_column(pairs: Rows) -> bool:
    """Whether the first column holds integers that rise by 1, or that rise beside decimals."""
    if len(pairs) < 3 or not all(first.isdecimal() for first, _ in pairs):
        return False
    steps = np.diff([float(first) for first, _ in pairs])
    has_fractions = not all(second.lstrip("+-").isdecimal() for _, second in pairs)
    return bool((steps > 0).all() and (has_fractions or steps.max() == 1))


def _unnamed_normals(rows: Rows, start: int, convert: Callable[[str], float]) -> Columns:
    try:
        vectors = np.array([[*map(convert, row[start : start + 3])] for row in rows])
    except ValueError:
        return {}
    return dict(enumerate(NORMAL_NAMES[0], start)) if are_normals(vectors) else {}
