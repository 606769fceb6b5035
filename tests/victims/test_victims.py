import copy
import subprocess
import sys

import h5py
import numpy as np
import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import robench
from benchmarks.baseline import Baseline
from robench import checkpoints, ops
from robench_victims import robench_victims

VICTIMS = robench_victims()


@pytest.fixture(scope="module", params=["pointnet", "pointnet2", "dgcnn", "pointconv"])
def name(request):
    return request.param


@pytest.fixture(scope="module")
def victim(name):
    return VICTIMS[name]()


def clouds(count, size):
    points = torch.randn(count, size, 3, generator=torch.Generator().manual_seed(size))
    return points / points.norm(dim=2, keepdim=True) * torch.tensor([0.9, 0.5, 0.3])


def step(model, points):
    points = points.detach().requires_grad_()
    logits = model(points)
    return logits.detach(), torch.autograd.grad(logits[:, 3].sum(), points)[0]


def assert_same_step(found, expected):
    # A near-tie among neighbours or winners reroutes the gradient of a few points.
    assert_close(found[0], expected[0], rtol=1e-3, atol=1e-2)
    errors = (found[1] - expected[1]).norm(dim=2).flatten()
    assert errors.quantile(0.9) <= 0.02 * expected[1].norm(dim=2).mean() + 1e-4


def test_it_is_frozen_and_names_its_classes(victim):
    assert not any(module.training for module in victim.modules())
    assert not any(parameter.requires_grad for parameter in victim.parameters())
    assert (len(victim.classes), victim.classes[0], victim.classes[-1]) == (40, "airplane", "xbox")


def test_keys_are_those_of_the_checkpoint(name, victim):
    assert victim.state_dict().keys() == checkpoints.shipped(name).tensors.keys()


@pytest.mark.slow
def test_reference_logits(name, victim, shared):
    reference = np.load(shared / "weights/logits.npz")
    with h5py.File(shared / "data/modelnet40/test.h5") as file:
        points = torch.tensor(file["data"][:][reference["rows"]], dtype=torch.float32)
    errors = np.abs(victim(points).numpy() - reference[name]).max(axis=1)
    assert np.median(errors) < 1e-3
    assert errors.max() < 0.15  # Near-ties among neighbours move single clouds.


@pytest.mark.slow
def test_it_agrees_with_the_baseline(name, victim):
    baseline, points = Baseline(name, checkpoints.shipped(name).tensors), clouds(1, 600)
    assert_same_step(step(victim, points), step(baseline, points))


@pytest.mark.parametrize("size", [1, 2, 19, 131, 524])
def test_the_forms_agree_at_any_size(victim, size):
    points = clouds(1, size)
    with ops.plain():
        expected = step(victim, points)
    assert_same_step(step(victim, points), expected)


def test_duplicate_points(victim):
    points = clouds(1, 40).repeat(1, 3, 1)
    with ops.plain():
        expected = step(victim, points)
    found = step(victim, points)
    # Which copy of a point takes the gradient is a tie.
    assert_same_step(*((y, grad.view(1, 3, 40, 3).sum(1)) for y, grad in (found, expected)))


def test_a_cloud_depends_on_neither_batch_nor_threads_nor_strides(victim):
    points = clouds(3, 937)
    together = [part[1:2] for part in step(victim, points)]
    usual = torch.get_num_threads()
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            alone = step(victim, points[1:2].mT.contiguous().mT)
            assert_close(list(alone), together, rtol=0, atol=0)
    finally:
        torch.set_num_threads(usual)


@pytest.mark.parametrize("poison", [torch.nan, torch.inf, 1e30])
def test_a_bad_cloud_harms_no_other(victim, poison):
    points = clouds(3, 100)
    points[0, 0, 1] = points[1] = poison
    logits, gradient = step(victim, points)
    assert_close((logits[2:], gradient[2:]), step(victim, points[2:]), rtol=0, atol=0)
    if np.isnan(poison):
        assert logits[:2].isnan().all()


@pytest.mark.slow
def test_copies_are_independent_and_convert(victim):
    points, twin = clouds(1, 50), copy.deepcopy(victim)
    logits = victim(points)
    twin.head[-1].linear.bias += 1
    assert_close(twin(points), logits + 1)
    assert_close(twin.double()(points.double()).float(), logits + 1, rtol=1e-3, atol=1e-3)
    assert twin.to("meta")(points.double().to("meta")).shape == (1, 40)
    with torch.inference_mode():
        assert torch.equal(victim(points), logits)


@pytest.mark.slow
def test_it_trains_and_reloads(name, victim, tmp_path):
    torch.manual_seed(0)
    network, points = type(victim)(3), clouds(3, 40)
    before = network.eval()(points)
    torch.nn.functional.cross_entropy(network.train()(points), torch.arange(3)).backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    torch.optim.SGD(network.parameters(), 0.001).step()
    after = network.eval()(points)
    assert not torch.allclose(before, after)
    checkpoints.save(tmp_path / "mine.safetensors", network, classes=["a", "b", "c"])
    reloaded = VICTIMS[name](weights=tmp_path / "mine.safetensors")
    assert reloaded.classes == ("a", "b", "c")
    assert_close(reloaded(points), after, rtol=1e-3, atol=1e-3)


