"""The results of `robench explain`: maps of samples, or analyses of a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Group, RenderableType

from robench import RobenchError, did_you_mean, for_spreadsheet
from robench.render import Column, Row, Table, Value, as_terminal, plain
from robench_relevance.explain.analyses import ANALYSES, Analysis
from robench_relevance.explain.explainer import Explainer
from robench_relevance.explain.file_names import file_stems
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import draw_maps, maps_page

FORMATS = ("png", "svg")


@dataclass(frozen=True)
class Gallery:
    """The maps of some samples. `rich.print` shows a summary."""

    heading: Mapping[str, str]
    maps: Maps

    def __rich__(self) -> RenderableType:
        maps = self.maps
        samples = Table(
            ["id"],
            [Column("class", numeric=False), Column("predicted", numeric=False)],
            [
                Row((name,), [Value(true), Value(predicted)])
                for name, true, predicted in zip(
                    maps.ids, maps.classes, maps.predicted, strict=True
                )
            ],
            "Samples",
            facts=self.heading,
        )
        means = maps.table().groupby("layer", sort=False)[["blue", "pink", "red"]].mean()
        levels = Table(
            ["layer"],
            [Column(name) for name in means],
            [Row((layer,), [Value(f"{n:.1f}") for n in row]) for layer, *row in means.itertuples()],
            "Mean number of points in each level",
        )
        return as_terminal([samples, levels])

    def save(self, out: str | Path, format: str = "png") -> list[Path]:
        """Write the page, the pictures and the values. Returns what was written."""
        folder, maps = _folder(out, format), self.maps
        (folder / "maps.html").write_text(maps_page(maps, self.heading), encoding="utf-8")
        _write_csv(maps.table(), self.heading, folder / "maps.csv")
        np.savez_compressed(
            folder / "maps.npz",
            id=maps.ids,
            label=maps.classes,
            predicted=maps.predicted,
            layers=maps.layers,
            points=maps.points,
            saliency=maps.saliency,
            present=maps.present,
            levels=maps.levels,
            about=[f"{name}: {text}" for name, text in self.heading.items()],
        )
        pictures = [folder / "maps" / f"{stem}.{format}" for stem in file_stems(maps.ids)]
        draw_maps(maps, self.heading, pictures)
        return [folder / name for name in ("maps.html", "maps", "maps.npz", "maps.csv")]


@dataclass(frozen=True)
class Findings:
    """Analyses of a dataset: `findings["trend"]` is a DataFrame. `rich.print` shows a summary."""

    heading: Mapping[str, str]
    analyses: Mapping[str, Analysis]
    notes: Sequence[str] = ()

    def __getitem__(self, name: str) -> pd.DataFrame:
        return self.analyses[name].table

    def __rich__(self) -> Group:
        tables = [table for analysis in self.analyses.values() for table in analysis.summary()]
        headed = [replace(table, facts=self.heading) for table in tables]
        return Group(as_terminal(headed), *map(plain, self.notes))

    def save(self, out: str | Path, format: str = "png") -> list[Path]:
        """Write the tables and the pictures. Returns the main tables' paths."""
        folder = _folder(out, format)
        for name, analysis in self.analyses.items():
            _write_csv(analysis.table, self.heading, folder / f"{name}.csv")
            for other, table in analysis.tables.items():
                _write_csv(table, self.heading, folder / f"{name}-{other}.csv")
            analysis.draw(self.heading, folder / f"{name}.{format}")
        return [folder / f"{name}.csv" for name in self.analyses]


def gallery(explainer: Explainer) -> Gallery:
    """The maps of the explainer's samples."""
    return Gallery(explainer.heading, explainer.maps())


def analyse(explainer: Explainer, *names: str) -> Findings:
    """Run `trend`, `planes`, `parts`, `segments`, or `all` that apply to the data, in one pass."""
    data, names = explainer.data, names or ("all",)
    reason = f"{data.name} has no part labels"
    inapplicable = [
        name for name, kind in ANALYSES.items() if kind.needs_parts and data.parts is None
    ]
    for name in names:
        if name not in (known := [*ANALYSES, "all"]):
            raise RobenchError(f"explain: unknown analysis '{name}' {did_you_mean(name, known)}")
        if name in inapplicable:
            raise RobenchError(
                f"explain: '{name}' cannot be measured: {reason}. Use `shapes`, or an HDF5 file "
                "with an array `pid`"
            )
    analyses = {
        name: kind(data, explainer.seed)
        for name, kind in ANALYSES.items()
        if name not in inapplicable and {name, "all"} & {*names}
    }
    for maps in explainer.batches():
        for analysis in analyses.values():
            analysis.observe(maps)
    skipped = inapplicable and "all" in names
    notes = [f"Skipped {' and '.join(inapplicable)}: {reason}."] if skipped else []
    return Findings(explainer.heading, analyses, notes)


def _folder(out: str | Path, format: str) -> Path:
    if format not in FORMATS:
        raise RobenchError(f"explain: unknown format '{format}' {did_you_mean(format, FORMATS)}")
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _write_csv(table: pd.DataFrame, heading: Mapping[str, str], path: Path) -> None:
    cells = table.assign(**heading)
    for name in cells.select_dtypes(exclude="number"):
        cells[name] = cells[name].map(for_spreadsheet)
    cells.to_csv(path, index=False, float_format="%.6g")
