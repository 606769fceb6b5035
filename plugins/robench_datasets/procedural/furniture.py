"""Random furniture, as pairs of a part's name and a solid.

Each object stands on z = 0 and faces -y. Lengths are roughly in metres, and angles in degrees.

Solids may touch or sink into each other, but outer faces must not overlap in one plane, where
both would be sampled.
"""

import math
from itertools import pairwise, product
from random import Random

from robench_datasets.procedural.solids import box, disc, filled, ring, rod
from robench_datasets.procedural.surface import Pieces

_SIDES = (-1, 1)


def _four_legs(rng: Random, width: float, depth: float, height: float, thickness: float) -> Pieces:
    """Square posts or slanted round legs, at the corners of a seat or a table top."""
    is_square, splay = rng.random() < 0.5, rng.uniform(0, 0.1) * height
    for i, j in product(_SIDES, _SIDES):
        x, y = i * (width / 2 - thickness), j * (depth / 2 - thickness)
        if is_square:
            yield "leg", box(thickness, thickness, 0, height, x, y)
        else:
            foot = (x + i * splay, y + j * splay, 0)
            top = (x, y, height + thickness / 8)
            yield "leg", rod(foot, top, 0.35 * thickness, 0.55 * thickness)


def _spokes(count: int, length: float, hub_height: float, rod_radius: float) -> Pieces:
    """Feet that spread from a central column to the floor, as on an office chair."""
    for spoke in range(count):
        angle = math.tau * (spoke + 0.25) / count
        tip = (length * math.cos(angle), length * math.sin(angle), rod_radius)
        yield "leg", rod((0, 0, hub_height), tip, rod_radius)


def chair(rng: Random) -> Pieces:
    width, depth = rng.uniform(0.42, 0.54), rng.uniform(0.42, 0.52)
    underside = rng.uniform(0.34, 0.44)
    seat = underside + rng.uniform(0.03, 0.08)
    yield "seat", box(width, depth, underside, seat)
    if rng.random() < 0.7:
        yield from _four_legs(rng, width, depth, underside, rng.uniform(0.03, 0.05))
    else:
        yield "leg", disc(rng.uniform(0.022, 0.035), 0.06, underside)
        yield from _spokes(rng.choice((4, 5)), rng.uniform(0.26, 0.33), 0.09, 0.018)

    back_height, thickness = rng.uniform(0.42, 0.62), rng.uniform(0.025, 0.06)
    lean = rng.uniform(2, 14)
    inner = 0.99 * width - 2 * thickness
    back = [
        box(thickness, thickness, -0.01, back_height, side * (inner + thickness) / 2)
        for side in _SIDES
    ]
    match rng.choice(("panel", "panel", "rest", "ladder")):
        case "panel":
            back = [box(0.99 * width, thickness, -0.01, back_height)]
        case "rest":
            back.append(box(inner, thickness, back_height * rng.uniform(0.3, 0.55), back_height))
        case "ladder":
            back += [
                box(inner, thickness, back_height * (top - 0.17), back_height * top)
                for top in (0.4, 0.7, 1)
            ]
    for piece in back:
        yield "back", piece.rotated("x", -lean).moved(y=depth / 2 - 0.6 * thickness, z=seat)

    if rng.random() < 0.4:
        arm_height = seat + rng.uniform(0.16, 0.23)
        for side in _SIDES:
            x = side * (width / 2 + 0.005)
            yield "arm", box(0.05, 0.9 * depth, arm_height, arm_height + 0.03, x, 0.07 * depth)
            yield "arm", box(0.03, 0.03, underside + 0.01, arm_height, x, -0.3 * depth)


def table(rng: Random) -> Pieces:
    underside, style = rng.uniform(0.55, 0.75), rng.random()
    top = underside + rng.uniform(0.025, 0.06)
    if style < 0.2:
        radius = rng.uniform(0.55, 0.75)
        yield "top", disc(radius, underside, top)
        yield "leg", disc(rng.uniform(0.04, 0.07), 0.1, underside)
        yield from _spokes(4, radius * rng.uniform(0.55, 0.75), 0.14, 0.03)
        return
    width, depth = rng.uniform(1.15, 1.9), rng.uniform(0.75, 1.05)
    yield "top", box(width, depth, underside, top)
    overhang = rng.uniform(0.02, 0.2)
    width, depth = width - overhang, depth - overhang
    if style < 0.4:
        for side in _SIDES:
            yield "leg", box(0.07, 0.12, 0.05, underside, side * 0.36 * width)
            yield "leg", box(0.08, 0.85 * depth, 0, 0.05, side * 0.36 * width)
        yield "frame", box(0.72 * width, 0.04, 0.2, 0.27)
        return
    thickness = rng.uniform(0.05, 0.09)
    yield from _four_legs(rng, width, depth, underside, thickness)
    if style < 0.65:
        for side in _SIDES:
            x, y = side * (width / 2 - thickness), side * (depth / 2 - thickness)
            yield "frame", box(width - 2 * thickness, 0.02, underside - 0.07, underside, y=y)
            yield "frame", box(0.02, depth - 2 * thickness, underside - 0.07, underside, x=x)


