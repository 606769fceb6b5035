"""The samples that an attack receives."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from robench.tensors.draws import Draws, positions
from robench.tensors.normals import estimate_normals


@dataclass(frozen=True, eq=False)
class Batch:
    """Clean samples. They are the attack's own copy.

    Attributes:
        points: float32 `[B, N, 3]`.
        labels: The true classes `[B]`, as indices into the model's logits.
        targets: A fixed wrong class for each sample, for targeted attacks.
        ids: The samples' names.
        draws: Each sample's own random stream.
        given_normals: The dataset's normals, if it has them; use `normals`.
    """

    points: Tensor
    labels: Tensor
    targets: Tensor
    ids: tuple[str, ...]
    draws: Draws
    given_normals: Tensor | None = None

    @cached_property
    def normals(self) -> Tensor:
        """Unit normals `[B, N, 3]`: the dataset's, or else estimated from 20 neighbours."""
        return estimate_normals(self.points) if self.given_normals is None else self.given_normals

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, samples: Any) -> "Batch":
        """Select samples by slice, indices or bool mask. Index the model in the same way."""
        rows = positions(samples, len(self))
        return Batch(
            self.points[rows],
            self.labels[rows],
            self.targets[rows],
            tuple(self.ids[row] for row in rows),
            self.draws[rows],
            None if self.given_normals is None else self.given_normals[rows],
        )
