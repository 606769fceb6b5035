"""The victims in the field's usual style, as the baseline for speed.

Channels first, convolutions with separate batch norms, weight gradients on, farthest-point
sampling in a Python loop, ball query by sorting all distances, and EdgeConv on the full tensor.
It shares no code with robench's operators.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional


def squared_distances(left: Tensor, right: Tensor) -> Tensor:
    products = left @ right.transpose(1, 2)
    return left.square().sum(2)[:, :, None] - 2 * products + right.square().sum(2)[:, None]


def pick(values: Tensor, index: Tensor) -> Tensor:
    clouds = torch.arange(len(values), device=values.device).view(-1, *[1] * (index.ndim - 1))
    return values[clouds, index]


def farthest_points(points: Tensor, count: int) -> Tensor:
    chosen = points.new_zeros(len(points), count, dtype=torch.int64)
    min_distances = points.new_full(points.shape[:2], 1e10)
    latest = chosen[:, 0].clone()
    for step in range(count):
        chosen[:, step] = latest
        distances = (points - pick(points, latest)[:, None]).square().sum(2)
        closer = distances < min_distances
        min_distances[closer] = distances[closer]
        latest = min_distances.max(1).indices
    return chosen


def ball_query(centres: Tensor, points: Tensor, radius: float, k: int) -> Tensor:
    size = points.shape[1]
    index = torch.arange(size, device=points.device).repeat(*centres.shape[:2], 1)
    index[squared_distances(centres, points) > radius**2] = size
    index = index.sort(2).values[:, :, :k]
    return torch.where(index == size, index[:, :, :1], index)


class Baseline(nn.Module):
    """Runs the named architecture on a checkpoint's tensors, in eval mode."""

    def __init__(
        self, architecture: str, tensors: Mapping[str, Tensor], device: str = "cpu"
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.tensors = {
            key: value.to(device, torch.float32, copy=True).requires_grad_(
                key.endswith(("weight", "bias"))
            )
            for key, value in tensors.items()
        }

    def forward(self, points: Tensor) -> Tensor:
        return getattr(self, self.architecture)(points.transpose(1, 2).contiguous())

    def layer(self, x: Tensor, key: str, norm: str = "", slope: float = 0.0) -> Tensor:
        apply = getattr(functional, {2: "linear", 3: "conv1d", 4: "conv2d"}[x.ndim])
        x = apply(x, self.tensors[f"{key}.weight"], self.tensors.get(f"{key}.bias"))
        if not norm:
            return x
        names = ("running_mean", "running_var", "weight", "bias")
        mean, variance, gain, shift = (self.tensors[f"{norm}.{name}"] for name in names)
        x = functional.batch_norm(x, mean, variance, gain, shift)
        if slope == 1:
            return x
        return functional.leaky_relu(x, slope) if slope else functional.relu(x)

    def shared(self, x: Tensor, key: str) -> Tensor:
        for depth in range(3):
            x = self.layer(x, f"{key}.mlp_convs.{depth}", f"{key}.mlp_bns.{depth}")
        return x

    def head(self, x: Tensor) -> Tensor:
        return self.layer(self.layer(self.layer(x, "fc1", "bn1"), "fc2", "bn2"), "fc3")

    def aligned(self, x: Tensor, key: str) -> Tensor:
        hidden, width = x, x.shape[1]
        for depth in (1, 2, 3):
            hidden = self.layer(hidden, f"{key}.conv{depth}", f"{key}.bn{depth}")
        hidden = self.layer(hidden.max(2).values, f"{key}.fc1", f"{key}.bn4")
        hidden = self.layer(self.layer(hidden, f"{key}.fc2", f"{key}.bn5"), f"{key}.fc3")
        matrix = hidden.view(-1, width, width) + torch.eye(width, device=x.device)
        return torch.bmm(x.transpose(1, 2), matrix).transpose(1, 2)

    def pointnet(self, x: Tensor) -> Tensor:
        x = self.layer(self.aligned(x, "feat.stn"), "feat.conv1", "feat.bn1")
        x = self.layer(self.aligned(x, "feat.fstn"), "feat.conv2", "feat.bn2")
        return self.head(self.layer(x, "feat.conv3", "feat.bn3", slope=1).max(2).values)

    def pointnet2(self, x: Tensor) -> Tensor:
        points, features = x.transpose(1, 2), x[:, :0]
        for key, count, radius, k in (("sa1", 512, 0.2, 32), ("sa2", 128, 0.4, 64)):
            centres = pick(points, farthest_points(points, count))
            index = ball_query(centres, points, radius, k)
            grouped = self.grouped(points, features, centres, index)
            points, features = centres, self.shared(grouped, key).max(2).values
        everything = torch.cat([points.transpose(1, 2), features], 1)[..., None]
        return self.head(self.shared(everything, "sa3").max(2).values[..., 0])

    @staticmethod
    def grouped(points: Tensor, features: Tensor, centres: Tensor, index: Tensor) -> Tensor:
        """`[B, 3 + C, K, S]`."""
        values = pick(points, index) - centres[:, :, None]
        if features.shape[1]:
            values = torch.cat([values, pick(features.transpose(1, 2), index)], 3)
        return values.permute(0, 3, 2, 1)

    def dgcnn(self, x: Tensor) -> Tensor:
        levels = []
        for depth in (1, 2, 3, 4):
            rows = x.transpose(1, 2).contiguous()
            index = squared_distances(rows, rows).topk(20, largest=False).indices
            own = rows[:, :, None].repeat(1, 1, 20, 1)
            edges = torch.cat([pick(rows, index) - own, own], 3).permute(0, 3, 1, 2).contiguous()
            x = self.layer(edges, f"conv{depth}.0", f"conv{depth}.1", 0.2).max(3).values
            levels.append(x)
        x = self.layer(torch.cat(levels, 1), "conv5.0", "conv5.1", 0.2)
        x = self.layer(torch.cat([x.max(2).values, x.mean(2)], 1), "linear1", "bn6", 0.2)
        return self.layer(self.layer(x, "linear2", "bn7", 0.2), "linear3")

    def pointconv(self, x: Tensor) -> Tensor:
        points, features = x.transpose(1, 2), x[:, :0]
        for key, count, k, width in (
            ("sa1", 512, 32, 0.1),
            ("sa2", 128, 64, 0.2),
            ("sa3", 1, 0, 0.4),
        ):
            gaussian = torch.exp(-squared_distances(points, points) / (2 * width**2))
            scale = self.shared((gaussian / (2.5 * width)).mean(2)[:, None], f"{key}.densitynet")
            if k:
                centres = pick(points, farthest_points(points, count))
                index = squared_distances(centres, points).topk(k, largest=False).indices
            else:
                centres = points.mean(1, keepdim=True)
                index = torch.arange(points.shape[1], device=x.device).repeat(len(points), 1, 1)
            grouped = self.grouped(points, features, centres, index)
            scale = pick(scale.transpose(1, 2), index).permute(0, 3, 2, 1)
            values = self.shared(grouped, key) * scale
            weights = self.shared(grouped[:, :3], f"{key}.weightnet")
            sums = values.permute(0, 3, 1, 2) @ weights.permute(0, 3, 2, 1)
            out = self.layer(sums.reshape(len(x) * count, -1), f"{key}.linear", f"{key}.bn_linear")
            points, features = centres, out.view(len(x), count, -1).transpose(1, 2)
        return self.head(features[..., 0])
