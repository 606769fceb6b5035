"""Folders and archives of clouds: the user's own, and the published ones."""

import json
import shutil
import zipfile

import numpy as np
import pytest

import robench
from robench import RobenchError
from robench_datasets.files import files
from robench_datasets.modelnet import modelnet10, modelnet40
from robench_datasets.scanobjectnn import scanobjectnn
from robench_datasets.shapenet import shapenet_part
from robench_datasets.stored import opening

SPIKE = "OFF4 2 0\n0 0 0\n1 0 0\n0 1 0\n0 0 9\n3 0 1 3\n3 0 2 3\n"
Y_TO_Z = np.array([[1, 0, 0], [0, 0, 1], [0, -1, 0]])
EXCHANGE_Y_AND_Z = np.array([[1, 0, 0], [0, 0, 1], [0, 1, 0]])


def samples(data):
    return dict(zip(data.ids, (data.classes[label] for label in data.labels), strict=True))


def unit(cloud):
    centred = cloud - cloud.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=1).max()


@pytest.fixture(params=["folder", "zip"])
def stored(request, tmp_path):
    """Gives a folder below the test's as it is, or zipped."""
    if request.param == "folder":
        return tmp_path.joinpath
    return lambda name: shutil.make_archive(tmp_path / name, "zip", tmp_path, name)


@pytest.mark.parametrize("place", ["{kind}/{split}", "{split}/{kind}", "all/{kind}/{split}/more"])
def test_class_folders_with_splits(put, clouds, stored, place):
    for kind, split, name in [("Bed", "Train", "a"), ("Cup", "test", "b"), ("Desk", "test", "c")]:
        folder = "mine/" + place.format(kind=kind, split=split)
        put(f"{folder}/{name}.XYZ", clouds()[0])
        for stray in (".DS_Store", "Thumbs.db", "README.txt", f"._{name}.XYZ", "view.png"):
            put(f"{folder}/{stray}", b"\0\1")
    put("mine/__MACOSX/Cup/b.xyz", b"\0")
    put("mine/sources.csv", "file,author")
    data = robench.dataset(str(stored("mine")))
    assert (data.name, data.note, data.source_up) == ("mine", "z up assumed", None)
    assert (samples(data), data.labels.tolist()) == ({"b": "Cup", "c": "Desk"}, [1, 2])
    assert samples(files(path=stored("mine"), split="train")) == {"a": "Bed"}


def test_a_class_list_sets_the_order_and_twins_keep_their_paths(put, clouds, tmp_path):
    put("night stand/1.xyz", clouds()[0])
    put("cup/1.xyz", clouds()[0])
    put("classes.txt", "Night_Stand\nbed\ncup\n")
    data = files(path=tmp_path)
    assert (data.ids, data.labels.tolist()) == (("cup/1.xyz", "night stand/1.xyz"), [2, 0])


@pytest.mark.parametrize(
    ("name", "options", "kind"),
    [
        ("x/night_stand_0201.off", {}, "night_stand"),
        ("chair/test/scan.off", {}, "chair"),
        ("gear/0001.off", {}, "gear"),
        ("x/chair.off", {"label": "stool"}, "stool"),
    ],
)
def test_the_class_of_a_single_file(put, name, options, kind):
    assert files(path=put(name, SPIKE), **options).classes == (kind,)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("cup/test/b.off", SPIKE[:-8], "cut short"),
        ("cup/test/b.txt", "", "empty"),
        ("cup/test/b.e57", "LASF", "convert it"),
        ("cup/test/b.xyz", np.random.default_rng(0).random((20, 3)), "too few points, 20 of 1024"),
        ("cup/b.off", SPIKE, "no train or test folder"),
        ("b.off", SPIKE, "beside the class folders"),
        ("test.txt", "../../elsewhere.off", "is missing"),
    ],
)
def test_no_cloud_is_silently_skipped(put, stored, name, content, cause):
    put("mine/bed/test/a.off", SPIKE)
    put(f"mine/{name}", content)
    with pytest.raises(RobenchError, match=f"mine/{name}: .*{cause}"):
        files(path=stored("mine"))


def test_a_scan_is_thinned_evenly_and_a_small_cloud_padded(put, tmp_path):
    line = np.arange(4000)[:, None] * [1.0, 0, 0]
    put("rod/long.xyz", line)
    put("rod/short.xyz", line[:20])
    data = files(path=tmp_path, points=400, pad=True)
    assert np.histogram(data.points[0, :, 0], 4)[0].min() > 75
    assert [len(np.unique(cloud, axis=0)) for cloud in data.points] == [400, 20]
    assert data.source_scale == pytest.approx((2000 + 9.5) / 2, rel=0.1)
    assert (data.name, "1 padded" in data.note) == (f"{tmp_path.name}-400pts", True)


