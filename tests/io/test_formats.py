"""Files that other libraries wrote, or that are spelled out here, come back as they went in."""

import struct
import zipfile
from io import BytesIO

import h5py
import numpy as np
import pytest
import trimesh
from pypcd4 import Encoding, PointCloud

from robench import RobenchError
from robench.io import FORMATS, read_shape
from robench_datasets.files import files
from robench_datasets.sources import lists

BOX = trimesh.creation.box((1, 2, 4))
POINTS = np.random.default_rng(0).normal(size=(20, 3)).astype("f4")
ROWS = "".join(f"{x} {y} {z}\n" for x, y, z in POINTS.tolist())
PLY = "ply\nformat {} 1.0\nelement vertex {}\n" + "".join(f"property float {a}\n" for a in "xyz")
PCD = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nWIDTH {0}\nHEIGHT {1}\nPOINTS {0}\nDATA {2}\n"


def written(write):
    write(stream := BytesIO())
    return stream.getvalue()


def hdf5_cloud(stream):
    with h5py.File(stream, "w") as file:
        file["points"] = POINTS


def exported(kind, **options):
    data = BOX.export(file_type=kind, **options)
    return data.encode() if isinstance(data, str) else data


def pcd(encoding):
    return written(lambda stream: PointCloud.from_xyz_points(POINTS).save(stream, encoding))


MESHES = {
    "plain.off": exported("off"),
    "glued.OFF": exported("off").replace(b"OFF\n", b"OFF"),
    "windows.off": exported("off").decode().replace("\n", "\r\n\r\n# note\r\n").encode("utf-16"),
    "box.obj": exported("obj"),
    "binary.ply": exported("ply"),
    "text.ply": exported("ply", encoding="ascii"),
    "binary.stl": exported("stl"),
    "solid.stl": b"solid" + exported("stl")[5:],
    "text.stl": exported("stl_ascii"),
    "box.glb": exported("glb"),
}
CLOUDS = {
    "text.pcd": pcd(Encoding.ASCII),
    "binary.pcd": pcd(Encoding.BINARY),
    "packed.pcd": pcd(Encoding.BINARY_COMPRESSED),
    "big.ply": (PLY.format("binary_big_endian", 20) + "end_header\n").encode()
    + POINTS.astype(">f4").tobytes(),
    "rows.npy": written(lambda stream: np.save(stream, POINTS)),
    "columns.npy": written(lambda stream: np.save(stream, POINTS.T)),
    "fields.npy": written(lambda s: np.save(s, np.rec.fromarrays(POINTS.T, names="x,y,z"))),
    "cloud.npz": written(lambda s: np.savez_compressed(s, colours=POINTS * 0, points=POINTS)),
    "cloud.h5": written(hdf5_cloud),
    "counted.pts": f"20\n{ROWS}".encode(),
}


@pytest.mark.parametrize("name", MESHES)
def test_meshes(put, name):
    mesh = read_shape(put(name, MESHES[name]))
    np.testing.assert_array_equal(mesh.points[mesh.triangles], BOX.triangles)


@pytest.mark.parametrize("name", CLOUDS)
def test_clouds(put, name):
    np.testing.assert_allclose(read_shape(put(name, CLOUDS[name])).points, POINTS, atol=1e-7)
    assert files(path=put(name, CLOUDS[name])).points.shape == (1, 20, 3)


def test_polygons_of_mixed_sizes(put):
    corners = np.array([[0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0], [0, 0, 1]], "<f4")
    faces = "element face 2\nproperty uchar red\nproperty list uchar int vertex_index\nend_header\n"
    header = (PLY.format("binary_little_endian", 5) + faces).encode()
    ply = header + corners.tobytes() + struct.pack("<2B4i2B3i", 9, 4, 0, 1, 2, 3, 9, 3, 0, 1, 4)
    # The first face counts back from the fourth vertex, not from the last.
    obj = "mtllib x\nv 0 0 0\nv 2 0 0\nv 2 1 0\nv 0 1 0\nf -4 -3 -2 -1\nv 0 0 1\nf 1/1 2//1 \\\n5\n"
    for mesh in (read_shape(put("a.ply", ply)), read_shape(put("a.obj", obj))):
        assert mesh.triangles.tolist() == [[0, 1, 2], [0, 2, 3], [0, 1, 4]]


