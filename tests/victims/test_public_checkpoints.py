"""The widely shared layouts load into the built-in victims, and give their own code's results."""

import re

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import robench
from robench import checkpoints, toolkit
from robench_relevance.flow import relevance
from tests.training.test_train import heights
from tests.victims import oracles
from tests.victims.test_victims import clouds, step

FORMS = {
    "pointnet with normals": ("pointnet", oracles.pointnet, 6),
    "pointnet without its second T-Net": ("pointnet", lambda c: oracles.pointnet(c, False), 3),
    "ssg with normals": ("pointnet2", oracles.ssg, 6),
    "msg": ("pointnet2-msg", oracles.msg, 3),
    "msg with normals": ("pointnet2-msg", oracles.msg, 6),
    "the authors' pointconv": ("pointconv", oracles.pointconv, 6),
    "pct": ("pct", oracles.Pct, 3),
}


def pair(form, folder, dtype=torch.float32):
    """A built-in victim, and the oracle whose weights it loaded."""
    name, build, channels = FORMS[form]
    torch.manual_seed(0)
    oracle = oracles.lively(build(channels))
    torch.save({"model_state_dict": oracle.state_dict(), "acc": np.float64(0.9)}, folder / "w.pth")

    oracle.to(dtype)

    def usual(points):
        normals = [toolkit.estimate_normals(points)] * (channels == 6)
        return oracle(torch.cat([points, *normals], 2).transpose(1, 2))

    return robench.victim(name, weights=folder / "w.pth", up="z").to(dtype), usual


@pytest.mark.parametrize("form", [form for form in FORMS if form != "msg"])
@pytest.mark.slow
def test_logits_and_gradients_are_the_oracles(form, tmp_path):
    victim, oracle = pair(form, tmp_path)
    points = clouds(1, 530)
    points[0, 7] = 0.01
    found, expected = step(victim, points), step(oracle, points)
    scale = expected[0].abs().max()
    assert_close(found[0] / scale, expected[0] / scale, rtol=0, atol=1e-3)
    assert (found[1] - expected[1]).norm() < 0.05 * expected[1].norm()


@pytest.mark.parametrize(("name", "count"), [("pointnet2-msg", 1_747_368), ("pct", 2_876_136)])
def test_it_has_the_published_size_and_never_runs_on_random_weights(name, count):
    network = robench.component("victim", name)(classes=list(map(str, range(40))))
    assert sum(weight.numel() for weight in network.parameters()) == count
    for options in ({}, {"weights": "shipped"}):
        with pytest.raises(robench.RobenchError, match=f"no weights ship.*robench train -v {name}"):
            robench.victim(name, **options)


@pytest.mark.slow
def test_pct_gets_the_relevance_of_its_torch_form(tmp_path):
    # In float32, rounding hands some maxima to other points, and differently on each CPU.
    points = clouds(1, 530).double()
    ours, theirs = (relevance(network, points) for network in pair("pct", tmp_path, points.dtype))
    assert_close(ours.coordinates, theirs.coordinates, rtol=0, atol=1e-5 * ours.coordinates.max())
    assert "pt_last.sa4.v_conv" in ours.layers and "pt_last.sa4.k_conv" not in ours.layers
    assert_close(ours.saliency["conv_fuse"], theirs.saliency[theirs.layers[-1]], rtol=0, atol=1e-3)
    assert ours.present["pt_last.sa4.trans_conv"].sum() == 256


@pytest.mark.parametrize("form", ["msg", "pct"])
@pytest.mark.slow
def test_without_biases_relevance_is_conserved_and_the_region_attack_runs(form, tmp_path):
    victim, _ = pair(form, tmp_path)
    for key, tensor in victim.state_dict().items():
        if key.endswith(("bias", "running_mean")):
            tensor.zero_()
    found = relevance(victim, clouds(1, 60), ["input", -1])
    assert [float(total) for total in found.totals.values()] == pytest.approx([1, 1], abs=1e-3)
    results = robench.run(
        dataset=heights(1, classes=()),
        victims=[robench.use(victim, shuffle=False)],
        attacks=["region:regions=1,neighbours=3"],
        threats=["moved=4"],
        progress=False,
    )
    assert (results.table().violations[0], results.table().reason[0]) == (0, "")


