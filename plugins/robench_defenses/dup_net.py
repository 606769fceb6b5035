"""DUP-Net: denoise, then upsample."""

from pathlib import Path

import torch
from torch import Tensor

from robench import Draws, about
from robench_defenses.networks.upsampler import INPUTS, Upsampler
from robench_defenses.networks.weights import frozen
from robench_defenses.resizing import inliers, resized


@about(citation="Zhou, Chen, Zhang, Fang, Zhou, Yu, DUP-Net, ICCV 2019")
def dup_net(points: Tensor, draws: Draws, *, weights: Path | None = None) -> Tensor:
    """Delete outliers, bring the rest to 1,024 points, and upsample them to 4,096.

    Args:
        weights: An upsampler from `robench train-defense dup-net`, in place of the shipped one.
    """
    network = frozen(_build, "dup-net", weights, points.device)
    return network(torch.cat([resized(kept, INPUTS, own) for kept, own in inliers(points, draws)]))


def _build(_: object) -> Upsampler:
    return Upsampler()
