"""glTF 2 and its binary form GLB, through trimesh: the default scene, with node transforms."""

import json
import re
import struct
from io import BytesIO
from typing import Any
from urllib.parse import unquote

import numpy as np

from robench.io.files import BadFileError, FilePath, folder_of, parsing, read_bytes, read_text
from robench.io.shape import Shape, check_count, check_indices

SUFFIXES = (".gltf", ".glb")
UP = "y"

_GLB_HEADER = struct.Struct("<12xI4x")
_GLB_BUFFER = "the buffer within the GLB file"
_TRIANGLE_FAN = 6
_GEOMETRY_EXTENSION = re.compile(r"draco|meshopt|instancing")


def read(file: FilePath) -> Shape:
    # Imported on use, as it takes half a second.
    import trimesh

    with parsing("glTF 2"):
        document, offset = _document(file)
        _check_supported(document)
        buffers = {uri: read_bytes(each) for uri, each in _buffer_files(file, document).items()}
        if offset:
            buffers[_GLB_BUFFER] = read_bytes(file)[offset:]
        for buffer in document.get("buffers", ()):
            buffer.setdefault("uri", _GLB_BUFFER)
        for node in document.get("nodes", ()):
            node.pop("camera", None)  # trimesh would skip a mesh on the same node.
        # With a dictionary as its resolver, trimesh can open no file and no address.
        loaded = trimesh.exchange.gltf.load_gltf(
            BytesIO(json.dumps(document).encode()),
            resolver=buffers,
            skip_materials=True,
        )
        graph = trimesh.scene.transforms.SceneGraph(loaded["base_frame"])
        for edge in loaded["graph"]:
            graph.update(**edge)
        nodes = [graph[node] for node in graph.nodes_geometry]
        return _merge_meshes([(matrix, loaded["geometry"][name]) for matrix, name in nodes])


def companions(file: FilePath) -> list[FilePath]:
    with parsing("glTF 2"):
        return list(_buffer_files(file, _document(file)[0]).values())


def _document(file: FilePath) -> tuple[dict[str, Any], int | None]:
    """The JSON, and in a GLB file the offset of the buffer that follows it."""
    with file.open("rb") as stream:
        if not (header := stream.read(_GLB_HEADER.size)).startswith(b"glTF"):
            return json.loads(read_text(file)), None
        (length,) = _GLB_HEADER.unpack(header)
        return json.loads(stream.read(length).rstrip(b"\0")), len(header) + length + 8


def _buffer_files(file: FilePath, document: dict[str, Any]) -> dict[str, FilePath]:
    """The buffers in other files. A file from a stranger must not lead outside its own folder."""
    found = {}
    for uri in (buffer.get("uri", "data:") for buffer in document.get("buffers", ())):
        if uri.startswith("data:"):
            continue
        name = unquote(uri).replace("\\", "/").removeprefix("./")
        if ":" in name or {"", ".."} & set(name.split("/")) or not name.lower().endswith(".bin"):
            raise BadFileError(
                f"its buffer {uri[:60]!r} is not a .bin file in its folder; save it as one GLB file"
            )
        found[uri] = folder_of(file) / name
        if not found[uri].is_file():
            raise BadFileError(f"its buffer {name!r} is missing; copy that file beside it")
    return found


def _check_supported(document: dict[str, Any]) -> None:
    """Refuse the glTF features that trimesh would read incorrectly."""
    names = document.get("extensionsRequired", [])
    names += [name for name in document.get("extensionsUsed", ()) if "instancing" in name]
    features = list(filter(_GEOMETRY_EXTENSION.search, names))
    for accessor in document.get("accessors", ()):
        check_count(accessor["count"] // 3, "triangles or points")
    for mesh in document.get("meshes", ()):
        features += ["morph target weights"] * any(mesh.get("weights", ()))
        for primitive in mesh["primitives"]:
            positions = document["accessors"][primitive["attributes"]["POSITION"]]
            features += [
                f"{key} positions" for key in ("sparse", "normalized") if positions.get(key)
            ]
            features += ["triangle fans"] * (primitive.get("mode") == _TRIANGLE_FAN)
    if features:
        raise BadFileError(f"it uses {features[0]}; export it as plain, uncompressed triangles")


def _merge_meshes(parts: list[tuple[np.ndarray, dict[str, Any]]]) -> Shape:
    """The scene's meshes as one, or if it has none, its points. Lines are left out."""
    meshes = [(matrix, part) for matrix, part in parts if "faces" in part]
    parts = meshes or [(matrix, part) for matrix, part in parts if "entities" not in part]
    check_count(sum(len(part["vertices"]) for _, part in parts))
    check_count(sum(len(part["faces"]) for _, part in meshes), "triangles")
    points, triangles, count = [np.empty((0, 3))], [np.empty((0, 3), np.int64)], 0
    for matrix, part in parts:
        points.append(part["vertices"] @ matrix[:3, :3].T + matrix[:3, 3])
        faces = np.asarray(part.get("faces", triangles[0]), np.int64)
        check_indices(faces, len(points[-1]))
        # A mirrored node reverses the winding, and so would flip the normals.
        triangles.append(count + (faces[:, ::-1] if np.linalg.det(matrix) < 0 else faces))
        count += len(points[-1])
    return Shape(np.concatenate(points), triangles=np.concatenate(triangles))
