"""Part segmentation by a victim that never saw a part label."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from robench.render import Table
from robench.render.figures import save_figure
from robench.render.viewer import Marker, Panel, PanelRow, Scene
from robench.render.viewer.picture import draw_scene
from robench_relevance.explain.analyses.common import (
    ALL_SHAPES,
    Analysis,
    columns,
    mean_with_interval,
)
from robench_relevance.explain.analyses.detectors import Labels, Segmenter, box_masks, fit, mean_iou
from robench_relevance.explain.analyses.parts import part_labels, part_name
from robench_relevance.explain.analyses.summaries import summary_table
from robench_relevance.explain.file_names import file_stems
from robench_relevance.explain.levels import Floats, Mask
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import caption

CLASS_MEAN = "(class mean)"
MIN_SHAPES = 6

_SHAPES_DRAWN = 4
_SCORES = ("miou", "whole_shape", "random", "nearest", "over_whole", "over_random")


@dataclass(frozen=True)
class SegmentedClass:
    """The segmentation of one class.

    Attributes:
        part_names: The class's parts, which `segmenter`, `truth` and `prediction` index.
        segmenter: The detectors that were chosen.
        fitted: The dataset's rows on which they were chosen.
        scored: The held-out rows.
        truth: Their true parts, `[scored, N]`.
        prediction: Their predicted parts.
        scores: Their mIoU, that of the baselines, and the gains, `[scored, 6]`.
    """

    part_names: Sequence[str]
    segmenter: Segmenter
    fitted: Labels
    scored: Labels
    truth: Labels
    prediction: Labels
    scores: Floats


class Segments(Analysis):
    """Detectors are fitted on half of each class's shapes, and scored on the other half."""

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
        return {name: size for name, size in sizes.items() if size < MIN_SHAPES}

    @cached_property
    def segmented(self) -> dict[str, SegmentedClass]:
        rows, salient, random = np.array(self._rows), *map(self._measured, ("salient", "random"))
        return {
            name: self._segment(rows[members], salient[members], random[members])
            for name, members in self._by_class().items()
            if members.sum() >= MIN_SHAPES
        }

    def _segment(self, rows: Labels, salient: Mask, random: Mask) -> SegmentedClass:
        labels = part_labels(self.data)
        parts = np.unique(labels[self.data.labels == self.data.labels[rows[0]]])
        truth = np.searchsorted(parts, labels[rows])
        by_hash = np.argsort([hashlib.sha256(self.data.ids[at].encode()).digest() for at in rows])
        fitted, scored = by_hash[1::2], by_hash[::2]
        segmenter = fit(salient[fitted], truth[fitted], len(parts))
        predictions = (
            segmenter.label(salient[scored]),
            fit(salient[fitted], truth[fitted], len(parts), max_detectors=0).label(salient[scored]),
            fit(random[fitted], truth[fitted], len(parts)).label(random[scored]),
            _nearest_label(
                self.data.points[rows[fitted]], truth[fitted], self.data.points[rows[scored]]
            ),
        )
        miou, whole, by_chance, nearest = (
            mean_iou(prediction, truth[scored], len(parts)) for prediction in predictions
        )
        scores = np.stack([miou, whole, by_chance, nearest, miou - whole, miou - by_chance], 1)
        names = [part_name(self.data, part) for part in parts]
        return SegmentedClass(
            names, segmenter, rows[fitted], rows[scored], truth[scored], predictions[0], scores
        )

    def _records(self) -> Iterator[dict[str, Any]]:
        def record(name: str, groups: list[Floats], fitted: int) -> dict[str, Any]:
            means = dict(zip(_SCORES, mean_with_interval(groups, self.seed), strict=True))
            scored = sum(map(len, groups))
            return {"class": name, "fitted": fitted, "scored": scored, **columns(**means)}

        for name, result in self.segmented.items():
            yield record(name, [result.scores], len(result.fitted))
        if scores := [result.scores for result in self.segmented.values()]:
            fitted = sum(len(result.fitted) for result in self.segmented.values())
            yield record(CLASS_MEAN, scores, fitted)
            yield record(ALL_SHAPES, [np.concatenate(scores)], fitted)
        for name in self.left_out:
            yield {"class": name, "fitted": 0, "scored": 0}

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        detectors, shapes = [], []
        for name, result in self.segmented.items():
            steps = [(self.layers[layer], part) for layer, part in result.segmenter.detectors]
            for order, (layer, part) in enumerate([("(rest)", result.segmenter.rest), *steps]):
                detectors.append((name, order, layer, result.part_names[part]))
            for row, scores in zip(result.scored, result.scores, strict=True):
                shapes.append((name, self.data.ids[row], *scores))
        return {
            "detectors": pd.DataFrame(detectors, columns=["class", "order", "layer", "part"]),
            "shapes": pd.DataFrame(shapes, columns=["class", "id", *_SCORES]),
        }

    def summary(self) -> list[Table]:
        notes = ["n: the shapes that were scored. The detectors were fitted on the other half."]
        if sizes := ", ".join(f"{name} ({size})" for name, size in self.left_out.items()):
            notes.append(f"Left out of segmentation, with under {MIN_SHAPES} shapes: {sizes}.")
        scored = self.table[self.table.scored > 0]
        shown = ["scored", "miou", "whole_shape", "random", "nearest", "over_whole"]
        title = "Part segmentation: mIoU in %"
        return [summary_table(title, scored, ["class"], shown, main="miou", notes=notes)]

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        """Write a picture of each class's first scored shapes, in a folder named like `path`."""
        stems = file_stems(list(self.segmented))
        for (name, result), stem in zip(self.segmented.items(), stems, strict=True):
            true, predicted = [], []
            for at, row in enumerate(result.scored[:_SHAPES_DRAWN]):
                points, miou = self.data.points[row], result.scores[at, 0]
                true.append(Panel(self.data.ids[row], points, result.truth[at]))
                predicted.append(Panel(f"mIoU {miou:.0%}", points, result.prediction[at]))
            rows = [PanelRow(true, "True parts"), PanelRow(predicted, "Predicted parts")]
            # C0, C1, ... are matplotlib's default colours.
            markers = [Marker(part, f"C{at}", 9) for at, part in enumerate(result.part_names)]
            scene = Scene(rows, markers, f"Part segmentation: {name}", caption(heading))
            save_figure(draw_scene(scene), path.with_suffix("") / f"{stem}{path.suffix}")


def _nearest_label(labelled: Floats, labels: Labels, clouds: Floats) -> Labels:
    return labels.ravel()[KDTree(labelled.reshape(-1, 3)).query(clouds)[1]]
