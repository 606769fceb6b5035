"""The built-in attacks."""

from collections.abc import Callable
from typing import Any

import robench


@robench.hookimpl
def robench_attacks() -> dict[str, Callable[..., Any]]:
    from robench_attacks import chamfer, gp, l3a, nudge, nudge_evolution, pgd, random

    return {
        "chamfer": chamfer.chamfer_attack,
        "gp": gp.gradient_projection,
        "l3a": l3a.l3a,
        "nudge": nudge.nudge,
        "nudge-evolution": nudge_evolution.nudge_evolution,
        "pgd": pgd.pgd,
        "random": random.random_change,
    }


@robench.hookimpl
def robench_rankings() -> dict[str, Callable[..., Any]]:
    from robench_attacks import rankings

    return {"gradient": rankings.gradient, "random": rankings.random}
