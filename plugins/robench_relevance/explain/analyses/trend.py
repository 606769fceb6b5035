"""How the share of salient points changes with depth."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import RenderableType

from robench_relevance.explain.analyses.common import Analysis, columns, mean_with_interval
from robench_relevance.explain.levels import Floats, place_in_range
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.plots import draw_trend
from robench_relevance.explain.terminal import percent, section

_PLACES = {"1/3 of range": 1 / 3, "1/2 of range": 1 / 2, "2/3 of range": 2 / 3}
THRESHOLDS = ["zero", *_PLACES]


class Trend(Analysis):
    """The mean share of each layer's points whose saliency is above each threshold."""

    def _measure(self, maps: Maps) -> dict[str, Floats]:
        place = place_in_range(maps.saliency, maps.present)
        above = [maps.present & (maps.saliency > 0), *(place >= at for at in _PLACES.values())]
        counts = np.stack(above, 1).sum(-1)
        return {
            "share": counts / maps.present.sum(-1).clip(1)[:, None],
            "share_of_cloud": counts / maps.present.shape[-1],
        }

    def _records(self) -> Iterator[dict[str, Any]]:
        share = self._measured("share")
        step = np.diff(share, prepend=share[..., :1])
        figures = {"share": share, "step": step, "change": share - share[..., :1]}
        figures["share_of_cloud"] = self._measured("share_of_cloud")
        means = {name: mean_with_interval([values], self.seed) for name, values in figures.items()}
        for threshold, layer in np.ndindex(share.shape[1:]):
            yield {
                "above": THRESHOLDS[threshold],
                "layer": self.layers[layer],
                "shapes": len(share),
                **columns(**{name: mean[threshold, layer] for name, mean in means.items()}),
            }

    def summary(self) -> Iterator[RenderableType]:
        rows = (
            [layer, *(percent(row, "share") for row in group.to_dict("records"))]
            for layer, group in self.table.groupby("layer", sort=False)
        )
        title = "Trend: % of the layer's points above each threshold [95% interval]"
        yield section(title, ["layer", *THRESHOLDS], rows, gap=1)

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        without_levels = {name: text for name, text in heading.items() if name != "levels"}
        draw_trend(self.table, without_levels, path)
