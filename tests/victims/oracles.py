"""The public architectures in the field's usual style, with their checkpoints' keys.

They take `[B, C, N]`, and share no code with robench's operators.
"""

from itertools import pairwise

import torch
from torch import nn
from torch.nn import functional

from benchmarks.baseline import ball_query, farthest_points, pick, squared_distances


def nearest(centres, points, k):
    return squared_distances(centres, points).topk(k, largest=False).indices


def stack(widths, conv=nn.Conv2d, norm=nn.BatchNorm2d):
    convs = nn.ModuleList(conv(*pair, 1) for pair in pairwise(widths))
    return convs, nn.ModuleList(map(norm, widths[1:]))


def through(x, convs, norms):
    for conv, norm in zip(convs, norms, strict=True):
        x = functional.relu(norm(conv(x)))
    return x


class Mlp(nn.Module):
    def __init__(self, widths):
        super().__init__()
        self.mlp_convs, self.mlp_bns = stack(widths)

    def mlp(self, grouped):
        """`[B, S, K, C]` to `[B, C', K, S]`."""
        return through(grouped.permute(0, 3, 2, 1), self.mlp_convs, self.mlp_bns)


class Ball(Mlp):
    def __init__(self, widths, count, radius, k):
        super().__init__(widths)
        self.count, self.radius, self.k = count, radius, k

    def forward(self, xyz, features):
        centres = pick(xyz, farthest_points(xyz, self.count))
        index = ball_query(centres, xyz, self.radius, self.k)
        grouped = torch.cat([pick(xyz, index) - centres[:, :, None], pick(features, index)], 3)
        return centres, self.mlp(grouped).max(2)[0].transpose(1, 2)


class Balls(nn.Module):
    def __init__(self, channels, count, scales):
        super().__init__()
        self.count, self.scales = count, scales
        convs, norms = zip(*(stack([channels, *widths]) for *_, widths in scales), strict=True)
        self.conv_blocks, self.bn_blocks = nn.ModuleList(convs), nn.ModuleList(norms)

    def forward(self, xyz, features):
        centres, found = pick(xyz, farthest_points(xyz, self.count)), []
        for at, (radius, k, _) in enumerate(self.scales):
            index = ball_query(centres, xyz, radius, k)
            grouped = torch.cat([pick(features, index), pick(xyz, index) - centres[:, :, None]], 3)
            x = through(grouped.permute(0, 3, 2, 1), self.conv_blocks[at], self.bn_blocks[at])
            found.append(x.max(2)[0])
        return centres, torch.cat(found, 1).transpose(1, 2)


class Whole(Mlp):
    def forward(self, xyz, features):
        return xyz, self.mlp(torch.cat([xyz, features], 2)[:, None]).max(2)[0]


class Density(Mlp):
    """A level of PointConv in its authors' form."""

    def __init__(self, widths, bandwidth, count=1, k=0):
        super().__init__(widths)
        self.bandwidth, self.count, self.k = bandwidth, count, k
        self.weightnet, self.densitynet = Mlp([3, 8, 8, 16]), Mlp([1, 16, 8, 1])
        self.linear = nn.Linear(16 * widths[-1], widths[-1])
        self.bn_linear = nn.BatchNorm1d(widths[-1])

    def forward(self, xyz, features):
        kernel = torch.exp(-squared_distances(xyz, xyz) / (2 * self.bandwidth**2))
        inverse = 1 / (kernel / (2.5 * self.bandwidth)).mean(2, keepdim=True)
        if self.k:
            centres = pick(xyz, farthest_points(xyz, self.count))
            index = nearest(centres, xyz, self.k)
        else:
            centres = xyz.mean(1, keepdim=True)
            index = torch.arange(xyz.shape[1]).repeat(len(xyz), 1, 1)
        offsets, inverse = pick(xyz, index) - centres[:, :, None], pick(inverse, index)
        x = self.mlp(torch.cat([offsets, pick(features, index)], 3))
        x = x * self.densitynet.mlp(inverse / inverse.max(2, keepdim=True)[0])
        x = x.permute(0, 3, 1, 2) @ self.weightnet.mlp(offsets).permute(0, 3, 2, 1)
        x = self.bn_linear(self.linear(x.flatten(2)).transpose(1, 2))
        return centres, functional.relu(x).transpose(1, 2)


class Headed(nn.Module):
    def __init__(self, **parts):
        super().__init__()
        for name, part in parts.items():
            self.add_module(name, part)
        self.fc1, self.bn1 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn2 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3 = nn.Linear(256, 7)

    def forward(self, x):
        if hasattr(self, "feat"):
            x = self.feat(x)
        else:
            x = self.sa3(*self.sa2(*self.sa1(x[:, :3].mT, x[:, 3:].mT)))[1].flatten(1)
        return self.fc3(through(x, [self.fc1, self.fc2], [self.bn1, self.bn2]))


def ssg(channels):
    return Headed(
        sa1=Ball([channels, 64, 64, 128], 512, 0.2, 32),
        sa2=Ball([131, 128, 128, 256], 128, 0.4, 64),
        sa3=Whole([259, 256, 512, 1024]),
    )


def msg(channels):
    first = [(0.1, 16, [32, 32, 64]), (0.2, 32, [64, 64, 128]), (0.4, 128, [64, 96, 128])]
    second = [(0.2, 32, [64, 64, 128]), (0.4, 64, [128, 128, 256]), (0.8, 128, [128, 128, 256])]
    return Headed(
        sa1=Balls(channels, 512, first),
        sa2=Balls(323, 128, second),
        sa3=Whole([643, 256, 512, 1024]),
    )


