"""Nudge, by differential evolution."""

from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from robench import Batch, Model, Threat, about, toolkit
from robench_attacks.counts import allowed
from robench_attacks.nudge import CITATION


@about(citation=CITATION, access="scores", changes="moves", targeted=True, stops_early=True)
def nudge_evolution(
    model: Model,
    batch: Batch,
    threat: Threat,
    *,
    points: PositiveInt | None = None,
    population: Annotated[int, Field(ge=2)] = 100,
    generations: PositiveInt = 100,
    mutation: PositiveFloat = 0.5,
    crossover: Annotated[float, Field(ge=0, le=1)] = 0.7,
) -> Tensor:
    """Move a few points by differential evolution, using only the model's scores.

    A candidate is a list of (point, offset). The defaults are robench's, and cost 10,100 passes per
    sample. Under `unbounded` the points may move anywhere within radius 1.5. Under a limit on
    queries there are as many generations as fit.

    Args:
        points: The number of points to move. By default the threat's `moved`, or else 10.
        population: The number of candidates for each sample.
        generations: The number of generations.
        mutation: The weight of the difference of two members, added to the best (F).
        crossover: The chance that a gene comes from the mutant.
    """
    clean, draws, size = batch.points, batch.draws, batch.points.shape[1]
    count = min(allowed(points, threat.moved, default=10), size)
    threat = threat.or_else(moved=count)
    reach, aim = toolkit.point_reach(threat, size), toolkit.Aim.of(batch, threat)
    if threat.queries:
        population = min(population, threat.queries)
        generations = min(generations, threat.queries // population - 1)

    # Genes lie in [0, 1]: for each move, where in the cloud the point is, and its three offsets.
    def cloud_of(genes: Tensor) -> Tensor:
        index = (genes[..., :1] * size).long().clamp_max(size - 1).expand(-1, -1, 3)
        return threat.project(clean, clean.scatter_add(1, index, (2 * genes[..., 1:] - 1) * reach))

    def fitness_of(members: Tensor) -> Tensor:
        logits = (model(cloud_of(genes)) for genes in members.unbind(1))
        return torch.stack([aim.log_odds(each) for each in logits], 1)

    def pick(members: Tensor, which: Tensor) -> Tensor:
        return members.take_along_dim(which[..., None, None], dim=1)

    members = draws.uniform(population, count, 4)
    fitness = fitness_of(members)
    for _ in range(generations):
        first = draws.integers(population, population)
        second = (first + 1 + draws.integers(population - 1, population)) % population
        best = pick(members, fitness.argmax(1, keepdim=True))
        mutants = (best + mutation * (pick(members, first) - pick(members, second))).clamp(0, 1)
        trials = torch.where(draws.uniform(population, count, 4) < crossover, mutants, members)
        trial_fitness = fitness_of(trials)
        members = torch.where((trial_fitness > fitness)[..., None, None], trials, members)
        fitness = fitness.fmax(trial_fitness)
    return cloud_of(pick(members, fitness.argmax(1, keepdim=True))[:, 0])
