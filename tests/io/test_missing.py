"""Missing returns are left out, and a real point at the origin is kept."""

import laspy
import numpy as np
import pytest
import trimesh
from pypcd4 import PointCloud

import robench
from robench_datasets.files import files

SCAN = np.random.default_rng(0).uniform([-0.5, -0.3, 0.5], [0.5, 0.7, 1.5], (200, 3)).round(2)


def las(path, points):
    file = laspy.create()
    file.x, file.y, file.z = points.T
    file.write(path)


WRITERS = {
    ".xyz": np.savetxt,
    ".npy": np.save,
    ".npz": np.savez,
    ".obj": lambda path, points: np.savetxt(path, points, "v %f %f %f"),
    ".off": lambda path, p: np.savetxt(path, p, header=f"OFF {len(p)} 0 0", comments=""),
    ".pcd": lambda path, points: PointCloud.from_xyz_points(points).save(path),
    ".ply": lambda path, points: trimesh.PointCloud(points).export(path),
    ".las": las,
}


@pytest.fixture
def opened(tmp_path):
    def write_and_open(points, suffix=".npy"):
        WRITERS[suffix](tmp_path / f"chair{suffix}", points)
        return files(path=tmp_path / f"chair{suffix}")

    return write_and_open


@pytest.mark.parametrize(
    ("suffix", "mark"),
    [(suffix, 0) for suffix in WRITERS]
    + [(suffix, np.nan) for suffix in list(WRITERS)[:-1]]
    + [(".pcd", [0, 0, np.nan]), (".ply", np.inf)],
)
def test_a_scan_is_the_same_without_its_missing_returns(opened, suffix, mark):
    data = opened(np.insert(SCAN, [0, 0, *range(5, 200, 3)], mark, axis=0), suffix)
    np.testing.assert_array_equal(data.points, opened(SCAN, suffix).points)
    assert "67 missing returns left out" in data.note


@pytest.mark.parametrize(
    ("cloud", "zeros", "are_kept"),
    [
        (SCAN - SCAN.min(0), 1, True),
        (SCAN - SCAN.mean(0), 1, True),
        (np.repeat(SCAN[:100] - SCAN.min(0), 4, axis=0), 6, True),
        (np.repeat(SCAN[:100] - SCAN.min(0), 4, axis=0), 100, False),
        (SCAN - SCAN.mean(0), 2, False),
        (SCAN + 500, 1, False),
    ],
    ids=["corner", "centre", "corners of an STL", "too often", "zero padding", "far away"],
)
def test_when_the_origin_is_a_real_point(opened, cloud, zeros, are_kept):
    data = opened(np.vstack([cloud, np.zeros((zeros, 3))]))
    assert data.points.shape[1] == len(cloud) + zeros * are_kept


def test_normals_stay_with_their_points(opened):
    normals = SCAN / np.linalg.norm(SCAN, axis=1, keepdims=True)
    data = opened(np.insert(np.hstack([SCAN, normals]), range(0, 200, 2), 0, axis=0), ".xyz")
    np.testing.assert_allclose(data.normals[0], normals, atol=1e-6)


def test_meshes_and_stacks_are_not_changed(opened, put, clouds):
    mesh = files(path=put("a.obj", "v 0 0 0\nv 0 0 0\nv 9 9 9\nv 9 9 10\nf 2 3 4\n"))
    assert mesh.source_scale > 5
    stack = clouds(2, 512)
    stack[:, :2] = 0
    np.testing.assert_array_equal(opened(stack).points, stack)


def test_the_padding_of_a_stack_is_not_read_as_points(tmp_path):
    clouds = np.random.default_rng(0).normal(size=(2, 32, 3))
    np.savez(tmp_path / "whole.npz", data=clouds, label=[0, 1], count=[32, 32])
    assert robench.dataset(tmp_path / "whole.npz").points.shape == (2, 32, 3)
    clouds[1, 20:] = 0
    np.savez(tmp_path / "padded.npz", data=clouds, label=[0, 1], count=[32, 20])
    with pytest.raises(robench.RobenchError, match="padded"):
        robench.dataset(tmp_path / "padded.npz")
