"""Files are read right, or refused in one line that names them."""

import io
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import trimesh

import robench
from robench.external.cloud_set import read
from tests import toys

CLOUDS = np.zeros((2, 8, 3), np.float32)
PLY = "ply\nformat ascii 1.0\nelement vertex {}\n{}end_header\n".format(
    "{}", "".join(f"property double {name}\n" for name in ("x", "y", "z", "nx", "ny", "nz"))
)


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


def huge_header():
    stream = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": (10**6, 10**6, 3)}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue()


def huge_npz(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("test_pc.npy", huge_header())


def huge_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("data", (10**5, 10**5, 3), "f4", chunks=True)


def linked_hdf5(path):
    with h5py.File(path.with_name("other.h5"), "w") as other, h5py.File(path, "w") as file:
        other["data"], file["data"] = CLOUDS, h5py.ExternalLink("other.h5", "data")


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.npy", lambda path: None, "No such file"),
        ("a.npy", Path.touch, "is empty"),
        ("a.pt", Path.touch, "the formats read are"),
        ("a", Path.mkdir, "no cloud in it"),
        ("a.h5", lambda path: path.write_text("<html>"), "a web page"),
        ("a.npz", lambda path: np.savez(path, test_pc=[Bomb()]), "pickled"),
        ("a.npy", lambda path: np.save(path, [Bomb()]), "pickled"),
        ("a.npy", lambda path: path.write_bytes(huge_header()), "cut short"),
        ("a.npz", huge_npz, "cut short"),
        ("a.h5", huge_hdf5, "the limit is 4"),
        ("a.h5", linked_hdf5, "is a link"),
        ("a.npy", lambda path: np.save(path, np.zeros((100_001, 1, 3), "f2")), "100,001 clouds"),
        ("a.npy", lambda path: np.save(path, np.zeros((2, 8, 2))), "have 2 coordinates"),
        ("a.npy", lambda path: np.save(path, CLOUDS[:0]), r"shape \[0, 8, 3\]"),
        ("a.npy", lambda path: np.save(path, CLOUDS.astype(complex)), "plain numbers"),
        ("a.npz", lambda path: np.savez(path, adv=CLOUDS, ori=CLOUDS), "has 'adv', 'ori'"),
        ("a.npz", lambda path: np.savez(path, data=CLOUDS, label=[1]), "but 1 values in `label`"),
        ("a.npz", lambda path: np.savez(path, data=CLOUDS, label=[1, -1]), "whole numbers"),
        ("a.npz", lambda path: np.savez(path, data=CLOUDS, count=[8, 9]), "9 for cloud 1"),
        ("a.ply", lambda path: path.write_text(PLY.format(2) + "1 2 3 0 0 1\n"), "1 of 2 vertices"),
    ],
)
def test_a_bad_file_gets_one_line(judge, name, write, message):
    write(Path(name))
    with pytest.raises(robench.RobenchError, match=f"^{name}: [^\n]*{message}[^\n]*$"):
        judge(name)
    assert not Path("unpickled").exists()


def test_ply_files_of_other_programs_are_read(tmp_path):
    (tmp_path / "b.PLY").write_bytes(
        (PLY.format(2) + "1 2 3 0 0 1\n4 5 6e-1 0 0 1\n").replace("\n", "\r\n").encode()
    )
    (tmp_path / "._b.ply").write_text("left by macOS")
    np.testing.assert_allclose(list(read(tmp_path, "clouds").clouds), [[[1, 2, 3], [4, 5, 0.6]]])


