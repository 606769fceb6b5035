import numpy as np
import pytest

import robench
from tests import toys


@pytest.fixture(scope="session")
def data():
    """Under a push of 0.1, samples 2 to 5 flip. Samples 0 and 1 are wrong when clean."""
    centres = [-0.2, 0.2, 0.05, 0.05, -0.05, -0.05, 0.4, 0.4, -0.4, -0.4]
    return toys.blobs(centres, [1, 0, 1, 1, 0, 0, 1, 1, 0, 0], size=64)


@pytest.fixture
def pushed(data):
    clouds = data.points.copy()
    clouds[..., 0] += np.float32(0.1) * (1 - 2 * data.labels[:, None])
    return clouds


@pytest.fixture
def judge(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    usual = {"dataset": data, "victims": [toys.SignOfX()], "threats": "linf=0.1", "progress": False}
    return lambda clouds, **choices: robench.judge(clouds, **usual | choices)
