"""robench as a user has it: from a wheel, outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ["robench", "plugins", "registry"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the sources, their wheel, and the wheel unpacked as `site`."""
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    for name in SOURCES:
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / name, source / name, ignore=litter)
    files = {path.relative_to(source).as_posix() for path in source.rglob("*.*")}
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    return folder / "site", held, files


@pytest.fixture
def python(built, tmp_path):
    """Runs a module in an empty folder, with the wheel and the folder `extra` installed."""
    (work := tmp_path / "work").mkdir()
    path = os.pathsep.join([str(built[0]), str(work / "extra")])
    return lambda line: subprocess.check_output(
        [sys.executable, "-m", *line.split()],
        cwd=work,
        env=os.environ | {"PYTHONPATH": path, "COLUMNS": "200"},
        encoding="utf-8",
    )


@pytest.mark.slow
def test_the_wheel_holds_every_source_file(built):
    _, held, files = built
    expected = {name.removeprefix("plugins/") for name in files}
    assert {name.replace("robench_registry/", "registry/") for name in held} == expected
    assert all(name.startswith("robench") for name in held)


@pytest.mark.slow
def test_it_runs_in_an_empty_folder(built, python):
    output = python("robench run --limit 1")
    assert "shapes (synthetic)" in output
    assert output.count(" pgd ") == output.count(" auto-brief ") == 2
    assert list(built[0].rglob("*.nbi")), "the kernels that ran were not the wheel's"


@pytest.mark.slow
def test_a_new_attack_is_scaffolded_installed_listed_checked_and_run(python, tmp_path):
    python("robench plugin new my-attack --kind attack")
    python("pip install --no-index --no-build-isolation --no-cache-dir --target extra ./my-attack")
    shutil.rmtree(tmp_path / "work/my-attack")
    (tmp_path / "work/extra/pytest.py").write_text("raise ImportError('users need no pytest')")

    (listed,) = [row for row in python("robench list attacks").splitlines() if "my-attack" in row]
    assert listed.split()[0] == "my-attack" and listed.split()[-1] == "robench-my-attack"
    checked = python("robench plugin check my-attack:steps=2").splitlines()
    assert [line.split()[0] for line in checked] == ["ok"] * 8
    (row,) = json.loads(python("robench run -a my-attack -t l2=2 --limit 2 --format json"))
    assert (row["attack"], row["violations"], row["success_rate"]) == ("my-attack", 0, 1)