def test_text_beside_the_class_folders_is_mentioned(put, tmp_path, caplog):
    put("cup/a.off", SPIKE)
    put("scan.txt", "1 2 3")
    assert files(path=tmp_path).ids == ("a",)
    assert "not read as clouds" in caplog.text


def test_a_stack_of_labelled_clouds(tmp_path, clouds):
    points = clouds(2)
    normals = points / np.linalg.norm(points, axis=2, keepdims=True)
    path = tmp_path / "attack_data.npz"
    np.savez(path, test_pc=np.dstack([points, normals]), test_label=[8, 0], target_label=[1, 1])
    data = modelnet40(path=path, up="y")
    assert samples(data) == {"0": "chair", "1": "airplane"}
    np.testing.assert_array_equal(data.points, points @ EXCHANGE_Y_AND_Z)
    np.testing.assert_allclose(data.normals, normals @ EXCHANGE_Y_AND_Z, atol=1e-6)


def test_modelnet_as_meshes(put, stored):
    for name in ("xbox/test/xbox_0104", "chair/test/chair_0890", "chair/train/chair_0001"):
        put(f"ModelNet40/{name}.off", SPIKE)
    data = modelnet40(path=stored("ModelNet40"))
    assert (data.ids, data.labels.tolist()) == (("chair_0890", "xbox_0104"), [8, 39])
    assert (data.source_up, "2 of 40 classes" in data.note) == ("z", True)
    assert np.ptp(data.points, axis=1).argmax(axis=1).tolist() == [2, 2]
    ten = modelnet10(path=stored("ModelNet40"))
    assert (ten.ids, ten.labels.tolist()) == (("chair_0890",), [2])
    np.testing.assert_array_equal(ten.points[0], data.points[0])


def test_modelnet_as_resampled_text(put, stored, clouds, tmp_path):
    points = clouds(1, 40)[0]
    normals = points / np.linalg.norm(points, axis=1, keepdims=True)
    for name in ("night_stand_0201", "night_stand_0001", "xbox_0104"):
        put(f"text/{name[:-5]}/{name}.txt", np.hstack([points, normals]), ",")
    for card, listed in (("modelnet40", "xbox_0104\n"), ("modelnet10", "")):
        put(f"text/{card}_test.txt", listed + "night_stand_0201\n")
        put(f"text/{card}_train.txt", "night_stand_0001\n")
        put(
            f"text/{card}_shape_names.txt",
            "\n".join(robench.registry.card("datasets", card)["classes"]),
        )
    put("text/filelist.txt", "xbox/xbox_0104.txt")
    data = modelnet40(path=stored("text"), points=16)
    assert (data.ids, data.labels.tolist()) == (("night_stand_0201", "xbox_0104"), [23, 39])
    np.testing.assert_allclose(data.points[0], unit(points[:16]) @ EXCHANGE_Y_AND_Z, atol=1e-6)
    np.testing.assert_allclose(data.normals[0], normals[:16] @ EXCHANGE_Y_AND_Z, atol=1e-6)
    assert files(path=stored("text"), points=16).fingerprint == data.fingerprint
    ten = modelnet10(path=tmp_path)
    assert (ten.ids, ten.labels.tolist()) == (("night_stand_0201",), [6])


def test_modelnet_as_hdf5(put, write, stored, clouds):
    put("h5/ply_data_test_0_id2file.json", json.dumps([f"bed/{name}.ply" for name in "abcd"]))
    write("h5/ply_data_test0.h5", data=(points := clouds()))
    write("h5/ply_data_train0.h5")
    for _ in ("converted", "cached"):
        data = modelnet40(path=stored("h5"))
        assert samples(data) == {"a": "airplane", "b": "bathtub", "c": "bed", "d": "bathtub"}
        np.testing.assert_array_equal(data.points, points @ EXCHANGE_Y_AND_Z)


