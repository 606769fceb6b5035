"""A cloud of the wanted size from a mesh or from a larger cloud."""

import numpy as np

from robench.io import BadFileError, Shape


def from_mesh(mesh: Shape, size: int, seed: int) -> Shape:
    """Sample points uniformly on the surface, each with the normal of its face."""
    import trimesh

    # The library's tolerances are absolute, so it is given the mesh at size 1.
    origin = mesh.points[0].astype(np.float64)
    vertices = mesh.points - origin
    extent = np.abs(vertices).max() or 1.0
    surface = trimesh.Trimesh(vertices / extent, mesh.triangles, process=False)
    if not surface.area > 0:
        raise BadFileError("its faces have no area; remove that mesh")
    points, faces, *_ = trimesh.sample.sample_surface(surface, size, seed=seed)
    return Shape(points * extent, surface.triangles_cross[faces])


def from_cloud(cloud: Shape, size: int, seed: int | None) -> Shape:
    """Keep at most `size` points. They are chosen at random, or with no seed are the first ones."""
    rows = np.arange(min(size, len(cloud.points)))
    if seed is not None and len(cloud.points) > size:
        rows = np.random.default_rng(seed).choice(len(cloud.points), size, replace=False)
    return cloud.take(rows)
