"""What a command asks for, and the jobs that compute it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from uuid import uuid4

import torch

from robench.base.data import Dataset
from robench.components.component import Configured
from robench.components.fingerprint import Reach
from robench.engine.attacked_model import AttackedModel
from robench.engine.failures import Failures
from robench.engine.pipeline import Pipeline
from robench.engine.provenance import Observation
from robench.engine.referee import Referee
from robench.store.blocks import key_of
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
    dataset_spec: str = ""
    suite: str = ""

    @cached_property
    def samples_key(self) -> str:
        return key_of(self.dataset.fingerprint, *self.ids)


@dataclass(frozen=True, eq=False)
class PlannedCell:
    """A cell to compute: a job's clouds, classified by one pipeline.

    Attributes:
        clean_key: Where the pipeline's votes on the clean clouds are stored.
    """

    record: CellRecord
    pipeline: Pipeline
    clean_key: str
    observations: Sequence[Observation]


@dataclass(frozen=True, eq=False)
class Job:
    """One attack on one model under one threat. Each of its cells judges the same clouds."""

    name: str
    key: str
    referee: Referee
    ids: Sequence[str]
    attacked_model: AttackedModel
    attack: Configured
    threat: Threat
    metrics: Sequence[Configured]
    cells: list[PlannedCell]
    trace: bool
    observations: Sequence[Observation]
    invocation: str

    @property
    def reaches(self) -> list[Reach]:
        """The code of its victims and of all its other components."""
        pipelines = [cell.pipeline for cell in self.cells]
        components = self.attack, *self.metrics, *(each.defense for each in pipelines)
        victims = self.attacked_model.victim, *(each.victim for each in pipelines)
        parts = [part for each in components for part in each.parts]
        return [each.reach for each in victims] + [each.reach for each in parts]


@dataclass
class Plan:
    """The cells to report, and the jobs that compute them."""

    device: torch.device
    failures: Failures
    manifest: Manifest = field(default_factory=Manifest)
    jobs: list[Job] = field(default_factory=list)
    identities: set[tuple[object, ...]] = field(default_factory=set)
    shard: Shard | None = None
    invocation: str = field(default_factory=lambda: uuid4().hex[:12])

    @property
    def libraries(self) -> dict[str, str]:
        """The release of each installed package that a component uses."""
        reaches = (reach for job in self.jobs for reach in job.reaches)
        return {name: text for reach in reaches for name, text in reach.libraries.items()}
