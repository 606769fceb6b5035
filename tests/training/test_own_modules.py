"""Training a module that comes from elsewhere."""

import pytest
import torch
from torch import nn

import robench
from robench import checkpoints
from robench_relevance.explain import Explainer
from tests.training.test_train import CLASSES, Pooled, heights


def train(network, folder, data=None, **recipe):
    recipe = {"epochs": 30, "lr": 0.1, "progress": False} | recipe
    return robench.train(network, data or heights(), folder / "out.safetensors", **recipe)


class Research(Pooled):
    def __init__(self):
        super().__init__()
        nn.utils.weight_norm(self.last)

    def forward(self, points):
        return super().forward(points).log_softmax(1), points


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize("make", [Pooled, Research, lambda: nn.DataParallel(Pooled())])
def test_it_learns_and_its_classes_are_matched_by_name_afterwards(make, tmp_path):
    trained, restored = train(make(), tmp_path), make()
    checkpoints.load(trained.path).restore(restored)
    backwards = heights(classes=CLASSES[::-1], flip=True)
    for network in (trained.network, restored):
        results = robench.run(dataset=backwards, victims=[network], attacks=["random"], limit=6)
        assert results.table().clean_accuracy[0] == 1


def test_a_frozen_batch_norm_keeps_its_statistics(tmp_path):
    network = robench.victim("pointnet")
    network.fc3, network.classes = nn.Linear(256, 2), CLASSES
    before, after = network.state_dict(), train(network, tmp_path, epochs=1).network.state_dict()
    assert {key for key in before if not torch.equal(before[key], after[key])} == {
        "fc3.weight",
        "fc3.bias",
    }


@pytest.mark.filterwarnings("ignore:.*weight_norm")
def test_it_can_be_explained():
    assert Explainer(Research(), heights(), limit=1).maps().layers == ["input"]
