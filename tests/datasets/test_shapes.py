import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial import KDTree

from robench import RobenchError, registry
from robench_datasets.procedural.catalogue import SHAPE_CLASSES, specimen
from robench_datasets.shapes import shapes


@pytest.fixture(scope="module")
def default():
    return shapes()


def test_clouds_are_in_the_benchmarks_frame(default):
    assert (default.name, default.note) == ("shapes", "synthetic")
    assert default.points.shape == (340, 1024, 3)
    np.testing.assert_allclose(default.points.mean(axis=1), 0, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(default.points, axis=2).max(axis=1), 1, atol=1e-6)
    np.testing.assert_allclose(np.linalg.norm(default.normals, axis=2), 1, atol=1e-6)


def test_labels_ids_and_parts_name_the_same_class(default):
    assert list(default.classes) == registry.card("datasets", "modelnet40")["classes"]
    for name, label, parts in zip(default.ids, default.labels, default.parts, strict=True):
        owners = {default.part_names[part].split("_")[0] for part in np.unique(parts)}
        assert owners == {default.classes[label]} == {name[:-5]}
    assert len(np.unique(default.parts)) == len(default.part_names)


def test_a_chair_stands_upright(default):
    row = default.ids.index("chair_0003")
    names = np.array(default.part_names)[default.parts[row]]
    leg, seat, back = (
        default.points[row, names == f"chair_{part}", 2].mean() for part in ("leg", "seat", "back")
    )
    assert leg < seat < back


def test_rows_are_in_random_order(default):
    gap = default.points[:, :512].mean(axis=1) - default.points[:, 512:].mean(axis=1)
    assert np.abs(gap).max() < 0.15


def test_an_object_depends_only_on_seed_split_class_and_index(default):
    few = shapes(per_class=1)
    rows = [default.ids.index(name) for name in few.ids]
    np.testing.assert_array_equal(few.points, default.points[rows])
    for other in (shapes(per_class=1, seed=-1), shapes(per_class=1, split="train")):
        assert (other.points != few.points).any(axis=(1, 2)).all()


@pytest.mark.slow
def test_another_process_makes_the_same_data_without_torch():
    script = (
        "import sys, robench_datasets as plugin;"
        "data = plugin.robench_datasets()['shapes'](per_class=1);"
        "print(data.fingerprint, 'torch' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert output.split() == [shapes(per_class=1).fingerprint, "False"]


@pytest.mark.parametrize("kind", SHAPE_CLASSES)
def test_every_point_is_on_the_outside_of_exactly_one_solid(kind):
    """Faces that overlapped in one plane would be sampled twice as densely."""
    for index in range(12):
        surface = specimen(kind, index, points=16).surface
        points, normals, _ = surface.sample(2000, np.random.default_rng(index))
        owners = sum(solid.contains(points - 1e-9 * normals) for solid in surface.solids)
        assert (owners == 1).all()


def test_dense_samples_share_the_clouds_frame():
    chair = specimen("chair", 0)
    dense = chair.resample(50_000, np.random.default_rng(0))
    distances, nearest = KDTree(dense.points).query(chair.cloud.points)
    assert distances.max() < 0.02
    assert (dense.parts[nearest] == chair.cloud.parts).mean() > 0.98


def test_a_size_past_the_limit_is_refused():
    with pytest.raises(RobenchError, match="the limit is 14361"):
        shapes(per_class=10**12)


@pytest.mark.parametrize(
    ("name", "per_class"), [("pointnet", 4), ("pointnet2", 1), ("dgcnn", 1), ("pointconv", 1)]
)
@pytest.mark.slow
def test_victims_trained_on_modelnet_recognise_them(name, per_class):
    import torch

    from robench_victims import robench_victims

    data, victim = shapes(per_class=per_class, seed=7), robench_victims()[name]().eval()
    with torch.no_grad():
        logits = torch.cat([victim(batch) for batch in torch.from_numpy(data.points).split(4)])
    assert (logits.argmax(dim=1).numpy() == data.labels).mean() >= 0.85


def test_the_inside_is_against_the_normals(default):
    for row in range(0, len(default), 40):
        points, step = default.points[row], 1e-4 * default.normals[row]
        assert default.inside(row, points - step).mean() > 0.97
        assert default.inside(row, points + step).mean() < 0.03
