"""Relevance against values worked out by hand, a peer library, and its conservation."""

import pytest
import torch
from captum.attr import LRP
from captum.attr._utils.lrp_rules import EpsilonRule
from torch import nn
from torch.nn import functional

import robench
from robench import ops
from robench_relevance.flow import relevance

VICTIMS = ["pointnet", "pointnet2", "pointconv", "dgcnn"]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def clouds():
    return torch.tensor(robench.dataset("shapes", per_class=1, points=600).points[[2, 7]])


def linear(rows, bias=None):
    layer = nn.Linear(len(rows[0]), len(rows), bias=bias is not None).requires_grad_(False)
    layer.weight[:] = torch.tensor(rows)
    if bias is not None:
        layer.bias[:] = torch.tensor(bias)
    return layer


class Tiny(nn.Module):
    def __init__(self, with_operators):
        super().__init__()
        self.point, self.head = linear([[1, 1, 0], [0, -1, 2]], [0, 1]), linear([[2, 1], [0, 1]])
        self.with_operators = with_operators

    def forward(self, points):
        if self.with_operators:
            return self.head(ops.linear_max(points, ops.Layer("point", self.point)))
        return self.head(self.point(points).relu().max(1).values)


@pytest.mark.parametrize("with_operators", [False, True])
def test_a_tiny_network_by_hand(with_operators):
    # The points give (3, 0), (1, 4) and (0, 1). Pooled: (3, 4). The first logit is 2*3 + 4 = 10,
    # so point 0 gets 0.6 and point 1 gets 0.4. Point 0's 3 is 1 + 2. Point 1's 4 is -1 + 4, and a
    # bias of 1, which absorbs a quarter.
    points = torch.tensor([[[1.0, 2, 0], [0, 1, 2], [0, 0, 0]]])
    found = relevance(Tiny(with_operators), points)
    assert found.layers == ["input", "point"]
    assert found.saliency["point"][0].tolist() == pytest.approx([0.6, 0.4, 0])
    assert found.coordinates.flatten().tolist() == pytest.approx(
        [0.2, 0.4, 0, 0, -0.1, 0.4, 0, 0, 0]
    )
    # With a stabiliser of 1: 6/11 and 4/11, of which the points' layer passes on 3/4 and 3/5.
    found = relevance(Tiny(with_operators), points, epsilon=1.0)
    assert found.saliency["point"][0].tolist() == pytest.approx([6 / 11, 4 / 11, 0])
    assert found.saliency["input"][0].tolist() == pytest.approx([18 / 44, 12 / 55, 0])


def test_grouping_and_sampling_by_hand():
    # Point 0 is the centre of both. The offsets in x are 0 and 3 - 1, so the neighbour wins, and
    # its relevance of 1 splits as 3/2 to itself and -1/2 to the centre.
    layer, head = ops.Layer("group", linear([[1, 0, 0]])), linear([[1], [0]])

    def network(points):
        centres = ops.gather(points, ops.farthest_points(points, 1))
        index = ops.knn(centres, points, 2)
        return head(ops.group_max(points, None, centres, index, layer)[:, 0])

    found = relevance(network, torch.tensor([[[1.0, 0, 0], [9, 9, 9], [3, 0, 0]]]))
    assert found.saliency["group"][0].tolist() == pytest.approx([0, 0, 1])
    assert found.present["group"][0].tolist() == [True, False, True]
    assert found.saliency["input"][0].tolist() == pytest.approx([-0.5, 0, 1.5])


@pytest.mark.parametrize("epsilon", [0.0, 1e-6, 0.1])
@pytest.mark.parametrize("activation", [nn.ReLU, nn.Tanh])
def test_an_mlp_agrees_with_captums_epsilon_rule(epsilon, activation):
    layers = [nn.Linear(24, 32), activation(), nn.Linear(32, 16), activation(), nn.Linear(16, 5)]
    mlp, points = nn.Sequential(*layers).double(), torch.randn(6, 8, 3, dtype=torch.float64)
    found = relevance(nn.Sequential(nn.Flatten(), mlp), points, epsilon=epsilon)
    logits = mlp(points.flatten(1)).gather(1, found.classes[:, None])
    for layer in layers[::2]:
        layer.rule = EpsilonRule(epsilon or 1e-12)
    theirs = LRP(mlp).attribute(points.flatten(1).requires_grad_(), target=found.classes)
    torch.testing.assert_close(found.coordinates.flatten(1), theirs / logits, rtol=1e-6, atol=1e-8)


