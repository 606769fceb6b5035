from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch

import robench


@dataclass
class Attacked:
    """What an attack made of a few shapes, and its verdicts with no defense and under SOR."""

    samples: pd.DataFrame
    behind_sor: pd.DataFrame
    clean: torch.Tensor
    points: torch.Tensor

    @property
    def offsets(self):
        return self.points - self.clean


@pytest.fixture(scope="session")
def shapes():
    """Four shapes of half the usual points, which PointNet still gets right."""
    data = robench.dataset("shapes", per_class=1)
    rows = data.select(4)
    parts = data.points[rows, :512], data.labels[rows], data.classes
    return robench.Dataset("four", *parts, normals=data.normals[rows, :512])


@pytest.fixture(scope="session")
def pointnet():
    return robench.victim("pointnet")


@pytest.fixture(scope="session")
def attack_shapes(tmp_path_factory, shapes, pointnet):
    folder = tmp_path_factory.mktemp("methods")

    def go(attack, threat):
        matrix = {"victims": [pointnet], "defenses": ["none", "sor"], "threats": [threat]}
        results = robench.run(
            dataset=shapes, ids=shapes.ids, attacks=[attack], **matrix, out=folder
        )
        results.export(folder / "clouds.npz", overwrite=True)
        clouds = np.load(folder / "clouds.npz")
        samples = [results.only(defense=name).samples() for name in ("none", "sor")]
        assert samples[0].clean_accuracy.all()
        assert set(samples[0].violation) == {""}
        return Attacked(*samples, torch.tensor(clouds["clean"]), torch.tensor(clouds["data"]))

    return go
