"""The parts that attacks share, so that an attack's file holds its idea and nothing else."""

from robench.aim import Aim, lead, likeliest_rivals, log_odds, margin
from robench.components.networks import frozen_copy, logits_of
from robench.normals import estimate_normals
from robench.reports.statistics import wilson_interval
from robench.threats.convex import onto_l2, onto_total_shift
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
from robench.toolkit.ascent import Best, aim_gradient, ascend, gradient_norms, loss_gradient
from robench.toolkit.budget import (
    admitted,
    budget_share,
    capped_rate,
    feasible_gradient,
    point_reach,
    steepest,
    top_points,
)
from robench.toolkit.descent import Adam, ProjectedAdam
from robench.toolkit.fitting import fit, train_to_file
from robench.toolkit.neighbours import outliers, spread, tangential, to_neighbours
from robench.toolkit.probing import probe
from robench.toolkit.search import minimise, search_weight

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
    "fit",
    "frozen_copy",
    "gaps",
    "gradient_norms",
    "hausdorff",
    "l2",
    "lead",
    "likeliest_rivals",
    "linf",
    "log_odds",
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
    "search_weight",
    "shift",
    "spread",
    "steepest",
    "tangential",
    "to_neighbours",
    "top_points",
    "total_shift",
    "train_to_file",
    "wilson_interval",
]