def without_biases(name):
    network = robench.victim(name)
    for key, tensor in network.state_dict().items():
        # PointConv's weights are constants to relevance, and would vanish without their biases.
        if key.endswith(("bias", "running_mean")) and "net." not in key and "stn." not in key:
            tensor.zero_()
    return network


def test_without_biases_every_layer_of_pointnet_sums_to_one(clouds):
    found = relevance(without_biases("pointnet"), clouds)
    assert len(found.totals) == 7
    for total in found.totals.values():
        assert total.tolist() == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("name", VICTIMS[1:])
@pytest.mark.slow
def test_without_biases_the_other_victims_conserve_relevance(name, clouds):
    network = without_biases(name)
    assert relevance(network, clouds).totals["input"].tolist() == pytest.approx([1, 1], abs=1e-4)
    # Deeper levels also read the coordinates, and DGCNN's last reads every EdgeConv. With those
    # paths round the layers cut, each layer carries everything.
    state = network.state_dict()
    if name == "dgcnn":
        state["conv5.0.weight"][:, :256] = 0
    else:
        state["sa2.mlp_convs.0.weight"][:, :3] = state["sa3.mlp_convs.0.weight"][:, :3] = 0
    found = relevance(network, clouds)
    assert len(found.layers) >= 6
    for layer, total in found.totals.items():
        assert total.tolist() == pytest.approx([1, 1], abs=1e-4), layer


@pytest.mark.parametrize("name", VICTIMS)
@pytest.mark.slow
def test_fused_operators_one_layer_and_one_cloud_give_the_same_saliency(name, clouds):
    network = robench.victim(name)
    whole = relevance(network, clouds)
    assert whole.classes.tolist() == network(clouds).argmax(1).tolist()
    opened, last = relevance(network, clouds, epsilon=1e-12), relevance(network, clouds[1:], [-1])
    for layer in whole.layers:
        torch.testing.assert_close(whole.saliency[layer], opened.saliency[layer], rtol=0, atol=2e-3)
    assert list(last.saliency) == whole.layers[-1:]
    torch.testing.assert_close(
        last.saliency[whole.layers[-1]], whole.saliency[whole.layers[-1]][1:]
    )


def test_deep_layers_belong_to_the_sampled_points(clouds):
    present = relevance(robench.victim("pointnet2"), clouds).present["sa3.2"]
    first = ops.farthest_points(clouds, 512)
    second = first.gather(1, ops.farthest_points(ops.gather(clouds, first), 128))
    assert present.nonzero()[:, 1].view(2, -1).tolist() == second.sort().values.tolist()


def test_shared_weights_send_half_through_a_t_net(clouds):
    network = robench.victim("pointnet")
    constant, shared = (relevance(network, clouds, weights=how) for how in ("constant", "shared"))
    assert "feat.fstn.conv3" in shared.layers and "feat.stn.conv1" in shared.layers
    # The matrix is the T-Net's output plus the identity, which absorbs its share like a bias.
    network.feat.fstn.fc3.weight.zero_()
    constant, shared = (relevance(network, clouds, weights=how) for how in ("constant", "shared"))
    torch.testing.assert_close(shared.saliency["feat.conv1"], constant.saliency["feat.conv1"] / 2)


class ResearchPointNet(nn.Module):
    """Channels first, with torch's layers and the built-in PointNet's weights."""

    def __init__(self):
        super().__init__()
        for name, module in robench.victim("pointnet").named_children():
            self.add_module(name, module)

    def pooled(self, part, x, middle=lambda x: x):
        x = middle(functional.relu(part.bn1(part.conv1(x)), inplace=True))
        x = part.bn3(part.conv3(functional.relu(part.bn2(part.conv2(x)))))
        return torch.max(x, 2, keepdim=True)[0].view(-1, 1024)

    def aligned(self, net, x):
        hidden = functional.relu(net.bn4(net.fc1(self.pooled(net, x).relu())))
        matrix = net.fc3(functional.relu(net.bn5(net.fc2(hidden)))) + torch.eye(x.size(1)).flatten()
        return torch.bmm(x.transpose(2, 1), matrix.view(-1, x.size(1), x.size(1))).transpose(2, 1)

    def forward(self, points):
        x = self.aligned(self.feat.stn, points.permute(0, 2, 1))
        x = self.pooled(self.feat, x, lambda x: self.aligned(self.feat.fstn, x))
        x = self.bn2(self.dropout(self.fc2(self.bn1(self.fc1(x)).relu_()))).relu()
        return functional.log_softmax(self.fc3(x), dim=1), x