def test_a_replaced_submodule_takes_effect(victim):
    torch.manual_seed(0)
    network, points = copy.deepcopy(victim), clouds(1, 40)
    network(points)
    kinds = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d, torch.nn.BatchNorm1d)
    twins = {each: copy.deepcopy(each) for each in network.modules() if isinstance(each, kinds)}
    for path, module in list(network.named_modules(remove_duplicate=False)):
        if module in twins:
            network.set_submodule(path, twins[module])
            module.weight.fill_(torch.nan)
    assert torch.equal(network(points), victim(points))

    last = network.head[-1].name
    setattr(network, last, torch.nn.Linear(256, 10))
    network(points).sum().backward()
    assert_close(getattr(network, last).bias.grad, torch.ones(10))
    assert network.classes == ()
    setattr(network, last, torch.nn.Sequential(torch.nn.Linear(256, 10)))
    with pytest.raises(TypeError, match=f"layer {last}: expected Linear.*not Sequential"):
        network(points)


def test_half_a_replacement_of_a_norm_with_two_keys_is_refused():
    network = VICTIMS["dgcnn"]()
    network.bn2 = torch.nn.BatchNorm1d(64)
    with pytest.raises(robench.RobenchError, match="replace both"):
        network(clouds(1, 30))


def test_new_classes_keep_the_rows_of_their_names(name, victim):
    network, points = VICTIMS[name](["xbox", "teapot", "bed"], weights="shipped"), clouds(2, 50)
    assert network.training and all(weight.requires_grad for weight in network.parameters())
    logits = network.eval().requires_grad_(False)(points)
    assert logits.shape == (2, 3)
    assert_close(logits[:, [0, 2]], victim(points)[:, [39, 2]])


@pytest.mark.slow
def test_a_quick_training_step_repeats_exactly_on_several_threads(name):
    network, usual, gradients = VICTIMS[name](["a", "b"]), torch.get_num_threads(), []
    try:
        torch.set_num_threads(2)
        for _ in range(2):
            torch.manual_seed(0)
            with ops.quick_training():
                loss = network(clouds(3, 40))[0, 0]
            gradients.append(torch.autograd.grad(loss, list(network.parameters())))
    finally:
        torch.set_num_threads(usual)
    assert all(map(torch.equal, *gradients))


def test_the_training_losses():
    points, labels = clouds(2, 30), torch.tensor([0, 5])
    dgcnn, pointnet = VICTIMS["dgcnn"](), VICTIMS["pointnet"]()
    target = 0.8 * torch.eye(40)[labels] + 0.2 / 40
    expected = -(target * dgcnn(points).log_softmax(1)).sum(1).mean()
    assert_close(dgcnn.training_loss(points, labels), expected)
    # A transform of twice the identity is 3 from orthogonal at each of 64 places.
    pointnet.feat.fstn.fc3.weight.zero_()
    pointnet.feat.fstn.fc3.bias.copy_(torch.eye(64).flatten())
    expected = torch.nn.functional.cross_entropy(pointnet(points), labels) + 0.001 * 64 * 9
    assert_close(pointnet.training_loss(points, labels), expected)


def test_a_mode_sees_every_layer_once(victim):
    seen = []

    class Recorder(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is ops.linear:
                seen.append(args[1])
            elif isinstance(function, ops.Operator):
                with self:
                    return function.plain(*args, **(kwargs or {}))
            return function(*args, **(kwargs or {}))

    with ops.plain(), Recorder():
        victim(clouds(1, 30))
    kinds = (torch.nn.Linear, torch.nn.Conv1d, torch.nn.Conv2d)
    linear = {module for module in victim.modules() if isinstance(module, kinds)}
    assert {layer.linear for layer in seen} == linear
    assert len({layer.name for layer in seen}) == len(seen) == len(linear)


def test_channels_first_is_refused(victim):
    with pytest.raises(robench.RobenchError, match=r"\[B, N, 3\].*not \[1, 3, 50\]"):
        victim(clouds(1, 50).mT)


def test_the_radius_comes_from_the_option_then_the_card(tmp_path):
    pointnet2, path = VICTIMS["pointnet2"], tmp_path / "mine.safetensors"
    checkpoints.save(path, pointnet2())
    assert (pointnet2(weights=path).sa1.radius, pointnet2(weights=path).classes) == (0.2, ())
    checkpoints.save(path, pointnet2(), options={"radius": 0.1})
    assert pointnet2(weights=path).sa1.radius == 0.1
    assert pointnet2(weights=path, radius=0.3).sa1.radius == 0.3
    with pytest.raises(robench.RobenchError, match="radius must be a positive number"):
        pointnet2(radius=0.0)


def test_importing_the_plugin_leaves_torch_alone():
    code = "import sys, robench_victims; assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_hardened_pointnet_gives_its_reference_logits(shared):
    test_reference_logits("pointnet-pgd", robench.victim("pointnet-pgd"), shared)
