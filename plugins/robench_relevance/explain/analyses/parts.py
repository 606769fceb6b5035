"""Part consistency: how well a layer's salient points cover one part."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from robench import Dataset
from robench.render import Table
from robench_relevance.explain.analyses.common import Analysis, columns, mean_with_interval
from robench_relevance.explain.analyses.summaries import summary_table
from robench_relevance.explain.levels import Floats, Mask
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import draw_heatmaps


def part_labels(data: Dataset) -> NDArray[np.int64]:
    assert data.parts is not None
    return data.parts


def part_name(data: Dataset, part: int) -> str:
    return data.part_names[part] if 0 <= part < len(data.part_names) else f"part {part}"


def part_iou(chosen: Mask, present: Mask, in_part: Mask) -> Floats:
    """The IoU of the chosen points with each part, among the present ones.

    Args:
        chosen: `[shapes, layers, N]`, all present.
        present: `[shapes, layers, N]`.
        in_part: `[shapes, N, parts]`.

    Returns:
        `[shapes, layers, parts]`.
    """
    both, sizes = (mask.astype(np.float32) @ in_part for mask in (chosen, present))
    return both / (chosen.sum(-1, keepdims=True) + sizes - both).clip(1)


class Parts(Analysis):
    """The mean IoU of each layer's salient points with each part, over the shapes that have it."""

    needs_parts = True

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        super().__init__(data, seed)
        self._parts = np.unique(part_labels(data))

    def _measure(self, maps: Maps) -> dict[str, NDArray[Any]]:
        in_part = part_labels(self.data)[maps.rows][..., None] == self._parts
        return {
            "has_part": in_part.any(1),
            "iou": part_iou(maps.salient, maps.present, in_part),
            "whole_shape": part_iou(maps.present, maps.present, in_part),
            "random": part_iou(maps.control, maps.present, in_part),
        }

    def _records(self) -> Iterator[dict[str, Any]]:
        has_part = self._measured("has_part")
        scores = {name: self._measured(name) for name in ("iou", "whole_shape", "random")}
        scores["over_whole"] = scores["iou"] - scores["whole_shape"]
        scores["over_random"] = scores["iou"] - scores["random"]
        for name, members in self._by_class().items():
            for part in np.flatnonzero(has_part[members].any(0)):
                shapes = members & has_part[:, part]
                values = np.stack([score[shapes, :, part] for score in scores.values()], -1)
                means = mean_with_interval([values], self.seed)
                for layer, estimates in zip(self.layers, means, strict=True):
                    yield {
                        "class": name,
                        "part": part_name(self.data, self._parts[part]),
                        "layer": layer,
                        "shapes": shapes.sum(),
                        **columns(**dict(zip(scores, estimates, strict=True))),
                    }

    def summary(self) -> list[Table]:
        best = self.table.loc[self.table.groupby(["class", "part"], sort=False).iou.idxmax()]
        return [
            summary_table(
                "Part consistency: IoU in %, at each part's best layer",
                best.assign(part=best.apply(_full_name, axis=1)),
                ["part", "layer"],
                ["shapes", "iou", "whole_shape", "random"],
                main="iou",
                notes=["The best layer's result is optimistic; parts.csv has every layer."],
            )
        ]

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        panels = {
            "iou": "salient points",
            "random": "as many at random",
            "whole_shape": "whole shape",
        }
        names = self.table.apply(_full_name, axis=1)
        draw_heatmaps(self.table, names, panels, "Part consistency, IoU in %", heading, path)


def _full_name(row: Mapping[str, str]) -> str:
    return row["part"] if row["part"].startswith(row["class"]) else f"{row['class']} {row['part']}"
