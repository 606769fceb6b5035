"""Random airplanes, guitars, laptops and monitors, as pairs of a part's name and a solid."""

import math
from random import Random

from robench_datasets.procedural.solids import Slab, box, disc, filled, rod, smoothed
from robench_datasets.procedural.surface import Pieces


def _wings(leading_edge: float, chord: float, span: float, sweep: float, thickness: float) -> Slab:
    """A pair of tapered wings along y, whose front edge faces -x.

    Args:
        leading_edge: The x of the front edge at the fuselage.
        chord: The length from the front edge to the back edge at the fuselage.
        span: The length of one wing along y.
        sweep: The angle by which the front edge slants backwards, in degrees.
        thickness: The extent along z.
    """
    tip = leading_edge + span * math.tan(math.radians(sweep))
    outer = (tip, tip + 0.3 * chord)
    inner = (leading_edge, leading_edge + chord)
    return Slab([(-span, *outer), (0, *inner), (span, *outer)], thickness)


def airplane(rng: Random) -> Pieces:
    """Its nose is at the origin, and its tail at x = 1."""
    radius, sweep = rng.uniform(0.04, 0.062), rng.uniform(10, 36)
    hull = [(0, 0), (0.75, 0.03), (1, 0.13), (1, 0.25), (1, 0.75), (0.25, 1)]
    yield "body", filled(smoothed([(radius * r, z) for r, z in hull], 1)).rotated("y", 90)

    leading_edge, chord = rng.uniform(0.3, 0.4), rng.uniform(0.16, 0.24)
    span = rng.uniform(0.42, 0.56)
    wing_z = radius * rng.choice((-0.5, -0.5, 0.6))
    yield "wing", _wings(leading_edge, chord, span, sweep, 0.014).moved(z=wing_z)

    fin_height = rng.uniform(0.15, 0.21)
    fin = Slab([(0, 0.8, 0.96), (fin_height, 0.94, 1.01)], 0.01)
    yield "tail", fin.rotated("x", 90)
    start, height = rng.choice(((0.86, 0.005), (0.86, 0.005), (0.92, fin_height - 0.01)))
    yield "tail", _wings(start, 0.1, span * rng.uniform(0.3, 0.4), sweep + 5, 0.009).moved(z=height)

    engine_radius = radius * rng.uniform(0.4, 0.55)
    for span_share in rng.choice(((0.33,), (0.33,), (0.3, 0.58))):
        x = leading_edge + span_share * span * math.tan(math.radians(sweep))
        for y in (-span_share * span, span_share * span):
            z = wing_z - 0.9 * engine_radius
            front, back = (x - 0.06, y, z), (x + 0.05, y, z)
            yield "engine", rod(front, back, engine_radius, 0.7 * engine_radius)


def guitar(rng: Random) -> Pieces:
    """It lies on its back, along y."""
    length, lower = rng.uniform(0.42, 0.5), rng.uniform(0.16, 0.2)
    # `lower`, `waist` and `upper` are half-widths of the body, from its end towards the neck.
    upper, depth = lower * rng.uniform(0.72, 0.88), rng.uniform(0.035, 0.09)
    waist = upper * rng.uniform(0.55, 0.75)
    outline = [(lower / 3, 0), (lower, 0.06), (1.05 * lower, 0.38), (waist, 0.6), (upper, 0.78)]
    outline += [(upper, 0.96), (upper / 3, 1)]
    yield "body", Slab([(length * y, -x, x) for x, y in smoothed(outline, 1)], depth)
    neck_end = length + rng.uniform(0.36, 0.46)
    neck = Slab([(0.65 * length, -0.03, 0.03), (neck_end, -0.022, 0.022)], 0.026)
    yield "neck", neck.moved(z=depth / 2 - 0.004)
    half_width = rng.uniform(0.03, 0.045)
    sides = (-half_width, half_width)
    head = Slab([(0, -0.022, 0.022), (0.03, *sides), (0.15, *sides)], 0.018)
    tilted = head.rotated("x", -rng.uniform(0, 12))
    yield "head", tilted.moved(y=neck_end - 0.004, z=depth / 2 - 0.004)
    yield "body", box(0.12, 0.03, depth / 2, depth / 2 + 0.012, y=0.27 * length)


def laptop(rng: Random) -> Pieces:
    depth, base = rng.uniform(0.64, 0.8), rng.uniform(0.025, 0.06)
    yield "keyboard", box(1, depth, 0, base, y=-depth / 2)
    lid = box(0.995, rng.uniform(0.015, 0.03), 0, depth * rng.uniform(0.92, 1))
    yield "screen", lid.rotated("x", -rng.uniform(0, 30)).moved(z=0.8 * base)


def monitor(rng: Random) -> Pieces:
    height, depth = rng.uniform(0.58, 0.8), rng.uniform(0.03, 0.08)
    screen_bottom = rng.uniform(0.1, 0.22)
    panel = [box(1, depth, 0, height)]
    if rng.random() < 0.5:
        panel.append(box(0.6, 0.04, 0.2 * height, 0.8 * height, y=depth / 2 + 0.02))
    lean = rng.uniform(0, 8)
    for piece in panel:
        yield "screen", piece.rotated("x", -lean).moved(z=screen_bottom)
    stand_y = depth / 2 + 0.025
    yield "stand", box(rng.uniform(0.08, 0.2), 0.06, 0.025, screen_bottom + 0.4 * height, y=stand_y)
    if rng.random() < 0.5:
        yield "base", disc(rng.uniform(0.17, 0.24), 0, 0.025).moved(y=0.03)
    else:
        yield "base", box(rng.uniform(0.35, 0.55), rng.uniform(0.25, 0.36), 0, 0.025, y=0.03)