@pytest.mark.parametrize("has_normals", [True, False])
def test_shapenet_part_as_text(put, stored, clouds, has_normals):
    points = clouds(1, 20)[0]
    parts = 12 + 3 * (points[:, 1] > 0)
    if has_normals:
        put("parts/03001627/1a.txt", np.column_stack([points, [[0, 1, 0]] * 20, parts]))
    else:
        put("parts/03001627/points/1a.pts", points)
        put("parts/03001627/points_label/1a.seg", parts - 11)
    put("parts/train_test_split/shuffled_val_file_list.json", '["shape_data/03001627/1a"]')
    put("parts/train_test_split/shuffled_test_file_list.json", '["shape_data/03001627/2b"]')
    data = shapenet_part(path=stored("parts"), split="val", points=40)
    assert (samples(data), data.part_names[15]) == ({"1a": "chair"}, "chair_4")
    np.testing.assert_array_equal(data.parts[0], 12 + 3 * (data.points[0, :, 2] > 0))
    with pytest.raises(RobenchError, match="lists 03001627/2b, which is missing"):
        shapenet_part(path=stored("parts"))


def test_shapenet_part_as_hdf5(put, write, stored):
    put("parts/hdf5_data/test_hdf5_file_list.txt", "ply_data_test0.h5")
    write("parts/hdf5_data/ply_data_test0.h5", label=[15] * 4, pid=np.full((4, 32), 49))
    write("parts/hdf5_data/ply_data_val0.h5", pid=np.full((4, 32), 50))
    data = shapenet_part(path=stored("parts"))
    assert (data.classes[data.labels[0]], data.part_names[data.parts[0, 0]]) == ("table", "table_3")
    with pytest.raises(RobenchError, match="part 50"):
        shapenet_part(path=stored("parts"), split="val")


def test_scanobjectnn(put, write, stored, clouds):
    points = clouds()
    for label, name in enumerate(
        [
            "main_split/test_objectdataset_augmentedrot_scale75",
            "main_split/test_objectdataset",
            "main_split_nobg/training_objectdataset",
            "split1/training_objectdataset",
        ]
    ):
        write(put(f"h5_files/{name}.h5", ""), data=points * 3 + 1, label=[label] * 4)
    path = stored("h5_files")
    data = robench.dataset(str(path))
    np.testing.assert_allclose(data.points, points @ Y_TO_Z, atol=1e-6)
    assert (data.name, samples(data)["0"], data.source_up) == ("scanobjectnn-pb_t50_rs", "bag", "y")
    assert samples(scanobjectnn(path=path, variant="obj_bg"))["0"] == "bin"
    assert samples(scanobjectnn(path=path, variant="obj_only", split="train"))["0"] == "box"
    with pytest.raises(RobenchError, match=r"training_objectdataset\.h5 is not there"):
        scanobjectnn(path=path, variant="obj_bg", split="train")


def test_the_cache_follows_its_sources(put, clouds, tmp_path, monkeypatch):
    monkeypatch.setenv("ROBENCH_CACHE", str(cache := tmp_path / "cache"))
    conversions, convert = [], opening.convert
    monkeypatch.setattr(opening, "convert", lambda *a: conversions.append(1) or convert(*a))
    first, second = clouds(2)
    folder = put("mine/cup/a.xyz", first).parents[1]
    assert files(path=folder).fingerprint == files(path=folder).fingerprint
    assert len(conversions) == 1
    put("mine/cup/a.xyz", second)
    np.testing.assert_allclose(files(path=folder).points[0], second, atol=1e-6)
    (folder / "cup").rename(folder / "mug")
    assert files(path=folder).classes == ("mug",)
    (entry,) = (cache / "datasets").iterdir()
    entry.write_bytes(entry.read_bytes()[:-200])
    np.testing.assert_allclose(files(path=folder).points[0], second, atol=1e-6)


def test_a_cache_that_cannot_be_written_only_warns(put, monkeypatch, caplog):
    monkeypatch.setenv("ROBENCH_CACHE", str(put("a file", "")))
    assert len(files(path=put("cup.off", SPIKE))) == 1
    assert "cannot keep the converted data" in caplog.text


def test_a_zip_bomb_is_refused_from_its_index(tmp_path, monkeypatch):
    monkeypatch.setattr("robench.io.files._HARMLESS_BYTES", 1000)
    for name, member in (("bomb.zip", "cup/a.xyz"), ("bomb.npz", "data.npy")):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr(member, bytes(10**6))
        with pytest.raises(RobenchError, match="would unpack to 1,000,000 bytes"):
            files(path=tmp_path / name)


def test_sizes_are_refused_before_reading(put, tmp_path):
    for number in range(6):
        put(f"cup/{number}.off", "not even a mesh")
    with pytest.raises(RobenchError, match="past the limit"):
        files(path=tmp_path, points=50_000_000)
