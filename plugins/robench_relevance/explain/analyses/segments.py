"""Part segmentation by a victim that never saw a part label."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from rich.console import RenderableType
from scipy.spatial import KDTree

from robench_relevance.explain.analyses.common import (
    ALL_SHAPES,
    Analysis,
    columns,
    mean_with_interval,
)
from robench_relevance.explain.analyses.detectors import Labels, Segmenter, box_masks, fit, mean_iou
from robench_relevance.explain.analyses.parts import part_labels, part_name
from robench_relevance.explain.levels import Floats, Mask
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import draw_parts
from robench_relevance.explain.terminal import percent, plain, section
from robench_relevance.explain.text import file_stems

CLASS_MEAN = "(class mean)"
FEWEST_SHAPES = 6

_SHAPES_DRAWN = 4
_FIGURES = ("miou", "whole_shape", "random", "nearest", "over_whole", "over_random")


@dataclass(frozen=True)
class Outcome:
    """One class, segmented.

    Attributes:
        part_names: The class's parts, which `segmenter`, `truth` and `guess` index.
        segmenter: What was chosen on the `fitted` rows of the dataset.
        fitted: The rows that chose it.
        scored: The other rows.
        truth: Their true parts, `[scored, N]`.
        guess: Their parts by the segmenter.
        figures: Their mIoU, that of the baselines, and the gains, `[scored, figures]`.
    """

    part_names: Sequence[str]
    segmenter: Segmenter
    fitted: Labels
    scored: Labels
    truth: Labels
    guess: Labels
    figures: Floats


class Segments(Analysis):
    """Detectors are chosen on half of each class's shapes, and scored on the other half."""

    needs_parts = True

    def _measure(self, maps: Maps) -> dict[str, Mask]:
        return {
            "salient": box_masks(maps.points, maps.salient),
            "random": box_masks(maps.points, maps.control),
        }

    @property
    def left_out(self) -> dict[str, int]:
        """The classes with too few shapes to split, and how many they have."""
        sizes = {name: int(members.sum()) for name, members in self._by_class().items()}
        return {name: size for name, size in sizes.items() if size < FEWEST_SHAPES}

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        rows, salient, random = np.array(self._rows), *map(self._measured, ("salient", "random"))
        return {
            name: self._segment(rows[members], salient[members], random[members])
            for name, members in self._by_class().items()
            if members.sum() >= FEWEST_SHAPES
        }

    def _segment(self, rows: Labels, salient: Mask, random: Mask) -> Outcome:
        labels = part_labels(self.data)
        parts = np.unique(labels[self.data.labels == self.data.labels[rows[0]]])
        truth = np.searchsorted(parts, labels[rows])
        lottery = np.argsort([hashlib.sha256(self.data.ids[at].encode()).digest() for at in rows])
        fitted, scored = lottery[1::2], lottery[::2]
        segmenter = fit(salient[fitted], truth[fitted], len(parts))
        guesses = (
            segmenter.label(salient[scored]),
            fit(salient[fitted], truth[fitted], len(parts), most=0).label(salient[scored]),
            fit(random[fitted], truth[fitted], len(parts)).label(random[scored]),
            _nearest_label(
                self.data.points[rows[fitted]], truth[fitted], self.data.points[rows[scored]]
            ),
        )
        miou, whole, by_chance, nearest = (
            mean_iou(guess, truth[scored], len(parts)) for guess in guesses
        )
        figures = np.stack([miou, whole, by_chance, nearest, miou - whole, miou - by_chance], 1)
        names = [part_name(self.data, part) for part in parts]
        return Outcome(
            names, segmenter, rows[fitted], rows[scored], truth[scored], guesses[0], figures
        )

    def _records(self) -> Iterator[dict[str, Any]]:
        def record(name: str, groups: list[Floats], fitted: int) -> dict[str, Any]:
            means = dict(zip(_FIGURES, mean_with_interval(groups, self.seed), strict=True))
            scored = sum(map(len, groups))
            return {"class": name, "fitted": fitted, "scored": scored, **columns(**means)}

        for name, outcome in self.outcomes.items():
            yield record(name, [outcome.figures], len(outcome.fitted))
        if figures := [outcome.figures for outcome in self.outcomes.values()]:
            fitted = sum(len(outcome.fitted) for outcome in self.outcomes.values())
            yield record(CLASS_MEAN, figures, fitted)
            yield record(ALL_SHAPES, [np.concatenate(figures)], fitted)
        for name in self.left_out:
            yield {"class": name, "fitted": 0, "scored": 0}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        detectors, shapes = [], []
        for name, outcome in self.outcomes.items():
            steps = [(self.layers[layer], part) for layer, part in outcome.segmenter.detectors]
            for order, (layer, part) in enumerate([("(rest)", outcome.segmenter.rest), *steps]):
                detectors.append((name, order, layer, outcome.part_names[part]))
            for row, figures in zip(outcome.scored, outcome.figures, strict=True):
                shapes.append((name, self.data.ids[row], *figures))
        return {
            "detectors": pd.DataFrame(detectors, columns=["class", "order", "layer", "part"]),
            "shapes": pd.DataFrame(shapes, columns=["class", "id", *_FIGURES]),
        }

    def summary(self) -> Iterator[RenderableType]:
        if self.outcomes:
            yield section(
                "Part segmentation: mIoU in % [95% interval]",
                ["class", "n", "salient", "whole", "random", "nearest", "over whole"],
                (
                    [
                        *(row["class"], row["scored"], percent(row, "miou")),
                        *(
                            f"{100 * row[name]:.1f}"
                            for name in ("whole_shape", "random", "nearest")
                        ),
                        percent(row, "over_whole", signed=True),
                    ]
                    for row in self.table[self.table.scored > 0].to_dict("records")
                ),
                "n: shapes scored; the other half of each class chose the detectors. whole: the "
                "whole shape as one part. random: the same method on as many random points. "
                "nearest: a supervised baseline, the part of the nearest labelled point.",
                gap=1,
            )
        if self.left_out:
            sizes = ", ".join(f"{name} ({size})" for name, size in self.left_out.items())
            yield plain(f"Left out of segmentation, with under {FEWEST_SHAPES} shapes: {sizes}.")

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        """A picture of each class's first scored shapes, in a folder named like `path`."""
        stems = file_stems(list(self.outcomes))
        for (name, outcome), stem in zip(self.outcomes.items(), stems, strict=True):
            rows = outcome.scored[:_SHAPES_DRAWN]
            titles = (
                [f"{self.data.ids[row][:16]}: true parts" for row in rows],
                [f"found: mIoU {100 * miou:.0f}%" for miou in outcome.figures[: len(rows), 0]],
            )
            draw_parts(
                self.data.points[rows],
                list(zip((outcome.truth, outcome.guess), titles, strict=True)),
                outcome.part_names,
                f"Part segmentation: {name}",
                heading,
                path.with_suffix("") / f"{stem}{path.suffix}",
            )


def _nearest_label(labelled: Floats, labels: Labels, clouds: Floats) -> Labels:
    return labels.ravel()[KDTree(labelled.reshape(-1, 3)).query(clouds)[1]]
