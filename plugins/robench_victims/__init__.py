"""The built-in victims."""

from collections.abc import Callable
from typing import Any

import robench


@robench.hookimpl
def robench_victims() -> dict[str, Callable[..., Any]]:
    from robench_victims.dgcnn import dgcnn
    from robench_victims.pct import pct
    from robench_victims.pointconv import pointconv
    from robench_victims.pointnet import pointnet, pointnet_pgd
    from robench_victims.pointnet2 import pointnet2
    from robench_victims.pointnet2_msg import pointnet2_msg

    return {
        "pointnet": pointnet,
        "pointnet-pgd": pointnet_pgd,
        "pointnet2": pointnet2,
        "pointnet2-msg": pointnet2_msg,
        "dgcnn": dgcnn,
        "pointconv": pointconv,
        "pct": pct,
    }
