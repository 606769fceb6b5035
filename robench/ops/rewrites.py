"""The exact rewrites of the fused operators, written once for every kind of kernel.

A first layer is linear, so it runs once for each point and not once for each neighbour. An
activation never decreases, so it can follow the maximum. None leaves the work to the plain form.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from robench.ops.coverage import (
    are_clouds,
    fits,
    fits_edges,
    fits_sampled_edges,
    group_inputs,
    picks_from,
)
from robench.ops.layer import Layer

# From a weight and a bias to those of a point's term, and of a centre's.
Terms = list[tuple[Tensor, Tensor | None]]
Split = Callable[[Tensor, Tensor], Terms]


def point_and_centre(weight: Tensor, bias: Tensor) -> Terms:
    """`W [x_j - c, f_j] + b` is a term of the point less a term of the centre."""
    return [(weight, bias), (weight[:, :3], None)]


def neighbour_and_self(weight: Tensor, bias: Tensor) -> Terms:
    """`W [f_j - f_i, f_i] + b` is a term of the neighbour plus a term of the point."""
    on_difference, on_point = weight.chunk(2, dim=1)
    return [(on_difference, None), (on_point - on_difference, bias)]


def everything(values: Tensor) -> Tensor:
    """The index `[B, 1, N]` of one group that holds the whole cloud."""
    return torch.arange(values.shape[1], device=values.device).expand(len(values), 1, -1)


class Rewrites(ABC):
    """The tuned forms, in terms of four steps that a device's kernels supply."""

    @abstractmethod
    def terms(self, layer: Layer, split: Split, *inputs: Tensor) -> list[Tensor]:
        """Each input through its part of the folded layer, with no activation."""

    @abstractmethod
    def pool(
        self, values: Tensor, shift: Tensor | None, index: Tensor, slope: float, channels: int
    ) -> Tensor:
        """A leaky ReLU of `shift` plus each group's maximum: `[B, S, channels]`."""

    @abstractmethod
    def chain(
        self, source: Tensor, offset: Tensor, index: Tensor, layers: Sequence[Layer], pooled: bool
    ) -> Tensor:
        """`source[index] - offset` through the first layer's activation and the other layers.

        If `pooled`, it is each group's maximum before the last activation.
        """

    @abstractmethod
    def chain_all(self, values: Tensor, layers: Sequence[Layer]) -> Tensor:
        """Layers, and each cloud's maximum before the last activation."""

    def forms(self) -> dict[str, Callable[..., Any]]:
        simple = self.gather_max, self.max_pool, self.edge_max, self.linear_max
        forms: list[Any] = [*simple, self.sampled_edge_max, self.group_linear, self.group_max]
        return {form.__name__: form for form in forms}

    def gather_max(self, values: Tensor, index: Tensor) -> Tensor | None:
        if not picks_from(index, values):
            return None
        return self.pool(values, None, index, 1, values.shape[2])

    def max_pool(self, values: Tensor) -> Tensor | None:
        if values.ndim < 2:
            return None
        groups = values.reshape(-1, *values.shape[-2:])
        pooled = self.gather_max(groups, everything(groups))
        return None if pooled is None else pooled.reshape(*values.shape[:-2], -1)

    def edge_max(self, features: Tensor, index: Tensor, layer: Layer) -> Tensor | None:
        if not fits_edges(features, index, layer):
            return None
        of_neighbour, of_point = self.terms(layer, neighbour_and_self, features, features)
        return self.pool(of_neighbour, of_point, index, layer.slope, len(layer.linear.weight))

    def linear_max(self, values: Tensor, *layers: Layer) -> Tensor | None:
        if not are_clouds(values) or not fits(values.shape[2], layers):
            return None
        return _activated(self.chain_all(values, layers), layers)

    def sampled_edge_max(
        self, features: Tensor, centres: Tensor, index: Tensor, *layers: Layer
    ) -> Tensor | None:
        if not fits_sampled_edges(features, centres, index, layers):
            return None
        of_neighbour, of_centre = self.terms(layers[0], neighbour_and_self, features, centres)
        return _activated(self.chain(of_neighbour, -of_centre, index, layers, True), layers)

    def group_linear(
        self,
        points: Tensor,
        features: Tensor | None,
        centres: Tensor,
        index: Tensor,
        *layers: Layer,
    ) -> Tensor | None:
        return self._groups(points, features, centres, index, layers, pooled=False)

    def group_max(
        self,
        points: Tensor,
        features: Tensor | None,
        centres: Tensor,
        index: Tensor,
        *layers: Layer,
    ) -> Tensor | None:
        pooled = self._groups(points, features, centres, index, layers, pooled=True)
        return None if pooled is None else _activated(pooled, layers)

    def _groups(
        self,
        points: Tensor,
        features: Tensor | None,
        centres: Tensor,
        index: Tensor,
        layers: Sequence[Layer],
        pooled: bool,
    ) -> Tensor | None:
        if (values := group_inputs(points, features, centres, index, layers)) is None:
            return None
        source, offset = self.terms(layers[0], point_and_centre, values, centres)
        return self.chain(source, offset, index, layers, pooled)


def _activated(pooled: Tensor, layers: Sequence[Layer]) -> Tensor:
    return functional.leaky_relu(pooled, layers[-1].slope)
