"""Victims and data so small that the right answers can be worked out by hand."""

import numpy as np
import torch
from torch import nn

import robench


class SignOfX(nn.Module):
    """Class 1 if the cloud's mean x is positive."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(20.0))
        self.dropout = nn.Dropout(0.9)

    def forward(self, points):
        score = self.dropout(self.gain * points[..., 0].mean(1))
        return torch.stack([-score, score], 1)


class FirstPoints(nn.Module):
    """Class 1 if the first three points' mean x is positive: it depends on their order."""

    def forward(self, points):
        score = 20 * points[:, :3, 0].mean(1)
        return torch.stack([-score, score], 1)


def blobs(centres, labels, size=16, seed=0):
    """One blob for each centre, whose mean x is exactly that."""
    points = np.random.default_rng(seed).uniform(-0.3, 0.3, (len(centres), size, 3))
    points -= points.mean(1, keepdims=True)
    points[..., 0] += np.array(centres)[:, None]
    return robench.Dataset("blobs", points, labels, classes=("left", "right"))


def ten_blobs():
    """Two are wrong when clean, four flip under a move of 0.1, and four do not."""
    centres = [-0.2, 0.2, 0.05, 0.05, -0.05, -0.05, 0.4, 0.4, -0.4, -0.4]
    return blobs(centres, [1, 0, 1, 1, 0, 0, 1, 1, 0, 0])


def push(model, batch, threat, *, by: float = 0.1):
    """Move every point towards the other class."""
    moved = batch.points.clone()
    moved[..., 0] += by * (1 - 2 * batch.labels[:, None])
    return moved


def run(**choices):
    toys = {
        "dataset": ten_blobs(),
        "victims": [SignOfX()],
        "attacks": [push],
        "threats": ["linf=0.1"],
        "progress": False,
    }
    return robench.run(**toys | choices)


def verdicts(results):
    """Everything known of each sample but the time."""
    order = ["victim", "defense", "attack", "threat", "id"]
    return results.samples().drop(columns="seconds").sort_values(order).reset_index(drop=True)