@pytest.mark.parametrize("unit", [1e-9, 1, 1e6])
def test_meshes_are_sampled_by_area(put, unit):
    off = f"OFF\n8 12 0\n{''.join(f'{x} {y} {z}' + chr(10) for x, y, z in BOX.vertices * unit)}"
    data = files(
        path=put("box.off", off + "".join(f"3 {a} {b} {c}\n" for a, b, c in BOX.faces)), points=8000
    )
    axes = np.abs(data.normals[0]).argmax(axis=1)
    np.testing.assert_allclose(np.bincount(axes) / 8000, np.array([8, 4, 2]) / 14, atol=0.02)
    heights = (data.points[0] * data.normals[0]).sum(axis=1) * data.source_scale / unit
    np.testing.assert_allclose(heights, np.array([0.5, 1, 2])[axes], atol=0.05)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.xyz", ""),
        ("a.off", "OFF\n20 0 0\n"),
        ("a.pcd", PCD.format(20, 1, "ascii")),
        ("a.ply", PLY.format("ascii", 20) + "end_header\n"),
    ],
)
def test_map_coordinates_lose_nothing(put, clouds, name, header):
    truth = clouds(1, 20)[0].astype("f8")
    rows = "".join(f"{x} {y} {z}\n" for x, y, z in truth / 10 + [513_000, 5_403_000, 300])
    data = files(path=put(name, header + rows))
    np.testing.assert_allclose(data.points[0], truth, atol=2e-7)
    assert data.source_scale == pytest.approx(0.1)


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return written(lambda stream: np.lib.format.write_array_header_1_0(stream, header))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.ply", "", "empty"),
        ("a.off", "<!DOCTYPE html>", "a web page"),
        ("a.obj", "v 0 0 0\nv 1 nan 0\nv 0 1 0\nf 1 2 3\n", "vertex 2 has a NaN"),
        ("a.xyz", "nan nan nan\n0 0 0\n" * 20, "all its points are missing"),
        ("a.xyz", "1 2 3\n4 5 6\n", "too few points"),
        ("a.xyz", "1 2 3\n" * 20, "coincide"),
        ("a.off", "OFF3 1 0\n0 0 0\n1 1 1\n2 2 2\n3 0 1 2\n", "no area"),
        ("a.off", "OFF3 1 0\n0 0 0\n1 0 1\n2 2 2\n3 0 1 3\n", "names a vertex"),
        ("a.obj", "v 0 0 0\nv 1 0\n", "line 2, 'v 1 0'"),
        ("a.off", "OFF\n9999999999 0 0\n0 0 0\n", "past the limit"),
        (
            "a.ply",
            PLY.format("binary_big_endian", 10**7) + "end_header\n" + "x" * 24,
            "cut short.*row 2",
        ),
        ("a.ply", PLY.format("ascii", 19) + "end_header\n" + ROWS, "more than its header"),
        (
            "a.pcd",
            PCD.format(10**7, 1, "binary_compressed").encode()
            + struct.pack("<II", 1, 12 * 10**7)
            + b"x",
            "damaged",
        ),
        ("a.stl", bytes(80) + b"\xff" * 4, "cut short"),
        ("a.npy", npy_header((10**12, 3)), "cut short"),
        ("a.npy", written(lambda s: np.save(s, np.array([print]))), "could run code"),
        ("a.npz", written(lambda s: np.savez(s, data=np.array([print]))), "could run code"),
        ("a.npz", written(lambda s: np.savez(s, a=POINTS, b=POINTS)), "no array is called"),
        ("a.npz", written(lambda s: np.savez(s, data=POINTS[None], label=[-1])), "holds -1"),
        (
            "a.npz",
            written(lambda s: np.savez(s, data=[POINTS], label=[1], classes=["a"])),
            "only 1",
        ),
        ("a.e57", "ASTM-E57", "the formats read are"),
        ("a.las", "LASF", "not LAS"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 25 else "",
)
def test_a_fault_gets_one_line_with_file_and_cause(put, name, content, cause):
    with pytest.raises(RobenchError, match=cause) as caught:
        files(path=(path := put(name, content)))
    assert str(caught.value).startswith(str(path))
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", sorted((MESHES | CLOUDS).keys() - {"box.obj"}))
def test_a_cut_file_is_refused(put, name):
    data = (MESHES | CLOUDS)[name]
    for share in (0.1, 0.5, 0.9):
        with pytest.raises(RobenchError, match=name):
            read_shape(put(name, data[: int(share * len(data))]))


