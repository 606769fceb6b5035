"""What a format's own library writes or reads, robench reads to the same points."""

import base64
import json
import shutil
import struct

import laspy
import lzf
import numpy as np
import pytest
import trimesh
from plyfile import PlyData, PlyElement

from robench import RobenchError
from robench.io import read_shape, write_cloud
from robench_datasets.files import files

POINTS = np.random.default_rng(0).normal(size=(20, 3)).astype("<f4")
BOX = trimesh.creation.box((1, 2, 4))


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
@pytest.mark.parametrize(
    "header",
    [
        "FIELDS x _ y z\nSIZE 4 1 4 4\nTYPE F U F F\nCOUNT 1 0 1 1\nWIDTH 20\nPOINTS 20",
        "VERSION .5\nCOLUMNS x y z\nPOINTS 20",
        "# Höhe\nFIELDS\tx\ty\tz\r\nSIZE 4 4 4\r\nTYPE F F F\r\nWIDTH 5\r\nHEIGHT 4",
    ],
    ids=["COUNT 0", "defaults", "no POINTS"],
)
def test_pcd_headers_that_pcl_accepts(put, header, encoding):
    packed = lzf.compress(POINTS.T.tobytes(), 999)
    body = {
        "ascii": "\n".join(f"{x}\t{y}  {z}" for x, y, z in POINTS.tolist()).encode(),
        "binary": POINTS.tobytes() + bytes(100),
        "binary_compressed": struct.pack("<II", len(packed), POINTS.nbytes) + packed,
    }[encoding]
    path = put("a.pcd", f"{header}\nDATA {encoding}\n".encode() + body)
    np.testing.assert_array_equal(read_shape(path).points, POINTS)


def test_pcd_fields_that_repeat_or_have_odd_names(put):
    header = b"FIELDS a:b _ a:b x y z _\nSIZE 4 1 4 4 4 4 4\nTYPE F U F F F F U\n"
    header += b"COUNT 1 4 2 1 1 1 1\nPOINTS 20\nDATA binary\n"
    path = put("a.pcd", header + np.pad(POINTS, [(0, 0), (4, 1)]).tobytes())
    np.testing.assert_array_equal(read_shape(path).points, POINTS)


@pytest.mark.parametrize("form", [{"text": True}, {"byte_order": "<"}])
@pytest.mark.parametrize("odd", ["", "vertex lists", "texcoord first", "faces first"])
def test_ply_layouts_that_plyfile_writes(tmp_path, form, odd):
    fields = [("z", "f8"), ("views", "O" if odd == "vertex lists" else "u1"), ("x", "f4")]
    vertices = np.zeros(8, [*fields, ("y", "i2")])
    vertices["x"], vertices["y"], vertices["z"] = BOX.vertices.T
    if odd == "vertex lists":
        vertices["views"] = [np.arange(1 + row % 3, dtype="i4") for row in range(8)]
    fields = [("flag", "u1"), ("vertex_indices", "i4", 3), ("texcoord", "i4", 6)]
    faces = np.zeros(12, fields[::-1] if odd == "texcoord first" else fields)
    faces["vertex_indices"] = BOX.faces
    arrays = {"camera": np.ones(1, [("focal", "f4")]), "vertex": vertices, "face": faces}
    elements = [PlyElement.describe(array, name) for name, array in arrays.items()]
    PlyData(elements[::-1] if odd == "faces first" else elements, **form).write(tmp_path / "a.ply")
    mesh = read_shape(tmp_path / "a.ply")
    np.testing.assert_array_equal(mesh.points[mesh.triangles], BOX.triangles)


@pytest.mark.parametrize("text", [True, False])
def test_ply_triangle_strips(tmp_path, text):
    vertices = PlyElement.describe(np.rec.fromarrays(POINTS.T, names="x,y,z"), "vertex")
    strips = np.array([([0, 1, 2, 3, -1, 4, 5, 6, -1],)], [("vertex_indices", "i4", 9)])
    PlyData([vertices, PlyElement.describe(strips, "tristrips")], text).write(tmp_path / "a.ply")
    assert read_shape(tmp_path / "a.ply").triangles.tolist() == [[0, 1, 2], [3, 2, 1], [4, 5, 6]]


def test_ply_columns_of_types_that_only_trimesh_writes(put):
    extra = {"segment": np.arange(8, dtype="i8"), "weight": np.ones(8, "f2")}
    box = trimesh.Trimesh(BOX.vertices, BOX.faces, vertex_attributes=extra)
    data = box.export(file_type="ply")
    assert b"float16" in data
    np.testing.assert_array_equal(read_shape(put("a.ply", data)).points, BOX.vertices)


def test_a_written_cloud_is_read_by_another_library(tmp_path):
    write_cloud(tmp_path / "a.ply", POINTS)
    np.testing.assert_array_equal(trimesh.load(tmp_path / "a.ply").vertices, POINTS)
    with pytest.raises(RobenchError, match=r"formats written are \.ply"):
        write_cloud(tmp_path / "a.stl", POINTS)


