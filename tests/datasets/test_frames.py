"""The papers' ModelNet files are mirror images. Other y-up data is rotated."""

import numpy as np
import pytest
from scipy.spatial import KDTree

import robench
from robench import registry
from robench_datasets.files import files
from robench_datasets.hdf5 import hdf5
from robench_datasets.modelnet import modelnet40

FORTY = registry.card("datasets", "modelnet40")["classes"]
PARTS = {"pid": np.zeros((4, 32), int)}


@pytest.mark.parametrize(
    ("name", "file", "options", "mirrored"),
    [
        ("ply_data_test0.h5", {}, {}, True),
        ("ply_data_test0.h5", {}, {"up": "y"}, True),
        ("ply_data_test0.h5", {}, {"mirrored": False}, False),
        ("ply_data_test0.h5", PARTS, {}, False),
        ("renamed.h5", {"faceId": np.zeros((4, 32))}, {}, True),
        ("mine.h5", {}, {"up": "y"}, False),
        ("mine.h5", {}, {"up": "y", "mirrored": True}, True),
        ("mine.h5", {"label": [0, 1, 2, 39]}, {"up": "y"}, True),
        ("mine.h5", {"attrs": {"classes": FORTY}}, {"up": "y"}, True),
        ("mine.h5", {"attrs": {"classes": FORTY, "up": "y"}}, {}, False),
        ("mine.h5", {"attrs": {"up": "y", "mirrored": True}}, {}, True),
    ],
)
def test_hdf5(write, clouds, name, file, options, mirrored):
    x, y, z = np.moveaxis(data := clouds(), -1, 0)
    read = hdf5(path=write(name, data=data, **file), **options)
    np.testing.assert_array_equal(read.points, np.stack([x, z if mirrored else -z, y], -1))
    assert read.source_frame == robench.Frame("y", mirrored=mirrored)


def test_another_up_axis_sets_the_files_handedness_aside(write, clouds):
    read = hdf5(path=write("ply_data_test0.h5", data=(data := clouds())), up="z")
    np.testing.assert_array_equal(read.points, data)


def test_own_classes_under_the_usual_file_name_are_rotated(write, put):
    put("shape_names.txt", "nut\nbolt\nscrew")
    assert not hdf5(path=write("ply_data_test0.h5")).source_mirrored


def test_if_defenses_file_needs_no_option(tmp_path, clouds):
    np.savez(tmp_path / "attack_data.npz", test_pc=(data := clouds(2)), test_label=[8, 0])
    read = files(path=tmp_path / "attack_data.npz")
    np.testing.assert_array_equal(read.points, data[..., [0, 2, 1]])


def test_meshes_are_rotated_whatever_their_classes(put, tmp_path):
    put("set/chair/a.off", "OFF\n4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 9\n3 0 1 3\n3 0 2 3\n")
    x, y, z = np.moveaxis(modelnet40(path=tmp_path / "set", up="z").points, -1, 0)
    read = modelnet40(path=tmp_path / "set", up="y")
    np.testing.assert_array_equal(read.points, np.stack([x, -z, y], -1))


def test_a_real_resampled_file_lies_on_its_z_up_original(shared, put, tmp_path):
    put("set/airplane/airplane_0627.txt", (shared / "data/files/airplane_0627.txt").read_bytes())
    put("set/modelnet40_test.txt", "airplane_0627")
    original = hdf5(path=shared / "data/modelnet40/test.h5").points[0]
    distances, _ = KDTree(original).query(modelnet40(path=tmp_path / "set").points[0])
    assert distances.mean() < 0.05
