"""Generators of machines and instruments."""

import math
from random import Random

from robench_datasets.procedural.solids import Slab, box, disc, filled, rod, smoothed
from robench_datasets.procedural.surface import Pieces


def _wings(leading: float, chord: float, span: float, sweep: float, thickness: float) -> Slab:
    """A tapered pair that spreads along y, with the leading edge towards -x."""
    tip = leading + span * math.tan(math.radians(sweep))
    outer = (tip, tip + 0.3 * chord)
    return Slab([(-span, *outer), (0, leading, leading + chord), (span, *outer)], thickness)


def airplane(rng: Random) -> Pieces:
    """Its nose is at the origin, and its tail at x = 1."""
    radius, sweep = rng.uniform(0.04, 0.062), rng.uniform(10, 36)
    hull = [(0, 0), (0.75, 0.03), (1, 0.13), (1, 0.25), (1, 0.75), (0.25, 1)]
    yield "body", filled(smoothed([(radius * r, z) for r, z in hull], 1)).rotated("y", 90)

    leading, chord, span = rng.uniform(0.3, 0.4), rng.uniform(0.16, 0.24), rng.uniform(0.42, 0.56)
    level = radius * rng.choice((-0.5, -0.5, 0.6))
    yield "wing", _wings(leading, chord, span, sweep, 0.014).moved(z=level)

    fin = rng.uniform(0.15, 0.21)
    blade = Slab([(0, 0.8, 0.96), (fin, 0.94, 1.01)], 0.01)
    yield "tail", blade.rotated("x", 90)
    start, height = rng.choice(((0.86, 0.005), (0.86, 0.005), (0.92, fin - 0.01)))
    yield "tail", _wings(start, 0.1, span * rng.uniform(0.3, 0.4), sweep + 5, 0.009).moved(z=height)

    pod = radius * rng.uniform(0.4, 0.55)
    for station in rng.choice(((0.33,), (0.33,), (0.3, 0.58))):
        x = leading + station * span * math.tan(math.radians(sweep))
        for y in (-station * span, station * span):
            z = level - 0.9 * pod
            yield "engine", rod((x - 0.06, y, z), (x + 0.05, y, z), pod, 0.7 * pod)


def guitar(rng: Random) -> Pieces:
    """It lies on its back, along y."""
    length, lower = rng.uniform(0.42, 0.5), rng.uniform(0.16, 0.2)
    upper, depth = lower * rng.uniform(0.72, 0.88), rng.uniform(0.035, 0.09)
    waist = upper * rng.uniform(0.55, 0.75)
    edge = [(lower / 3, 0), (lower, 0.06), (1.05 * lower, 0.38), (waist, 0.6), (upper, 0.78)]
    edge += [(upper, 0.96), (upper / 3, 1)]
    yield "body", Slab([(length * y, -x, x) for x, y in smoothed(edge, 1)], depth)
    nut = length + rng.uniform(0.36, 0.46)
    neck = Slab([(0.65 * length, -0.03, 0.03), (nut, -0.022, 0.022)], 0.026)
    yield "neck", neck.moved(z=depth / 2 - 0.004)
    crown = rng.uniform(0.03, 0.045)
    head = Slab([(0, -0.022, 0.022), (0.03, -crown, crown), (0.15, -crown, crown)], 0.018)
    yield "head", head.rotated("x", -rng.uniform(0, 12)).moved(y=nut - 0.004, z=depth / 2 - 0.004)
    yield "body", box(0.12, 0.03, depth / 2, depth / 2 + 0.012, y=0.27 * length)


def laptop(rng: Random) -> Pieces:
    depth, base = rng.uniform(0.64, 0.8), rng.uniform(0.025, 0.06)
    yield "keyboard", box(1, depth, 0, base, y=-depth / 2)
    lid = box(0.995, rng.uniform(0.015, 0.03), 0, depth * rng.uniform(0.92, 1))
    yield "screen", lid.rotated("x", -rng.uniform(0, 30)).moved(z=0.8 * base)


def monitor(rng: Random) -> Pieces:
    height, depth, lift = rng.uniform(0.58, 0.8), rng.uniform(0.03, 0.08), rng.uniform(0.1, 0.22)
    panel = [box(1, depth, 0, height)]
    if rng.random() < 0.5:
        panel.append(box(0.6, 0.04, 0.2 * height, 0.8 * height, y=depth / 2 + 0.02))
    lean = rng.uniform(0, 8)
    for piece in panel:
        yield "screen", piece.rotated("x", -lean).moved(z=lift)
    behind = depth / 2 + 0.025
    yield "stand", box(rng.uniform(0.08, 0.2), 0.06, 0.025, lift + 0.4 * height, y=behind)
    if rng.random() < 0.5:
        yield "base", disc(rng.uniform(0.17, 0.24), 0, 0.025).moved(y=0.03)
    else:
        yield "base", box(rng.uniform(0.35, 0.55), rng.uniform(0.25, 0.36), 0, 0.025, y=0.03)