@pytest.mark.parametrize("name", ["a.las", "a.laz"])
@pytest.mark.parametrize("point_format", [1, 7])
def test_las_keeps_map_coordinates_and_notices_a_cut(tmp_path, clouds, name, point_format):
    truth, file = clouds(1, 500)[0], laspy.create(point_format=point_format)
    file.header.scales, file.header.offsets = [1e-7] * 3, [513_000, 5_403_000, 300]
    file.x, file.y, file.z = (truth + file.header.offsets).T
    file.write(path := tmp_path / name)
    np.testing.assert_allclose(files(path=path).points[0], truth, atol=1e-6)
    path.write_bytes(path.read_bytes()[: -10 * file.header.point_format.size])
    with pytest.raises(RobenchError, match="cut short"):
        read_shape(path)


def test_damaged_counts_in_laz_are_refused_before_its_library_sees_them(tmp_path):
    file = laspy.create()
    file.x, file.y, file.z = POINTS.T
    file.write(path := tmp_path / "a.laz")
    whole = path.read_bytes()
    (table,) = struct.unpack_from("<q", whole, laspy.read(path).header.offset_to_point_data)
    for at in (103, table + 7):
        path.write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
        with pytest.raises(RobenchError, match="more records than it has room for"):
            read_shape(path)


TRIANGLE = np.float32([[0, 0, 0], [1, 0, 0], [0, 2, 0]])


def gltf(uri=None, accessor=None, mode=4, **changes):
    """One triangle, twice: as it is, and mirrored, then rotated about z and moved along it."""
    uri = uri or f"data:application/octet-stream;base64,{base64.b64encode(TRIANGLE).decode()}"
    positions = {"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3"}
    document = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0, 1]}],
        "nodes": [
            {"mesh": 0, "camera": 0},
            {"children": [2], "translation": [0, 0, 5], "rotation": [0, 0, 0.5**0.5, 0.5**0.5]},
            {"mesh": 0, "scale": [-3, 1, 1]},
        ],
        "cameras": [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1}}],
        "images": [{"uri": "absent.png"}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "mode": mode}]}],
        "accessors": [positions | (accessor or {})],
        "bufferViews": [{"buffer": 0, "byteLength": 36}],
        "buffers": [{"uri": uri, "byteLength": 36}],
    }
    return json.dumps(document | changes)


def test_gltf_nodes_are_transformed(put):
    mesh = read_shape(put("a.gltf", gltf()))
    found = sorted(mesh.points[mesh.triangles].round(9).tolist(), key=lambda each: each[0][2])
    assert found == [TRIANGLE.tolist(), [[-2, 0, 5], [0, -3, 5], [0, 0, 5]]]


def test_glb_is_y_up_and_not_mirrored(put):
    corner = trimesh.Trimesh(np.eye(4, 3, -1) * [1, 2, 4], [[0, 1, 2], [0, 2, 3], [0, 3, 1]])
    z_up = files(path=put("a/chair.ply", corner.export(file_type="ply")))
    corner.vertices = corner.vertices[:, [0, 2, 1]] * [1, 1, -1]
    y_up = files(path=put("b/chair.glb", corner.export(file_type="glb")))
    np.testing.assert_allclose(y_up.points, z_up.points, atol=1e-6)
    assert (y_up.source_up, y_up.source_mirrored) == ("y", False)


def test_gltf_beside_formats_without_an_up_axis(put, tmp_path):
    put("chair/a.gltf", gltf())
    put("chair/b.xyz", POINTS)
    with pytest.raises(RobenchError, match="give up=y"):
        files(path=tmp_path, points=20)
    assert len(files(path=tmp_path, points=20, up="y")) == 2


def test_gltf_with_its_buffer_in_another_file(put, tmp_path):
    put("mine/chair/a.gltf", gltf("my%20data.bin"))
    put("mine/chair/my data.bin", TRIANGLE.tobytes())
    first = files(path=tmp_path / "mine")
    assert first.fingerprint == files(path=put("b/chair/a.gltf", gltf()).parents[1]).fingerprint
    archive = shutil.make_archive(tmp_path / "mine", "zip", tmp_path, "mine")
    assert files(path=archive).fingerprint == first.fingerprint
    put("mine/chair/my data.bin", (TRIANGLE * 2).tobytes())
    assert files(path=tmp_path / "mine").source_scale > 1.1 * first.source_scale


def test_gltf_reads_nothing_outside_its_folder(put):
    outside = put("outside.bin", TRIANGLE.tobytes())
    put("chair/notes.md", TRIANGLE.tobytes())
    for uri in ("../outside.bin", "%2E%2E/outside.bin", str(outside), outside.as_uri(), "notes.md"):
        with pytest.raises(RobenchError, match=r"not a \.bin file in its folder"):
            read_shape(put("chair/a.gltf", gltf(uri)))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"extensionsRequired": ["KHR_draco_mesh_compression"]}, "uses KHR_draco"),
        ({"accessor": {"sparse": {"count": 1}}}, "sparse positions"),
        ({"accessor": {"count": 10**12}}, "past the limit"),
        ({"mode": 6}, "triangle fans"),
        ({"uri": "absent.bin"}, "'absent.bin' is missing"),
    ],
)
def test_gltf_that_would_be_misread_is_refused(put, changes, cause):
    with pytest.raises(RobenchError, match=cause):
        read_shape(put("a.gltf", gltf(**changes)))
