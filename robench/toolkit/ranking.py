"""The type of an option that names a ranking of points."""

from typing import Protocol, runtime_checkable

from torch import Tensor

from robench.toolkit.batch import Batch
from robench.toolkit.model import Model


@runtime_checkable
class Ranking(Protocol):
    """The type of an option that takes a ranking: `(model, batch) -> scores [B, N]`, or a name."""

    def __call__(self, model: Model, batch: Batch) -> Tensor: ...