WRITERS = {
    "obj": lambda path, cloud: np.savetxt(path, cloud, "v %.9g %.9g %.9g"),
    "txt": lambda path, cloud: np.savetxt(path, cloud, delimiter=";", header="x;y;z", comments=""),
    "npz": lambda path, cloud: np.savez(path, points=cloud),
    "npy": lambda path, cloud: np.save(path, np.pad(cloud, [(0, 0), (0, 1)])),
    "glb": lambda path, cloud: trimesh.PointCloud(cloud).export(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_what_run_reads_is_judged_like_the_array(judge, data, pushed, suffix):
    for cloud, label, name in zip(pushed, data.labels, data.ids, strict=True):
        Path(f"adv/{label}").mkdir(parents=True, exist_ok=True)
        WRITERS[suffix](f"adv/{label}/{name}.{suffix}", cloud)
    Path("adv/classes.txt").write_text("0\n1\n")
    assert len(robench.dataset("files:path=adv")) == 10
    source = shutil.make_archive("packed", "zip", "adv") if suffix == "txt" else "adv"
    table = judge(source).table()
    assert (table["clean_accuracy"].item(), table["robust_accuracy"].item()) == (0.8, 0.4)


def test_a_folder_of_stacks_keeps_their_labels_and_scale(tmp_path):
    for number in (0, 1):
        with h5py.File(tmp_path / f"test{number}.h5", "w") as file:
            file["data"], file["label"] = np.full((2, 8, 3), 4 + number, "i1"), [number, 2]
            file.attrs.update(scale=0.25, classes=list("abc"))
    contents = read(tmp_path, "clouds")
    assert [cloud[0, 0] for cloud in contents.clouds] == [1, 1, 1.25, 1.25]
    assert (contents.labels.tolist(), contents.classes) == ([0, 2, 1, 2], tuple("abc"))


def test_an_attack_may_put_points_at_the_origin_or_at_nan(tmp_path):
    cloud = np.float32([[0, 0, 0]] * 5 + [[np.nan] * 3, [1, 2, 3]])
    np.savetxt(tmp_path / "a.xyz", cloud)
    np.testing.assert_array_equal(read(tmp_path, "clouds").clouds[0], cloud)


def test_a_large_file_is_not_held_in_memory(tmp_path):
    clouds = np.arange(2000 * 4096 * 3, dtype="f4").reshape(2000, 4096, 3)
    np.save(tmp_path / "a.npy", clouds)
    tracemalloc.start()
    try:
        contents = read(tmp_path / "a.npy", "clouds")
        assert tracemalloc.get_traced_memory()[1] < clouds.nbytes / 5
    finally:
        tracemalloc.stop()
    np.testing.assert_array_equal(contents.clouds[1999], clouds[1999])


def test_a_result_is_reused_only_for_the_same_clouds(judge, data, pushed):
    blocks = []
    for clouds, robust in [(pushed, 0.4), (pushed, 0.4), (data.points, 0.8)]:
        np.save("a.npy", clouds)
        results = judge("a.npy", out="run")
        assert results.table()["robust_accuracy"].tolist() == [robust]
        blocks.append(len(list(Path("run").rglob("*.h5"))))
    assert blocks[0] == blocks[1] < blocks[2]


@pytest.fixture(scope="module")
def exports(data, tmp_path_factory):
    folder, results = tmp_path_factory.mktemp("exports"), toys.run(dataset=data, ids=["4", "7"])
    for name in ("a.npz", "ply"):
        results.export(folder / name)
    np.save(folder / "a.npy", data.points[:2])
    return folder


@pytest.mark.parametrize(
    ("separator", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16"), (", ", "cp1252")]
)
def test_an_index_that_a_spreadsheet_saved_is_read(exports, tmp_path, separator, encoding):
    index = shutil.copytree(exports / "ply", tmp_path / "ply") / "index.csv"
    text = (
        f"Mes données\n{index.read_text()}".replace(",64,", ",6.4,")
        .replace(",", separator)
        .replace("\n", "\r\n\r\n")
    )
    index.write_bytes(text.encode(encoding))
    contents = read(index.parent, "clouds")
    assert (contents.ids.tolist(), contents.labels.tolist()) == (["4", "7"], [0, 1])


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "ply/index.csv", "ply/00000*"])
def test_damaged_files_give_clouds_or_one_line(exports, tmp_path, name):
    (path,) = shutil.copytree(exports, tmp_path / "copy").glob(name)
    whole, random, refused = path.read_bytes(), np.random.default_rng(0), 0
    for trial in range(60):
        damaged = bytearray(whole[: random.integers(1, len(whole))] if trial % 2 else whole)
        damaged[random.integers(min(len(damaged), 200))] = random.integers(256)
        path.write_bytes(damaged)
        try:
            clouds = read(path.parent if "/" in name else path, "clouds").clouds
            assert {cloud.shape[1:] for cloud in clouds} == {(3,)}
        except robench.RobenchError as error:
            assert str(error).startswith(str(path.parent)) and "\n" not in str(error)
            refused += 1
    assert refused >= 20
