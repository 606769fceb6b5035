"""What `robench explain` hands back: maps of samples, or analyses of a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from rich.console import Group

from robench import RobenchError, did_you_mean, for_spreadsheet
from robench_relevance.explain.analyses import ANALYSES, Analysis
from robench_relevance.explain.explainer import Explainer
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.page import render_page
from robench_relevance.explain.pictures import draw_maps
from robench_relevance.explain.terminal import facts, plain, section
from robench_relevance.explain.text import file_stems

FORMATS = ("png", "svg")


@dataclass(frozen=True)
class Gallery:
    """The maps of some samples. `rich.print` shows a summary."""

    heading: Mapping[str, str]
    maps: Maps

    def __rich__(self) -> Group:
        maps = self.maps
        counts = maps.table().groupby("layer", sort=False)[["blue", "pink", "red"]].mean()
        samples = zip(maps.ids, maps.classes, maps.predicted, strict=True)
        return Group(
            facts(self.heading),
            section("Samples", ["id", "class", "explained as"], samples, names=3),
            section(
                "Mean number of points in each level",
                ["layer", *counts],
                ([layer, *(f"{mean:.1f}" for mean in row)] for layer, *row in counts.itertuples()),
            ),
        )

    def save(self, out: str | Path, format: str = "png") -> list[Path]:
        """Write the page, the pictures and the values. Returns what was written."""
        folder, maps = _folder(out, format), self.maps
        (folder / "maps.html").write_text(render_page(maps, self.heading), encoding="utf-8")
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
        for sample, stem in enumerate(file_stems(maps.ids)):
            draw_maps(maps, sample, self.heading, folder / "maps" / f"{stem}.{format}")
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
        summaries = [part for analysis in self.analyses.values() for part in analysis.summary()]
        return Group(facts(self.heading), *summaries, *map(plain, self.notes))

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
    """Run `trend`, `planes`, `parts`, `segments`, or `all` that the data allows, in one pass."""
    data, names = explainer.data, names or ("all",)
    lack = f"{data.name} has no part labels"
    impossible = [
        name for name, kind in ANALYSES.items() if kind.needs_parts and data.parts is None
    ]
    for name in names:
        if name not in (known := [*ANALYSES, "all"]):
            raise RobenchError(f"explain: unknown analysis '{name}' {did_you_mean(name, known)}")
        if name in impossible:
            raise RobenchError(
                f"explain: '{name}' cannot be measured: {lack}. Use `shapes`, or an HDF5 file "
                "with an array `pid`"
            )
    analyses = {
        name: kind(data, explainer.seed)
        for name, kind in ANALYSES.items()
        if name not in impossible and {name, "all"} & {*names}
    }
    for maps in explainer.batches():
        for analysis in analyses.values():
            analysis.observe(maps)
    skipped = impossible and "all" in names
    notes = [f"Skipped {' and '.join(impossible)}: {lack}."] if skipped else []
    return Findings(explainer.heading, analyses, notes)


def _folder(out: str | Path, format: str) -> Path:
    if format not in FORMATS:
        raise RobenchError(f"explain: unknown format '{format}' {did_you_mean(format, FORMATS)}")
    folder = Path(out).expanduser()
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _write_csv(table: pd.DataFrame, heading: Mapping[str, str], path: Path) -> None:
    cells = table.assign(**heading)
    safe = cells.map(lambda cell: for_spreadsheet(cell) if isinstance(cell, str) else cell)
    safe.to_csv(path, index=False, float_format="%.6g")
