"""Choosing a victim and samples, and passing relevance through them in batches."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import robench
from robench import Dataset, Draws, RobenchError, did_you_mean, toolkit
from robench_relevance.explain.levels import MEANINGS, RULES
from robench_relevance.explain.maps import Maps, class_names
from robench_relevance.flow import relevance
from robench_relevance.flow.propagation import Weights


class Explainer:
    """A victim and the samples on which to explain it.

    Args:
        victim: A string as on the command line, such as `pointnet2`, or a module, which is copied.
        dataset: A name, a path or a `Dataset`. Its classes need not be the victim's.
        ids: Take these samples.
        classes: Take samples of these classes only.
        limit: Take this many samples, in proportion to class size.
        layers: Names, or positions from 0 (the input) to -1 (the last with points); all by default.
        levels: How saliency is cut into three levels: `range` or `rank`.
        epsilon: The stabiliser of the relevance rule.
        weights: Whether computed weights are `constant`, or `shared` in the relevance.
        seed: The seed of each cloud's shuffle, the random baselines and the bootstrap.
        batch_size: The number of samples in one forward pass.
        device: `cpu`, `cuda`, `cuda:1` or `auto`.
        progress: Whether to show progress on standard error.
    """

    def __init__(
        self,
        victim: str | nn.Module = "pointnet",
        dataset: str | Path | Dataset = "shapes",
        *,
        ids: Sequence[str] = (),
        classes: Sequence[str] = (),
        limit: int | None = None,
        layers: Sequence[str | int] = (),
        levels: str = "range",
        epsilon: float = 0.0,
        weights: Weights = "constant",
        seed: int = 0,
        batch_size: int = 8,
        device: str = "auto",
        progress: bool = True,
    ) -> None:
        if levels not in RULES:
            raise RobenchError(f"explain: unknown levels '{levels}' {did_you_mean(levels, RULES)}")
        if batch_size < 1 or (limit is not None and limit < 1):
            raise RobenchError("explain: limit and batch_size must be at least 1")
        self._device = robench.find_device(device)
        chosen = robench.component("victim", victim)
        self.victim, self._shuffle = chosen.label, chosen.options["shuffle"] is not False
        self._network = toolkit.frozen_copy(chosen()).to(self._device)
        self.data = dataset if isinstance(dataset, Dataset) else robench.dataset(dataset)
        self.rows = _select(self.data, _listed(ids), _listed(classes))[:limit]
        self.rule, self.seed = levels, seed
        self._layers = _listed(layers) or None
        self._epsilon, self._weights = epsilon, weights
        self._batch_size, self._progress = batch_size, progress

    @property
    def heading(self) -> dict[str, str]:
        """The settings, which are stated with every table and picture."""
        note = f" ({self.data.note})" if self.data.note else ""
        return {
            "victim": self.victim,
            "data": f"{self.data.name}{note}, {len(self.rows)} of {len(self.data)} samples",
            "relevance": f"epsilon {self._epsilon:g}, {self._weights} weights, seed {self.seed}",
            "levels": f"{self.rule}: {MEANINGS[self.rule]}",
        }

    def maps(self) -> Maps:
        """The maps of all the samples at once."""
        return Maps.joined(list(self.batches()))

    def batches(self) -> Iterator[Maps]:
        """The maps, a few samples at a time."""
        batches = np.split(self.rows, range(self._batch_size, len(self.rows), self._batch_size))
        work = [("relevance", self.victim, len(rows)) for rows in batches]
        with robench.Progress(shown=self._progress) as progress:
            for position in progress.track(work):
                yield self._explain(batches[position])

    def _explain(self, rows: NDArray[np.int64]) -> Maps:
        ids = [self.data.ids[row] for row in rows]
        points = torch.from_numpy(self.data.points[rows])
        # Points are shuffled, so that a file's order does not influence sampling and grouping.
        order = Draws.seeded(self.seed, ids, "explain: shuffle").permutation(points.shape[1])
        if not self._shuffle:
            order = order.sort(1).values
        shuffled = points.take_along_dim(order[..., None], 1).to(self._device)
        # A user's network may sample at random.
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            torch.manual_seed(self.seed)
            found = relevance(
                self._network, shuffled, self._layers, epsilon=self._epsilon, weights=self._weights
            )
        saliency = _unshuffled(found.saliency, order)
        if not (finite := np.isfinite(saliency).all((1, 2))).all():
            raise RobenchError(f"explain: the relevance of {ids[finite.argmin()]} is not finite")
        names = getattr(self._network, "classes", None) or self.data.classes
        predicted = [str(names[at] if at < len(names) else at) for at in found.classes.tolist()]
        present = _unshuffled(found.present, order)
        layers = list(found.saliency)
        return Maps(self.data, rows, predicted, layers, saliency, present, self.rule, self.seed)


def _unshuffled(by_layer: dict[str, Tensor], order: Tensor) -> np.ndarray:
    stacked = torch.stack(list(by_layer.values()), 1).cpu()
    return stacked.take_along_dim(order.argsort(1)[:, None], 2).numpy()


def _listed(given: Sequence) -> list:
    return [given] if isinstance(given, str | int) else list(given)


def _select(data: Dataset, ids: list[str], classes: list[str]) -> NDArray[np.int64]:
    rows = data.select(None, ids)
    names = class_names(data, rows)
    for name in classes:
        if name not in names:
            among = "of those ids" if ids else f"of {data.name}"
            raise RobenchError(
                f"explain: no sample {among} has the class '{name}' "
                f"{did_you_mean(name, set(names))}"
            )
    return rows[[not classes or name in classes for name in names]]
