"""Every fault gives an error that names the file and the cause."""

import h5py
import numpy as np
import pytest

from robench import RobenchError
from robench_datasets.hdf5 import hdf5


def refusal(path, **options):
    with pytest.raises(RobenchError) as caught:
        hdf5(path=path, **options)
    assert str(path if path.is_dir() else path.parent) in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html></html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"PK\x03\x04", "an archive"),
        (b"0 0 1\n", "not an HDF5 file"),
    ],
)
def test_other_kinds_of_file(tmp_path, content, cause):
    (tmp_path / "clouds.h5").write_bytes(content)
    assert cause in refusal(tmp_path / "clouds.h5")


@pytest.mark.parametrize("size", [8, 100, 2000, -1])
def test_a_truncated_file(write, size):
    path = write()
    path.write_bytes(path.read_bytes()[:size])
    assert "cut short" in refusal(path)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"data": None}, "no array is called"),
        ({"label": None, "lable": [0] * 4}, "did you mean 'lable'"),
        ({"data": None, "data/points": [1]}, "not an array"),
        ({"data": h5py.Empty("f4")}, "not an array"),
        ({"data": np.ones((4, 32, 2))}, "have 2 coordinates"),
        ({"data": np.ones((32, 3))}, "a single cloud"),
        ({"data": 1.0}, "has shape []"),
        ({"data": np.ones((0, 32, 3))}, "at least one cloud"),
        ({"data": np.ones((4, 32, 3), complex)}, "plain numbers"),
        ({"data": np.ones((4, 32, 3))}, "row 0 coincide"),
        ({"data": np.full((4, 32, 3), np.nan)}, "row 0 has NaN"),
        ({"label": [0, 1]}, "`label` has shape [2], not [4]"),
        ({"label": np.eye(4)}, "`label` has shape [4, 4]"),
        ({"label": [0, 1, 2, -1]}, "holds -1"),
        ({"label": [0, 1, 2, 0.5]}, "holds 0.5"),
        ({"label": [0, 1, 2, np.inf]}, "holds inf"),
        ({"normal": np.ones((4, 8, 3))}, "`normal` has shape"),
        ({"id": list("abca")}, "must be unique"),
        ({"id": np.array([b"\xff", b"a", b"b", b"c"])}, "not UTF-8"),
        ({"id": np.array(list("abcd"), "S9999")}, "too wide"),
        ({"pid": np.ones((4, 32)), "attrs": {"parts": ["top"]}}, "only 1 names"),
        ({"attrs": {"classes": ["a", "b"]}}, "only 2 names"),
        ({"attrs": {"classes": ["a", "b", "a"]}}, "'a' 2 times"),
        ({"attrs": {"scale": "big"}}, "one positive number"),
        ({"attrs": {"scale": 0}}, "one positive number"),
        ({"attrs": {"up": "north"}}, "x, y or z"),
    ],
)
def test_faults_of_layout(write, fault, cause):
    assert cause in refusal(write(**fault))


def test_nothing_outside_the_file_is_read(write, tmp_path):
    other = write("other.h5")
    link = h5py.ExternalLink(other, "data")
    assert "is a link" in refusal(write(data=link))
    assert "is a link" in refusal(write(data=h5py.SoftLink("/far"), far=link))

    with h5py.File(path := write(data=None), "a") as file:
        layout = h5py.VirtualLayout((4, 32, 3), "f4")
        layout[:] = h5py.VirtualSource(other, "data", (4, 32, 3))
        file.create_virtual_dataset("data", layout)
    assert "other files" in refusal(path)

    with h5py.File(path := write(label=None), "a") as file:
        file.create_dataset("label", (4,), "u1", external=[(str(other), 0, 4)])
    assert "other files" in refusal(path)


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ({"shape": (10**5, 10**6, 3), "chunks": (1, 64, 3)}, "past the limit"),
        ({"shape": (10**7, 1, 3), "chunks": (64, 1, 3)}, "past the limit"),
        ({"shape": (4, 32, 3), "maxshape": (None, 32, 3), "chunks": (2**22, 32, 3)}, "chunks"),
        ({"shape": (4, 10**7, 3), "chunks": (1, 64, 3)}, "never written"),
    ],
)
def test_declared_sizes(write, declared, cause):
    with h5py.File(path := write(data=None), "a") as file:
        file.create_dataset("data", dtype="f4", **declared)
    assert cause in refusal(path)


def test_more_points_than_there_are(write):
    assert "its clouds have 32" in refusal(write(), points=64)


def test_a_mistyped_name(write):
    assert "did you mean 'clouds.h5'" in refusal(write().with_name("cloud.h5"))


def test_folders_that_are_not_one_dataset(write, clouds, tmp_path):
    assert "no cloud or mesh" in refusal(tmp_path)
    write("train.h5")
    assert "no file of the test split" in refusal(tmp_path)
    write("test0.h5")
    (tmp_path / "test_files.txt").write_text("data\\test0.h5\r\ndata\\test1.h5\r\n")
    assert "lists test1.h5" in refusal(tmp_path)
    write("test1.h5", data=clouds(4, 64))
    assert "number of points" in refusal(tmp_path)
    write("test_rotated.h5")
    assert "not one numbered series" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("shape_names.txt", b"a\0\x81b", "save it as UTF-8"),
        ("shape_names.txt", b"\n", "it is empty"),
        ("shape_names.txt", b"a,b", "only 2 names"),
        ("test_0_id2file.json", b"[", "not valid JSON"),
        ("test_0_id2file.json", b"{}", "not a list"),
        ("test_0_id2file.json", b'["a"]', "1 names for the 4 clouds"),
    ],
)
def test_faults_of_the_files_beside_it(write, tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    assert cause in refusal(write("test0.h5"))
