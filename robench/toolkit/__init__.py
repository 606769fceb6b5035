"""The losses, distances and optimisers that attacks are built from."""

from robench.base.statistics import wilson_interval
from robench.tensors.networks import frozen_copy, logits_of
from robench.tensors.normals import estimate_normals
from robench.threats import builtin
from robench.threats.geometry import closest, gaps, offsets
from robench.toolkit.aim import Aim, log_odds, logit_difference, margin, top_wrong_classes
from robench.toolkit.ascent import Best, aim_gradient, ascend, gradient_norms, loss_gradient
from robench.toolkit.budget import (
    admitted,
    budget_share,
    capped_rate,
    feasible_gradient,
    point_reach,
    random_start,
    steepest,
    top_points,
    typical_step,
)
from robench.toolkit.descent import Adam, ProjectedAdam
from robench.toolkit.neighbours import outliers, spread, tangential, to_neighbours
from robench.toolkit.probing import probe
from robench.toolkit.search import minimise, search_weight

linf = builtin.Linf.distance
shift = builtin.Shift.distance
l2 = builtin.L2.distance
total_shift = builtin.TotalShift.distance
chamfer = builtin.Chamfer.distance
hausdorff = builtin.Hausdorff.distance
moved = builtin.Moved.distance
added = builtin.Added.distance
dropped = builtin.Dropped.distance
onto_l2 = builtin.L2.project_offsets
onto_total_shift = builtin.TotalShift.project_offsets

__all__ = [
    "Adam",
    "Aim",
    "Best",
    "ProjectedAdam",
    "added",
    "admitted",
    "aim_gradient",
    "ascend",
    "budget_share",
    "capped_rate",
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
    "logit_difference",
    "logits_of",
    "loss_gradient",
    "margin",
    "minimise",
    "moved",
    "offsets",
    "onto_l2",
    "onto_total_shift",
    "outliers",
    "point_reach",
    "probe",
    "random_start",
    "search_weight",
    "shift",
    "spread",
    "steepest",
    "tangential",
    "to_neighbours",
    "top_points",
    "top_wrong_classes",
    "total_shift",
    "typical_step",
    "wilson_interval",
]
