"""The built-in defenses."""

from collections.abc import Callable
from typing import Any

import robench


@robench.hookimpl
def robench_defenses() -> dict[str, Callable[..., Any]]:
    from robench_defenses import none, sor, srs

    return {"none": none.no_defense, "sor": sor.sor, "srs": srs.srs}
