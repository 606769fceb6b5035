"""Folders laid out as their authors publish them."""

import fcntl

import h5py
import numpy as np
import pytest
import trimesh

import robench


@pytest.fixture
def modelnet40_c(tmp_path, clouds):
    np.save(tmp_path / "label.npy", np.uint8([[8], [0], [39]]))
    for name, size in {"original": 1024, "upsampling_5": 2048, "lidar_1": 768}.items():
        np.save(tmp_path / f"data_{name}.npy", clouds(3, size))
    return tmp_path


@pytest.mark.parametrize("name", ["lidar_1", "upsampling_5"])
def test_a_file_of_modelnet40_c_has_its_labels_frame_and_all_its_points(modelnet40_c, name):
    data = robench.dataset(str(path := modelnet40_c / f"data_{name}.npy"))
    assert [data.classes[label] for label in data.labels] == ["chair", "airplane", "xbox"]
    np.testing.assert_array_equal(data.points, np.load(path)[..., [0, 2, 1]])
    assert data.name == f"modelnet40-c-{name}"


def test_the_folder_of_modelnet40_c_says_what_it_gives(modelnet40_c, caplog):
    assert robench.dataset(str(modelnet40_c)).name == "modelnet40-c-original"
    assert "without corruption" in caplog.text
    (modelnet40_c / "data_original.npy").unlink()
    with pytest.raises(robench.RobenchError, match=r"name one, such as .*data_lidar_1\.npy"):
        robench.dataset(str(modelnet40_c))
    (modelnet40_c / "label.npy").unlink()
    with pytest.raises(robench.RobenchError, match=r"put label\.npy beside it"):
        robench.dataset(str(modelnet40_c / "data_lidar_1.npy"))


def test_any_stack_takes_the_labels_beside_it(tmp_path, clouds):
    np.save(tmp_path / "points.npy", clouds(3))
    np.save(tmp_path / "labels.npy", [2, 0, 1])
    assert robench.dataset(str(tmp_path)).labels.tolist() == [2, 0, 1]
    np.save(tmp_path / "labels.npy", [2, 0])
    with pytest.raises(robench.RobenchError, match=r"2 labels in labels\.npy for 3 clouds"):
        robench.dataset(str(tmp_path / "points.npy"))


@pytest.mark.parametrize("folder", ["data", "data/aligned"])
def test_advpc_has_each_sample_once(tmp_path, put, clouds, folder):
    for name in ("lamp", "night_stand"):
        for number, cloud in enumerate(stack := clouds(3)):
            ply = trimesh.PointCloud(cloud).export(file_type="ply")
            home = put(f"data/aligned/{name}/test/{name}_000{number}.ply", ply).parent
        np.save(home / f"{name}_test.npy", stack)
    put("data/aligned/lamp/test/lamp_0001_norm.obj", "v 1 2 3\n")
    for name in ("data/attacked_data.z", "data/names.py", "data/aligned/readme.txt"):
        put(name, "other")
    np.save(tmp_path / "data/lamp.npy", stack[0])
    data = robench.dataset(str(tmp_path / folder))
    assert (data.classes, len(data)) == (("lamp", "night_stand"), 6)
    np.testing.assert_allclose(data.points[3:], stack, atol=1e-6)

    np.save(home / "night_stand_test.npy", clouds(4))
    with pytest.raises(robench.RobenchError, match="several clouds"):
        robench.dataset(str(tmp_path / folder))


def test_hdf5_is_read_where_no_lock_can_be_taken(tmp_path, clouds):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["data"], file["label"] = (points := clouds(2)), [0, 1]
    with path.open("rb") as holder:
        fcntl.flock(holder, fcntl.LOCK_EX)
        np.testing.assert_array_equal(robench.dataset(str(path)).points, points)
