"""Loading a defense's network, with a cache."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import nn

from robench import checkpoints, toolkit

Build = Callable[[checkpoints.Checkpoint], nn.Module]


def load_network(build: Build, name: str, path: Path | None, device: torch.device) -> Any:
    """The frozen network from the checkpoint at `path`, or else the shipped one called `name`."""
    stat = path.expanduser().stat() if path and path.expanduser().is_file() else None
    return _load(build, name, path, device, stat and (stat.st_mtime_ns, stat.st_size))


@lru_cache(maxsize=8)
def _load(
    build: Build, name: str, path: Path | None, device: torch.device, _version: object
) -> nn.Module:
    stored = checkpoints.load(path) if path else checkpoints.shipped(name)
    # Building draws initial weights. That must not change later draws, cached or not.
    with torch.random.fork_rng(devices=[]):
        network = build(stored)
    stored.restore(network)
    return toolkit.frozen_copy(network).to(device)
