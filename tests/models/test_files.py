"""Files of torch.save as training scripts write them, and the files that only look like them."""

import argparse
import random
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from robench import RobenchError, checkpoints


@pytest.fixture
def path(tmp_path):
    return tmp_path / "best.pth"


def snapshot(network, place, prefix="module."):
    optimiser = torch.optim.Adam(network.parameters())
    network(torch.ones(3)).sum().backward()
    optimiser.step()
    return {
        "epoch": np.int64(3),
        "accuracy": np.float64(0.9),
        "best": torch.tensor(0.9),
        "confusion": np.eye(2),
        "args": argparse.Namespace(lr=0.1, log=Path("log")),
        "optimizer_state_dict": optimiser.state_dict(),
        place: {prefix + key: value for key, value in network.state_dict().items()},
    }


@pytest.mark.parametrize("zipped", [True, False])
@pytest.mark.parametrize(
    ("place", "prefix"),
    [
        ("model_state_dict", ""),
        ("state_dict", "model."),
        ("net", "module."),
        ("mine", "_orig_mod."),
    ],
)
def test_the_weights_are_found_beside_the_rest(path, place, prefix, zipped):
    saved, restored = nn.Linear(3, 2), nn.Linear(3, 2)
    torch.save(snapshot(saved, place, prefix), path, _use_new_zipfile_serialization=zipped)
    checkpoints.load(path).restore(restored)
    assert torch.equal(restored.weight, saved.weight)


@pytest.mark.parametrize("core", [b"numpy.core", b"numpy._core"], ids=["NumPy 1", "NumPy 2"])
def test_scalars_of_either_numpy(path, core):
    torch.save(snapshot(nn.Linear(3, 2), "net"), path, _use_new_zipfile_serialization=False)
    content, count = re.subn(rb"numpy\._?core", core, path.read_bytes())
    assert count
    path.write_bytes(content)
    assert checkpoints.load(path).class_count("weight") == 2


@pytest.mark.parametrize("zipped", [True, False])
def test_loading_runs_no_code(path, zipped, tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(
        {"weight": torch.ones(1), "x": Touches()}, path, _use_new_zipfile_serialization=zipped
    )
    with pytest.raises(RobenchError, match=r"holds a pickled .* could run code"):
        checkpoints.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n\n<!DOCTYPE html><html>", "is an HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "is a Git LFS pointer"),
        (b"\x1f\x8b\x08\x08abcdefgh", "is an archive"),
        (b"404: Not Found", "neither a safetensors file nor"),
        (nn.Linear(3, 2), "holds a pickled torch.nn.modules.linear.Linear"),
        ([torch.ones(1)], "holds a list"),
        ({"epoch": 3}, "holds no weights, but epoch"),
        ({name: {"w": torch.ones(1)} for name in "ab"}, r"several state_dicts \(a, b\)"),
        ({"w": torch.ones(1, device="meta")}, "empty .* tensors: w"),
        ({"w": torch.ones(1).expand(10**9, 256)}, "the limit is 4 GiB"),
    ],
)
def test_what_is_no_checkpoint_is_named(path, content, message):
    path.write_bytes(content) if isinstance(content, bytes) else torch.save(content, path)
    with pytest.raises(RobenchError, match=rf"best\.pth .*{message}"):
        checkpoints.load(path)


def test_the_limit_counts_what_a_zip_unpacks_to(path, monkeypatch):
    monkeypatch.setattr("robench.checkpoints.pickles.MAX_BYTES", 10_000)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("archive/data/0", bytes(100_000))
    with pytest.raises(RobenchError, match="the limit is"):
        checkpoints.load(path)


@pytest.mark.parametrize("zipped", [True, False])
def test_a_damaged_file_gives_tensors_or_one_line(path, zipped):
    torch.save(snapshot(nn.Linear(3, 2), "net"), path, _use_new_zipfile_serialization=zipped)
    whole, luck, refused = path.read_bytes(), random.Random(0), 0
    for turn in range(150):
        at = luck.randrange(len(whole))
        path.write_bytes(whole[:at] + (luck.randbytes(1) + whole[at + 1 :]) * (turn % 3 > 0))
        try:
            checkpoints.load(path).restore(nn.Linear(3, 2))
        except RobenchError as error:
            assert "best.pth" in str(error) and "\n" not in str(error)
            refused += 1
    assert refused >= 50


def test_the_card_keeps_the_frame(tmp_path):
    path, frame = tmp_path / "w.safetensors", checkpoints.Frame("x", 2.0)
    checkpoints.save(path, nn.Linear(3, 2), frame=frame)
    assert checkpoints.load(path).frame == frame
    # The top of a cloud lands on the axis, and a turn mirrors nothing.
    turned = frame.convert(torch.eye(3)[None])[0]
    assert (turned[2].tolist(), float(turned.det())) == ([2, 0, 0], 8)
    checkpoints.save(path, nn.Linear(3, 2), training={"up": "w"})
    with pytest.raises(RobenchError, match="card whose up must be x, y or z"):
        checkpoints.load(path)
