"""`minimal` against the known distances to linear boundaries."""

import numpy as np
import pytest
import torch

import robench
from tests.attacks.test_linear_optimum import NORMS, WEIGHTS, offsets
from tests.toys import FirstPoints, blobs, run


def test_it_finds_the_l2_distance_to_a_plane(tmp_path):
    moves = offsets("minimal:passes=100", "unbounded", 1.0, tmp_path)
    assert ((moves * WEIGHTS).sum((1, 2)) < -1).all()
    assert moves.norm(dim=(1, 2)).tolist() == pytest.approx(
        [1 / float(WEIGHTS.norm())] * 2, rel=0.01
    )


def test_for_chamfer_it_moves_only_the_point_that_counts_most(tmp_path):
    lengths = offsets("minimal:distance=chamfer,passes=200", "unbounded", 0.1, tmp_path).norm(dim=2)
    assert lengths.argmax(1).tolist() == [int(NORMS.argmax())] * 2
    assert lengths.sum(1).tolist() == pytest.approx([0.1 / float(NORMS.max())] * 2, rel=0.03)


def test_it_moves_the_fewest_points(tmp_path):
    falls = (0.1 * NORMS).sort(descending=True).values.cumsum(0)
    lead = float(falls[1] + falls[2]) / 2
    moves = offsets("minimal:distance=moved,passes=200", "shift=0.1", lead, tmp_path)
    assert ((moves * WEIGHTS).sum((1, 2)) < -lead).all()
    assert moves.any(2).sum(1).tolist() == [3, 3]


def test_it_finds_the_nearest_class_where_that_is_not_the_likeliest():
    class ThreeWay(torch.nn.Module):
        """Class 1 trails by 1 at a distance of 1; class 2 by 40 at a distance of 0.4."""

        def forward(self, points):
            x, y = points[:, 0, 0], points[:, 0, 1]
            return torch.stack([torch.zeros_like(x), x - 1, 100 * y - 40], 1)

    data = robench.Dataset("origin", np.zeros((1, 1, 3)), [0])
    matrix = {"dataset": data, "victims": [ThreeWay()], "threats": ["unbounded"]}
    samples = run(
        **matrix, attacks=["minimal:passes=150,target_classes=0", "minimal:passes=150"]
    ).samples()
    assert samples.l2.tolist() == pytest.approx([1, 0.4], rel=0.01)
    assert samples.forward_passes.tolist() == [150, 150]


@pytest.mark.slow
def test_on_a_random_model_its_clouds_fool_fresh_draws():
    matrix = {"dataset": blobs([0.2] * 6, [1] * 6), "victims": [FirstPoints()], "draws": 51}
    samples = run(**matrix, attacks=["minimal:passes=300"], threats=["unbounded"]).samples()
    assert samples.success.all()
    assert samples.draw_accuracy.between(0.01, 0.3).sum() >= 4