@pytest.mark.parametrize("options", [{}, {"epsilon": 0.05}, {"weights": "shared"}])
def test_a_users_pointnet_gets_the_built_in_ones_relevance(options, clouds):
    theirs = relevance(ResearchPointNet().eval().requires_grad_(), clouds, **options)
    ours = relevance(robench.victim("pointnet"), clouds, **options)
    assert theirs.layers == ours.layers
    for layer in ours.layers:
        torch.testing.assert_close(theirs.saliency[layer], ours.saliency[layer], rtol=0, atol=1e-4)


def test_a_users_grouping_gets_the_operators_relevance(clouds):
    first, second, head = nn.Conv2d(6, 8, 1), nn.Conv2d(11, 8, 1), nn.Linear(8, 3)
    layers = ops.Layer("a", first, slope=0.2), ops.Layer("b", second)

    def with_operators(points):
        near = ops.knn(points, points, 5)
        features = ops.edge_max(points, near, layers[0])
        return head(ops.group_max(points, features, points[:, :9], near[:, :9], layers[1]).mean(1))

    def with_torch(points):
        near = (points[:, :, None] - points[:, None]).pow(2).sum(-1).topk(5, largest=False)[1]
        rows, own = torch.arange(2)[:, None, None], points[:, :, None].repeat(1, 1, 5, 1)
        edges = torch.cat([points[rows, near] - own, own], 3).permute(0, 3, 1, 2)
        features = functional.leaky_relu(first(edges), 0.2).max(-1)[0].mT
        offsets = points[rows, near[:, :9]] - points[:, :9, None]
        groups = torch.cat([offsets, features[rows, near[:, :9]]], -1).movedim(3, 1)
        pooled = functional.max_pool2d(second(groups).relu(), (1, 5)).squeeze(3)
        return head(functional.adaptive_avg_pool1d(pooled, 1).flatten(1))

    ours, theirs = (relevance(network, clouds) for network in (with_operators, with_torch))
    assert theirs.layers == ["input", "conv2d", "conv2d#2"]
    for one, other in zip(ours.saliency.values(), theirs.saliency.values(), strict=True):
        torch.testing.assert_close(one, other, rtol=1e-3, atol=1e-4)


class Reversed(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x * 2)
    backward = staticmethod(lambda context, gradient: -gradient)


def overwrite(x):
    result = torch.zeros(x.shape)
    result[:] = x
    return result


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (torch.exp, "no rule for 'exp'"),
        (nn.LayerNorm(4), "no rule for 'layer_norm'"),
        (lambda x: x**2, "no rule for 'pow'"),
        (lambda x: x * x, "'mul' of two activations"),
        (lambda x: 1 / x, "no rule for 'r.*div'"),
        (lambda x: x / x.sum(2, keepdim=True), "'div' by an activation"),
        (lambda x: nn.BatchNorm1d(4)(x.mT).mT, "call eval"),
        (nn.Dropout(), "call eval"),
        (Reversed.apply, "no rule for 'Reversed'"),
        (overwrite, "no rule for 'setitem'"),
        (torch.Tensor.detach, "cannot follow the points"),
    ],
)
def test_an_operation_with_no_rule_is_named(operation, message, clouds):
    layer, head = nn.Linear(3, 4), nn.Linear(4, 2)
    with pytest.raises(robench.RobenchError, match=message):
        relevance(lambda points: head(operation(layer(points)).mean(1)), clouds)


def test_an_unknown_layer_gets_a_suggestion(clouds):
    with pytest.raises(robench.RobenchError, match=r"did you mean 'feat\.conv2'"):
        relevance(robench.victim("pointnet"), clouds, ["feat.conv_2"])


def test_attention_pooling_shares_relevance_as_its_weights_do(clouds):
    score = nn.Linear(3, 1)

    def network(points):
        attention = score(points)[..., 0].softmax(1)
        return (points * attention[..., None]).sum(axis=1)

    found = relevance(network, clouds.numpy(), "input", classes=[2, 2])
    shares = clouds[..., 2] * score(clouds)[..., 0].softmax(1).detach()
    torch.testing.assert_close(found.saliency["input"], shares / shares.sum(1, keepdim=True))


@pytest.mark.parametrize("activation", [functional.silu, functional.elu, functional.relu])
def test_an_activation_in_place_and_a_squeezed_batch_change_nothing(activation, clouds):
    layer, head = nn.Linear(3, 8), nn.Linear(8, 4)

    def untidy(points):
        features = layer(points)
        activation(features, inplace=True)
        return head(features.mean(1)).squeeze()

    tidy = relevance(lambda points: head(activation(layer(points)).mean(1)), clouds[:1])
    torch.testing.assert_close(relevance(untidy, clouds[:1]).coordinates, tidy.coordinates)
