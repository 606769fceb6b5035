"""Ways for a local attack to pick its points."""

from torch import Tensor

from robench import Batch, Model, toolkit


def gradient(model: Model, batch: Batch) -> Tensor:
    """The norm of each point's cross-entropy gradient."""
    return toolkit.gradient_norms(model, batch)


def random(model: Model, batch: Batch) -> Tensor:
    """Random scores, as a baseline."""
    return batch.draws.uniform(batch.points.shape[1])