@pytest.mark.slow
def test_pct_trains_and_reloads(tmp_path):
    out, points = tmp_path / "pct.safetensors", clouds(1, 30)
    trained = robench.train("pct", heights(3), out, epochs=1, progress=False)
    victim = robench.victim("pct", weights=out)
    assert torch.equal(victim(points), trained.network(points))
    assert victim.classes == ("low", "high")


def test_untied_queries_and_keys_are_refused(tmp_path):
    state = oracles.Pct().state_dict()
    state["pt_last.sa2.q_conv.weight"] = torch.zeros(64, 256, 1)
    torch.save(state, tmp_path / "model.t7")
    with pytest.raises(robench.RobenchError, match=r"sa2\.q_conv\.weight and .* differ"):
        robench.victim("pct", weights=tmp_path / "model.t7")


def in_sequentials(state, pairs):
    """IF-Defense's keys: a layer and its norm become `layer.0` and `layer.1`."""
    places = {old: f"{layer}.{at}" for layer, norm in pairs for at, old in enumerate((layer, norm))}
    split = {key: key.rpartition(".") for key in state}
    return {f"{places.get(old, old)}.{end}": state[key] for key, (old, _, end) in split.items()}


@pytest.mark.parametrize("name", ["pointnet", "dgcnn"])
@pytest.mark.slow
def test_if_defenses_keys(name, tmp_path):
    shipped = robench.victim(name)
    state = shipped.state_dict()
    if name == "pointnet":
        convs = [(f"{p}.conv{at}", f"{p}.bn{at}") for p in ("feat", "feat.stn") for at in (1, 2, 3)]
        heads = [("feat.stn.fc1", "feat.stn.bn4"), ("feat.stn.fc2", "feat.stn.bn5"), ("fc1", "bn1")]
        state = in_sequentials(state, convs + heads)
    else:
        twice = {key: state[key] for key in state if re.match("bn[67]", key)}
        state = in_sequentials(state, [("linear1", "bn6"), ("linear2", "bn7")]) | twice
    state = {f"module.{key}": value for key, value in state.items()}
    torch.save(state, tmp_path / "w.t7", _use_new_zipfile_serialization=False)
    victim = robench.victim(name, weights=tmp_path / "w.t7")
    assert torch.equal(victim(clouds(1, 40)), shipped(clouds(1, 40)))
    assert (victim.frame.up, victim.classes) == ("z", shipped.classes)


@pytest.fixture
def y_up(tmp_path):
    """The shipped PointNet as it would be had it learnt from clouds `(x, z, -y)`."""
    state = robench.victim("pointnet").state_dict()
    turn = torch.tensor([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])  # Row vectors: y-up = z-up @ turn.
    state["feat.stn.conv1.weight"] = (state["feat.stn.conv1.weight"][..., 0] @ turn)[..., None]
    rows = torch.kron(turn.T.contiguous(), torch.eye(3))
    state["feat.stn.fc3.weight"] = rows @ state["feat.stn.fc3.weight"]
    identity = torch.eye(3).flatten()
    state["feat.stn.fc3.bias"] = rows @ (state["feat.stn.fc3.bias"] + identity) - identity
    torch.save({"model_state": state}, tmp_path / "best_model.pth")
    return tmp_path / "best_model.pth"


@pytest.mark.slow
def test_y_up_is_found_out_said_and_kept_by_fine_tuning(y_up, tmp_path, caplog):
    points, shipped = clouds(2, 50), robench.victim("pointnet")
    assert_close(
        robench.victim("pointnet", weights=y_up, mirrored=False)(points),
        shipped(points),
        atol=1e-3,
        rtol=0,
    )
    assert "best_model.pth is taken to have up=y and the classes of modelnet40" in caplog.text
    assert robench.victim("pointnet", weights=y_up, up="z").frame.up == "z"
    out = tmp_path / "tuned.safetensors"
    robench.train(f"pointnet:weights={y_up},scale=2", heights(3), out, epochs=1, progress=False)
    assert checkpoints.load(out).frame == checkpoints.Frame("y", 2, mirrored=True)
    assert robench.victim("pointnet", weights=out).frame == checkpoints.Frame("y", 2, mirrored=True)


def test_an_axis_that_cannot_be_found_out_is_said_to_be_assumed(tmp_path, caplog):
    torch.save(type(robench.victim("pointnet"))(40).state_dict(), tmp_path / "other.pt")
    victim = robench.victim("pointnet", weights=tmp_path / "other.pt")
    assert (victim.frame.up, victim.classes) == ("z", ())
    assert "other.pt records no up axis, so z is assumed" in caplog.text
