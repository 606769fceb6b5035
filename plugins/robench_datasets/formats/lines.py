"""Text read line by line, so that a fault can be told by its line."""

import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench_datasets.formats.shape import check_count, cut_short
from robench_datasets.sources.places import FileFaultError, as_utf8

MOST_COLUMNS = 4096
_COMMENT_MARKS = (b"#", b"//", b"%")
_FAILED_FORMULA = re.compile(rb"#(N/A|[A-Z/0]+[!?])")
_LONGEST_LINE = 2**20
_SHOWN = 60


class Lines:
    """The lines that are neither blank nor comments. `number` is that of the last one taken."""

    def __init__(self, data: bytes) -> None:
        self.text = as_utf8(data).replace("\N{MINUS SIGN}".encode(), b"-")
        self.number, self._line = 0, b""
        self.comments: list[str] = []
        self._lines = self._content()

    def __iter__(self) -> Iterator[str]:
        return self._lines

    def _content(self) -> Iterator[str]:
        for number, line in enumerate(BytesIO(self.text), 1):
            self.number, self._line = number, line
            if len(line) > _LONGEST_LINE:
                raise self.fault(f"is past the limit of {_LONGEST_LINE:,} characters")
            bare = line.strip(b' \t\n,;|"\x1a')
            if bare.startswith(_COMMENT_MARKS) and not _FAILED_FORMULA.match(bare):
                self.comments = [*self.comments[-20:], bare.lstrip(b"#/%").decode()]
            elif bare:
                yield line.partition(b" #")[0].rstrip(b"\n").decode()

    def rewind(self) -> None:
        self._lines = self._content()

    def fault(self, problem: str) -> FileFaultError:
        shown = self._line.decode().strip()
        shown = shown[:_SHOWN] + "..." * (len(shown) > _SHOWN)
        cause = "" if self._line.endswith(b"\n") else "; the file may be cut short"
        return FileFaultError(f"line {self.number}, {shown!r}, {problem}{cause}")

    @contextmanager
    def expecting(self, what: str) -> Iterator[None]:
        """Blame the current line for what fails to parse."""
        try:
            yield
        except (ValueError, IndexError, KeyError, OverflowError):
            raise self.fault(f"is not {what}") from None

    def take(self, count: int, what: str) -> Iterator[str]:
        """Exactly as many lines as a header declared."""
        check_count(count, what)
        taken = 0
        for taken, line in enumerate(islice(self, count), 1):  # noqa: B007
            yield line
        if taken < count:
            raise cut_short(f"{taken:,} of {count:,} {what}")

    def end(self) -> None:
        if next(self._lines, None) is not None:
            raise self.fault("is more than the header declares")

    def records(
        self,
        rows: Iterator[str],
        names: Sequence[str | None],
        separator: str | None = None,
        convert: Callable[[str], float] | None = None,
    ) -> NDArray[Any]:
        """Rows of exactly these columns: the named ones as doubles, the others passed over."""
        if not 0 < len(names) <= MOST_COLUMNS:
            raise FileFaultError(f"it has {len(names):,} columns, not 3 to {MOST_COLUMNS:,}")
        fields = [(name or f" {at}", "f8" if name else "U1") for at, name in enumerate(names)]
        converters: Any = convert and {at: convert for at, name in enumerate(names) if name}
        with self.expecting(f"a point of {len(names)} columns"), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # That there are no rows.
            return np.loadtxt(
                rows,
                fields,
                comments=None,
                delimiter=separator,
                converters=converters,
                quotechar='"',
                ndmin=1,
            )


def split_header(data: bytes, last_word: bytes) -> tuple[bytes, memoryview] | None:
    """The header up to the line that starts with this word, and the binary data after it."""
    end = re.search(rb"(?mi)^" + last_word + rb"[^\n]*\n", data[:_LONGEST_LINE])
    if end is None or not re.search(rb"(?mi)^(format|data)\s+binary", data[: end.end()]):
        return None
    return data[: end.end()], memoryview(data)[end.end() :]
