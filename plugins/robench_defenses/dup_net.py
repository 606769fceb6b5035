"""DUP-Net: denoise, then upsample."""

from pathlib import Path

import torch
from torch import Tensor

from robench import Draws, Trainable, about
from robench_defenses.networks.corruption import SOLIDS
from robench_defenses.networks.upsampler import INPUT_POINTS, Upsampler, setup_training
from robench_defenses.networks.weights import load_network
from robench_defenses.resizing import inliers, resize


@about(
    citation="Zhou, Chen, Zhang, Fang, Zhou, Yu, DUP-Net, ICCV 2019",
    trainable=Trainable(setup_training, dataset=SOLIDS, epochs=10, batch_size=4, lr=5e-3),
)
def dup_net(points: Tensor, draws: Draws, *, weights: Path | None = None) -> Tensor:
    """Delete outliers, resample the rest to 1,024 points, and upsample them to 4,096.

    Args:
        weights: A checkpoint from `robench train -f dup-net`, to use instead of the shipped one.
    """
    network = load_network(_build, "dup-net", weights, points.device)
    return network(
        torch.cat([resize(kept, INPUT_POINTS, own) for kept, own in inliers(points, draws)])
    )


def _build(_: object) -> Upsampler:
    return Upsampler()
