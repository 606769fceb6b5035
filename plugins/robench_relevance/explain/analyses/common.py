"""The base class of the analyses, and their confidence intervals."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import bootstrap

from robench import Dataset
from robench.render import Table
from robench_relevance.explain.levels import Floats, Mask
from robench_relevance.explain.maps import Maps

ALL_SHAPES = "(all shapes)"

_RESAMPLES = 1999


class Analysis(ABC):
    """Call `observe` with each batch of maps, then read `table`."""

    needs_parts: ClassVar[bool] = False

    def __init__(self, data: Dataset, seed: int = 0) -> None:
        self.data, self.seed = data, seed
        self.layers: list[str] = []
        self._rows: list[int] = []
        self._classes: list[str] = []
        self._batches: list[Mapping[str, NDArray[Any]]] = []

    def observe(self, maps: Maps) -> None:
        self.layers = list(maps.layers)
        self._rows += maps.rows.tolist()
        self._classes += maps.classes
        self._batches.append(self._measure(maps))

    @cached_property
    def table(self) -> pd.DataFrame:
        """Every result, with its 95% interval in the columns `NAME_low` and `NAME_high`."""
        return pd.DataFrame(self._records())

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Any further tables, by name."""
        return {}

    @abstractmethod
    def summary(self) -> list[Table]:
        """The main results, for a terminal of 80 columns."""

    @abstractmethod
    def draw(self, heading: Mapping[str, str], path: Path) -> None:
        """Write the picture."""

    @abstractmethod
    def _measure(self, maps: Maps) -> Mapping[str, NDArray[Any]]:
        """The measurements of one batch: arrays with a row for each shape."""

    @abstractmethod
    def _records(self) -> Iterator[dict[str, Any]]:
        """The rows of `table`."""

    def _measured(self, name: str) -> NDArray[Any]:
        return np.concatenate([batch[name] for batch in self._batches])

    def _by_class(self) -> dict[str, Mask]:
        classes = np.array(self._classes)
        return {name: classes == name for name in sorted(set(self._classes))}


def mean_with_interval(groups: Sequence[Floats], seed: int) -> Floats:
    """The mean of the groups' means over their first axis, and its 95% percentile bootstrap.

    The last axis of the result is (mean, low, high). A group of one shape gives no interval.
    """

    def statistic(*samples: Floats, axis: int) -> Floats:
        return np.mean([sample.mean(axis) for sample in samples], axis=0)

    mean = statistic(*groups, axis=0)
    low = high = np.full_like(mean, np.nan)
    if min(map(len, groups)) > 1:
        low, high = bootstrap(
            groups,
            statistic,
            n_resamples=_RESAMPLES,
            batch=max(1, 2**22 // sum(group.size for group in groups)),
            method="percentile",
            random_state=np.random.default_rng(abs(seed)),
        ).confidence_interval
    return np.stack([mean, low, high], -1)


def columns(**estimates: Any) -> dict[str, float]:
    """The columns `NAME`, `NAME_low` and `NAME_high` for each (value, low, high)."""
    return {
        name + suffix: float(value)
        for name, estimate in estimates.items()
        for suffix, value in zip(("", "_low", "_high"), estimate, strict=True)
    }
