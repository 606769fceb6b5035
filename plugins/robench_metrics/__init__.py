"""The built-in metrics."""

from collections.abc import Callable
from typing import Any

import robench


@robench.hookimpl
def robench_metrics() -> dict[str, Callable[..., Any]]:
    from robench_metrics import distances, rates

    metrics: list[Callable[..., Any]] = [
        rates.clean_accuracy,
        rates.robust_accuracy,
        rates.certified_accuracy,
        rates.success_rate,
        rates.error_rate,
        rates.draw_accuracy,
        distances.l2,
        distances.linf,
        distances.chamfer,
        distances.hausdorff,
        distances.moved,
    ]
    return {metric.__name__: metric for metric in metrics}
