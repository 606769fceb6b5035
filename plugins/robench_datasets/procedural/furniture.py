"""Generators of furniture. Each piece stands on z = 0 and faces -y; lengths are about metres.

Solids may touch or sink into each other, but outer faces must not overlap in one plane, where
both would be sampled.
"""

import math
from itertools import pairwise, product
from random import Random

from robench_datasets.procedural.solids import box, disc, filled, ring, rod
from robench_datasets.procedural.surface import Pieces

_SIDES = (-1, 1)


def _four_legs(rng: Random, width: float, depth: float, height: float, gauge: float) -> Pieces:
    """Square posts or splayed round legs, under the corners of a top."""
    is_square, splay = rng.random() < 0.5, rng.uniform(0, 0.1) * height
    for i, j in product(_SIDES, _SIDES):
        x, y = i * (width / 2 - gauge), j * (depth / 2 - gauge)
        if is_square:
            yield "leg", box(gauge, gauge, 0, height, x, y)
        else:
            foot = (x + i * splay, y + j * splay, 0)
            yield "leg", rod(foot, (x, y, height + gauge / 8), 0.35 * gauge, 0.55 * gauge)


def _spokes(count: int, reach: float, hub_height: float, gauge: float) -> Pieces:
    for spoke in range(count):
        angle = math.tau * (spoke + 0.25) / count
        tip = (reach * math.cos(angle), reach * math.sin(angle), gauge)
        yield "leg", rod((0, 0, hub_height), tip, gauge)


def chair(rng: Random) -> Pieces:
    width, depth = rng.uniform(0.42, 0.54), rng.uniform(0.42, 0.52)
    under = rng.uniform(0.34, 0.44)
    seat = under + rng.uniform(0.03, 0.08)
    yield "seat", box(width, depth, under, seat)
    if rng.random() < 0.7:
        yield from _four_legs(rng, width, depth, under, rng.uniform(0.03, 0.05))
    else:
        yield "leg", disc(rng.uniform(0.022, 0.035), 0.06, under)
        yield from _spokes(rng.choice((4, 5)), rng.uniform(0.26, 0.33), 0.09, 0.018)

    rise, gauge, lean = rng.uniform(0.42, 0.62), rng.uniform(0.025, 0.06), rng.uniform(2, 14)
    inner = 0.99 * width - 2 * gauge
    back = [box(gauge, gauge, -0.01, rise, side * (inner + gauge) / 2) for side in _SIDES]
    match rng.choice(("panel", "panel", "rest", "ladder")):
        case "panel":
            back = [box(0.99 * width, gauge, -0.01, rise)]
        case "rest":
            back.append(box(inner, gauge, rise * rng.uniform(0.3, 0.55), rise))
        case "ladder":
            back += [box(inner, gauge, rise * (top - 0.17), rise * top) for top in (0.4, 0.7, 1)]
    for piece in back:
        yield "back", piece.rotated("x", -lean).moved(y=depth / 2 - 0.6 * gauge, z=seat)

    if rng.random() < 0.4:
        elbow = seat + rng.uniform(0.16, 0.23)
        for side in _SIDES:
            x = side * (width / 2 + 0.005)
            yield "arm", box(0.05, 0.9 * depth, elbow, elbow + 0.03, x, 0.07 * depth)
            yield "arm", box(0.03, 0.03, under + 0.01, elbow, x, -0.3 * depth)


