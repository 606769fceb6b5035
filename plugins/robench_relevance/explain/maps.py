"""The saliency of some samples, in each layer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from robench import Dataset, Draws
from robench_relevance.explain.levels import BLUE, PINK, RED, Floats, Mask, three_levels


def class_names(data: Dataset, rows: NDArray[np.int64]) -> list[str]:
    return [data.classes[label] if data.classes else str(label) for label in data.labels[rows]]


@dataclass(frozen=True, eq=False)
class Maps:
    """Saliency maps. Points are in the dataset's order.

    Attributes:
        data: The whole dataset.
        rows: Which of its samples these are.
        predicted: The name of the class that was explained, for each sample.
        layers: The layers' names.
        saliency: `[samples, layers, N]`.
        present: Whether the point has an activation in the layer, `[samples, layers, N]`.
        rule: How saliency is cut into levels: `range` or `rank`.
        seed: The seed of the random baseline.
    """

    data: Dataset
    rows: NDArray[np.int64]
    predicted: Sequence[str]
    layers: Sequence[str]
    saliency: Floats
    present: Mask
    rule: str = "range"
    seed: int = 0

    @classmethod
    def joined(cls, batches: Sequence["Maps"]) -> "Maps":
        return replace(
            batches[0],
            rows=np.concatenate([batch.rows for batch in batches]),
            predicted=[name for batch in batches for name in batch.predicted],
            saliency=np.concatenate([batch.saliency for batch in batches]),
            present=np.concatenate([batch.present for batch in batches]),
        )

    @cached_property
    def ids(self) -> list[str]:
        return [self.data.ids[row] for row in self.rows]

    @cached_property
    def classes(self) -> list[str]:
        return class_names(self.data, self.rows)

    @cached_property
    def points(self) -> Floats:
        return self.data.points[self.rows]

    @cached_property
    def levels(self) -> NDArray[np.int8]:
        """0 (blue), 1 (pink), 2 (red) or -1 (not in the layer), `[samples, layers, N]`."""
        return three_levels(self.saliency, self.present, self.rule)

    @cached_property
    def salient(self) -> Mask:
        """The red points."""
        return self.levels == RED

    @cached_property
    def control(self) -> Mask:
        """The random baseline: as many of each layer's points as are salient."""
        draws = Draws.seeded(self.seed, self.ids, "explain: control")
        # All layers use one random order, as they share most salient points too. So `--layer`
        # changes no layer's control.
        order = draws.permutation(self.present.shape[-1]).numpy()[:, None]
        ranks = np.where(self.present, order, np.inf).argsort(-1).argsort(-1)
        return ranks < self.salient.sum(-1, keepdims=True)

    def table(self) -> pd.DataFrame:
        """One row for each sample and layer: the points in each level, and their relevance."""
        layers = len(self.layers)
        colours = {"blue": BLUE, "pink": PINK, "red": RED}
        return pd.DataFrame(
            {
                "id": np.repeat(self.ids, layers),
                "class": np.repeat(self.classes, layers),
                "predicted": np.repeat(self.predicted, layers),
                "layer": np.tile(self.layers, len(self.rows)),
                **{name: (self.levels == level).sum(-1).ravel() for name, level in colours.items()},
                "least": self.saliency.min(-1, where=self.present, initial=np.inf).ravel(),
                "greatest": self.saliency.max(-1, where=self.present, initial=-np.inf).ravel(),
                "total": self.saliency.sum(-1).ravel(),
            }
        )
