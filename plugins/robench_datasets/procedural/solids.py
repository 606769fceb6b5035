"""The two kinds of solid that every generated object is made of, and their common forms.

A `Slab` is an extruded polygon, and a `Lathe` is a solid of revolution. Each is closed, is
described in local coordinates, and is put in place by a rotation and a translation.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Vector = tuple[float, float, float]
Profile = Sequence[tuple[float, float]]

_X, _Y, _Z = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)
_ZERO = (0.0, 0.0, 0.0)
_IDENTITY = np.eye(3)


class Face(NamedTuple):
    """A trapezoid, swept by a line segment, or the side of a truncated cone, swept by a circle.

    Attributes:
        start: Where the sweep begins: one end of the segment, or the centre of the circle.
        spine: The vector by which that point moves during the sweep.
        across: The direction of the segment, or the first axis of the circle's plane.
        around: The second axis of the circle's plane. Zero for a trapezoid.
        normal: The outward normal; for a cone, only its component along the cone's axis.
        first: The segment's length or the circle's radius at the start. It changes linearly.
        last: The same at the end.
        flare: For a cone, the radial component of the outward normal. Zero for a trapezoid.
        area: The face's area.
    """

    start: Vector
    spine: Vector
    across: Vector
    around: Vector
    normal: Vector
    first: float
    last: float
    flare: float
    area: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Solid:
    """A closed solid. Its local point `p` lies at `rotation @ p + origin` in the world."""

    origin: Vector = _ZERO
    rotation: Array = field(default_factory=lambda: _IDENTITY)

    def faces(self) -> list[Face]:
        """Its whole surface, in local coordinates, with outward normals."""
        raise NotImplementedError

    def contains_local(self, x: Array, y: Array, z: Array) -> NDArray[np.bool_]:
        """Which of the points, given in local coordinates, are inside it."""
        raise NotImplementedError

    def contains(self, points: Array) -> NDArray[np.bool_]:
        """Which of the points `[n, 3]` are inside it. They are in world coordinates."""
        return self.contains_local(*self.rotation.T @ (points - self.origin).T)

    def moved(self, x: float = 0, y: float = 0, z: float = 0) -> Self:
        """The same solid, shifted."""
        return replace(self, origin=(self.origin[0] + x, self.origin[1] + y, self.origin[2] + z))

    def rotated(self, axis: str, degrees: float) -> Self:
        """The same solid, rotated anticlockwise about the world's x, y or z axis."""
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        i, j = {"x": (1, 2), "y": (2, 0), "z": (0, 1)}[axis]
        rotation = _IDENTITY.copy()
        rotation[i, i], rotation[i, j], rotation[j, i], rotation[j, j] = cos, -sin, sin, cos
        x, y, z = (rotation @ self.origin).tolist()
        return replace(self, origin=(x, y, z), rotation=rotation @ self.rotation)


@dataclass(frozen=True, eq=False)
class Slab(Solid):
    """A flat outline, given a thickness on both sides of the plane z = 0.

    Attributes:
        sections: The outline's `(y, least x, greatest x)`, by rising y.
    """

    sections: Sequence[Vector]
    thickness: float

    def faces(self) -> list[Face]:
        half = self.thickness / 2

        def wall(x0: float, y0: float, x1: float, y1: float) -> Face:
            length = math.hypot(x1 - x0, y1 - y0)
            outward = ((y1 - y0) / length, (x0 - x1) / length, 0.0)
            start, spine, height = (x0, y0, -half), (x1 - x0, y1 - y0, 0.0), self.thickness
            return Face(start, spine, _Z, _ZERO, outward, height, height, 0.0, length * height)

        outline = [(right, y) for y, _, right in self.sections]
        outline += [(left, y) for y, left, _ in reversed(self.sections)]
        faces = [wall(*a, *b) for a, b in pairwise([*outline, outline[0]]) if a != b]
        for (y0, left0, right0), (y1, left1, right1) in pairwise(self.sections):
            spine, first, last = (left1 - left0, y1 - y0, 0.0), right0 - left0, right1 - left1
            area = (first + last) / 2 * (y1 - y0)
            for side in (-1.0, 1.0):
                start, outward = (left0, y0, side * half), (0.0, 0.0, side)
                faces.append(Face(start, spine, _X, _ZERO, outward, first, last, 0.0, area))
        return faces

    def contains_local(self, x: Array, y: Array, z: Array) -> NDArray[np.bool_]:
        ys, lefts, rights = zip(*self.sections, strict=True)
        inside = (np.abs(z) < self.thickness / 2) & (y > ys[0]) & (y < ys[-1])
        x, y = x[inside], y[inside]
        inside[inside] = (x > np.interp(y, ys, lefts)) & (x < np.interp(y, ys, rights))
        return inside


