"""Tuned CPU forms of the network operators. Each returns None for what it does not cover."""

from collections.abc import Sequence

from torch import Tensor

from robench.ops.coverage import are_clouds, fits
from robench.ops.layer import Layer
from robench.ops.rewrites import Rewrites, Split, everything
from robench.ops.tuned import gradients
from robench.ops.tuned.arrays import narrowed, padded
from robench.ops.tuned.weights import folded


def linear(values: Tensor, layer: Layer) -> Tensor | None:
    if not values.ndim or not fits(values.shape[-1], [layer]):
        return None
    return gradients.Linear.apply(values, *folded(layer), layer.slope)


def transform(values: Tensor, matrix: Tensor) -> Tensor | None:
    if not are_clouds(values, matrix) or values.shape[2] != matrix.shape[1]:
        return None
    return gradients.Transform.apply(values, matrix)


def weighted_sum(values: Tensor, weights: Tensor) -> Tensor | None:
    if values.ndim != 4 or weights.ndim != 4 or values.shape[:3] != weights.shape[:3]:
        return None
    return gradients.WeightedSum.apply(values, weights)


def linear_max_mean(values: Tensor, layer: Layer) -> Tensor | None:
    if not are_clouds(values) or not fits(values.shape[2], [layer]):
        return None
    return gradients.MaxMean.apply(values, *folded(layer), layer.slope)


class CpuRewrites(Rewrites):
    """Its terms are padded to whole panels."""

    def terms(self, layer: Layer, split: Split, *inputs: Tensor) -> list[Tensor]:
        pairs = zip(inputs, folded(layer, split), strict=True)
        return [gradients.Linear.apply(values, affine, 1) for values, affine in pairs]

    def pool(
        self, values: Tensor, shift: Tensor | None, index: Tensor, slope: float, channels: int
    ) -> Tensor:
        wide = padded(values)
        shift = wide.new_zeros(*index.shape[:2], wide.shape[2]) if shift is None else shift
        return narrowed(gradients.GatherMax.apply(wide, shift, index, slope), channels)

    def chain(
        self, source: Tensor, offset: Tensor, index: Tensor, layers: Sequence[Layer], pooled: bool
    ) -> Tensor:
        return _chain(source, offset, index, layers[0].slope, layers[1:], pooled)

    def chain_all(self, values: Tensor, layers: Sequence[Layer]) -> Tensor:
        source = padded(values)
        offset = source.new_zeros(len(source), 1, source.shape[2])
        return _chain(source, offset, everything(values), 1, layers, pooled=True).squeeze(1)


def _chain(
    source: Tensor,
    offset: Tensor,
    index: Tensor,
    first_slope: float,
    layers: Sequence[Layer],
    pooled: bool,
) -> Tensor:
    affines = [folded(layer)[0] for layer in layers]
    slopes = [first_slope, *(layer.slope for layer in layers)]
    return gradients.Chain.apply(source, offset, index, affines, slopes, pooled)
