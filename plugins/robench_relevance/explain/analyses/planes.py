"""Plane consistency: how often a layer's salient points all face one way."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from robench import toolkit
from robench.render import Table
from robench_relevance.explain.analyses.common import (
    ALL_SHAPES,
    Analysis,
    columns,
    mean_with_interval,
)
from robench_relevance.explain.analyses.summaries import summary_table
from robench_relevance.explain.levels import Floats, Mask
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import draw_heatmaps

MAX_VARIANCE = 0.15
MIN_POINTS = 3


def normal_variance(normals: Floats, chosen: Mask) -> Floats:
    """The mean squared sine between the chosen unit normals and their best axis, `[shapes, sets]`.

    It ignores each normal's sign, and is the usual variance where they are close and agree in sign.

    Args:
        normals: `[shapes, N, 3]`.
        chosen: `[shapes, sets, N]`.
    """
    outer = (normals[..., :, None] * normals[..., None, :]).reshape(*normals.shape[:2], 9)
    moments = chosen / chosen.sum(-1, keepdims=True).clip(1) @ outer
    return 1 - np.linalg.eigvalsh(moments.reshape(*chosen.shape[:2], 3, 3))[..., -1]


def is_planar(normals: Floats, chosen: Mask) -> Mask:
    """Whether the chosen points' normals agree. One or two points never count as a plane."""
    return (chosen.sum(-1) >= MIN_POINTS) & (normal_variance(normals, chosen) < MAX_VARIANCE)


class Planes(Analysis):
    """The share of each class's shapes whose salient points are planar, in each layer."""

    def _measure(self, maps: Maps) -> dict[str, Mask]:
        if self.data.normals is None:
            normals = toolkit.estimate_normals(torch.from_numpy(maps.points)).numpy()
        else:
            normals = self.data.normals[maps.rows]
        return {
            "consistency": is_planar(normals, maps.salient),
            "random": is_planar(normals, maps.control),
            "whole_shape": is_planar(normals, maps.present),
            "too_few": maps.salient.sum(-1) < MIN_POINTS,
        }

    def _records(self) -> Iterator[dict[str, Any]]:
        measured = {name: self._measured(name) for name in self._batches[0]}
        gain = measured["consistency"].astype(float) - measured["random"]
        for name, members in {ALL_SHAPES: np.ones(len(gain), bool), **self._by_class()}.items():
            over_random = mean_with_interval([gain[members]], self.seed)
            for at, layer in enumerate(self.layers):
                rates = {key: _rate(hits[members, at]) for key, hits in measured.items()}
                yield {
                    "class": name,
                    "layer": layer,
                    "shapes": members.sum(),
                    **columns(**rates, over_random=over_random[at]),
                }

    def summary(self) -> list[Table]:
        overall, by_class = self.table[: len(self.layers)], self.table[len(self.layers) :]
        best = by_class.loc[by_class.groupby("class", sort=False).consistency.idxmax()]
        normals = "estimated" if self.data.normals is None else "the dataset's"
        return [
            summary_table(
                "Plane consistency: % of shapes whose points are planar",
                overall,
                ["layer"],
                ["consistency", "whole_shape", "random", "over_random", "too_few"],
                main="consistency",
                notes=[
                    f"too few: under {MIN_POINTS} salient points, which counts as not planar. "
                    f"Normals are {normals}."
                ],
            ),
            summary_table(
                "Each class at its best layer",
                best,
                ["class", "layer"],
                ["shapes", "consistency", "whole_shape", "random"],
                main="consistency",
                notes=["The best layer's result is optimistic; planes.csv has every layer."],
            ),
        ]

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        panels = {"consistency": "salient points", "random": "as many random points"}
        title = "Plane consistency, % of shapes"
        draw_heatmaps(self.table, self.table["class"], panels, title, heading, path)


def _rate(hits: Mask) -> tuple[float, float, float]:
    return hits.mean(), *toolkit.wilson_interval(int(hits.sum()), len(hits))
