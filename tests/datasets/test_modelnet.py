import hashlib
import shutil

import h5py
import numpy as np
import pytest

from robench import RobenchError, registry
from robench_datasets.hdf5 import hdf5
from robench_datasets.modelnet import modelnet10, modelnet40

FORTY, TEN = (registry.card("datasets", name)["classes"] for name in ("modelnet40", "modelnet10"))


def names_of(dataset):
    return [dataset.classes[label] for label in dataset.labels]


def test_classes_come_from_the_card(write):
    path = write("ply_data_test0.h5", label=[0, 8, 35, 39])
    read = modelnet40(path=path.parent)
    assert names_of(read) == ["airplane", "chair", "toilet", "xbox"]
    assert (read.name, read.note) == ("ply_data_test0.h5", "maybe not the papers' copy")


def test_another_order_of_classes_is_matched_by_name(write):
    read = modelnet40(path=write(attrs={"classes": FORTY[::-1]}))
    assert read.labels.tolist() == [39, 38, 37, 38]


@pytest.mark.parametrize("attrs", [{}, {"classes": FORTY}])
def test_modelnet10_keeps_its_classes_of_modelnet40(write, clouds, attrs):
    data = clouds()
    read = modelnet10(path=write(data=data, label=[0, 8, 35, 39], id=list("abcd"), attrs=attrs))
    assert (names_of(read), read.ids) == (["chair", "toilet"], ("b", "c"))
    assert list(read.classes) == TEN
    np.testing.assert_array_equal(read.points, data[1:3])


def test_numbered_samples_keep_their_row_as_id(write):
    assert modelnet10(path=write(label=[0, 8, 35, 39])).ids == ("1", "2")


@pytest.mark.parametrize(
    ("reader", "file", "cause"),
    [
        (modelnet40, {"attrs": {"classes": TEN}}, "open it with modelnet10"),
        (modelnet40, {"attrs": {"classes": ["bag", "bed", "bin"]}}, "has the class 'bag'"),
        (modelnet40, {"label": [0, 1, 2, 40]}, "label 40"),
        (modelnet10, {"label": [0, 0, 39, 39]}, "no sample"),
    ],
)
def test_other_data_is_refused(write, reader, file, cause):
    with pytest.raises(RobenchError, match=cause):
        reader(path=write(**file))


def test_the_default_folder(write, tmp_path, monkeypatch):
    monkeypatch.setenv("ROBENCH_DATA", str(tmp_path))
    with pytest.raises(RobenchError, match=r"OFFLINE is set.*2048\.zip.*modelnet40:path="):
        modelnet40()
    (tmp_path / "modelnet10").mkdir()
    write("modelnet10/test.h5")
    assert names_of(modelnet10()) == ["bathtub", "bed", "chair", "bed"]


def test_the_papers_files_are_known_by_their_checksums(write, tmp_path, edit_card):
    paths = [write(f"ply_data_test{number}.h5", label=[0, 8, 35, 39]) for number in (0, 1)]
    sums = [f"md5:{hashlib.md5(path.read_bytes()).hexdigest()}" for path in paths]
    edit_card("modelnet40", files={"test": sums})
    for read in (modelnet40(path=tmp_path), hdf5(path=tmp_path)):
        assert (read.name, read.note) == ("modelnet40", "test split; the papers' files")
    assert hdf5(path=paths[1]).note == "test split; 1 of the papers' 2 files"
    assert modelnet10(path=tmp_path).name == "modelnet10-of-modelnet40"
    assert modelnet40(path=tmp_path, mirrored=False).note == "maybe not the papers' copy"
    write("ply_data_test1.h5")
    assert modelnet40(path=tmp_path).note == "maybe not the papers' copy"


@pytest.mark.parametrize("card", ["modelnet40-random", "modelnet10"])
def test_notes_on_cards_fit_a_table(card):
    copies = registry.card("datasets", card)["copies"]
    assert all(len(copy["note"]) < 70 for copy in copies)


@pytest.mark.parametrize(
    ("reader", "folder", "options", "name", "count"),
    [
        (modelnet40, "modelnet40", {}, "modelnet40-random", 2468),
        (hdf5, "modelnet40", {"points": 512}, "modelnet40-random-512pts", 2468),
        (modelnet40, "modelnet40", {"split": "train"}, "modelnet40-random-train", 9843),
        (modelnet10, "modelnet10", {}, "modelnet10", 899),
        (modelnet10, "modelnet40", {}, "modelnet10-of-modelnet40-random", 908),
    ],
)
@pytest.mark.slow
def test_known_copies(shared, reader, folder, options, name, count):
    read = reader(path=shared / "data" / folder, **options)
    assert (read.name, len(read)) == (name, count)
    assert "not the copy that papers use" in read.note
    assert [sample.rsplit("_", 1)[0] for sample in read.ids] == names_of(read)


def test_a_copy_is_known_by_its_contents(shared, tmp_path):
    path = shutil.copyfile(shared / "data/modelnet40/test.h5", tmp_path / "mine.h5")
    read = hdf5(path=path)
    assert read.name == "modelnet40-random"
    with h5py.File(path, "a") as file:
        np.testing.assert_array_equal(read.points, file["data"])
        file["label"][0] = 1
    assert hdf5(path=path).name == "mine.h5"
