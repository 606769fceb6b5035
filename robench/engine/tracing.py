"""What `--trace` records of an attack: its progress, and each moved point's contribution."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from robench.store.blocks import Columns, stack_ragged
from robench.tensors.clouds import Clouds
from robench.threats.builtin import L2
from robench.threats.geometry import offsets
from robench.toolkit.model import Oracle, Samples

_VARIANTS_AT_ONCE = 32


class Trace:
    """The class probabilities and the L2 distance at each of a sample's passes."""

    def __init__(self, clean: Tensor, class_count: int) -> None:
        self._clean, self._width = clean, class_count + 1
        self._passes: list[list[Tensor]] = [[] for _ in clean]

    def recording(self, oracle: Oracle) -> Oracle:
        @torch.no_grad()
        def record(clouds: Clouds, samples: Samples, logits: Tensor) -> None:
            moves = logits.new_full((len(samples),), torch.nan)
            if clouds.points.shape[1] >= self._clean.shape[1]:
                moves = L2.distance(self._clean[samples], clouds).to(logits)
            lines = torch.cat([moves[:, None], logits.softmax(1)], 1).cpu()
            for sample, line in zip(samples, lines, strict=True):
                self._passes[sample].append(line)

        def recorded(clouds: Clouds, samples: Samples) -> Tensor:
            record(clouds, samples, logits := oracle(clouds, samples))
            return logits

        return recorded

    def columns(self) -> Columns:
        # One line of padding, since HDF5 stores no checksum of an empty array.
        padding = [torch.zeros(self._width)]
        lines = stack_ragged([torch.stack(each or padding).numpy()[None] for each in self._passes])
        return {"trace.l2": lines[..., 0], "trace.probabilities": lines[..., 1:]}


@torch.no_grad()
def contributions(
    classify: Callable[[Clouds, int], Tensor], clean: Tensor, attacked: Clouds, labels: Tensor
) -> Columns:
    """The rise in the true class's probability when one moved point alone is put back.

    `classify(variants, sample)` must give all variants of a sample the same draw.
    """
    rises = np.zeros(clean.shape[:2], np.float32)
    moved = (offsets(clean, attacked) != 0).any(-1)
    for sample, label in enumerate(labels.tolist()):
        before = classify(attacked[[sample]], sample).softmax(1)[0, label]
        for rows in moved[sample].nonzero()[:, 0].split(_VARIANTS_AT_ONCE):
            if len(rows):
                variants = attacked[[sample] * len(rows)]
                variants.points[torch.arange(len(rows)), rows] = clean[sample, rows]
                after = classify(variants, sample).softmax(1)[:, label]
                rises[sample, rows.tolist()] = (after - before).cpu().numpy()
    return {"trace.contribution": rises}
