"""Text read line by line, so that an error can name its line."""

import re
import warnings
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench.io.files import BadFileError, cut_short, decode
from robench.io.shape import check_count

MAX_COLUMNS = 4096
_COMMENT_MARKS = (b"#", b"//", b"%")
_SPREADSHEET_ERROR = re.compile(rb"#(N/A|[A-Z/0]+[!?])")
_MAX_LINE_LENGTH = 2**20
_MAX_CHARACTERS_SHOWN = 60


class Lines:
    """Iterates over the lines that are not blank or comments. `number` is the current line's."""

    def __init__(self, text: str) -> None:
        self.text = text.replace("\N{MINUS SIGN}", "-").encode()
        self.number, self._line = 0, b""
        self.comments: list[str] = []
        self._lines = self._content()

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def _content(self) -> Iterator[str]:
        for number, line in enumerate(BytesIO(self.text), 1):
            self.number, self._line = number, line
            if len(line) > _MAX_LINE_LENGTH:
                raise self.error(f"is past the limit of {_MAX_LINE_LENGTH:,} characters")
            bare = line.strip(b' \t\n,;|"\x1a')
            if bare.startswith(_COMMENT_MARKS) and not _SPREADSHEET_ERROR.match(bare):
                self.comments = [*self.comments[-20:], bare.lstrip(b"#/%").decode()]
            elif bare:
                yield line.partition(b" #")[0].rstrip(b"\n").decode()

    def rewind(self) -> None:
        self._lines = self._content()

    def error(self, problem: str) -> BadFileError:
        shown = self._line.decode().strip()
        shown = shown[:_MAX_CHARACTERS_SHOWN] + "..." * (len(shown) > _MAX_CHARACTERS_SHOWN)
        cause = "" if self._line.endswith(b"\n") else "; the file may be cut short"
        return BadFileError(f"line {self.number}, {shown!r}, {problem}{cause}")

    @contextmanager
    def expecting(self, what: str) -> Iterator[None]:
        """Turn a parsing error into a message that the current line is not `what`."""
        try:
            yield
        except (ValueError, IndexError, KeyError, OverflowError):
            raise self.error(f"is not {what}") from None

    def take(self, count: int, what: str) -> Iterator[str]:
        """Yield exactly `count` lines, or raise an error if the file ends before that."""
        check_count(count, what)
        taken = 0
        for taken, line in enumerate(islice(self, count), 1):  # noqa: B007
            yield line
        if taken < count:
            raise cut_short(f"{taken:,} of {count:,} {what}")

    def end(self) -> None:
        if next(self._lines, None) is not None:
            raise BadFileError(
                f"from line {self.number} it holds more than its header declares; correct the count"
            )

    def records(
        self,
        rows: Iterator[str],
        names: Sequence[str | None],
        separator: str | None = None,
        convert: Callable[[str], float] | None = None,
    ) -> NDArray[Any]:
        """Parse rows into a structured array. Named columns become float64; None skips a column."""
        if not 0 < len(names) <= MAX_COLUMNS:
            raise BadFileError(f"it has {len(names):,} columns, not 3 to {MAX_COLUMNS:,}")
        fields = [(name or f" {at}", "f8" if name else "U1") for at, name in enumerate(names)]
        converters: Any = convert and {at: convert for at, name in enumerate(names) if name}
        with self.expecting(f"a point of {len(names)} columns"), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # NumPy warns if there are no rows.
            return np.loadtxt(
                rows,
                fields,
                comments=None,
                delimiter=separator,
                converters=converters,
                quotechar='"',
                ndmin=1,
                encoding=None,
            )

    def polygons(self, count: int, column: int = 0) -> tuple["array[int]", "array[int]"]:
        """Read `count` faces, and return all their vertex indices and the size of each face.

        In each row, the face's size is in `column`, and its vertex indices follow.
        """
        corners, sizes = array("q"), array("q")
        with self.expecting("a whole face"):
            for line in self.take(count, "faces"):
                size, *rest = line.split()[column:]
                sizes.append(int(size))
                if not 0 <= sizes[-1] <= len(rest):
                    raise ValueError
                corners.extend(map(int, rest[: sizes[-1]]))
        return corners, sizes


def split_header(data: bytes, last_word: bytes) -> tuple[str, memoryview | None]:
    """A binary file's header, up to the line that starts with `last_word`, and the data after it.

    For a text file it gives all the text, and None.
    """
    end = re.search(rb"(?mi)^[ \t]*" + last_word + rb"[^\r\n]*\r?\n", data[:_MAX_LINE_LENGTH])
    if end is None or not re.search(rb"(?mi)^[ \t]*(format|data)\s+binary", data[: end.end()]):
        return decode(data), None
    return decode(data[: end.end()]), memoryview(data)[end.end() :]
