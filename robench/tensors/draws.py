"""Randomness that belongs to a sample, not to its batch."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor


def derive_seed(*parts: object) -> int:
    """A 63-bit hash of the parts, from which an attack cannot recover the run's seed."""
    return int.from_bytes(hashlib.sha256(json.dumps(parts).encode()).digest()[:8]) >> 1


def positions(samples: Any, size: int) -> list[int]:
    """The positions that an integer, slice, list, index tensor or bool mask picks."""
    if isinstance(samples, Tensor):
        samples = samples.cpu().numpy()
    return np.arange(size)[samples].reshape(-1).tolist()


class Draws:
    """One random stream for each sample. Every method returns `[B, *shape]`."""

    def __init__(self, streams: Sequence[Generator], device: torch.device | str = "cpu") -> None:
        self._streams = streams
        self._device = device

    @classmethod
    def seeded(
        cls, seed: int, ids: Iterable[object], purpose: str, device: torch.device | str = "cpu"
    ) -> "Draws":
        """The streams that follow from (seed, sample id, purpose)."""
        streams = [np.random.default_rng(derive_seed(seed, name, purpose)) for name in ids]
        return cls(streams, device)

    def __len__(self) -> int:
        return len(self._streams)

    def __getitem__(self, samples: Any) -> "Draws":
        """The same streams, for some of the samples."""
        return Draws([self._streams[row] for row in positions(samples, len(self))], self._device)

    def normal(self, *shape: int) -> Tensor:
        """Standard normal floats."""
        return self._each(lambda stream: stream.standard_normal(shape, dtype=np.float32))

    def uniform(self, *shape: int) -> Tensor:
        """Floats from 0 up to 1."""
        return self._each(lambda stream: stream.random(shape, dtype=np.float32))

    def integers(self, below: int, *shape: int) -> Tensor:
        """Integers from 0 up to `below`."""
        return self._each(lambda stream: stream.integers(below, size=shape))

    def permutation(self, count: int) -> Tensor:
        """The integers under `count`, in random order."""
        return self._each(lambda stream: stream.permutation(count))

    def _each(self, draw: Callable[[Generator], NDArray[Any]]) -> Tensor:
        return torch.from_numpy(np.stack([draw(stream) for stream in self._streams])).to(
            self._device
        )