def bench(rng: Random) -> Pieces:
    width, depth = rng.uniform(1.4, 2.1), rng.uniform(0.36, 0.48)
    underside = rng.uniform(0.34, 0.42)
    seat, planks = underside + rng.uniform(0.03, 0.05), rng.choice((1, 3))
    plank_spacing = depth / planks
    for plank in range(planks):
        y = (plank - (planks - 1) / 2) * plank_spacing
        yield "seat", box(width, plank_spacing - 0.02, underside, seat, y=y)
    reach = (width / 2 - 0.04) * rng.uniform(0.8, 1)
    ends = (-reach, reach)
    for x in ends:
        yield "leg", box(0.05, depth - 0.12, underside - 0.05, underside, x)
        for side in _SIDES:
            yield "leg", box(0.05, 0.05, 0, underside, x, side * (depth / 2 - 0.035))
    if rng.random() < 0.15:
        return
    back_height, lean, rails = rng.uniform(0.36, 0.48), rng.uniform(4, 16), rng.choice((1, 2, 3))
    step = 0.75 * back_height / rails
    back = [box(0.045, 0.04, -0.05, back_height, x) for x in ends]
    for rail in range(rails):
        top = back_height - rail * step
        back.append(box(width, 0.025, top - 0.75 * step, top, y=-0.0325))
    for piece in back:
        yield "back", piece.rotated("x", -lean).moved(y=depth / 2 - 0.02, z=seat)
    if rng.random() < 0.5:
        for x in ends:
            yield "arm", box(0.06, depth + 0.02, seat + 0.2, seat + 0.235, x, 0.01)
            yield "arm", box(0.04, 0.04, seat, seat + 0.2, x, 0.035 - depth / 2)


def stool(rng: Random) -> Pieces:
    radius, underside = rng.uniform(0.15, 0.2), rng.uniform(0.55, 0.8)
    top = underside + rng.uniform(0.03, 0.07)
    yield "seat", filled([(radius, underside), (radius, top - 0.012), (0.88 * radius, top)])
    rest_height = underside * rng.uniform(0.28, 0.42)
    if rng.random() < 0.25:
        foot = radius * rng.uniform(1, 1.2)
        yield "leg", filled([(foot, 0), (foot, 0.012), (0.025, 0.04), (0.025, underside)])
        yield "footrest", ring(0.85 * radius, 0.011).moved(z=rest_height)
        yield (
            "footrest",
            rod((-0.85 * radius, 0, rest_height), (0.85 * radius, 0, rest_height), 0.01),
        )
        return
    legs, leg_radius = rng.choice((3, 4, 4, 4)), rng.uniform(0.013, 0.022)
    inner, outer = 0.72 * radius, radius * rng.uniform(1.1, 1.5)

    def on_leg(leg: int, z: float) -> tuple[float, float, float]:
        reach, angle = outer + (inner - outer) * z / underside, math.tau * (leg + 0.5) / legs
        return reach * math.cos(angle), reach * math.sin(angle), z

    for leg in range(legs):
        yield "leg", rod(on_leg(leg, 0), on_leg(leg, underside + 0.01), leg_radius)
    if rng.random() < 0.4:
        yield "footrest", ring(math.hypot(*on_leg(0, rest_height)[:2]), 0.011).moved(z=rest_height)
    else:
        for a, b in pairwise(range(legs + 1)):
            yield "footrest", rod(on_leg(a, rest_height), on_leg(b, rest_height), 0.7 * leg_radius)


def sofa(rng: Random) -> Pieces:
    width, depth = rng.uniform(1.4, 2.1), rng.uniform(0.75, 0.95)
    leg_height, seat = rng.choice((0, 0.06, 0.1)), rng.uniform(0.36, 0.46)
    arm, back, top = rng.uniform(0.12, 0.26), rng.uniform(0.18, 0.28), rng.uniform(0.72, 0.92)
    yield "seat", box(width, depth - back, leg_height, seat - 0.12, y=-back / 2)
    cushions = rng.choice((1, 2, 3))
    for cushion in range(cushions):
        x = width * ((cushion + 0.5) / cushions - 0.5)
        yield "seat", box(width / cushions - 0.02, depth - back, seat - 0.12, seat, x, -back / 2)
    yield "back", box(width, back, leg_height, top, y=(depth - back) / 2)
    pillows = box(width - 0.04, 0.15, -0.04, top - seat).rotated("x", -rng.uniform(8, 18))
    yield "back", pillows.moved(y=depth / 2 - back - 0.07, z=seat)
    arm_height, is_rolled = seat + rng.uniform(0.12, 0.24), rng.random() < 0.4
    for side in _SIDES:
        x = side * (width + arm) / 2
        yield "arm", box(arm, depth, leg_height, arm_height, x)
        if is_rolled:
            front, rear = (x, -0.51 * depth, arm_height), (x, 0.51 * depth, arm_height)
            yield "arm", rod(front, rear, 0.6 * arm)
    if leg_height:
        yield from _four_legs(rng, width + 2 * arm, depth, leg_height, 0.07)


def bed(rng: Random) -> Pieces:
    width, length = rng.uniform(1.2, 1.8), rng.uniform(1.95, 2.2)
    leg_height, frame = rng.choice((0, 0.08, 0.15)), rng.uniform(0.24, 0.34)
    top = frame + rng.uniform(0.15, 0.26)
    yield "frame", box(width + 0.08, length, leg_height, frame)
    yield "mattress", box(width, length - 0.04, frame, top)
    yield "headboard", box(width + 0.1, 0.07, 0, top + rng.uniform(0.3, 0.6), y=length / 2 + 0.035)
    if rng.random() < 0.4:
        yield "frame", box(width + 0.1, 0.06, 0, top + rng.uniform(0, 0.2), y=-length / 2 - 0.03)
    elif leg_height:
        yield from _four_legs(rng, width, length, leg_height, 0.08)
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
