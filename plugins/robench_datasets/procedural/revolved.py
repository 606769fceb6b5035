"""Generators of objects with rotational symmetry about the z axis, about one unit in size.

An outline is a list of (radius, height) pairs, which is revolved about the axis.
"""

import math
from itertools import pairwise
from random import Random

from robench_datasets.procedural.solids import Lathe, box, disc, filled, rod, smoothed, vessel
from robench_datasets.procedural.surface import Pieces


def bottle(rng: Random) -> Pieces:
    radius, shoulder_z = rng.uniform(0.12, 0.19), rng.uniform(0.5, 0.68)
    neck, neck_z = rng.uniform(0.04, 0.058), shoulder_z + rng.uniform(0.13, 0.22)
    waist = radius * rng.choice((1, 1, rng.uniform(0.85, 0.95)))
    side = [(radius, 0.02), (radius, 0.15), (waist, shoulder_z / 2 + 0.05)]
    side += [(radius, shoulder_z - 0.05), (radius, shoulder_z + 0.05)]
    side += [(1.2 * neck, neck_z - 0.03), (1.1 * neck, neck_z)]
    yield "body", filled([(0.88 * radius, 0), *smoothed(side)])
    lip = rng.uniform(0.94, 0.97)
    yield "neck", filled([(1.1 * neck, neck_z), (neck, lip)])
    yield "cap", disc(1.15 * neck, lip, 1)


def bowl(rng: Random) -> Pieces:
    base, height, belly = rng.uniform(0.16, 0.27), rng.uniform(0.3, 0.5), rng.uniform(0.42, 0.52)
    side = smoothed([(base, 0), (belly, height * rng.uniform(0.2, 0.4)), (0.5, height)], 3)
    yield "body", vessel(side, rng.uniform(0.015, 0.035))
    if rng.random() < 0.4:
        yield "foot", disc(base, -rng.uniform(0.02, 0.04), 0)


def cone(rng: Random) -> Pieces:
    if rng.random() < 0.5:
        yield "body", filled([(rng.uniform(0.3, 0.65), 0), (0, 1)])
        return
    radius, tip = rng.uniform(0.2, 0.3), rng.uniform(0.02, 0.05)
    yield "body", filled([(radius, 0), (tip, 1)])
    reach, plate = radius * rng.uniform(1.25, 1.55), rng.uniform(0.025, 0.05)
    is_square = rng.random() < 0.7
    yield "base", box(2 * reach, 2 * reach, -plate, 0) if is_square else disc(reach, -plate, 0)


def cup(rng: Random) -> Pieces:
    rim, wall = rng.uniform(0.36, 0.62), rng.uniform(0.025, 0.05)
    base = rim * rng.choice((1, rng.uniform(0.6, 0.9)))
    yield "body", vessel([(base, 0), (rim, 1)], wall)
    reach, span = rng.uniform(0.28, 0.4), rng.uniform(0.26, 0.34)
    thickness = rng.uniform(0.04, 0.06)
    path = []
    for joint in range(7):
        angle = math.pi * joint / 6
        z = 0.54 + span * math.cos(angle)
        wall_middle = base + (rim - base) * z - wall / 2
        path.append((0.0, wall_middle + reach * math.sin(angle) ** 0.7, z))
    for start, end in pairwise(path):
        yield "handle", rod(start, end, thickness)


def vase(rng: Random) -> Pieces:
    belly, belly_z = rng.uniform(0.22, 0.46), rng.uniform(0.22, 0.62)
    base, neck = belly * rng.uniform(0.4, 0.65), belly * rng.uniform(0.25, 0.55)
    mouth, neck_z = neck * rng.uniform(1.3, 2.2), min(belly_z + rng.uniform(0.25, 0.5), 0.9)
    side = [(base, 0), (belly, belly_z - 0.15), (belly, belly_z + 0.12), (neck, neck_z), (mouth, 1)]
    yield "body", vessel(smoothed(side), rng.uniform(0.01, 0.025))
    if rng.random() < 0.3:
        yield "foot", filled([(1.25 * base, -0.06), (base, 0)])


def lamp(rng: Random) -> Pieces:
    is_floor_lamp = rng.random() < 0.45
    if is_floor_lamp:
        shade, rim_z, pole = rng.uniform(0.11, 0.18), rng.uniform(0.76, 0.84), 0.011
    else:
        shade, rim_z, pole = rng.uniform(0.24, 0.36), rng.uniform(0.52, 0.66), 0.02
    top, thickness = shade * rng.uniform(0.4, 0.85), 0.005
    wall = [(shade - thickness, rim_z), (shade, rim_z), (top, 1), (top - thickness, 1)]
    yield "shade", Lathe(wall)
    foot, base_height = shade * rng.uniform(0.5, 0.75), rng.uniform(0.02, 0.05)
    yield "base", filled([(foot, 0), (foot, base_height / 2), (pole, base_height)])
    socket = rim_z + 0.25 * (1 - rim_z)
    stem = [(pole, base_height), (pole, socket)]
    if not is_floor_lamp and rng.random() < 0.6:
        bulge = (rng.uniform(0.07, 0.15), rim_z * rng.uniform(0.3, 0.55))
        stem = smoothed([stem[0], bulge, (pole, 0.85 * rim_z), stem[1]])
    yield "stem", filled(stem)
    bulb = 0.22 * shade
    outline = [(pole, socket), (bulb, socket + 1.2 * bulb), (bulb / 2, socket + 2 * bulb)]
    yield "bulb", filled(outline)
