"""The type of an option that names a ranking of points."""

from typing import Protocol, runtime_checkable

from torch import Tensor

from robench.toolkit.batch import Batch
from robench.toolkit.model import Model


@runtime_checkable
class Ranking(Protocol):
    """As an option's type: a function from a model and a batch to scores `[B, N]`, or its name."""

    def __call__(self, model: Model, batch: Batch) -> Tensor: ...
