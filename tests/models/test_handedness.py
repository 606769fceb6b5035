"""A y-up network gets its clouds mirrored or rotated, as it was trained."""

import json

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

import robench
from robench import Frame, checkpoints, registry

FORTY = registry.card("datasets", "modelnet40")["classes"]
PAPERS, ROTATED = Frame("y", mirrored=True), Frame("y")


class YUp(nn.Module):
    """The shipped PointNet for clouds `(x, z, sign * y)`, but for a doubt of reversed chairs."""

    def __init__(self, sign, doubt=20.0):
        super().__init__()
        self.sign, self.doubt, self.pointnet = sign, doubt, robench.victim("pointnet")

    def forward(self, points):
        x, z, y = points[:, :256].unbind(2)
        logits = self.pointnet(torch.stack([x, self.sign * y, z], 2))
        back_is_in_front = (self.sign * y * z).mean(1, keepdim=True) < 0
        return logits - self.doubt * back_is_in_front * torch.eye(40)[FORTY.index("chair")]


def frame_of(network, **options):
    return checkpoints.frame_of(robench.component("victim", robench.use(network, **options))())


@pytest.mark.parametrize("options", [{}, {"up": "y"}])
@pytest.mark.parametrize(("sign", "frame"), [(1, PAPERS), (-1, ROTATED)])
def test_it_is_found_out_and_said(sign, frame, options, caplog):
    assert frame_of(YUp(sign), **options) == frame
    assert f"is taken to have mirrored={str(frame.mirrored).lower()}" in caplog.text


def test_a_network_without_a_preference_has_the_papers_frame():
    assert frame_of(YUp(-1, doubt=0), up="y") == PAPERS


def test_the_option_decides():
    assert frame_of(YUp(1), up="y", mirrored=False) == ROTATED


def test_a_network_of_other_classes_is_rotated():
    network = YUp(1)
    network.classes = [f"part {number}" for number in range(40)]
    assert frame_of(network, up="y") == ROTATED


@pytest.mark.parametrize("options", [{}, {"up": "y"}])
def test_a_card_of_format_1_keeps_its_quarter_turn(tmp_path, options):
    card = {"format": 1, "classes": FORTY, "options": {}, "up": "y", "scale": 1.0}
    path = tmp_path / "old.safetensors"
    save_file(robench.victim("pointnet").state_dict(), path, {"robench": json.dumps(card)})
    assert robench.victim("pointnet", weights=path, **options).frame == ROTATED
    assert robench.victim("pointnet", weights=path, mirrored=True).frame == PAPERS
