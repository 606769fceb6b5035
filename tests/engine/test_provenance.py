"""A stored result never stands in for one that a fresh folder would give differently."""

import json
import os
import shutil
import sys
import time
from pathlib import Path

import h5py
import pytest
import torch
from safetensors.torch import save_file

import robench
from robench.components.libraries import release_of
from tests import toys

HOOK = """
@robench.hookimpl
def robench_{kind}s():
    return {{"mine": mine}}
"""
COMPONENTS = {
    "defense": "def mine(points{options}):\n    return points * ({read})",
    "attack": "def mine(model, batch, threat{options}):\n"
    "    return toys.push(model, batch, threat, by=0.1 * ({read}))",
    "metric": "def mine(clean, attacked, verdicts{options}):\n"
    "    return attacked.counts * ({read})",
}
PRELUDE = """
import functools, glob, os, subprocess, sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import h5py, robench, safetensors.torch, torch
from tests import toys

NAME = "sign.txt"

@functools.cache
def cached():
    return float(Path(NAME).read_text())

def native(name):
    with h5py.File(name) as file:
        return float(file["sign"][()])
"""
READS = {
    "a constant": ("", "float(Path(NAME).read_text())"),
    "a str option": (", *, file: str = 'sign.txt'", "float(Path(file).read_text())"),
    "a computed name": ("", "float(next(Path().glob('s*.txt')).read_text())"),
    "compiled code": ("", "native('SIGN.H5'.lower())"),
    "safetensors": ("", "safetensors.torch.load_file('SIGN.SAFETENSORS'.lower())['sign'].item()"),
    "a thread": ("", "float(ThreadPoolExecutor().submit(Path(NAME).read_text).result())"),
    "a file opened for update": ("", "float(open(NAME, 'r+').read())"),
    "an optional file": ("", "-1 if os.path.exists('flip') else 1"),
    "a listing": ("", "-1 if glob.glob('fl*p') else 1"),
    "a variable": ("", "float(os.environ['ROBENCH_TEST_SIGN'])"),
}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("ROBENCH_TEST_SIGN", "")
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if str(tmp_path) in str(getattr(sys.modules[name], "__dict__", {}).get("__file__")):
            del sys.modules[name]


def set_sign(sign):
    Path("sign.txt").write_text(str(sign))
    os.environ["ROBENCH_TEST_SIGN"] = str(sign)
    with h5py.File("sign.h5", "w") as file:
        file["sign"] = sign
    save_file({"sign": torch.tensor(sign)}, "sign.safetensors")
    Path("flip").touch() if sign < 0 else Path("flip").unlink(missing_ok=True)
    time.sleep(0.02)  # A file that is newer than a call counts as that call's own.


def plugin(kind, read, options="", prelude=""):
    """Arguments of `toys.run` for a component that multiplies by what it reads."""
    body = COMPONENTS[kind].format(options=options, read=read)
    Path("mine.py").write_text(f"{PRELUDE}{prelude}\n{body}\n{HOOK.format(kind=kind)}")
    return {"plugins": ["mine.py"]} | ({} if kind == "metric" else {f"{kind}s": ["mine"]})


def figure(kind, results):
    column = {"defense": "clean_accuracy", "attack": "robust_accuracy", "metric": "mean_mine"}
    return results.table()[column[kind]].item()


# With the sign +1, and with -1.
EXPECTED = {"defense": (0.8, 0.2), "attack": (0.4, 0.8), "metric": (16, -16)}


