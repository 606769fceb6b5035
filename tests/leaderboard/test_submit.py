import getpass
import json
import shlex
from pathlib import Path

import jsonschema
import pytest

import robench
from robench import registry
from robench.leaderboard.entry import Entry, json_schema
from robench.leaderboard.privacy import public_id, without_folders
from tests import toys

SCHEMA = Path(__file__).parents[2] / "docs/entry.schema.json"


def entries(board="board"):
    return [json.loads(path.read_text()) for path in sorted(Path(board).glob("*/*.json"))]


@pytest.mark.slow
def test_entries_have_the_rows_values_and_their_commands_make_them_again(cli):
    threats = "-t linf=0.1 -t dropped=3 -t added=2 -t linf=0.1,targeted"
    attacks = "-a push -a random -a saliency-drop"
    cli(f"run -d blobs -v sign {attacks} -f proving -f shaken+sor {threats} --limit 6 --out run", 1)
    cli("submit run --name lab --to board")
    rows = [r for r in json.loads(robench.load("run").render("json")) if r["status"] == "ok"]
    assert len(entries()) == len(rows) > 8
    for entry in entries():
        jsonschema.validate(entry, json.loads(SCHEMA.read_text()))
        names = ("victim", "defense", "attack", "threat", "mode", "samples", "fingerprint")
        (row,) = [row for row in rows if all(row[name] == entry[name] for name in names)]
        assert entry["rates"] == pytest.approx({name: row[name] for name in entry["rates"]})
        assert ("certified_accuracy" in entry["rates"]) == (entry["defense"] == "proving")
    assert f"{len(rows)} replayed, 0 consistent" in cli("verify board --strict")
    first = Entry(**entries()[0])
    cli(shlex.join([*shlex.split(first.command())[1:], "--out", "again"]))
    assert robench.load("again").samples().robust.tolist() == first.outcomes.robust.tolist()


def test_the_published_schema_is_current():
    assert SCHEMA.read_text() == json_schema(), "copy entry.schema.json from a published site"


def test_submitting_again_replaces(cli):
    cli("run -d blobs -v sign -a push -a push:by=0.01 --out run")
    for _ in range(2):
        cli("submit run --name lab --to board")
    cli("submit run --name rival --to board -a push")
    assert [each["name"] for each in entries()] == ["lab", "lab", "rival"]
    assert entries()[0]["suite"] == {"name": "standard", "whole": True}
    cli("submit run --name lab --to board -a push --replace")
    assert [(e["name"], e["attack"]) for e in entries()] == [("lab", "push"), ("rival", "push")]
    assert len(list(Path("board/evidence").glob("*.safetensors"))) == 1
    assert Path("board/evidence/.gitignore").read_text() == "*\n"


def test_a_limit_gives_the_entry_of_a_smaller_run(cli):
    cli("run -d blobs -v sign -a push --out large")
    cli("run -d blobs -v sign -a push --out small --limit 7")
    cli("submit large --name a --to board --limit 7")
    cli("submit small --name b --to board")
    cut, small = entries()
    assert {name for name in cut if cut[name] != small[name]} <= {"name", "seconds", "date"}


def test_no_path_or_user_name_leaks(cli, tmp_path):
    (home := tmp_path / "home/alice").mkdir(parents=True)
    (home / "best.txt").write_text("7")
    blobs = toys.ten_blobs()
    ids = [f"{home}/{row}/scan.ply" for row in range(10)]
    data = robench.Dataset(str(home / "scans"), blobs.points, blobs.labels, blobs.classes, ids)

    def attack(model, batch, threat, *, config: str = ""):
        return batch.points

    own = {"victims": [f"sign:weights={home}/best.txt"], "plugins": ["toy.py"]}
    attacks = [robench.use(attack, config=f"{home}/my attack.yaml")]
    toys.run(dataset=data, attacks=attacks, out=home / "run", **own)
    robench.submit(home / "run", name="lab", to="board", datasets=[data], **own)
    assert entries()[0]["attack"] == "attack:config=my attack.yaml"
    for path in filter(Path.is_file, Path("board").rglob("*")):
        for secret in ("alice", tmp_path.name, f"/{getpass.getuser()}"):
            assert secret.encode() not in path.read_bytes()
    assert len(robench.verify("board", datasets=[data], progress=False, **own).replayed) == 1


@pytest.mark.parametrize(
    ("text", "public"),
    [
        (r"net:config=C:\Users\Ann Lee\a.yaml,k=3", "net:config=a.yaml,k=3"),
        ("net:a=~ann/x/a.pt,b=../../ann/b.pt", "net:a=a.pt,b=b.pt"),
        (r"read from \\server\ann\set", "read from set"),
        *((text, text) for text in ("chair/0001.off", "a / b", "</script>", "sor:k=2+srs")),
    ],
)
def test_only_folders_are_taken_out(text, public):
    assert without_folders(text) == public
    assert (public_id(text) == text) == (public == text)


def test_python_objects_can_be_submitted_without_being_at_hand(tmp_path):
    toys.run(out=tmp_path / "run")
    robench.submit(tmp_path / "run", name="lab", to=(board := tmp_path / "board"))
    assert "--use-dataset" in next(iter(robench.verify(board).not_replayed.values()))
    given = {"datasets": [toys.ten_blobs()], "progress": False}
    assert robench.verify(board, victims=[toys.SignOfX()], **given).replayed
    (other := toys.SignOfX()).gain.data.fill_(3)
    assert robench.verify(board, victims=[other], **given).problems[0].kind == "weights"


def test_a_run_with_nothing_finished_is_refused(cli):
    cli("run -d blobs -v sign -a pgd -t dropped=1 --out run")
    assert "no finished cell" in cli("submit run --name lab --to board", 2)
    assert "is a run folder" in cli("verify run", 2)


@pytest.mark.slow
def test_the_manuals_example_runs(cli):
    manual = SCHEMA.with_name("leaderboards.md").read_text(encoding="utf-8")
    lines = manual.partition("```sh\n")[2].partition("```")[0].splitlines()
    outputs = [cli(line.removeprefix("robench"), plugin="") for line in lines]
    assert "1 replayed" in outputs[-1]
    assert Path("site/index.html").is_file()


def test_an_entry_names_the_suite_that_its_run_was_made_with(cli, monkeypatch):
    card, names = registry.card, registry.names
    own = {"dataset": "blobs", "threats": ["linf=0.2"], "limit": 8}
    monkeypatch.setattr(registry, "card", lambda kind, n: own if n == "own" else card(kind, n))
    monkeypatch.setattr(registry, "names", lambda kind: [*names(kind), "own"])
    choices = {"victims": ["sign"], "attacks": ["push"], "plugins": ["toy.py"], "progress": False}
    robench.run("own", out="run", **choices)
    robench.submit("run", name="lab", to="board")
    assert entries()[0]["suite"] == {"name": "own", "whole": True}
