"""What a GPU would do, simulated on the CPU."""

import tracemalloc

import pandas as pd
import pytest
import torch

import robench
from robench.engine import batching
from robench.ops.dispatch import allows_tf32
from robench.store.blocks import Blocks
from robench.tensors import devices
from tests.toys import FirstPoints, SignOfX, blobs, push, run, verdicts


@pytest.mark.slow
def test_a_batch_is_halved_until_it_fits_and_no_verdict_changes(caplog):
    sizes = []

    def hungry(model, batch, threat, *, room: int = 3):
        sizes.append(len(batch.ids))
        if len(batch.ids) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return batch.points + 0.1 * batch.draws.uniform(16, 1)

    def verdicts_with(room):
        attack = robench.use(hungry, room=room)
        return verdicts(run(attacks=[attack], victims=[FirstPoints()])).drop(columns="attack")

    halved = verdicts_with(3)
    assert sizes == [10, 5, 2, 2, 2, 2, 2] and "out of memory; trying 2 at a time" in caplog.text
    pd.testing.assert_frame_equal(halved, verdicts_with(10))
    failed = run(attacks=[robench.use(hungry, room=0)])
    assert failed.failures == ["attack hungry:room=0: OutOfMemoryError: CUDA out of memory"]


def test_a_metric_that_runs_out_of_memory_gets_fewer_samples(tmp_path):
    (tmp_path / "wide.py").write_text(
        "import robench, torch\n"
        "def wide(clean, attacked, verdicts):\n"
        "    if len(clean) > 5: raise torch.OutOfMemoryError()\n"
        "    return attacked.counts\n"
        "@robench.hookimpl\ndef robench_metrics(): return {'wide': wide}"
    )
    results = run(plugins=[tmp_path / "wide.py"])
    assert not results.failures and results.table().mean_wide[0] == 16


class Wide(SignOfX):
    """It keeps a megabyte for each cloud's gradient."""

    def forward(self, points):
        return super().forward(points) + 0 * points[:, :1, 0].expand(-1, 2**18).exp()[:, :1]


@pytest.mark.parametrize(
    ("megabytes", "asked", "expected"), [(20, None, 4), (40, None, 8), (1, None, 1), (1, 5, 5)]
)
def test_the_batch_size_follows_free_memory_unless_it_is_given(
    monkeypatch, megabytes, asked, expected
):
    monkeypatch.setattr(batching, "free_memory", lambda device: megabytes * 2**20)
    sizes = []

    def counted(model, batch, threat):
        sizes.append(len(batch.ids))
        return push(model, batch, threat)

    run(victims=[Wide()], attacks=[counted], batch_size=asked)
    assert sizes[0] == expected and sum(sizes) == 10


def test_auto_asks_for_cuda_where_there_is_one(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    asked, zeros = [], torch.zeros
    monkeypatch.setattr(torch, "zeros", lambda size, device: asked.append(device) or zeros(size))
    monkeypatch.setattr(torch.Tensor, "to", lambda tensor, device: tensor)
    robench.find_device("auto")
    assert asked == ["cuda"]


def test_a_victim_can_be_apart_from_its_clouds_as_on_apples_gpus(monkeypatch):
    assert devices.host_of(torch.device("mps")) == torch.device("cpu")
    monkeypatch.setattr(devices, "host_of", lambda device: "elsewhere")

    class Apart(SignOfX):
        def forward(self, points):
            return super().forward(points), "features"

    devices.place(network := Apart().eval(), torch.device("cpu"))
    devices.place(network, torch.device("cpu"))
    assert network(torch.ones(1, 4, 3)).tolist() == [[-20, 20]]
    assert len(network._forward_hooks) == 1


NEWER_SWITCHES = hasattr(torch.backends, "fp32_precision")


def tf32_is_on():
    """For products on CUDA, for convolutions on CUDA, and for products on the CPU."""
    backends = torch.backends
    if not NEWER_SWITCHES:
        products = torch.get_float32_matmul_precision() != "highest"
        return [backends.cuda.matmul.allow_tf32, backends.cudnn.allow_tf32, products]
    switches = backends.cuda.matmul, backends.cudnn.conv, backends.mkldnn.matmul
    return [switch.fp32_precision != "ieee" for switch in switches]


class Exacting(SignOfX):
    def forward(self, points):
        assert not (any(tf32_is_on()) or torch.backends.cuda.matmul.allow_tf32 or allows_tf32())
        return super().forward(points)


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [
        (torch.backends, "fp32_precision", "tf32"),
        (torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        (torch.backends.cuda.matmul, "allow_tf32", True),
    ],
    ids=["all", "newer", "older"],
)
def test_tf32_is_off_for_the_referee_however_it_was_turned_on(owner, name, value):
    if name == "fp32_precision" and not NEWER_SWITCHES:
        pytest.skip("needs torch 2.9")
    usual = getattr(owner, name)
    setattr(owner, name, value)
    try:
        before = tf32_is_on()
        assert run(victims=[Exacting()]).table().status[0] == "ok"
        assert tf32_is_on() == before and allows_tf32()
    finally:
        setattr(owner, name, usual)


def test_the_store_remembers_a_few_bytes_for_each_sample_of_a_cell(tmp_path):
    data, blocks = blobs([0.0] * 1000, [0] * 1000), Blocks(tmp_path)
    blocks.write("0", data.ids, {"label": data.labels})
    tracemalloc.start()
    for key in "12345":
        blocks.write(key, data.ids, {"label": data.labels})
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5 * 1000 * 50
