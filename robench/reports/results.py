"""The results of a run."""

import io
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console

from robench.errors import RobenchError, did_you_mean
from robench.reports import documents
from robench.reports.boards import boards_of
from robench.reports.export import export
from robench.reports.rows import Cell, Row, ranks_of
from robench.reports.terminal import as_terminal
from robench.store.blocks import Blocks
from robench.store.manifest import Manifest

if TYPE_CHECKING:
    from pandas import DataFrame

_ROW_FORMATS = {"json": documents.as_json, "csv": documents.as_csv}
_BOARD_FORMATS = {"md": documents.as_markdown, "latex": documents.as_latex}


def load(folder: str | Path) -> "Results":
    """Open a run folder."""
    path = Path(folder).expanduser()
    return Results(path, Manifest.read(path))


class Results:
    """A run's cells. Printing it shows the leaderboard."""

    def __init__(self, folder: Path, manifest: Manifest, keep_alive: object = None) -> None:
        self.folder = folder
        self._manifest = manifest
        self._keep_alive = keep_alive
        blocks = Blocks(folder)
        self._cells = [
            Cell(record, manifest.sample_lists[record.samples], blocks) for record in manifest.cells
        ]

    @cached_property
    def _rows(self) -> dict[Cell, Row]:
        ranks = ranks_of(self._cells)
        return {cell: cell.row(ranks.get(cell)) for cell in self._cells}

    @property
    def failures(self) -> list[str]:
        """What went wrong, for each component that failed."""
        return list(dict.fromkeys(cell.record.error for cell in self._cells if cell.record.error))

    def table(self) -> "DataFrame":
        """One row for each cell. Rates are fractions."""
        from pandas import DataFrame

        frame = DataFrame(list(self._rows.values()))
        return frame.astype({name: float for name in frame if frame[name].isna().all()})

    def samples(self) -> "DataFrame":
        """One row for each sample of each finished cell."""
        from pandas import DataFrame, concat

        frames = [DataFrame(cell.sample_columns()) for cell in self._cells if cell.columns]
        return concat(frames, ignore_index=True) if frames else DataFrame()

    def only(self, **names: str | Sequence[str]) -> "Results":
        """The cells with one of the given names for `dataset`, `victim`, `attack` and so on."""
        cells = self._cells
        for kind, wanted in names.items():
            if kind not in (kinds := self._cells[0].names):
                raise RobenchError(f"cannot pick cells by '{kind}' {did_you_mean(kind, kinds)}")
            wanted = [wanted] if isinstance(wanted, str) else wanted
            known = {cell.names[kind] for cell in cells}
            for name in set(wanted) - known:
                raise RobenchError(f"the run has no {kind} '{name}' {did_you_mean(name, known)}")
            cells = [cell for cell in cells if not wanted or cell.names[kind] in wanted]
        chosen = self._manifest.model_copy(update={"cells": [cell.record for cell in cells]})
        return Results(self.folder, chosen, self._keep_alive)

    def render(
        self, format: str = "table", columns: Sequence[str] = (), *, samples: bool = False
    ) -> str:
        """The report as `table`, `json`, `csv`, `md` or `latex`.

        Args:
            format: One of those five.
            columns: The figures to show in a table, in place of the usual ones.
            samples: A row for each sample, not for each cell; JSON and CSV only.
        """
        if format not in (formats := ["table", *_ROW_FORMATS, *_BOARD_FORMATS]):
            raise RobenchError(f"unknown format '{format}' {did_you_mean(format, formats)}")
        if samples:
            if format not in _ROW_FORMATS:
                raise RobenchError("a row for each sample needs the format json or csv")
            frame = self.samples().replace([float("inf"), -float("inf")], float("nan"))
            return _ROW_FORMATS[format](
                frame.astype(object).where(frame.notna(), None).to_dict("records")
            )
        if format in _ROW_FORMATS:
            return _ROW_FORMATS[format](list(self._rows.values()))
        if format in _BOARD_FORMATS:
            return "\n".join(map(_BOARD_FORMATS[format], boards_of(self._rows, columns)))
        text = io.StringIO()
        self.show(columns, Console(file=text, width=80, color_system=None, force_jupyter=False))
        return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())

    def show(self, columns: Sequence[str] = (), console: Console | None = None) -> None:
        """Print the leaderboard, in colour and at the terminal's width."""
        console = console or Console()
        for position, board in enumerate(boards_of(self._rows, columns)):
            console.line(2 if position else 0)
            console.print(as_terminal(board))

    def export(self, to: str | Path, *, overwrite: bool = False) -> int:
        """Write the attacked clouds to a `.h5` or `.npz` file, or as PLY files to a folder."""
        if not (finished := [cell for cell in self._cells if cell.columns]):
            raise RobenchError(f"{self.folder} has no finished cell to export")
        return export(finished, Path(to).expanduser(), overwrite=overwrite)

    def __repr__(self) -> str:
        return self.render()
