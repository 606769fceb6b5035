"""Relevance as a ranking, by which attacks pick points."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from robench import Batch, Model, about
from robench_relevance.flow import relevance

CITATION = "Liu et al., Interpreting hidden semantics in the intermediate layers, arXiv 2303.06652"

LayerName = Annotated[int | str, Field(union_mode="left_to_right")]


@about(citation=CITATION)
def by_relevance(model: Model, batch: Batch, *, layer: LayerName = -1) -> Tensor:
    """Each point's relevance for the predicted class, in one layer.

    Args:
        layer: The layer's name or position: 0 is the input, and -1 is the last that has points.
    """
    (saliency,) = relevance(model.bare, batch.points, [layer]).saliency.values()
    return saliency
