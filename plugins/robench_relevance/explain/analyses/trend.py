"""How the share of salient points changes with depth."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from robench.render import Table
from robench_relevance.explain.analyses.common import Analysis, columns, mean_with_interval
from robench_relevance.explain.analyses.summaries import summary_table
from robench_relevance.explain.levels import Floats, position_in_range
from robench_relevance.explain.maps import Maps
from robench_relevance.explain.pictures import draw_trend

_RANGE_THRESHOLDS = {"1/3 of range": 1 / 3, "1/2 of range": 1 / 2, "2/3 of range": 2 / 3}
THRESHOLDS = ["zero", *_RANGE_THRESHOLDS]


class Trend(Analysis):
    """The mean share of each layer's points whose saliency is above each threshold."""

    def _measure(self, maps: Maps) -> dict[str, Floats]:
        position = position_in_range(maps.saliency, maps.present)
        above = [
            maps.present & (maps.saliency > 0),
            *(position >= at for at in _RANGE_THRESHOLDS.values()),
        ]
        counts = np.stack(above, 1).sum(-1)
        return {
            "share": counts / maps.present.sum(-1).clip(1)[:, None],
            "share_of_cloud": counts / maps.present.shape[-1],
        }

    def _records(self) -> Iterator[dict[str, Any]]:
        share = self._measured("share")
        step = np.diff(share, prepend=share[..., :1])
        results = {"share": share, "step": step, "change": share - share[..., :1]}
        results["share_of_cloud"] = self._measured("share_of_cloud")
        means = {name: mean_with_interval([values], self.seed) for name, values in results.items()}
        for threshold, layer in np.ndindex(share.shape[1:]):
            yield {
                "above": THRESHOLDS[threshold],
                "layer": self.layers[layer],
                "shapes": len(share),
                **columns(**{name: mean[threshold, layer] for name, mean in means.items()}),
            }

    def summary(self) -> list[Table]:
        # A row for each layer, with the columns THRESHOLD, THRESHOLD_low and THRESHOLD_high.
        wide = pd.DataFrame({"layer": self.layers})
        for threshold, rows in self.table.groupby("above"):
            for suffix in ("", "_low", "_high"):
                wide[threshold + suffix] = rows[f"share{suffix}"].to_numpy()
        title = "Trend: % of the layer's points above each threshold"
        return [summary_table(title, wide, ["layer"], THRESHOLDS)]

    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        draw_trend(self.table, heading, path)
