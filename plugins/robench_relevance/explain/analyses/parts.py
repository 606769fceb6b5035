"""Part consistency: how well a layer's salient points cover one part."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import RenderableType

from robench import Dataset
from robench_relevance.explain.analyses.common import Analysis, columns, mean_with_interval
from robench_relevance.explain.levels import Floats, Mask
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.plots import draw_grids
from robench_relevance.explain.terminal import percent, section


def part_labels(data: Dataset) -> NDArray[np.int64]:
    assert data.parts is not None
    return data.parts


def part_name(data: Dataset, part: int) -> str:
    return data.part_names[part] if 0 <= part < len(data.part_names) else f"part {part}"


def overlap(chosen: Mask, present: Mask, in_part: Mask) -> Floats:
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
            "iou": overlap(maps.salient, maps.present, in_part),
            "whole_shape": overlap(maps.present, maps.present, in_part),
            "random": overlap(maps.control, maps.present, in_part),
        }

    def _records(self) -> Iterator[dict[str, Any]]:
        has_part = self._measured("has_part")
        figures = {name: self._measured(name) for name in ("iou", "whole_shape", "random")}
        figures["over_whole"] = figures["iou"] - figures["whole_shape"]
        figures["over_random"] = figures["iou"] - figures["random"]
        for name, members in self._by_class().items():
            for part in np.flatnonzero(has_part[members].any(0)):
                shapes = members & has_part[:, part]
                values = np.stack([figure[shapes, :, part] for figure in figures.values()], -1)
                means = mean_with_interval([values], self.seed)
                for layer, estimates in zip(self.layers, means, strict=True):
                    yield {
                        "class": name,
                        "part": part_name(self.data, self._parts[part]),
                        "layer": layer,
                        "shapes": shapes.sum(),
                        **columns(**dict(zip(figures, estimates, strict=True))),
                    }

    def summary(self) -> Iterator[RenderableType]:
        best = self.table.loc[self.table.groupby(["class", "part"], sort=False).iou.idxmax()]
        yield section(
            "Part consistency: IoU in %, at each part's best layer [95% interval]",
            ["part", "layer", "n", "salient", "whole", "random"],
            (
                [
                    *(_full_name(row), row["layer"], row["shapes"], percent(row, "iou")),
                    *(f"{100 * row[name]:.1f}" for name in ("whole_shape", "random")),
                ]
                for row in best.to_dict("records")
            ),
            "whole: the whole shape as the part. random: as many points as are salient. "
            "Choosing the best layer flatters it; parts.csv has every layer.",
            names=2,
        )

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        panels = {
            "iou": "salient points",
            "random": "as many at random",
            "whole_shape": "whole shape",
        }
        names = self.table.apply(_full_name, axis=1)
        draw_grids(self.table, names, panels, "Part consistency, IoU in %", heading, path)


def _full_name(row: Mapping[str, str]) -> str:
    return row["part"] if row["part"].startswith(row["class"]) else f"{row['class']} {row['part']}"
