"""The built-in defenses."""

from collections.abc import Callable
from typing import Any

import robench


@robench.hookimpl
def robench_defenses() -> dict[str, Callable[..., Any]]:
    from robench_defenses import dup_net, if_defense, none, pointguard, sor, srs

    return {
        "none": none.no_defense,
        "sor": sor.sor,
        "srs": srs.srs,
        "dup-net": dup_net.dup_net,
        "if-defense": if_defense.if_defense,
        "pointguard": pointguard.pointguard,
    }
