"""Each thing that a submitter can edit fails, under its own name, however carefully it is done."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save

from robench.leaderboard.entry import Entry
from tests.leaderboard import made_up


def settled(change):
    """The change, with the rates made to follow from the verdicts again."""

    def both(entry):
        change(entry)
        entry["rates"] = Entry(**entry).true_rates()

    return both


def setting(**fields):
    return lambda entry: entry.update(fields)


def survivor(entry):
    verdicts = entry["verdicts"]
    return (np.array(verdicts["clean_right"]) & verdicts["attacked_right"]).argmax()


def claim_a_success(entry):
    entry["verdicts"]["attacked_right"][survivor(entry)] = 0


def with_clouds(change, *, signed=True):
    def rewrite(entry):
        path = Path("board/evidence", f"{entry['evidence']['sha256']}.safetensors")
        change(arrays := load_file(path), entry)
        content = save(arrays)
        if signed:
            digest = hashlib.sha256(content).hexdigest()
            entry["evidence"].update(sha256=digest, bytes=len(content))
            path = path.with_stem(digest)
        path.write_bytes(content)

    return rewrite


def push_too_far(arrays, entry):
    arrays["points"][survivor(entry), 0, 1] += 0.102


def nudge(arrays, entry):
    arrays["points"][survivor(entry), 0, 1] += 0.05


def lose_a_cloud(arrays, entry):
    arrays.update({name: array[1:] for name, array in arrays.items()})


def relabel(entry):
    entry["verdicts"]["labels"][0] ^= 1


SHALLOW = [
    (lambda entry: entry["rates"].update(robust_accuracy=0.9), "rate: robust_accuracy is 0.9"),
    (lambda entry: entry["rates"].pop("success_rate_low"), "rate: success_rate_low is none"),
    (lambda entry: entry["rates"].update(certified_accuracy=1), "rate: certified_accuracy"),
    (claim_a_success, "the rate or a verdict was edited"),
    (setting(verified=True), "format: an entry has no field 'verified'"),
    (setting(samples=20), "format: samples is 20, but its verdicts have 10"),
    (setting(suite={"name": "standard", "whole": True}), "suite: a subset is passed off"),
    (setting(suite={"name": "standard", "whole": True}, dataset_size=10), "suite: a subset is"),
    (setting(suite={"name": "../a.toml", "whole": False}), "format: suite.name"),
    (setting(seed=1), "suite: its data, samples, threat, seed or draws are not"),
    (setting(threat="linf=0.05", suite=None), "over the threat's 0.05"),
    (setting(threat="linf=0.10"), "write it as 'linf=0.1'"),
    (setting(robench_format=3, news=1), "has format 3, but this robench reads up to 2; upgrade"),
    (setting(paper="x" * (4 << 20)), "over the limit of 4 MiB"),
    (lambda entry: entry["evidence"].update(sha256="../../x"), "format: evidence.sha256"),
]
DEEP = [
    (settled(claim_a_success), "verdict: the referee gives 1 of 10 attacked clouds another"),
    (with_clouds(nudge, signed=False), "evidence: the file of clouds was changed"),
    (with_clouds(push_too_far), "breaks the threat (linf: 0.102"),
    (with_clouds(nudge), "the cloud or its distance was edited"),
    (with_clouds(lose_a_cloud), "evidence: points are float32 [9, 16, 3]"),
    (setting(weights="0" * 64), "weights: the entry was made with other weights"),
    (setting(defense_weights="0" * 64), "weights: the entry was made with other weights than none"),
    (setting(dataset_size=10, suite=None), "samples: the dataset has 20 samples, not 10"),
    (lambda entry: entry["verdicts"]["ids"].reverse(), "samples: they are not those of --limit 10"),
    (setting(dataset="modelnet40"), "data: the fingerprint is that of blobs"),
    (relabel, "has another label"),
    (setting(defense="shaken"), "draws: the pipeline is judged on 5 draws"),
    (settled(lambda e: e["verdicts"].update(certified=[1] * 10)), "10 of 10 certified clouds"),
]


def test_each_edit_is_named(cli, submitted):
    edit = submitted("-v sign -a push --limit 10")
    honest = edit()
    assert honest["suite"] == {"name": "standard", "whole": False}
    shutil.copytree("board/evidence", "kept")
    for change, message in [*SHALLOW, *DEEP]:
        edit(change)
        assert message in cli("verify board", 1)
        needs_evidence = (change, message) in DEEP
        cli("verify board --no-replay", 0 if needs_evidence else 1)
        if not needs_evidence:
            assert message in cli("publish board --out site", 2)
        edit(lambda entry: entry.clear() or entry.update(honest))
        shutil.copytree("kept", "board/evidence", dirs_exist_ok=True)
    assert "1 replayed" in cli("verify board --strict")


@pytest.mark.parametrize(("gap", "status"), [(0, 0), (0.002, 1)])
def test_a_verdict_may_differ_only_at_a_near_tie(cli, submitted, monkeypatch, gap, status):
    def forward(self, points):
        """The third class sets the range, and the first two are `gap` of it apart."""
        return points.new_tensor([[gap, 0, -1]]).expand(len(points), 3)

    monkeypatch.setattr("tests.toys.SignOfX.forward", forward)
    monkeypatch.setattr("tests.toys.SignOfX.classes", ("left", "right", "up"), raising=False)
    submitted("-v sign -a push --limit 4")(settled(claim_a_success))
    cli("verify board", status)


def test_a_weights_file_must_be_handed_in_and_be_the_same(cli, submitted):
    Path("best.txt").write_text("7")
    submitted("-v sign:weights=best.txt -a push")
    assert "give --plugin or --use-victim" in cli("verify board --strict", 1)
    cli("verify board --strict -v sign:weights=best.txt")
    Path("best.txt").write_text("8")
    assert "weights: " in cli("verify board -v sign:weights=best.txt", 1)


def test_an_entry_runs_no_code_and_reads_no_path(cli, submitted):
    edit = submitted()
    honest = edit()
    Path("trap.py").write_text("open('sprung', 'w')\nclass Net: ...")
    Path("best.txt").write_text("20")
    for fields in (
        *({"victim": text} for text in ("trap.py:Net", "trap:Net", "sign:weights=best.txt")),
        {"defense": "sor+trap.py"},
        {"dataset_spec": "trap.py"},
        {"dataset_spec": "modelnet40:path=trap.py"},
    ):
        edit(setting(**honest | {"suite": None} | fields))
        assert "0 replayed, 1 consistent" in cli("verify board")
    assert not Path("sprung").exists()
    edit(setting(**honest))
    assert "Not replayed (1 entry)" in cli("verify board", plugin="")
    Path("board/link.json").symlink_to(Path("trap.py").resolve())
    assert "link.json: format: it is a link" in cli("verify board --no-replay", 1)


def test_a_result_that_holds_on_the_known_draws_alone_fails(cli, submitted):
    Path("learning").touch()
    submitted("-v sign -a push:by=0 -f fitted --draws 1")
    cli("verify board --record")
    assert json.loads(Path("board/verified.jsonl").read_text())["fresh_robust_accuracy"] == 0.8
    Path("learning").unlink()
    assert "80.0% on the entry's seed, but 0.0% on a fresh one" in cli("verify board --record", 1)
    assert not Path("board/verified.jsonl").read_text()


def ranks(cli):
    cli("publish board --out site")
    (table,) = Path("site/tables").glob("*/models.csv")
    return table.read_text().splitlines()[1].split(",")[6]


def test_a_weak_attack_under_the_ranking_attacks_label_earns_no_rank(cli, submitted):
    edit = submitted("-v sign -a push:by=0.01 --adaptive")
    edit(setting(attack="push"))
    assert "1 replayed" in cli("verify board --record")
    assert ranks(cli) == ""
    assert "attack: push, run again, fools 8 of 16" in cli("verify board --rerun 16", 1)
    shutil.rmtree("run")
    submitted("-v sign -a push --adaptive", "--replace")
    cli("verify board --rerun 16 --record")
    cli("verify board --record")
    assert ranks(cli) == "1"
    submitted("-v sign -a push --adaptive", "--paper changed")
    assert ranks(cli) == ""


def test_a_pull_request_may_only_add_entries(cli):
    rival = made_up.file(Path("base"), made_up.entry("1100"))
    shutil.copytree("base", "board")
    mine = made_up.file(Path("board"), made_up.entry("1000", name="mine"))
    cli("verify board --base base")
    shutil.copy(mine, "board/twice.json")
    Path("board/verified.jsonl").write_text('{"sha256": "a", "replayed": true}')
    Path("board", rival.relative_to("base")).unlink()
    made_up.file(Path("board"), made_up.entry("11", name="small", dataset_size=2))
    output = cli("verify board --base base", 1)
    for kind in ("status", "removed", "duplicate", "data"):
        assert f": {kind}: " in output


def test_a_base_that_does_not_exist_is_named(cli, caplog):
    made_up.file(Path("board"), made_up.entry("1000"))
    assert "no board at bsae" in cli("verify board --base bsae") + caplog.text