@dataclass(frozen=True, eq=False)
class Lathe(Solid):
    """A polygon revolved about the z axis.

    Attributes:
        profile: Its corners `(radius, z)`, anticlockwise: outwards along the bottom, then up.
    """

    profile: Profile

    def _edges(self) -> list[tuple[float, float, float, float]]:
        corners = [*self.profile, self.profile[0]]
        return [(*a, *b) for a, b in pairwise(corners) if a != b and (a[0] or b[0])]

    def faces(self) -> list[Face]:
        faces = []
        for r0, z0, r1, z1 in self._edges():
            slant = math.hypot(r1 - r0, z1 - z0)
            start, spine = (0.0, 0.0, z0), (0.0, 0.0, z1 - z0)
            axial, flare = (0.0, 0.0, (r0 - r1) / slant), (z1 - z0) / slant
            area = math.pi * (r0 + r1) * slant
            faces.append(Face(start, spine, _X, _Y, axial, r0, r1, flare, area))
        return faces

    def contains_local(self, x: Array, y: Array, z: Array) -> NDArray[np.bool_]:
        radii, heights = zip(*self.profile, strict=True)
        squared = x * x + y * y
        inside = (squared < max(radii) ** 2) & (z > min(heights)) & (z < max(heights))
        if inside.any():
            radius, z = np.sqrt(squared[inside]), z[inside]
            r0, z0, r1, z1 = np.array([e for e in self._edges() if e[1] != e[3]]).T[..., None]
            # A ray leaving the axis from an inner point crosses the profile an odd number of times.
            crossed = ((z0 > z) != (z1 > z)) & (radius < r0 + (z - z0) * ((r1 - r0) / (z1 - z0)))
            inside[inside] = np.logical_xor.reduce(crossed)
        return inside


def box(width: float, depth: float, bottom: float, top: float, x: float = 0, y: float = 0) -> Slab:
    """An upright box whose footprint is centred on `(x, y)`."""
    sections = [(-depth / 2, -width / 2, width / 2), (depth / 2, -width / 2, width / 2)]
    return Slab(sections, top - bottom, origin=(x, y, (bottom + top) / 2))


def filled(side: Profile) -> Lathe:
    """The filled solid of revolution whose side has the corners `(radius, z)`, by rising z."""
    return Lathe([(0.0, side[0][1]), *side, (0.0, side[-1][1])])


def disc(radius: float, bottom: float, top: float) -> Lathe:
    """An upright cylinder."""
    return filled([(radius, bottom), (radius, top)])


def vessel(side: Profile, wall: float) -> Lathe:
    """Like `filled`, but hollow and open at the top. `wall` is its thickness."""
    floor = side[0][1] + wall
    lining = [(radius - wall, z) for radius, z in reversed(side) if z > floor]
    radii, heights = zip(*side, strict=True)
    lining.append((float(np.interp(floor, heights, radii)) - wall, floor))
    return Lathe([(0.0, side[0][1]), *side, *lining, (0.0, floor)])


def rod(start: Vector, end: Vector, radius: float, end_radius: float | None = None) -> Lathe:
    """A round bar between two points, tapering if it has an `end_radius`."""
    dx, dy, dz = (b - a for a, b in zip(start, end, strict=True))
    tilt, heading = math.atan2(math.hypot(dx, dy), dz), math.atan2(dy, dx)
    ct, st, ch, sh = math.cos(tilt), math.sin(tilt), math.cos(heading), math.sin(heading)
    rotation = np.array([[ch * ct, -sh, ch * st], [sh * ct, ch, sh * st], [-st, 0.0, ct]])
    length = math.hypot(dx, dy, dz)
    profile = [(0.0, 0.0), (radius, 0.0), (end_radius or radius, length), (0.0, length)]
    return Lathe(profile, origin=start, rotation=rotation)


def ring(radius: float, wire_radius: float) -> Lathe:
    """A hoop about the z axis, made of octagonal wire of radius `wire_radius`."""
    angles = [math.tau * corner / 8 for corner in range(8)]
    return Lathe([(radius + wire_radius * math.cos(a), wire_radius * math.sin(a)) for a in angles])


def smoothed(side: Profile, rounds: int = 2) -> list[tuple[float, float]]:
    """A polyline with its corners cut (Chaikin's rule) and its ends kept."""
    corners = list(side)
    for _ in range(rounds):
        cuts = [
            (a[0] + share * (b[0] - a[0]), a[1] + share * (b[1] - a[1]))
            for a, b in pairwise(corners)
            for share in (0.25, 0.75)
        ]
        corners = [corners[0], *cuts[1:-1], corners[-1]]
    return corners