def table(rng: Random) -> Pieces:
    under, style = rng.uniform(0.55, 0.75), rng.random()
    top = under + rng.uniform(0.025, 0.06)
    if style < 0.2:
        radius = rng.uniform(0.55, 0.75)
        yield "top", disc(radius, under, top)
        yield "leg", disc(rng.uniform(0.04, 0.07), 0.1, under)
        yield from _spokes(4, radius * rng.uniform(0.55, 0.75), 0.14, 0.03)
        return
    width, depth = rng.uniform(1.15, 1.9), rng.uniform(0.75, 1.05)
    yield "top", box(width, depth, under, top)
    overhang = rng.uniform(0.02, 0.2)
    width, depth = width - overhang, depth - overhang
    if style < 0.4:
        for side in _SIDES:
            yield "leg", box(0.07, 0.12, 0.05, under, side * 0.36 * width)
            yield "leg", box(0.08, 0.85 * depth, 0, 0.05, side * 0.36 * width)
        yield "frame", box(0.72 * width, 0.04, 0.2, 0.27)
        return
    gauge = rng.uniform(0.05, 0.09)
    yield from _four_legs(rng, width, depth, under, gauge)
    if style < 0.65:
        for side in _SIDES:
            x, y = side * (width / 2 - gauge), side * (depth / 2 - gauge)
            yield "frame", box(width - 2 * gauge, 0.02, under - 0.07, under, y=y)
            yield "frame", box(0.02, depth - 2 * gauge, under - 0.07, under, x=x)


def bench(rng: Random) -> Pieces:
    width, depth, under = rng.uniform(1.4, 2.1), rng.uniform(0.36, 0.48), rng.uniform(0.34, 0.42)
    seat, planks = under + rng.uniform(0.03, 0.05), rng.choice((1, 3))
    pitch = depth / planks
    for plank in range(planks):
        y = (plank - (planks - 1) / 2) * pitch
        yield "seat", box(width, pitch - 0.02, under, seat, y=y)
    reach = (width / 2 - 0.04) * rng.uniform(0.8, 1)
    ends = (-reach, reach)
    for x in ends:
        yield "leg", box(0.05, depth - 0.12, under - 0.05, under, x)
        for side in _SIDES:
            yield "leg", box(0.05, 0.05, 0, under, x, side * (depth / 2 - 0.035))
    if rng.random() < 0.15:
        return
    rise, lean, rails = rng.uniform(0.36, 0.48), rng.uniform(4, 16), rng.choice((1, 2, 3))
    step = 0.75 * rise / rails
    back = [box(0.045, 0.04, -0.05, rise, x) for x in ends]
    for rail in range(rails):
        top = rise - rail * step
        back.append(box(width, 0.025, top - 0.75 * step, top, y=-0.0325))
    for piece in back:
        yield "back", piece.rotated("x", -lean).moved(y=depth / 2 - 0.02, z=seat)
    if rng.random() < 0.5:
        for x in ends:
            yield "arm", box(0.06, depth + 0.02, seat + 0.2, seat + 0.235, x, 0.01)
            yield "arm", box(0.04, 0.04, seat, seat + 0.2, x, 0.035 - depth / 2)


def stool(rng: Random) -> Pieces:
    radius, under = rng.uniform(0.15, 0.2), rng.uniform(0.55, 0.8)
    top = under + rng.uniform(0.03, 0.07)
    yield "seat", filled([(radius, under), (radius, top - 0.012), (0.88 * radius, top)])
    rest_height = under * rng.uniform(0.28, 0.42)
    if rng.random() < 0.25:
        foot = radius * rng.uniform(1, 1.2)
        yield "leg", filled([(foot, 0), (foot, 0.012), (0.025, 0.04), (0.025, under)])
        yield "footrest", ring(0.85 * radius, 0.011).moved(z=rest_height)
        yield (
            "footrest",
            rod((-0.85 * radius, 0, rest_height), (0.85 * radius, 0, rest_height), 0.01),
        )
        return
    legs, gauge = rng.choice((3, 4, 4, 4)), rng.uniform(0.013, 0.022)
    inner, outer = 0.72 * radius, radius * rng.uniform(1.1, 1.5)

    def on_leg(leg: int, z: float) -> tuple[float, float, float]:
        reach, angle = outer + (inner - outer) * z / under, math.tau * (leg + 0.5) / legs
        return reach * math.cos(angle), reach * math.sin(angle), z

    for leg in range(legs):
        yield "leg", rod(on_leg(leg, 0), on_leg(leg, under + 0.01), gauge)
    if rng.random() < 0.4:
        yield "footrest", ring(math.hypot(*on_leg(0, rest_height)[:2]), 0.011).moved(z=rest_height)
    else:
        for a, b in pairwise(range(legs + 1)):
            yield "footrest", rod(on_leg(a, rest_height), on_leg(b, rest_height), 0.7 * gauge)


