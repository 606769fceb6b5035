"""Points sampled from a mesh lie on its faces, whatever their outline."""

from io import BytesIO

import numpy as np
import pytest
from plyfile import PlyData, PlyElement
from scipy.spatial.transform import Rotation

from robench.io import read_shape
from robench_datasets.files import files

U = np.array([[0, 0], [3, 0], [3, 3], [2, 3], [2, 1], [1, 1], [1, 3], [0, 3]], float)


def obj(points, faces):
    vertices = "".join(f"v {x} {y} {z}\n" for x, y, z in points.tolist())
    return vertices + "".join(f"f {' '.join(str(n + 1) for n in face)}\n" for face in faces)


def off(points, faces):
    rows = [*points.tolist(), *([len(face), *face] for face in faces)]
    return f"OFF\n{len(points)} {len(faces)} 0\n" + "\n".join(" ".join(map(str, r)) for r in rows)


def ply(points, faces, text=False):
    rows = np.array([(np.array(face, "i4"),) for face in faces], [("vertex_indices", "O")])
    vertices = PlyElement.describe(np.rec.fromarrays(points.T, names="x,y,z"), "vertex")
    PlyData([vertices, PlyElement.describe(rows, "face")], text).write(stream := BytesIO())
    return stream.getvalue()


WRITERS = {"a.obj": obj, "a.off": off, "a.ply": ply, "text.ply": lambda *a: ply(*a, text=True)}


def area_vectors(mesh):
    a, b, c = mesh.points[mesh.triangles].swapaxes(0, 1)
    return np.cross(b - a, c - a) / 2


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("others", [[], [[0, 0, 1], [0, 1, 1, 0]]], ids=["alone", "mixed"])
def test_no_point_falls_into_the_gap_of_a_u(put, name, others):
    mesh = WRITERS[name](np.pad(U, [(0, 0), (0, 1)]), [[*range(8)], *others])
    data = files(path=put(name, mesh))
    x, y = (data.points[0, :, :2] - data.points[0, :, :2].min(0)).T * data.source_scale
    assert not ((abs(x - 1.5) < 0.45) & (y > 1.05)).any()
    assert np.mean(y < 1) == pytest.approx(3 / 7, abs=0.05)
    np.testing.assert_allclose(data.normals[0], [[0, 0, 1]] * 1024)


@pytest.mark.parametrize("name", WRITERS)
def test_random_polygons_keep_their_area_side_and_order(put, name):
    rng, points, faces, truth = np.random.default_rng(0), [], [], []
    for size in rng.integers(3, 12, 100).tolist():
        angles = (np.arange(size) + rng.uniform(0, 0.4, size)) * 2 * np.pi / size
        x, y = rng.uniform(0.05, 1, size) * [np.cos(angles), np.sin(angles)]
        rotation = Rotation.random(random_state=rng)
        faces.append([*range(len(points), len(points) + size)])
        points.extend(rotation.apply(np.column_stack([x, y, 0 * x])) + rng.normal(size=3) * 1e3)
        truth.append(rotation.apply([0, 0, (x @ np.roll(y, -1) - y @ np.roll(x, -1)) / 2]))
    mesh = read_shape(put(name, WRITERS[name](np.array(points), faces)))
    pieces = np.split(area_vectors(mesh), np.cumsum([len(face) - 2 for face in faces])[:-1])
    np.testing.assert_allclose([piece.sum(0) for piece in pieces], truth, atol=1e-9)
    areas = [np.linalg.norm(piece, axis=1).sum() for piece in pieces]
    np.testing.assert_allclose(areas, np.linalg.norm(truth, axis=1), atol=1e-9)


def test_a_bent_face_with_repeated_and_collinear_corners(put):
    points = np.column_stack([U, 0.1 * np.sin(U.sum(1))])
    points = np.vstack([points, (points[0] + points[1]) / 2])
    faces = [[0, 8, 1, 1, 2, 3, 4, 5, 6, 7, 0], [0, 8, 1, 8], [2, 2, 2, 2], [0, 1]]
    shadows = area_vectors(read_shape(put("a.obj", obj(points, faces))))[:, 2]
    assert shadows.min() >= 0
    assert shadows.sum() == pytest.approx(7)