def pointconv(channels):
    return Headed(
        sa1=Density([channels, 64, 64, 128], 0.1, 512, 32),
        sa2=Density([131, 128, 128, 256], 0.2, 128, 64),
        sa3=Density([259, 256, 512, 1024], 0.4),
    )


class Convolutions(nn.Module):
    def __init__(self, widths, bias=True):
        super().__init__()
        for at, pair in enumerate(pairwise(widths), 1):
            self.add_module(f"conv{at}", nn.Conv1d(*pair, 1, bias=bias))
            self.add_module(f"bn{at}", nn.BatchNorm1d(pair[1]))

    def two(self, x):
        return through(x, [self.conv1, self.conv2], [self.bn1, self.bn2])


class TNet(Convolutions):
    def __init__(self, channels, size):
        super().__init__([channels, 64, 128, 1024])
        self.fc1, self.bn4 = nn.Linear(1024, 512), nn.BatchNorm1d(512)
        self.fc2, self.bn5 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.fc3, self.size = nn.Linear(256, size * size), size

    def forward(self, x):
        hidden = functional.relu(self.bn3(self.conv3(self.two(x)))).max(2)[0]
        hidden = self.fc3(through(hidden, [self.fc1, self.fc2], [self.bn4, self.bn5]))
        matrix = hidden.view(-1, self.size, self.size) + torch.eye(self.size)
        return torch.cat([torch.bmm(x[:, : self.size].mT, matrix).mT, x[:, self.size :]], 1)


class Encoder(Convolutions):
    def __init__(self, channels, second_net):
        super().__init__([channels, 64, 128, 1024])
        self.stn, self.fstn = TNet(channels, 3), TNet(64, 64) if second_net else nn.Identity()

    def forward(self, x):
        x = self.fstn(functional.relu(self.bn1(self.conv1(self.stn(x)))))
        return self.bn3(self.conv3(functional.relu(self.bn2(self.conv2(x))))).max(2)[0]


def pointnet(channels, second_net=True):
    return Headed(feat=Encoder(channels, second_net))


class Local(Convolutions):
    def forward(self, xyz, features, count):
        # The CUDA sampler never takes a point at the origin, but for the first.
        centres = []
        for cloud in xyz.detach():
            allowed = torch.cat(
                [torch.zeros(1), 1 + (cloud[1:].square().sum(1) > 1e-3).nonzero()[:, 0]]
            )
            centres.append(allowed.long()[farthest_points(cloud[None, allowed.long()], count)[0]])
        chosen = torch.stack(centres)
        index = nearest(pick(xyz, chosen), xyz, 32)
        own = pick(features, chosen)[:, :, None].repeat(1, 1, 32, 1)
        x = torch.cat([pick(features, index) - own, own], 3).permute(0, 1, 3, 2).flatten(0, 1)
        return pick(xyz, chosen), self.two(x).max(2)[0].view(len(xyz), count, -1)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.q_conv, self.k_conv = (nn.Conv1d(256, 64, 1, bias=False) for _ in range(2))
        self.q_conv.weight = self.k_conv.weight
        self.v_conv, self.trans_conv = nn.Conv1d(256, 256, 1), nn.Conv1d(256, 256, 1)
        self.after_norm = nn.BatchNorm1d(256)

    def forward(self, x):
        attention = torch.bmm(self.q_conv(x).permute(0, 2, 1), self.k_conv(x)).softmax(-1)
        attention = attention / (1e-9 + attention.sum(1, keepdim=True))
        offset = x - torch.bmm(self.v_conv(x), attention)
        return x + functional.relu(self.after_norm(self.trans_conv(offset)))


class Pct(Convolutions):
    def __init__(self, _channels=3):
        super().__init__([3, 64, 64], bias=False)
        self.gather_local_0 = Local([128] * 3, bias=False)
        self.gather_local_1 = Local([256] * 3, bias=False)
        self.pt_last = Convolutions([256] * 3, bias=False)
        for at in range(1, 5):
            self.pt_last.add_module(f"sa{at}", Attention())
        self.conv_fuse = nn.Sequential(
            nn.Conv1d(1280, 1024, 1, bias=False), nn.BatchNorm1d(1024), nn.LeakyReLU(0.2)
        )
        self.linear1, self.bn6 = nn.Linear(1024, 512, bias=False), nn.BatchNorm1d(512)
        self.linear2, self.bn7 = nn.Linear(512, 256), nn.BatchNorm1d(256)
        self.linear3 = nn.Linear(256, 7)

    def forward(self, x):
        xyz, features = self.gather_local_0(x.mT, self.two(x).mT, 512)
        gathered = self.gather_local_1(xyz, features, 256)[1].mT
        levels = [self.pt_last.two(gathered)]
        for at in range(1, 5):
            levels.append(getattr(self.pt_last, f"sa{at}")(levels[-1]))
        x = self.conv_fuse(torch.cat([*levels[1:], gathered], 1)).max(2)[0]
        x = functional.leaky_relu(self.bn6(self.linear1(x)), 0.2)
        return self.linear3(functional.leaky_relu(self.bn7(self.linear2(x)), 0.2))


def lively(network):
    """Random weights under which signals neither fade nor die, and no norm is the identity."""
    generator = torch.Generator().manual_seed(0)
    for name, module in network.eval().requires_grad_(False).named_modules():
        if hasattr(module, "running_var"):
            module.running_var.uniform_(0.7, 1.3, generator=generator)
            module.running_mean.uniform_(-0.1, 0.1, generator=generator)
            module.bias.uniform_(0.1, 0.5, generator=generator)
        elif hasattr(module, "weight"):
            spread = module.weight[0].numel() ** -0.5 * (0.3 if "k_conv" in name else 1)
            module.weight.normal_(0, spread, generator=generator)
            if "densitynet" in name:
                module.weight.abs_()
    return network
