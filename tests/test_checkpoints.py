import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file
from torch import nn

from robench import RobenchError, checkpoints, registry


@pytest.fixture
def path(tmp_path):
    return tmp_path / "weights.safetensors"


@pytest.mark.parametrize("name", registry.names("checkpoints"))
def test_shipped_checkpoints_match_their_cards(name):
    card, procedural = registry.card("checkpoints", name), name in ("dup-net", "if-defense")
    assert len(checkpoints.shipped(name).classes) == (0 if procedural else 40)
    assert ("academic research only" in card["terms"]) != procedural


def test_a_damaged_shipped_file_is_refused(tmp_path, monkeypatch):
    for file in registry.folder("checkpoints").glob("dgcnn.*"):
        shutil.copy(file, tmp_path)
    with (tmp_path / "dgcnn.safetensors").open("ab") as file:
        file.write(b"\0")
    monkeypatch.setattr(registry, "folder", lambda section: tmp_path)
    with pytest.raises(RobenchError, match="SHA-256"):
        checkpoints.shipped("dgcnn")


def test_round_trip(tmp_path):
    path, saved, restored = tmp_path / "new/weights.safetensors", nn.Linear(3, 2), nn.Linear(3, 2)
    checkpoints.save(path, saved, classes=["a", "b"], options={"radius": 0.1})
    checkpoint = checkpoints.load(path)
    checkpoint.restore(restored)
    assert torch.equal(restored.weight, saved.weight)
    assert (checkpoint.classes, checkpoint.options) == (("a", "b"), {"radius": 0.1})
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    checkpoints.save(path, nn.Linear(3, 2))
    old = path.read_bytes()

    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", disk_full)
    with pytest.raises(RobenchError, match="No space left"):
        checkpoints.save(path, nn.Linear(3, 5))
    assert path.read_bytes() == old
    assert list(path.parent.iterdir()) == [path]


def test_a_file_with_no_card_and_prefixed_keys(path):
    save_file({"module.weight": torch.ones(2, 3)}, path)
    checkpoint = checkpoints.load(path)
    assert (checkpoint.classes, checkpoint.class_count("weight")) == ((), 2)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4]), "not a whole safetensors file"),
        (lambda path: torch.save({}, path), "holds no weights"),
    ],
)
def test_bad_files(path, spoil, message):
    checkpoints.save(path, nn.Linear(3, 2))
    spoil(path)
    with pytest.raises(RobenchError, match=message):
        checkpoints.load(path)


@pytest.mark.parametrize(
    ("card", "message"),
    [
        ("{", "not JSON"),
        ([], "no format number"),
        ({"format": 3, "classes": 7}, "format 3, newer"),
        ({"format": 1, "classes": "ab"}, "not a list of names"),
        ({"format": 1, "classes": ["a", "a"]}, "a class twice"),
        ({"format": 1, "classes": ["a"]}, "1 classes but has 2 logits"),
        ({"format": 1, "options": []}, "not a JSON object"),
    ],
)
def test_bad_cards(path, card, message):
    text = card if isinstance(card, str) else json.dumps(card)
    save_file({"weight": torch.ones(2, 3)}, path, {"robench": text})
    with pytest.raises(RobenchError, match=message):
        checkpoints.load(path).class_count("weight")


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"other": torch.ones(1)}, "lacks weight; it has unknown keys other"),
        ({"weight": torch.ones(2, 4)}, r"weight is \[2, 4\], not \[2, 3\]"),
        ({"weight": torch.full((2, 3), torch.nan)}, "NaN or infinite values in weight"),
    ],
)
def test_tensors_that_do_not_fit(path, tensors, message):
    checkpoints.save(path, tensors)
    with pytest.raises(RobenchError, match=message):
        checkpoints.load(path).restore(nn.Linear(3, 2, bias=False))


@pytest.mark.parametrize(
    ("beside", "names"),
    [
        ({"classes": ["b", "A"]}, ("b", "A")),
        ({"class_to_idx": {"A": 1, "b": 0}}, ("b", "A")),
        ({"classes": 2, "class_to_idx": {"A": 1, "b": 5}}, ()),
    ],
)
def test_class_names_beside_the_weights_are_read(tmp_path, beside, names):
    torch.save({"state_dict": {"weight": torch.ones(2, 3)}} | beside, tmp_path / "best.pth")
    assert checkpoints.load(tmp_path / "best.pth").classes == names
