"""Entries and runs of 0.3.0 call the random copy of ModelNet40 `modelnet40`."""

import json
from pathlib import Path

import pytest

import robench
from robench import registry
from robench.leaderboard.entry import Entry
from robench.leaderboard.resolver import Resolver, UnavailableError
from tests import toys

SHIPPED = Path(__file__).parents[2] / "leaderboards"
(FGM,) = SHIPPED.glob("by-robench/pointnet-none-fgm-*.json")
NOTE = "test split; random surface samples, not the copy that papers use"


def old_entry(**fields):
    old = {"name": "a lab", "dataset": "modelnet40", "dataset_spec": "modelnet40"}
    return json.dumps(json.loads(FGM.read_text()) | old | fields).encode()


def test_shipped_entries_ask_for_the_copy_that_they_were_made_on():
    fingerprint = registry.card("datasets", "modelnet40-random")["copies"][0]["fingerprint"]
    stored = [json.loads(path.read_text()) for path in SHIPPED.glob("by-robench/*.json")]
    found = {(each["dataset"], each["dataset_spec"], each["fingerprint"]) for each in stored}
    assert found == {("modelnet40-random", "modelnet40-random", fingerprint)}
    assert registry.card("suites", "standard")["dataset"] == "modelnet40-random"


def test_an_old_entry_joins_the_shipped_board(tmp_path):
    (tmp_path / "a.json").write_bytes(old_entry())
    (tmp_path / "b.json").write_bytes(FGM.read_bytes())
    robench.publish(tmp_path, tables=True)
    (table,) = tmp_path.glob("tables/modelnet40*.md")
    assert (SHIPPED / "tables" / table.name).is_file()
    assert Entry.parse(old_entry()).command().startswith("robench run -d modelnet40-random --limit")


def test_an_old_entry_on_the_papers_files_keeps_its_quarter_turn(tmp_path):
    papers = {"dataset": "ply_data_test", "dataset_note": "maybe not the papers' copy"}
    (tmp_path / "a.json").write_bytes(old := old_entry(fingerprint="0" * 64, **papers))
    assert " -d modelnet40:mirrored=false " in Entry.parse(old).command()
    assert robench.publish(tmp_path, tables=True)


@pytest.mark.parametrize(
    ("old", "note", "new"),
    [
        ("modelnet40", NOTE, "modelnet40-random"),
        ("modelnet40-random", NOTE, "modelnet40-random"),
        ("modelnet40-512pts", NOTE, "modelnet40-random-512pts"),
        ("modelnet40:points=512,up=z", NOTE, "modelnet40-random:points=512"),
        ("modelnet10-of-modelnet40", NOTE, "modelnet10-of-modelnet40-random"),
        ("modelnet40", "test split; the papers' files", "modelnet40"),
    ],
)
def test_only_the_random_copy_is_renamed(old, note, new):
    assert registry.current_name(old, note=note) == new


def test_an_old_run_does_not_download_the_papers_copy(monkeypatch):
    asked, resolver = [], Resolver()
    monkeypatch.setattr(resolver, "_load", asked.append)
    fingerprint = json.loads(FGM.read_text())["fingerprint"]
    with pytest.raises(UnavailableError):
        resolver.dataset(fingerprint, "modelnet40")
    assert asked == ["modelnet40-random"]


def test_an_old_run_is_reported_under_the_new_name(tmp_path):
    toys.run(out=tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    for samples in manifest["sample_lists"].values():
        samples.update(dataset="modelnet40", note=NOTE)
    (tmp_path / "manifest.json").write_text(json.dumps(manifest))
    assert robench.load(tmp_path).table().dataset.tolist() == ["modelnet40-random"]


def test_an_old_entry_gets_the_present_name_of_its_attacks_option():
    entry = Entry.parse(old_entry(attack="apgd:loss=rivals"))
    assert robench.component("attack", entry.attack).options["loss"] == "targeted-dlr"
