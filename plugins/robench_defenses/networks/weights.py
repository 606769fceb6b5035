"""A defense's network, loaded once."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from robench import checkpoints, toolkit

Build = Callable[[checkpoints.Checkpoint], nn.Module]


def frozen(build: Build, name: str, path: Path | None, device: torch.device) -> Any:
    """The network of a file, or else the shipped one of that name."""
    stat = path.expanduser().stat() if path and path.expanduser().is_file() else None
    return _load(build, name, path, device, stat and (stat.st_mtime_ns, stat.st_size))


@lru_cache(maxsize=8)
def _load(
    build: Build, name: str, path: Path | None, device: torch.device, _version: object
) -> nn.Module:
    stored = checkpoints.load(path) if path else checkpoints.shipped(name)
    # Fresh weights are drawn and thrown away; whether this call is the first must not show.
    with torch.random.fork_rng(devices=[]):
        network = build(stored)
    stored.restore(network)
    return toolkit.frozen_copy(network).to(device)
