"""Relevance Flow: per-layer relevance, the region attack and `robench explain`.

Liu et al., "Interpreting Hidden Semantics in the Intermediate Layers of 3D Point Cloud
Classification Neural Network", arXiv 2303.06652.
"""

from collections.abc import Callable
from typing import Any

import robench


@robench.hookimpl
def robench_attacks() -> dict[str, Callable[..., Any]]:
    from robench_relevance.region import region

    return {"region": region}


@robench.hookimpl
def robench_rankings() -> dict[str, Callable[..., Any]]:
    from robench_relevance.ranking import by_relevance

    return {"relevance": by_relevance}


@robench.hookimpl
def robench_commands() -> dict[str, Callable[..., Any]]:
    from robench_relevance.command import explain

    return {"explain": explain}
