"""Two limits that are not balls around the clean cloud, as a plugin would add them."""

from math import radians

import torch
from pydantic import confloat

import robench
from robench import toolkit


def rotated(points, angles):
    """Rotate about z, which is a product with a complex number."""
    turned = torch.view_as_complex(points[..., :2].contiguous()) * (1j * angles[:, None]).exp()
    return torch.cat([torch.view_as_real(turned), points[..., 2:]], 2)


def torque(points, vectors):
    return torch.linalg.cross(points, vectors)[..., 2].sum(1)


def best_angle(clean, points):
    return torque(clean, points).atan2((clean * points)[..., :2].sum((1, 2)))


class Yaw(robench.Limit):
    """A rigid rotation about z, in degrees."""

    budget_type = confloat(ge=0, le=180)

    def distance(self, clean, attacked):
        points = clean + toolkit.offsets(clean, attacked)
        angles = best_angle(clean, points)
        rigid = (rotated(clean, angles) - points).abs().amax((1, 2)) < 1e-5
        return angles.abs().rad2deg().where(rigid, torch.inf)

    def project(self, clean, points):
        most = radians(self.budget)
        return rotated(clean, best_angle(clean, points).clamp(-most, most))

    def steepest(self, gradient, points):
        return rotated(points, torque(points, gradient).sign() * radians(self.budget)) - points

    def random_start(self, clean, draws):
        return rotated(clean, (2 * draws.uniform() - 1) * radians(self.budget))


class Roughness(robench.Limit):
    """How much the offsets of a point and its nearest neighbour differ, at most."""

    def distance(self, clean, attacked):
        offsets = toolkit.offsets(clean, attacked)
        neighbours = robench.ops.knn(clean.float(), clean.float(), 2)[..., -1]
        return (robench.ops.gather(offsets, neighbours) - offsets).norm(dim=2).amax(1)

    def project(self, clean, points):
        shifted = clean + (points - clean).mean(1, keepdim=True)
        scale = (self.budget / self.distance(clean, points)).nan_to_num(1.0).clamp_max(1)
        return shifted.lerp(points, scale[:, None, None])

    def steepest(self, gradient, points):
        direction = torch.nn.functional.normalize(gradient.mean(1, keepdim=True), dim=2, eps=1e-30)
        return direction.expand_as(gradient)


@robench.hookimpl
def robench_limits():
    return {"yaw": Yaw, "roughness": Roughness}
