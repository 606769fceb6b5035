"""Clouds as images, for attack libraries that know nothing else."""

import torch
from torch import Tensor, nn

from robench.toolkit.batch import Batch
from robench.toolkit.model import Model

# Pixels from 0 to 1 cover coordinates from -2 to 2, so a library's clipping never binds.
_SPAN = 4.0


class ImageModel(nn.Module):
    """A model as a module of images `[B, 3, N, 1]` in [0, 1], as Foolbox and torchattacks want it.

    Attributes:
        images: The batch's clean clouds as such images.
    """

    def __init__(self, model: Model, batch: Batch) -> None:
        super().__init__()
        self._model, self._clean = model, batch.points
        self.images = self._clean_images()
        # Libraries find the device by the first parameter.
        self.anchor = nn.Parameter(batch.points.new_zeros(()), requires_grad=False)
        self.eval()

    def forward(self, images: Tensor) -> Tensor:
        return self._model(_offsets(images - 0.5))

    def in_pixels(self, length: float) -> float:
        """A budget or a step in the images' units."""
        return length / _SPAN

    def to_points(self, images: Tensor) -> Tensor:
        """The batch's attacked images as clouds. An untouched pixel gives the clean coordinate."""
        return self._clean + _offsets(images.detach() - self._clean_images())

    def _clean_images(self) -> Tensor:
        return (self._clean / _SPAN + 0.5).mT.contiguous()[..., None]


def _offsets(pixels: Tensor) -> Tensor:
    return torch.squeeze(pixels, -1).mT.contiguous() * _SPAN
