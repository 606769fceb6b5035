"""The results of a run."""

import io
from collections.abc import Sequence
from functools import cached_property
from math import inf, nan
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from rich.console import Console

from robench.base.choices import Across, FigureName, Format
from robench.base.errors import RobenchError, did_you_mean
from robench.base.files import atomically
from robench.reports import documents
from robench.reports.boards import Board
from robench.reports.corruption import corruption_errors
from robench.reports.defenses import defense_tables
from robench.reports.export import export
from robench.reports.flags import flags_of
from robench.reports.picking import pick
from robench.reports.rows import Cell, Row, cells_of, ranks_of
from robench.reports.tables import boards_of, check_columns
from robench.reports.terminal import as_terminal
from robench.store.manifest import FILE_NAME, Manifest

if TYPE_CHECKING:
    from pandas import DataFrame

_ROW_FORMATS = {"json": documents.as_json, "csv": documents.as_csv}
_BOARD_FORMATS = {"md": documents.as_markdown, "latex": documents.as_latex}
TEXT_SUFFIXES = {
    ".txt": "table",
    ".json": "json",
    ".csv": "csv",
    ".md": "md",
    ".tex": "latex",
    ".html": "html",
}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def load(folder: str | Path) -> "Results":
    """Open a run folder."""
    path = Path(folder).expanduser()
    return Results(path, cells_of(path, Manifest.read(path)))


def _frame(rows: list[Row]) -> "DataFrame":
    from pandas import DataFrame

    frame = DataFrame(rows)
    return frame.astype({name: float for name in frame if frame[name].isna().all()})


