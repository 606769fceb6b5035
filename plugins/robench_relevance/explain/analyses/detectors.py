"""Layers as part detectors: the bounding box of a layer's salient points marks one part."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from robench_relevance.explain.levels import Floats, Mask

Labels = NDArray[np.int64]


def box_masks(points: Floats, chosen: Mask) -> Mask:
    """The points `[shapes, N, 3]` in the axis-aligned box of each set `[shapes, sets, N]`."""
    spread = np.broadcast_to(points[:, None], (*chosen.shape, 3))
    low = spread.min(2, keepdims=True, where=chosen[..., None], initial=np.inf)
    high = spread.max(2, keepdims=True, where=chosen[..., None], initial=-np.inf)
    return ((spread >= low) & (spread <= high)).all(-1)


def mean_iou(prediction: Labels, truth: Labels, parts: int) -> Floats:
    """Each shape's IoU, averaged over its class's parts, as in ShapeNet-part.

    A part that is in neither the prediction nor the truth scores 1.
    """
    shapes = np.arange(len(truth))[:, None]
    cells = ((shapes * parts + prediction) * parts + truth).ravel()
    confusion = np.bincount(cells, minlength=len(truth) * parts**2).reshape(-1, parts, parts)
    intersection = confusion.diagonal(axis1=1, axis2=2)
    union = confusion.sum(1) + confusion.sum(2) - intersection
    return np.where(union > 0, intersection / union.clip(1), 1).mean(1)


@dataclass(frozen=True)
class Segmenter:
    """Every point starts as the part `rest`. Each detector (layer, part) then relabels its box."""

    rest: int
    detectors: tuple[tuple[int, int], ...] = ()

    def label(self, masks: Mask) -> Labels:
        """From masks `[shapes, layers, N]` to parts `[shapes, N]`."""
        labels = np.full(masks[:, 0].shape, self.rest)
        for layer, part in self.detectors:
            labels[masks[:, layer]] = part
        return labels


def fit(masks: Mask, truth: Labels, parts: int, *, max_detectors: int | None = None) -> Segmenter:
    """Add detectors greedily while the mIoU rises, trying each part as the default `rest`.

    A layer detects one part at most. With `max_detectors=0` it finds the best single part.
    """

    def score(segmenter: Segmenter) -> float:
        return float(mean_iou(segmenter.label(masks), truth, parts).mean())

    def add_detectors(segmenter: Segmenter) -> Segmenter:
        unused = list(range(masks.shape[1]))
        while unused and len(segmenter.detectors) != max_detectors:
            candidates = [
                Segmenter(segmenter.rest, (*segmenter.detectors, detector))
                for detector in product(unused, range(parts))
            ]
            best = max([segmenter, *candidates], key=score)
            if best is segmenter:
                break
            segmenter = best
            unused.remove(best.detectors[-1][0])
        return segmenter

    return max((add_detectors(Segmenter(rest)) for rest in range(parts)), key=score)
