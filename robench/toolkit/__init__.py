"""The parts that attacks share, so that an attack's file holds its idea and nothing else."""

from robench.components.networks import frozen_copy, logits_of
from robench.normals import estimate_normals
from robench.reports.statistics import wilson_interval
from robench.threats.distances import (
    added,
    chamfer,
    closest,
    dropped,
    gaps,
    hausdorff,
    l2,
    linf,
    moved,
    offsets,
    shift,
    total_shift,
)
from robench.toolkit.ascent import Best, ascend, gradient_norms, loss_gradient
from robench.toolkit.budget import (
    budget_share,
    feasible_gradient,
    point_reach,
    steepest,
    top_points,
)
from robench.toolkit.losses import log_odds, margin
from robench.toolkit.search import search_weight

__all__ = [
    "Best",
    "added",
    "ascend",
    "budget_share",
    "chamfer",
    "closest",
    "dropped",
    "estimate_normals",
    "feasible_gradient",
    "frozen_copy",
    "gaps",
    "gradient_norms",
    "hausdorff",
    "l2",
    "linf",
    "log_odds",
    "logits_of",
    "loss_gradient",
    "margin",
    "moved",
    "offsets",
    "point_reach",
    "search_weight",
    "shift",
    "steepest",
    "top_points",
    "total_shift",
    "wilson_interval",
]