def blocks(folder="run"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*.h5")}


@pytest.mark.parametrize("kind", COMPONENTS)
@pytest.mark.parametrize("how", READS)
def test_data_that_a_component_finds_for_itself_counts(kind, how):
    options, read = READS[how]
    matrix = plugin(kind, read, options) | {"out": "run"}
    for sign, expected in zip((1, -1), EXPECTED[kind], strict=True):
        set_sign(sign)
        assert figure(kind, toys.run(**matrix)) == expected
    toys.run(**matrix)
    before = blocks()
    toys.run(**matrix)
    assert blocks() == before


def test_a_defense_whose_input_cannot_be_seen_is_told_by_its_outputs():
    matrix = plugin("defense", "float(subprocess.check_output(['cat', NAME]))") | {"out": "run"}
    for sign, expected in ((1, 0.8), (-1, 0.2)):
        set_sign(sign)
        assert figure("defense", toys.run(**matrix)) == expected
    set_sign(1)
    before = blocks()
    assert figure("defense", toys.run(**matrix)) == 0.8
    assert blocks() == before


def test_a_file_that_this_process_still_holds_spoils_no_later_process():
    matrix = plugin("attack", "cached()") | {"out": "run"}
    set_sign(1)
    toys.run(**matrix)
    set_sign(-1)
    assert figure("attack", toys.run(**matrix)) == 0.4
    as_in_a_new_process()
    assert figure("attack", toys.run(**matrix)) == 0.8


def test_a_cached_file_counts_for_every_component_that_shares_it():
    matrix = plugin("attack", "cached()", ", *, variant: int = 0")
    matrix |= {"attacks": ["mine:variant=0|1"], "out": "run"}
    for sign, expected in ((1, 0.4), (-1, 0.8)):
        set_sign(sign)
        assert toys.run(**matrix).table().robust_accuracy.tolist() == [expected] * 2
        as_in_a_new_process()


def test_a_helper_that_is_imported_from_a_folder_of_its_own_counts():
    Path("third").mkdir()
    helper = "def sign():\n    sys.path.append('third')\n    from far import SIGN\n    return SIGN"
    matrix = plugin("attack", "sign()", prelude=helper) | {"out": "run"}
    for sign, expected in ((1, 0.4), (-1, 0.8)):
        Path("third/far.py").write_text(f"SIGN = {sign}")
        assert figure("attack", toys.run(**matrix)) == expected
        sys.path.remove("third")
        del sys.modules["far"]
        sys.path_importer_cache.pop("third")
        as_in_a_new_process()


def test_a_copy_of_a_project_is_checked_against_its_own_files(tmp_path, monkeypatch):
    Path("one").mkdir()
    monkeypatch.chdir("one")
    set_sign(1)
    matrix = plugin("attack", "float(Path(NAME).absolute().read_text())") | {"out": "run"}
    toys.run(**matrix)
    as_in_a_new_process()
    monkeypatch.chdir(shutil.copytree(".", tmp_path / "two"))
    set_sign(-1)
    assert figure("attack", toys.run(**matrix)) == 0.8


def test_an_attacks_scratch_file_neither_fails_it_nor_keeps_it_from_resuming():
    read = "torch.save(batch.points, 'adv.pt') or len(torch.load('adv.pt')) > 0"
    matrix = plugin("attack", read) | {"out": "run", "batch_size": 4}
    assert figure("attack", toys.run(**matrix)) == 0.4
    before = blocks()
    toys.run(**matrix)
    assert blocks() == before


def test_temporary_folders_leave_no_record():
    read = "tempfile.TemporaryDirectory().cleanup() or 1"
    toys.run(**plugin("attack", read, prelude="import tempfile"), out="run")
    toys.run(**plugin("attack", "1"), out="plain")
    assert len(blocks("run")) == len(blocks("plain"))


def as_in_a_new_process():
    sys.modules["robench_plugin_mine"].cached.cache_clear()
    module = sys.modules.get("robench.components.file_reads")
    getattr(module, "files_read_by", {}).clear()


def test_a_file_that_an_attack_writes_does_not_keep_a_run_from_resuming():
    matrix = plugin(
        "attack", "Path('log').open('a').write('1') and len(Path('log').read_text()) > 0"
    )
    toys.run(**matrix, out="run", batch_size=4)
    toys.run(**matrix, out="run", batch_size=4)
    assert Path("log").read_text() == "111"


@pytest.mark.parametrize(
    ("options", "read"), [READS["a constant"], (", *, f: Path = NAME", "float(f.read_text())")]
)
def test_a_file_that_is_replaced_during_a_run_fails_its_cell(options, read):
    set_sign(1)
    replace = "subprocess.call('echo -1 > sign.txt', shell=True)"
    if "f.read" not in read:
        replace = f"('4' in batch.ids and {replace})"
    matrix = plugin("attack", f"{replace} + {read}", options)
    (failure,) = toys.run(**matrix, ids=list("0123456789"), batch_size=4).failures
    assert "sign.txt has changed during the run" in failure


def test_shards_that_read_different_files_are_not_merged():
    matrix = plugin("attack", READS["a constant"][1]) | {"batch_size": 5}
    for shard, sign in ((1, 1), (2, -1)):
        set_sign(sign)
        toys.run(**matrix, shard=(shard, 2), out=f"shard{shard}")
        as_in_a_new_process()
    with pytest.raises(robench.RobenchError, match=r"sign\.txt had other contents"):
        robench.merge(["shard1", "shard2"], "run")


def install(folder, name, version, source, requires=""):
    """A package as `pip install --target` leaves it. It has no `__version__`."""
    for old in folder.glob(f"{name}*"):
        shutil.rmtree(old)
    (folder / name).mkdir(parents=True)
    (folder / name / "__init__.py").write_text(source)
    (info := folder / f"{name}-{version}.dist-info").mkdir()
    needs = f"Requires-Dist: {requires}\n" * bool(requires)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n{needs}")
    (info / "RECORD").write_text(f"{name}/__init__.py,,\n")
    sys.path_importer_cache.pop(str(folder), None)


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder that counts as site-packages."""
    (folder := tmp_path / "site").mkdir()
    sys.path.append(str(folder))
    toys.run(limit=1)
    for name, module in list(sys.modules.items()):
        if name.startswith("robench") and (old := vars(module).get("_LIBRARY_FOLDERS")):
            monkeypatch.setattr(module, "_LIBRARY_FOLDERS", (*old, str(folder)))
    return folder


@pytest.mark.parametrize(
    ("upgraded", "version"), [("outer", "2.0"), ("outer", "1.0"), ("inner", "2.0")]
)
def test_an_upgraded_library_counts_though_it_has_no_version_attribute(site, upgraded, version):
    sources = {"outer": "import inner\nSIGN = {} * inner.SIGN", "inner": "SIGN = {}"}
    for name, source in sources.items():
        install(site, name, "1.0", source.format(1), "inner" * (name == "outer"))
    helper = "def sign():\n    import outer\n    return outer.SIGN"
    matrix = plugin("attack", "sign()", prelude=helper) | {"out": "run"}
    assert figure("attack", toys.run(**matrix)) == 0.4
    install(site, upgraded, version, sources[upgraded].format(-1), "inner" * (upgraded == "outer"))
    del sys.modules["outer"], sys.modules["inner"]
    assert figure("attack", toys.run(**matrix)) == 0.8


def test_a_private_copy_of_a_requirement_does_not_change_a_librarys_release(site):
    install(site, "outer", "1.0", "", requires="inner; python_version < '3'")
    install(site / "_vendor", "inner", "1.0", "")
    before = release_of("outer")
    del sys.modules["outer"]
    sys.path.append(str(site / "_vendor"))
    assert release_of("outer") == before


@pytest.mark.parametrize("has_metadata", [True, False])
def test_a_large_library_may_come_from_pythonpath(tmp_path, has_metadata):
    calls = "".join(f"def f{n}(): return f{n + 1}\n" for n in range(2000))
    install(folder := tmp_path / "modules", "large", "1.0", f"SIGN = 1\n{calls}")
    if not has_metadata:
        shutil.rmtree(folder / "large-1.0.dist-info")
    sys.path.append(str(folder))
    results = toys.run(**plugin("attack", "large.SIGN", prelude="import large"))
    assert figure("attack", results) == 0.4


@pytest.mark.slow
def test_a_worker_gets_the_helper_that_the_key_was_computed_from():
    Path("helpers").mkdir()
    Path("helpers/__init__.py").write_text("import helpers.signs")
    Path("helpers/signs.py").write_text("import helpers\nSIGN = 1")
    helper = "def sign():\n    from helpers.signs import SIGN\n    return SIGN"
    matrix = plugin("attack", "sign()", prelude=helper)
    toys.run(**matrix)
    Path("helpers/signs.py").write_text("import helpers\nSIGN = -1")
    assert figure("attack", toys.run(**matrix, workers=2, batch_size=5)) == 0.4


MODEL = """
import os
import torch
from tests import toys

{top}

class Net(toys.SignOfX):
    def __init__(self):
        super().__init__()
        {init}
"""


def save_gain(path, gain):
    Path(path).parent.mkdir(exist_ok=True)
    torch.save({"gain": torch.tensor(float(gain))}, path)


@pytest.mark.parametrize("name", ["'best.pt'", "'BEST.PT'.lower()"])
def test_a_model_that_loads_its_own_weights_is_two_victims_once_they_change(name):
    Path("net.py").write_text(
        MODEL.format(top="", init=f"self.load_state_dict(torch.load({name}))")
    )
    for gain, attack in ((20, "fgm"), (-20, "random")):
        save_gain("best.pt", gain)
        toys.run(victims=["net.py:Net"], attacks=[attack], out="run")
    table = robench.load("run").defenses().sort_values("victim")
    assert table.victim.tolist() == ["net.Net#1", "net.Net#2"]
    assert (table.clean_accuracy.tolist(), table.attacks.tolist()) == ([0.8, 0.2], [1, 1])


def test_a_model_file_that_changes_the_working_folder_keeps_that_to_itself(tmp_path):
    save_gain("best.pt", 20)
    save_gain("repo/best.pt", -20)
    Path("repo/config.txt").touch()
    top = "os.chdir(os.path.dirname(__file__))"
    Path("repo/net.py").write_text(MODEL.format(top=top, init="open('config.txt').close()"))
    results = toys.run(victims=["repo/net.py:Net,weights=best.pt"], out="run")
    assert results.table().clean_accuracy.item() == 0.8
    assert Path.cwd() == tmp_path and Path("run/manifest.json").is_file()


@pytest.mark.parametrize("on_import", [True, False])
def test_a_plugin_that_changes_the_working_folder_keeps_that_to_itself(tmp_path, on_import):
    Path("elsewhere").mkdir()
    change = f"os.chdir({str(tmp_path / 'elsewhere')!r})"
    toys.run(
        **plugin("attack", *((1, "", change) if on_import else (f"{change} or 1",))), out="run"
    )
    assert Path.cwd() == tmp_path and not list(Path("elsewhere").iterdir())


def test_a_plugin_runs_in_its_own_working_folder_and_a_namesake_does_not(monkeypatch):
    for name, sign in (("elsewhere", -1), ("other", 1)):
        Path(name).mkdir()
        Path(name, "sign.txt").write_text(str(sign))
    read = READS["a constant"][1]
    assert figure("attack", toys.run(**plugin("attack", read, "", "os.chdir('elsewhere')"))) == 0.8
    monkeypatch.chdir("other")
    assert figure("attack", toys.run(**plugin("attack", read))) == 0.4


def backdate(folder):
    """Make the folder's commands those of an older robench, a year ago."""
    manifest = json.loads((path := Path(folder, "manifest.json")).read_text())
    for each in manifest["invocations"]:
        each["started"], each["versions"]["robench"] = "2026-01-02T03:04:05+00:00", "0.0.9"
    path.write_text(json.dumps(manifest))


def entries(folder="run", **supplies):
    files = robench.submit(folder, name="lab", to="board", **supplies)
    return {entry["attack"]: entry for entry in (json.loads(each.read_text()) for each in files)}


def test_results_of_another_version_are_marked_and_submitted_with_their_own_date():
    toys.run(out="run")
    backdate("run")
    toys.run(attacks=["fgm"], out="run")
    old, new = (made := entries())["push"], made["fgm"]
    assert (old["date"], old["versions"]["robench"]) == ("2026-01-02", "0.0.9")
    assert new["date"] > "2026-01-02" and new["versions"]["robench"] != "0.0.9"
    results = robench.load("run")
    assert results.table()["flags"].tolist() == ["old-version", ""]
    assert "flag old-version" in results.render()


def test_a_command_that_only_reuses_results_does_not_redate_them():
    toys.run(out="run")
    backdate("run")
    toys.run(out="run")
    assert entries()["push"]["date"] == "2026-01-02"


def test_a_released_run_keeps_its_version_when_it_is_added_to():
    shutil.copytree(Path(__file__).parents[1] / "released/run-format-1", "run")
    (made,) = json.loads(Path("run/manifest.json").read_text())["invocations"]
    toys.run(attacks=["fgm"], out="run")
    assert entries()["push"]["versions"] == made["versions"] != entries()["fgm"]["versions"]


def test_an_entry_has_the_weights_of_its_run_whatever_the_file_holds_now():
    Path("net.py").write_text(MODEL.format(top="", init=""))
    victims = ["net.py:Net,weights=best.pt"]
    save_gain("best.pt", 20)
    toys.run(victims=victims, out="run")
    before = entries(victims=victims)["push"]["weights"]
    save_gain("best.pt", 30)
    assert entries(victims=victims)["push"]["weights"] == before
