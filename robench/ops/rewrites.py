"""The algebra of the fused operators, which the CPU and GPU kernels share. It is exact.

A group's first layer is linear, so it can run once for each point, not once for each neighbour.
An activation is monotonic, so it can be applied after the max pool.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from robench.ops import network
from robench.ops.dispatch import Backend
from robench.ops.layer import Layer
from robench.ops.supported import (
    are_batches,
    group_inputs,
    is_valid_index,
    supports_edges,
    supports_layers,
    supports_sampled_edges,
)

# A `Split` turns a layer's weight and bias into one pair for points and one for centres.
Terms = list[tuple[Tensor, Tensor | None]]
Split = Callable[[Tensor, Tensor], Terms]


def point_and_centre(weight: Tensor, bias: Tensor) -> Terms:
    """`W [x_j - c, f_j] + b` is a term of the point minus a term of the centre."""
    return [(weight, bias), (weight[:, :3], None)]


def neighbour_and_self(weight: Tensor, bias: Tensor) -> Terms:
    """`W [f_j - f_i, f_i] + b` is a term of the neighbour plus a term of the point."""
    on_difference, on_point = weight.chunk(2, dim=1)
    return [(on_difference, None), (on_point - on_difference, bias)]


def whole_cloud_index(values: Tensor) -> Tensor:
    """The index `[B, 1, N]` of one group that holds the whole cloud."""
    return torch.arange(values.shape[1], device=values.device).expand(len(values), 1, -1)


class Rewrites(ABC):
    """The fused operators, in terms of four primitives that each device implements."""

    @abstractmethod
    def terms(self, layer: Layer, split: Split, *inputs: Tensor) -> list[Tensor]:
        """Apply to each input its part of the split layer, with no activation."""

    @abstractmethod
    def pool(
        self, values: Tensor, shift: Tensor | None, index: Tensor, slope: float, channels: int
    ) -> Tensor:
        """A leaky ReLU of `shift` plus each group's maximum: `[B, S, channels]`."""

    @abstractmethod
    def chain(
        self, source: Tensor, offset: Tensor, index: Tensor, layers: Sequence[Layer], pooled: bool
    ) -> Tensor:
        """Apply the first layer's activation and the other layers to `source[index] - offset`.

        If `pooled`, it is each group's maximum before the last activation.
        """

    @abstractmethod
    def chain_all(self, values: Tensor, layers: Sequence[Layer]) -> Tensor:
        """Layers, and each cloud's maximum before the last activation."""

    def register(self, backend: Backend) -> None:
        """Make each method that is named after an operator that operator's kernel."""
        for name in network.__all__:
            if kernel := getattr(self, name, None):
                getattr(network, name).register(backend)(kernel)

    def gather_max(self, values: Tensor, index: Tensor) -> Tensor | None:
        if not is_valid_index(index, values):
            return None
        return self.pool(values, None, index, 1, values.shape[2])

    def max_pool(self, values: Tensor) -> Tensor | None:
        if values.ndim < 2:
            return None
        groups = values.reshape(-1, *values.shape[-2:])
        pooled = self.gather_max(groups, whole_cloud_index(groups))
        return None if pooled is None else pooled.reshape(*values.shape[:-2], -1)

    def edge_max(self, features: Tensor, index: Tensor, layer: Layer) -> Tensor | None:
        if not supports_edges(features, index, layer):
            return None
        neighbour_term, point_term = self.terms(layer, neighbour_and_self, features, features)
        return self.pool(neighbour_term, point_term, index, layer.slope, len(layer.linear.weight))

    def linear_max(self, values: Tensor, *layers: Layer) -> Tensor | None:
        if not are_batches(values) or not supports_layers(values.shape[2], layers):
            return None
        return _activated(self.chain_all(values, layers), layers)

    def sampled_edge_max(
        self, features: Tensor, centres: Tensor, index: Tensor, *layers: Layer
    ) -> Tensor | None:
        if not supports_sampled_edges(features, centres, index, layers):
            return None
        neighbour_term, centre_term = self.terms(layers[0], neighbour_and_self, features, centres)
        return _activated(self.chain(neighbour_term, -centre_term, index, layers, True), layers)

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
