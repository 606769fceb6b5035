"""Solids and their sampling, against closed forms."""

from math import pi, sqrt

import numpy as np
import pytest

from robench_datasets.procedural.solids import Slab, box, disc, filled, ring, rod, vessel
from robench_datasets.procedural.surface import Surface

SOLIDS = {
    "box": (box(1, 2, 0, 3, x=5), 22, 6),
    "wedge": (Slab([(0, 0, 3), (4, 0, 0)], 2).rotated("x", 30).moved(1, 2, 3), 36, 12),
    "cone": (filled([(3, 0), (0, 4)]), 24 * pi, 12 * pi),
    "rod": (rod((1, 1, 1), (2, 3, -1), 0.5), 3.5 * pi, 0.75 * pi),
    "beaker": (vessel([(2, 0), (2, 3)], 1), 24 * pi, 10 * pi),
    # Pappus: the octagon's perimeter, or area, times the path of its centre.
    "ring": (ring(3, 1), 8 * sqrt(2 - sqrt(2)) * 6 * pi, 2 * sqrt(2) * 6 * pi),
}


def sample(*solids, count=40_000):
    return Surface(solids, range(len(solids))).sample(count, np.random.default_rng(0))


@pytest.mark.parametrize("name", SOLIDS)
def test_area_and_volume(name):
    solid, area, volume = SOLIDS[name]
    assert sum(face.area for face in solid.faces()) == pytest.approx(area)
    # The divergence theorem holds only for uniform samples with outward normals.
    points, normals, _ = sample(solid)
    flux = ((points - points.mean(axis=0)) * normals).sum(axis=1).mean() * area
    assert flux / 3 == pytest.approx(volume, rel=0.03)


@pytest.mark.parametrize("name", SOLIDS)
def test_samples_lie_between_inside_and_outside(name):
    solid = SOLIDS[name][0]
    points, normals, _ = sample(solid, count=2000)
    assert solid.contains(points - 1e-8 * normals).all()
    assert not solid.contains(points + 1e-8 * normals).any()


def test_a_cone_has_its_exact_normals_and_density():
    points, normals, _ = sample(SOLIDS["cone"][0])
    on_side = points[:, 2] > 0
    radial = points[on_side, :2] / np.linalg.norm(points[on_side, :2], axis=1, keepdims=True)
    np.testing.assert_allclose(normals[on_side, :2], 0.8 * radial, atol=1e-9)
    np.testing.assert_allclose(normals[on_side, 2], 0.6)
    assert (normals[~on_side] == (0, 0, -1)).all()
    assert on_side.mean() == pytest.approx(15 / 24, abs=0.01)
    assert (points[on_side, 2] > 2).mean() == pytest.approx(1 / 4, abs=0.01)


@pytest.mark.parametrize("bottom", [1, 0.5], ids=["touching", "sunk"])
def test_hidden_surface_is_left_out(bottom):
    _, _, parts = sample(box(2, 2, 0, 1), disc(0.5, bottom, 2))
    block, post = 16 - pi / 4, pi + pi / 4
    assert parts.mean() == pytest.approx(post / (block + post), abs=0.007)


def test_a_mostly_hidden_surface_still_gives_enough_points():
    points, _, parts = sample(box(1, 1, 0, 1), *[box(0.9, 0.9, 0.1, 0.9)] * 9, count=500)
    assert points.shape == (500, 3)
    assert not parts.any()