def sofa(rng: Random) -> Pieces:
    width, depth = rng.uniform(1.4, 2.1), rng.uniform(0.75, 0.95)
    floor, seat = rng.choice((0, 0.06, 0.1)), rng.uniform(0.36, 0.46)
    arm, back, top = rng.uniform(0.12, 0.26), rng.uniform(0.18, 0.28), rng.uniform(0.72, 0.92)
    yield "seat", box(width, depth - back, floor, seat - 0.12, y=-back / 2)
    cushions = rng.choice((1, 2, 3))
    for cushion in range(cushions):
        x = width * ((cushion + 0.5) / cushions - 0.5)
        yield "seat", box(width / cushions - 0.02, depth - back, seat - 0.12, seat, x, -back / 2)
    yield "back", box(width, back, floor, top, y=(depth - back) / 2)
    pillows = box(width - 0.04, 0.15, -0.04, top - seat).rotated("x", -rng.uniform(8, 18))
    yield "back", pillows.moved(y=depth / 2 - back - 0.07, z=seat)
    elbow, is_rolled = seat + rng.uniform(0.12, 0.24), rng.random() < 0.4
    for side in _SIDES:
        x = side * (width + arm) / 2
        yield "arm", box(arm, depth, floor, elbow, x)
        if is_rolled:
            yield "arm", rod((x, -0.51 * depth, elbow), (x, 0.51 * depth, elbow), 0.6 * arm)
    if floor:
        yield from _four_legs(rng, width + 2 * arm, depth, floor, 0.07)


def bed(rng: Random) -> Pieces:
    width, length = rng.uniform(1.2, 1.8), rng.uniform(1.95, 2.2)
    floor, frame = rng.choice((0, 0.08, 0.15)), rng.uniform(0.24, 0.34)
    top = frame + rng.uniform(0.15, 0.26)
    yield "frame", box(width + 0.08, length, floor, frame)
    yield "mattress", box(width, length - 0.04, frame, top)
    yield "headboard", box(width + 0.1, 0.07, 0, top + rng.uniform(0.3, 0.6), y=length / 2 + 0.035)
    if rng.random() < 0.4:
        yield "frame", box(width + 0.1, 0.06, 0, top + rng.uniform(0, 0.2), y=-length / 2 - 0.03)
    elif floor:
        yield from _four_legs(rng, width, length, floor, 0.08)
    pillows, tilt = 1 if width < 1.35 else 2, rng.uniform(5, 30)
    for pillow in range(pillows):
        x = width * ((pillow + 0.5) / pillows - 0.5)
        cushion = box(min(0.8 * width / pillows, 0.75), 0.38, -0.06, 0.07).rotated("x", tilt)
        yield "pillow", cushion.moved(x, length / 2 - 0.24, top + 0.05)


def bookshelf(rng: Random) -> Pieces:
    width, depth, height = rng.uniform(0.7, 1.5), rng.uniform(0.26, 0.4), rng.uniform(1.4, 2.1)
    board, rows = rng.uniform(0.018, 0.04), rng.choice((4, 5, 6))
    for side in _SIDES:
        yield "side", box(board, depth, 0, height, side * (width + board) / 2)
    for row in range(rows + 1):
        z = (height - board) * row / rows
        yield "shelf", box(width, depth, z, z + board)
    if width > 1.15:
        yield "side", box(board, depth - 0.01, board, height - board)
    if rng.random() < 0.7:
        yield "back", box(width + 2 * board, 0.012, 0, height, y=depth / 2 + 0.006)