def damaged(data, rng):
    data = bytearray(data)
    words = [b"", b"\n", b" ", b"-", b",", b'"', b"0", b"9" * 25, b"nan", b"1e400", b"\xff\xff\xff"]
    for _ in range(rng.integers(1, 4)):
        at = int(len(data) * rng.random() ** 2)
        word = words[rng.integers(len(words))] if rng.random() < 0.6 else rng.bytes(1)
        data[at : at + rng.choice([0, 1, len(word), 9])] = word
    return bytes(data)


def archive(stream):
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr("chair/a.xyz", ROWS)
        packed.writestr("table/b.xyz", ROWS)


# HDF5 is left out: altered bytes can stall its library.
FUZZED = {name: data for name, data in (MESHES | CLOUDS).items() if name != "cloud.h5"} | {
    "german.csv": ("x;y;z\n" + ROWS.replace(" ", ";").replace(".", ",")).encode(),
    "stack.npz": written(lambda s: np.savez(s, data=[POINTS], label=[0], classes=["a"], id=["b"])),
    "folders.zip": written(archive),
    "classes.list": b"3\n0,chair\n1,table\n2,night stand\n",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", FUZZED)
@pytest.mark.slow
def test_damage_gives_a_result_or_a_clear_error(put, name, rounds=40):
    rng = np.random.default_rng(0)
    for _ in range(rounds):
        path = put(name, damaged(FUZZED[name], rng))
        try:
            if path.suffix.lower() in (*FORMATS, ".zip"):
                radii = np.linalg.norm(files(path=path, points=16).points, axis=2).max(axis=1)
                np.testing.assert_allclose(radii, 1, atol=0.02)
            else:
                assert all(lists.class_names(path))
        except RobenchError as error:
            assert name in str(error)
            assert "\n" not in str(error)


def test_real_files(shared):
    folder = shared / "data/files"
    for path in folder.glob("*.o[fb][fj]"):
        mesh, truth = read_shape(path), trimesh.load_mesh(path, process=False)
        np.testing.assert_array_equal(mesh.points[mesh.triangles], truth.triangles)
    for path in folder.glob("*.pcd"):
        if "utm" in path.name:
            truth = PointCloud.from_path(path).numpy(("x", "y", "z"))
        else:
            truth = np.loadtxt(path, skiprows=11)
        np.testing.assert_allclose(read_shape(path).points, truth, rtol=1e-6)
    for path in folder.glob("*.ply"):
        np.testing.assert_allclose(read_shape(path).points, trimesh.load(path).vertices, rtol=1e-6)
    for name, separator in (("airplane_0627.txt", ","), ("chair.xyz", None)):
        cloud, truth = read_shape(folder / name), np.loadtxt(folder / name, delimiter=separator)
        np.testing.assert_array_equal(np.hstack([cloud.points, cloud.normals]), truth)
    assert len(files(path=folder)) == 13
