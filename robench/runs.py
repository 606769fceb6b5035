"""A run folder's results from Python: `robench.load`, `robench.merge` and `Results`.

Plots, clouds, exports and merging are imported on use, so that printing a report starts quickly.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from math import inf, nan
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from robench.base.choices import Across, FigureName
from robench.base.errors import RobenchError, did_you_mean
from robench.base.files import atomically
from robench.render import render, show
from robench.render.formats import SUFFIXES
from robench.render.html import as_html
from robench.results.cells import Cell, cells_of
from robench.results.flags import flags_of
from robench.results.layout import check_columns, records_of
from robench.results.picking import pick
from robench.results.reports import page_tables, report_tables
from robench.results.result import Result
from robench.results.result_set import ResultSet
from robench.results.table import Record, Table
from robench.results.views import find_view
from robench.store.manifest import FILE_NAME, Manifest

if TYPE_CHECKING:
    from pandas import DataFrame

_PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_RECORD_FORMATS = ("json", "csv")


def load(folder: str | Path) -> "Results":
    """Open a run folder."""
    path = Path(folder).expanduser()
    return Results(path, cells_of(path, Manifest.read(path)))


def merge(folders: Iterable[str | Path] | str | Path, out: str | Path) -> "Results":
    """Join the run folders of a command's shards into the run folder `out`.

    A shard that is missing, unfinished, given twice or of another command is an error, and then
    nothing is written. The shards stay as they are.
    """
    from robench.store.merging import merge_shards

    folders = [folders] if isinstance(folders, str | Path) else folders
    path = Path(out).expanduser()
    manifest = merge_shards([Path(folder).expanduser() for folder in folders], path)
    return Results(path, cells_of(path, manifest))


class Results:
    """The results of a run, or some of them. Printing it shows the report."""

    def __init__(self, folder: Path, cells: Sequence[Cell], keep_alive: object = None) -> None:
        self.folder = folder
        self._cells = cells
        self._keep_alive = keep_alive
        self._source: Results | None = None

    @cached_property
    def _whole_run(self) -> dict[Cell, Result]:
        """Flags and worst cases come from the whole run, so that picking cells hides nothing."""
        if self._source:
            return self._source._whole_run
        flags = flags_of(self._cells)
        return {cell: cell.result(flags.get(cell, ())) for cell in self._cells}

    @cached_property
    def _results(self) -> ResultSet:
        whole = self._whole_run
        shown = [whole.get(cell) or cell.result(whole[cell.whole].flags) for cell in self._cells]
        return ResultSet(shown, list(whole.values()))

    @cached_property
    def _records(self) -> dict[Cell, Record]:
        return dict(zip(self._cells, records_of(self._results.shown).values(), strict=True))

    def _part(self, cells: Sequence[Cell]) -> "Results":
        part = Results(self.folder, cells, self._keep_alive)
        part._source = self
        return part

    @property
    def failures(self) -> list[str]:
        """What went wrong, for each component that failed."""
        statuses = (cell.status for cell in self._cells)
        return list(dict.fromkeys(reason for status, reason in statuses if status == "failed"))

    def only(self, **names: str | Sequence[str]) -> "Results":
        """The cells with one of the given names for `dataset`, `victim`, `attack` and so on."""
        cells = self._cells
        for kind, wanted in names.items():
            cells = pick(cells, kind, wanted)
        return self._part(cells)

    def by_class(self) -> "Results":
        """The same results, with each cell split by the samples' class."""
        return self._part([part for cell in self._cells for part in cell.by_class()])

    def table(self, view: str | None = None, **options: Any) -> "DataFrame":
        """One row for each cell, or the rows of a view such as `attacks`. Rates are fractions."""
        from pandas import DataFrame

        frame = DataFrame(self._records_of(view=view, **options))
        return frame.astype({name: float for name in frame if frame[name].isna().all()})

    def defenses(self) -> "DataFrame":
        """One row for each victim and defense under each threat: the view `models`."""
        return self.table("models")

    def samples(self) -> "DataFrame":
        """One row for each sample of each finished cell."""
        from pandas import DataFrame, concat

        frames = [DataFrame(cell.sample_columns()) for cell in self._cells if cell.judged]
        return concat(frames, ignore_index=True) if frames else DataFrame()

    def render(
        self,
        format: str = "table",
        columns: Sequence[str] = (),
        *,
        view: str | None = None,
        time: bool = False,
        samples: bool = False,
        across: Across | None = None,
        mce: str | None = None,
        defenses: bool = False,
        ids: Sequence[str] = (),
    ) -> str:
        """The report as text.

        Args:
            format: `table`, `json`, `csv`, `md`, `latex` or `html`.
            columns: The values to show in a table, in place of the usual ones.
            view: Show only this view, such as `attacks`, `models`, `matrix` or `budgets`.
            time: Show the attack's time for one sample too.
            samples: Give a row for each sample, not for each cell; JSON and CSV only.
            across: Show one value, with a column for each `victim`, `attack` and so on.
            mce: Show corruption errors, relative to those of this victim.
            defenses: Show only the view `models`.
            ids: The samples whose clouds the HTML page shows.
        """
        options = {"columns": columns, "time": time, "across": across, "mce": mce}
        options |= {"view": view, "defenses": defenses}
        if samples and (format not in _RECORD_FORMATS or view or across or mce or defenses):
            raise RobenchError("a row for each sample needs the format json or csv, and no view")
        if format == "html" and not any(options.values()) and not self._results.is_split:
            return self._page(ids)
        if ids:
            raise RobenchError("--ids picks the samples of a --figure, or of the whole html page")
        if format not in _RECORD_FORMATS:
            return render(self._tables(**options), format)
        if columns:
            raise RobenchError(f"{format} holds every column; --column is for the tables")
        records = self._sample_records() if samples else self._records_of(**options)
        return render([Table([], [], [], records=records)], format)

    def show(
        self, columns: Sequence[str] = (), *, console: Console | None = None, **options: Any
    ) -> None:
        """Print the report in colour, at the terminal's width. The options are as in `render`."""
        show(self._tables(columns=columns, **options), console)

    def _tables(self, **options: Any) -> list[Table]:
        if not (tables := report_tables(self._results, **options)):
            where = f" in the view '{view}'" if (view := options.get("view")) else ""
            raise RobenchError(f"{self.folder} has no finished cell to show{where}")
        return tables

    def _records_of(self, **options: Any) -> list[Record]:
        if not any(options.values()):
            return list(self._records.values())
        return [
            record for t in report_tables(self._results, **options) for record in t.to_records()
        ]

    def _sample_records(self) -> list[Record]:
        frame = self.samples().replace([inf, -inf], nan)
        return frame.astype(object).where(frame.notna(), None).to_dict("records")

    def _page(self, ids: Sequence[str]) -> str:
        """Every view, and some clean and attacked clouds, in one HTML file."""
        from robench.render.viewer import scene_as_html
        from robench.render.viewer.attacks import browse_attacks

        clouds = scene_as_html(browse_attacks(self._finished("show"), list(map(str, ids))))
        title = f"Run {self.folder.resolve().name}"
        return as_html(page_tables(self._results), title, clouds=clouds)

    def _finished(self, purpose: str) -> list[Cell]:
        if not (finished := [cell for cell in self._cells if cell.columns]):
            raise RobenchError(f"{self.folder} has no finished cell to {purpose}")
        return finished

    def check(
        self,
        columns: Sequence[str],
        against: str | None = None,
        mce: str | None = None,
        view: str | None = None,
    ) -> None:
        """Raise if a report would not know these names."""
        if view:
            find_view(view)
        check_columns(self._records.values(), columns)
        records = [cell.record for cell in self._cells]
        known = {name for record in records for part in record.options.values() for name in part}
        known |= {metric.name for record in records for metric in record.metrics}
        if against and against not in known:
            raise RobenchError(f"unknown option '{against}' {did_you_mean(against, known)}")
        pick(self._cells, "victim", [mce] if mce else [])

    def save(
        self,
        to: str | Path,
        columns: Sequence[str] = (),
        *,
        against: str | None = None,
        figure: FigureName | None = None,
        ids: Sequence[str] = (),
        **options: Any,
    ) -> None:
        """Write the report in the format that the suffix names. The options are as in `render`.

        A `.png`, `.svg` or `.pdf` file is a `figure` (of the samples `ids`, if given), or else a
        plot of the one column (by default the success rate) `against` an option or a limit.
        """
        path = Path(to).expanduser()
        suffix = path.suffix.lower()
        if suffix not in (suffixes := [*SUFFIXES, *_PLOT_SUFFIXES]):
            raise RobenchError(f"cannot write a report to {path}: end it in {', '.join(suffixes)}")
        if (suffix in _PLOT_SUFFIXES) != bool(against or figure):
            raise RobenchError(
                "a plot needs both --against NAME (or --figure NAME) and a .png, .svg or .pdf file"
            )
        if suffix in _PLOT_SUFFIXES and options.get("view"):
            raise RobenchError("a view is a table; write it to a text or .html file")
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

                save_figure(curves(self._records, against, columns), partial, suffix[1:])
            else:
                text = self.render(SUFFIXES[suffix], columns, ids=ids, **options)
                partial.write_text(text, encoding="utf-8")

    def export(self, to: str | Path, *, overwrite: bool = False) -> int:
        """Write the attacked clouds to a `.h5` or `.npz` file, or as PLY files to a folder."""
        from robench.render.export import export

        return export(self._finished("export"), Path(to).expanduser(), overwrite=overwrite)

    def __repr__(self) -> str:
        return self.render()
