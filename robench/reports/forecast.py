"""What a dry run found."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich.console import Console

from robench.base.errors import RobenchError, did_you_mean
from robench.base.progress import clock
from robench.base.words import counted
from robench.reports import documents
from robench.reports.boards import Board, Figure, Line
from robench.reports.rows import NAMES, Cell, Row
from robench.reports.terminal import as_terminal
from robench.store.manifest import Shard

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Outlook:
    """One cell's samples, those that are stored, and one process's time for the rest."""

    samples: int = 0
    stored: int = 0
    seconds: float = 0.0
    at_least: bool = False


class Forecast:
    """The cells that a run would fill. `seconds` is its estimated time on this machine."""

    def __init__(
        self, cells: Mapping[Cell, Outlook], seconds: float, workers: int, shard: Shard | None
    ) -> None:
        self.seconds = seconds
        self._cells, self._workers, self._shard = cells, workers, shard

    @property
    def failures(self) -> list[str]:
        """What went wrong, for each component that failed its trial."""
        return list(dict.fromkeys(cell.record.error for cell in self._cells if cell.record.error))

    def table(self) -> "DataFrame":
        """One row for each cell."""
        from pandas import DataFrame

        return DataFrame(self._rows())

    def _rows(self) -> list[Row]:
        rows = []
        for cell, outlook in self._cells.items():
            record = cell.record
            status = "stored" if outlook.stored == outlook.samples else "to do", ""
            if record.error or record.not_applicable:
                status = cell.status
            rows.append(cell.names | vars(outlook) | {"status": status[0], "reason": status[1]})
        return rows

    def _board(self) -> Board:
        rows = self._rows()
        order = [name for name in NAMES if name != "attack"]
        varying = [name for name in order if len({row[name] for row in rows}) > 1] + ["attack"]
        head = [(n.title(), rows[0][n]) for n in order if n not in varying and rows[0][n]]
        head += [("Shard", str(self._shard))] if self._shard else []
        lines = [Line(tuple(row[name] for name in varying), _figures(row)) for row in rows]
        stored, samples = (sum(row[name] for row in rows) for name in ("stored", "samples"))
        roughly = "at least" if any(row["at_least"] for row in rows) else "about"
        cores = f", with up to {self._workers} workers" if self._workers else ""
        notes = [
            *dict.fromkeys(f"{row['status']}: {row['reason']}" for row in rows if row["reason"]),
            f"{counted(len(rows), 'cell')}; {stored} of {samples} verdicts are stored.",
            f"Estimated time: {roughly} {clock(self.seconds)} on this machine{cores}.",
            "A cell's time is that of one process; work that cells share counts for the first.",
        ]
        return Board(head, varying, ["samples", "stored", "time"], lines, notes)

    def render(self, format: str = "table") -> str:
        """As `table`, `json`, `csv`, `md` or `latex`."""
        renderers = {
            "table": self._as_text,
            "json": lambda: documents.as_json(self._rows()),
            "csv": lambda: documents.as_csv(self._rows()),
            "md": lambda: documents.as_markdown(self._board()),
            "latex": lambda: documents.as_latex(self._board()),
        }
        if format not in renderers:
            raise RobenchError(f"unknown format '{format}' {did_you_mean(format, renderers)}")
        return renderers[format]()

    def _as_text(self) -> str:
        console = Console(file=(text := io.StringIO()), color_system=None, force_jupyter=False)
        console.print(as_terminal(self._board(), console.width))
        return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())

    def __repr__(self) -> str:
        return self.render()


def _figures(row: Row) -> list[Figure]:
    time = {"to do": ">" * row["at_least"] + clock(row["seconds"]), "not applicable": "n/a"}
    texts = row["samples"], row["stored"], time.get(row["status"], row["status"])
    return [Figure(str(text)) for text in texts]
