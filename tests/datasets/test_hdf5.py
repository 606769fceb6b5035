import json

import h5py
import numpy as np
import pytest

from robench import registry
from robench.base.about import declared_about
from robench_datasets.hdf5 import hdf5

NAMES = ("cup", "flower pot", "étagère")


def test_our_layout_is_read_bit_for_bit(write, clouds):
    data, pid = clouds().astype("f2"), np.arange(128).reshape(4, 32) % 2
    attrs = {"classes": NAMES, "parts": ["top", "leg"]}
    path = write(data=data, id=np.array([b"a", b"b", b"c", b"d"]), pid=pid, attrs=attrs)
    read = hdf5(path=path)
    np.testing.assert_array_equal(read.points, data)
    np.testing.assert_array_equal(read.parts, pid)
    assert read.labels.tolist() == [0, 1, 2, 1]
    assert (read.classes, read.part_names, read.ids) == (NAMES, ("top", "leg"), tuple("abcd"))
    assert (read.name, read.note) == ("clouds.h5", "")


@pytest.mark.parametrize("name", ["a.h5", "a.npz"])
def test_hdf5_and_npz_take_the_same_arrays(write, clouds, tmp_path, name):
    data, normals = clouds(), np.broadcast_to(np.float32([0, 0.6, 0.8]), (4, 32, 3))
    arrays = {
        "data": np.dstack([data, normals]).swapaxes(1, 2),
        "label": np.array(list("baab"), "S"),
    }
    write("a.h5", attrs={"up": "y", "mirrored": True}, **arrays)
    np.savez(tmp_path / "a.npz", up="y", mirrored=True, **arrays)
    read = hdf5(path=tmp_path / name)
    np.testing.assert_array_equal(read.points, data[..., [0, 2, 1]])
    np.testing.assert_allclose(read.normals, normals[..., [0, 2, 1]], atol=1e-6)
    assert (read.classes, read.labels.tolist()) == (("a", "b"), [1, 0, 0, 1])


def test_int8_is_only_scaled(write, clouds):
    data = (clouds() * 127).round().astype("i1")
    read = hdf5(path=write(data=data, attrs={"scale": 1 / 127, "up": "z"}))
    np.testing.assert_allclose(read.points, data / 127, rtol=2e-7)
    assert read.note == ""


def test_the_usual_folder(write, clouds, tmp_path):
    data, normals = clouds(12, 2048), clouds(12, 2048)
    for piece, number in enumerate((0, 2, 10)):
        rows = slice(4 * piece, 4 * piece + 4)
        label = np.array([[0], [1], [2], [1]], "u1")
        write(f"ply_data_test{number}.h5", data=data[rows], normal=normals[rows], label=label)
        files = [f"cup/cup_{row:04}.ply" for row in range(12)[rows]]
        (tmp_path / f"ply_data_test_{number}_id2file.json").write_text(json.dumps(files))
    write("ply_data_train0.h5")
    (tmp_path / "._ply_data_test0.h5").write_bytes(b"\0\5\x16\7")
    (tmp_path / "shape_names.txt").write_text("\n".join(NAMES), encoding="utf-8")
    (tmp_path / "test_files.txt").write_text("data/modelnet/ply_data_test0.h5\n")

    read = hdf5(path=tmp_path)
    about_x = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]])
    np.testing.assert_array_equal(read.points, data[:, :1024] @ about_x.T)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    np.testing.assert_allclose(read.normals, normals[:, :1024] @ about_x.T, atol=1e-6)
    assert read.ids == tuple(f"cup_{row:04}" for row in range(12))
    assert (read.name, read.classes) == ("ply_data_test", NAMES)
    assert read.note == "maybe not the papers' copy; first 1024 pts"
    assert len(hdf5(path=tmp_path, split="train")) == 4


@pytest.mark.parametrize("up", "xyz")
def test_the_up_axis_goes_to_z_by_a_proper_rotation(write, clouds, up):
    data = clouds()
    by_option = hdf5(path=write(data=data, attrs={"classes": NAMES}), up=up)
    by_attribute = hdf5(path=write(data=data, attrs={"up": up.upper()}))
    np.testing.assert_array_equal(by_option.points, by_attribute.points)
    np.testing.assert_array_equal(by_option.points[..., 2], data[..., "xyz".index(up)])
    turn = np.linalg.lstsq(data[0], by_option.points[0])[0]
    assert np.linalg.det(turn) == pytest.approx(1)


def test_only_stray_clouds_are_normalised(write, clouds):
    truth = clouds()
    data = truth.astype("f8")
    data[1] = data[1] * 20 + 5e6
    data[2] *= 0.5
    read = hdf5(path=write(data=data))
    np.testing.assert_allclose(read.points, truth, atol=1e-6)
    np.testing.assert_array_equal(read.points[[0, 3]], truth[[0, 3]])
    assert read.note == "z up assumed; normalised"


def test_fewer_points_are_a_prefix_and_show_in_the_name(write, clouds):
    data = clouds()
    read = hdf5(path=write(data=data), points=8)
    np.testing.assert_array_equal(read.points, data[:, :8])
    assert read.name == "clouds.h5-8pts"


def test_the_longest_note_is_short(write, clouds):
    path = write(data=3 * clouds(4, 1100))
    classes = registry.card("datasets", "modelnet40")["classes"]
    path.with_name("shape_names.txt").write_text("\n".join(classes))
    note = hdf5(path=path).note
    assert note.count(";") == 3
    assert len(note) < 70


def test_normals_without_direction_are_not_used(write):
    assert hdf5(path=write(normal=np.zeros((4, 32, 3)))).normals is None


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffcup\r\nflower pot\r\nétagère\r\n",
        "\n cup \n\nflower pot\t\nétagère\n\n\n",
        "cup\rflower pot\rétagère",
    ],
)
def test_class_lists_as_people_save_them(write, tmp_path, text):
    (tmp_path / "shape_names.txt").write_bytes(text.encode())
    assert hdf5(path=write()).classes == NAMES


def test_a_file_that_the_caller_has_open(write):
    path = write()
    with h5py.File(path):
        assert len(hdf5(path=path)) == 4


def test_which_paths_it_opens(write, tmp_path):
    opens = declared_about(hdf5).opens
    assert not opens(tmp_path)
    assert not opens(tmp_path / "chair.ply")
    assert opens(tmp_path / "missing.h5")
    assert opens(write("CLOUDS.HDF5"))
    assert opens(tmp_path)
    assert len(hdf5(path=tmp_path)) == 4


def test_real_part_labels(shared):
    read = hdf5(path=shared / "data/parts/sample.h5")
    assert (read.parts.shape, len(read.part_names), read.note) == ((275, 1024), 68, "")
