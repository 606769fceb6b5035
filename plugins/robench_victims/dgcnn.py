"""DGCNN."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

import robench
from robench import ops
from robench.checkpoints import Axis
from robench_victims.loading import build_victim, open_checkpoint, renamed
from robench_victims.parts import LEAKY_SLOPE, LeakyClassifier

_DEFAULT_K = 20
# IF-Defense keeps the head's layers in a Sequential with their norms.
_IF_DEFENSE_KEYS = {r"linear1\.1\.": "bn6.", r"linear2\.1\.": "bn7.", r"(linear\d)\.0\.": r"\1."}


class DGCNN(LeakyClassifier):
    """Four EdgeConvs, each on the neighbours in its own input's feature space."""

    def __init__(self, class_count: int, neighbours: int = _DEFAULT_K) -> None:
        super().__init__()
        self.neighbours = neighbours
        for depth, (inputs, outputs) in enumerate([(3, 64), (64, 64), (64, 128), (128, 256)], 1):
            self._add_conv(depth, nn.Conv2d(2 * inputs, outputs, 1, bias=False))
        self._add_conv(5, nn.Conv1d(512, 1024, 1, bias=False))
        self.add_leaky_head(2048, class_count)

    @property
    def architecture_options(self) -> dict[str, int]:
        return {"neighbours": self.neighbours}

    def _add_conv(self, depth: int, conv: nn.Conv1d | nn.Conv2d) -> None:
        # The public checkpoints hold each of these norms under two keys.
        norm = nn.BatchNorm1d(conv.out_channels)
        self.add_module(f"bn{depth}", norm)
        self.add_module(f"conv{depth}", nn.ModuleList([conv, norm]))

    def _conv(self, depth: int) -> ops.Layer:
        conv, norm = getattr(self, f"conv{depth}")
        if norm is not getattr(self, f"bn{depth}"):
            raise robench.RobenchError(
                f"DGCNN: bn{depth} and conv{depth}[1] are one norm; replace both with one module"
            )
        return ops.Layer(f"conv{depth}", conv, norm, LEAKY_SLOPE)

    def forward_features(self, points: Tensor) -> Tensor:
        features, levels = points, []
        for layer in map(self._conv, range(1, 5)):
            features = ops.edge_max(features, ops.knn(features, features, self.neighbours), layer)
            levels.append(features)
        return ops.linear_max_mean(torch.cat(levels, dim=2), self._conv(5))


@robench.about(
    citation="Wang, Sun, Liu, Sarma, Bronstein, Solomon, Dynamic Graph CNN, ACM TOG 2019",
    order_dependent=False,
)
def dgcnn(
    classes: Sequence[str] = (),
    *,
    weights: Path | None = None,
    neighbours: PositiveInt | None = None,
    up: Axis | None = None,
    mirrored: bool | None = None,
    scale: PositiveFloat | None = None,
) -> DGCNN:
    """DGCNN: edge convolutions on a neighbour graph that is rebuilt at every layer.

    Args:
        weights: A checkpoint with its authors' or IF-Defense's keys, or `shipped` for the
            ModelNet40 weights. Left out, those too, but `robench train` then starts from scratch.
        neighbours: The graph's k. Left out, the card's, or else 20.
        up: The axis that was up in training. Left out, the card's, or else found by trial.
        mirrored: Whether it was trained on mirror images, as in `up=y,mirrored=true` for the
            papers' ModelNet files. Left out, the card's, or else found by trial.
        scale: The clouds' radius in training. Left out, the card's, or else 1.
    """
    checkpoint = renamed(open_checkpoint("dgcnn", weights, classes), _IF_DEFENSE_KEYS)
    k = neighbours or (checkpoint.options if checkpoint else {}).get("neighbours", _DEFAULT_K)
    if not isinstance(k, int) or k < 1:
        raise robench.RobenchError(f"dgcnn: neighbours must be a positive whole number, not {k!r}")
    return build_victim(
        partial(DGCNN, neighbours=k), checkpoint, classes, up, mirrored, scale, last="linear3"
    )
