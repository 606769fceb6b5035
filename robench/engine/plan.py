"""What a command asks for, and the jobs that it comes to."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch

from robench.components.component import Configured
from robench.data import Dataset
from robench.engine.failures import Failures
from robench.engine.opponent import Opponent
from robench.engine.pipeline import Pipeline
from robench.engine.referee import Referee
from robench.store.manifest import CellRecord, Manifest, Shard
from robench.threats.threat import Threat


@dataclass(frozen=True)
class Matrix:
    """Every victim under every attack, defense and threat, on some samples."""

    dataset: Dataset
    ids: Sequence[str]
    victims: Sequence[Configured]
    attacks: Sequence[Configured]
    defenses: Sequence[Configured]
    threats: Sequence[Threat]
    metrics: Sequence[Configured]
    seed: int
    draws: int
    adaptive: bool = False
    surrogates: Sequence[Configured] = ()
    trace: bool = False


@dataclass(frozen=True, eq=False)
class Judging:
    """One cell: a job's clouds, put before one pipeline."""

    record: CellRecord
    pipeline: Pipeline
    clean_key: str


@dataclass(frozen=True, eq=False)
class Job:
    """One attack on one opponent under one threat: made once, and judged in each of its cells."""

    name: str
    key: str
    referee: Referee
    ids: Sequence[str]
    opponent: Opponent
    attack: Configured
    threat: Threat
    metrics: Sequence[Configured]
    cells: list[Judging]
    trace: bool


@dataclass
class Plan:
    """The cells to report, and the jobs that fill them."""

    device: torch.device
    failures: Failures
    manifest: Manifest = field(default_factory=Manifest)
    jobs: list[Job] = field(default_factory=list)
    identities: set[tuple[object, ...]] = field(default_factory=set)
    shard: Shard | None = None
