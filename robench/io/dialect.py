"""How a table of points is written: its separator and its decimal mark."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from robench.io.files import BadFileError

# In the order of preference; None is any run of white space.
_SEPARATORS = (";", "|", None, "\t", ",")
_NUMBER = re.compile(r"[-+]?([.,]?\d+([.,]\d+)*\.?(e[-+]?\d+)?|nan|inf(inity)?)", re.I | re.A)
_INTEGER = re.compile(r"[-+]?\d+", re.A)
_WITH_THOUSANDS_SEPARATORS = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_point(cells: Sequence[str]) -> bool:
    return sum(map(is_number, cells)) >= 3


def cells_of(line: str, separator: str | None) -> list[str]:
    if separator is None:
        return [cell.strip('"') for cell in line.split()]
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=separator), [])]
    except csv.Error:
        return []


def separator_and_width(sample: Sequence[str]) -> tuple[str | None, int]:
    """Return the separator and column count by which the most lines have three or more numbers."""
    votes: Counter[tuple[str | None, int]] = Counter()
    for separator in _SEPARATORS:
        for line in sample:
            if separator is None or separator in line:
                cells = cells_of(line, separator)
                votes[separator, len(cells)] += is_point(cells)
    if not +votes:
        raise BadFileError(
            "no line has three numbers, as x y z; if it is not a cloud, move it elsewhere"
        )
    return votes.most_common(1)[0][0]


def refuse_split_decimals(rows: Sequence[Sequence[str]]) -> None:
    """Refuse rows like `1,5,2,5,3,5`, which could be three decimals or six integers."""
    if all(
        len(row) >= 6 and all(map(_INTEGER.fullmatch, row[:6])) and "".join(row[1:6:2]).isdecimal()
        for row in rows
    ):
        raise BadFileError(
            f"in {','.join(rows[0][:6])} a comma may separate columns or mark decimals; "
            "save it with decimal points, or put a header such as x,y,z,r,g,b on top"
        )


def number_reader(cells: Sequence[str]) -> Callable[[str], float] | None:
    """Return a parser for numbers written like these, or None if they contain no commas."""
    if not (example := next((cell for cell in cells if "," in cell), None)):
        return None
    readers = [partial(_number, mark) for mark in (",", ".")]
    fitting = [read for read in readers if _reads_all(read, cells)]
    if not fitting:
        raise BadFileError(f"it mixes decimal commas, as in {example}, and decimal points")
    # If every number is like 1,234, the two readings differ only by a factor of 1,000, which
    # normalising the cloud removes.
    alike = all(cell.count(",") == 1 and "." not in cell for cell in cells if cell != "0")
    if len(fitting) > 1 and not alike:
        raise BadFileError(
            f"in {example} the comma may mark decimals or thousands; "
            "save it with decimal points and without thousands separators"
        )
    return fitting[0]


def _number(mark: str, cell: str) -> float:
    other = "." if mark == "," else ","
    if other in cell and not _WITH_THOUSANDS_SEPARATORS[mark].fullmatch(cell.strip()):
        raise ValueError(cell)
    return float(cell.replace(other, "").replace(mark, "."))


def _reads_all(read: Callable[[str], float], cells: Sequence[str]) -> bool:
    try:
        for cell in cells:
            read(cell)
    except ValueError:
        return False
    return True