class Results:
    """A run's cells. Printing it shows the leaderboard."""

    def __init__(self, folder: Path, cells: Sequence[Cell], keep_alive: object = None) -> None:
        self.folder = folder
        self._cells = cells
        self._keep_alive = keep_alive
        self._source: Results | None = None

    @cached_property
    def _rows(self) -> dict[Cell, Row]:
        ranks = ranks_of(self._cells)
        return {
            cell: cell.row(ranks.get(cell)) | {"flags": " ".join(self._flags.get(cell.whole, ()))}
            for cell in self._cells
        }

    @cached_property
    def _flags(self) -> dict[Cell, list[str]]:
        """From the whole run, so that picking cells hides no flag."""
        return self._source._flags if self._source else flags_of(self._cells)

    def _part(self, cells: Sequence[Cell]) -> "Results":
        part = Results(self.folder, cells, self._keep_alive)
        part._source = self
        return part

    @property
    def failures(self) -> list[str]:
        """What went wrong, for each component that failed."""
        statuses = (cell.status for cell in self._cells)
        return list(dict.fromkeys(reason for status, reason in statuses if status == "failed"))

    def table(self) -> "DataFrame":
        """One row for each cell. Rates are fractions."""
        return _frame(list(self._rows.values()))

    def defenses(self) -> "DataFrame":
        """One row for each victim and defense under each threat: its worst cases, and its rank."""
        return _frame([row for rows, _ in self._summaries(defenses=True) for row in rows])

    @property
    def _whole(self) -> Sequence[Cell]:
        return self._source._whole if self._source else self._cells

    @property
    def _is_split(self) -> bool:
        return any(cell.whole is not cell for cell in self._cells)

    def _summaries(
        self, *, mce: str | None = None, defenses: bool = False
    ) -> list[tuple[list[Row], Board]]:
        """The tables whose rows are not cells."""
        if defenses and (mce or self._is_split):
            raise RobenchError("--defenses is a table of its own; leave out --mce and --by-class")
        if mce:
            return list(corruption_errors(self._cells, mce))
        return defense_tables(self._cells, self._whole)

    def samples(self) -> "DataFrame":
        """One row for each sample of each finished cell."""
        from pandas import DataFrame, concat

        frames = [DataFrame(cell.sample_columns()) for cell in self._cells if cell.judged]
        return concat(frames, ignore_index=True) if frames else DataFrame()

    def only(self, **names: str | Sequence[str]) -> "Results":
        """The cells with one of the given names for `dataset`, `victim`, `attack` and so on."""
        cells = self._cells
        for kind, wanted in names.items():
            cells = pick(cells, kind, [wanted] if isinstance(wanted, str) else wanted)
        return self._part(cells)

    def by_class(self) -> "Results":
        """The same results, with each cell split by the samples' class."""
        cells = [part for cell in self._cells for part in cell.by_class()]
        return self._part(cells)

    def render(
        self,
        format: str = "table",
        columns: Sequence[str] = (),
        *,
        time: bool = False,
        samples: bool = False,
        across: Across | None = None,
        mce: str | None = None,
        defenses: bool = False,
        ids: Sequence[str] = (),
    ) -> str:
        """The report as `table`, `json`, `csv`, `md`, `latex` or `html`.

        Args:
            format: One of those six.
            columns: The figures to show in a table, in place of the usual ones.
            time: Show the attack's time for one sample too.
            samples: A row for each sample, not for each cell; JSON and CSV only.
            across: Show one figure, with a column for each `victim`, `attack` and so on.
            mce: Show corruption errors, relative to those of this victim.
            defenses: Show only the table of victims and defenses.
            ids: The samples whose clouds the HTML page shows.
        """
        if format not in (formats := get_args(Format)):
            raise RobenchError(f"unknown format '{format}' {did_you_mean(format, formats)}")
        if ids and format != "html":
            raise RobenchError("--ids picks the samples of a --figure, or of an html page")
        if format == "html":
            if columns or time or samples or across or mce or defenses or self._is_split:
                raise RobenchError("the html page holds every table; it takes only picks and --ids")
            from robench.leaderboard.run_page import run_page

            return run_page(self.folder, self._cells, self._whole, self._flags, ids)
        if samples and (mce or defenses or format not in _ROW_FORMATS):
            raise RobenchError(
                "a row for each sample needs the format json or csv, and no --mce or --defenses"
            )
        if format in _ROW_FORMATS:
            if columns or across:
                raise RobenchError(
                    f"{format} holds every column; --column and --across are for the tables"
                )
            if mce or defenses:
                tables = self._summaries(mce=mce, defenses=defenses)
                return _ROW_FORMATS[format]([row for rows, _ in tables for row in rows])
            return _ROW_FORMATS[format](self._sample_rows() if samples else [*self._rows.values()])
        layout: dict[str, Any] = {"time": time, "across": across, "mce": mce, "defenses": defenses}
        if format in _BOARD_FORMATS:
            return "\n".join(map(_BOARD_FORMATS[format], self._boards(columns, **layout)))
        text = io.StringIO()
        console = Console(file=text, width=80, color_system=None, force_jupyter=False)
        self.show(columns, console=console, **layout)
        return "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines())

    def _boards(
        self,
        columns: Sequence[str],
        *,
        time: bool,
        across: str | None,
        mce: str | None,
        defenses: bool,
    ) -> list[Board]:
        if across and across not in (known := get_args(Across)):
            raise RobenchError(
                f"cannot lay a table across '{across}' {did_you_mean(across, known)}"
            )
        if not (mce or defenses):
            boards = boards_of(self._rows, columns, time=time, across=across)
            if columns or across or self._is_split:
                return boards
            tables = defense_tables(self._cells, self._whole, only_adaptive=True)
            return boards + [board for _, board in tables]
        if columns or time or across:
            own = "--mce" if mce else "--defenses"
            raise RobenchError(
                f"{own} has its own columns; leave out --column, --time and --across"
            )
        if not (tables := self._summaries(mce=mce, defenses=defenses)):
            raise RobenchError(f"{self.folder} has no finished cell to show")
        return [board for _, board in tables]

    def check(
        self, columns: Sequence[str], against: str | None = None, mce: str | None = None
    ) -> None:
        """Raise if a report would not know these names."""
        check_columns(self._rows, columns)
        records = [cell.record for cell in self._cells]
        known = {name for record in records for part in record.options.values() for name in part}
        known |= {metric.name for record in records for metric in record.metrics}
        if against and against not in known:
            raise RobenchError(f"unknown option '{against}' {did_you_mean(against, known)}")
        pick(self._cells, "victim", [mce] if mce else [])

    def _sample_rows(self) -> list[Row]:
        frame = self.samples().replace([inf, -inf], nan)
        return frame.astype(object).where(frame.notna(), None).to_dict("records")

    def show(
        self,
        columns: Sequence[str] = (),
        *,
        time: bool = False,
        across: Across | None = None,
        mce: str | None = None,
        defenses: bool = False,
        console: Console | None = None,
    ) -> None:
        """Print the leaderboard, in colour and at the terminal's width."""
        console = console or Console()
        boards = self._boards(columns, time=time, across=across, mce=mce, defenses=defenses)
        for position, board in enumerate(boards):
            console.line(2 if position else 0)
            console.print(as_terminal(board, console.width))

    def save(
        self,
        to: str | Path,
        columns: Sequence[str] = (),
        *,
        against: str | None = None,
        figure: FigureName | None = None,
        ids: Sequence[str] = (),
        **layout: Any,
    ) -> None:
        """Write the report in the format that the suffix names; `layout` is as in `render`.

        A `.png`, `.svg` or `.pdf` file is a `figure` (of the samples `ids`, if given), or else a
        plot of the one column (by default the success rate) `against` an option or a limit.
        """
        path = Path(to).expanduser()
        suffix = path.suffix.lower()
        if suffix not in (suffixes := [*TEXT_SUFFIXES, *_PLOT_SUFFIXES]):
            raise RobenchError(f"cannot write a report to {path}: end it in {', '.join(suffixes)}")
        if (suffix in _PLOT_SUFFIXES) != bool(against or figure):
            raise RobenchError(
                "a plot needs both --against NAME (or --figure NAME) and a .png, .svg or .pdf file"
            )
        if ids and against and not figure:
            raise RobenchError("--ids picks the samples of a --figure")
        if path.resolve() == (self.folder / FILE_NAME).resolve():
            raise RobenchError(f"{path} is the run's manifest; choose another name")
        with atomically(path) as partial:
            if figure:
                from robench.render.figures import save_figure
                from robench.render.plots import draw

                save_figure(draw(figure, self._cells, against, ids), partial, suffix[1:])
            elif against:
                from robench.render.figures import save_figure
                from robench.render.plots.sweep import curves

                save_figure(curves(self._rows, against, columns), partial, suffix[1:])
            else:
                text = self.render(TEXT_SUFFIXES[suffix], columns, ids=ids, **layout)
                partial.write_text(text, encoding="utf-8")

    def export(self, to: str | Path, *, overwrite: bool = False) -> int:
        """Write the attacked clouds to a `.h5` or `.npz` file, or as PLY files to a folder."""
        if not (finished := [cell for cell in self._cells if cell.columns]):
            raise RobenchError(f"{self.folder} has no finished cell to export")
        return export(finished, Path(to).expanduser(), overwrite=overwrite)

    def __repr__(self) -> str:
        return self.render()
