import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = ["robench", "plugins", "registry"]


def test_the_wheel_holds_every_source_file_and_runs_in_an_empty_folder(tmp_path):
    source, site, empty = tmp_path / "source", tmp_path / "site", tmp_path / "empty"
    for name in SOURCES:
        litter = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / name, source / name, ignore=litter)
    expected = {
        path.relative_to(source).as_posix().removeprefix("plugins/") for path in source.rglob("*.*")
    }
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site)
        held = {name for name in wheel.namelist() if ".dist-info/" not in name}
    assert {name.replace("robench_registry/", "registry/") for name in held} == expected
    assert all(name.startswith("robench") for name in held)

    empty.mkdir()
    output = subprocess.check_output(
        [sys.executable, "-m", "robench", "run", "--limit", "1"],
        cwd=empty,
        env=os.environ | {"PYTHONPATH": str(site)},
        encoding="utf-8",
    )
    assert "shapes (synthetic)" in output
    assert output.count(" random ") == 2 * 3
    assert list(site.rglob("*.nbi")), "the kernels that ran were not the wheel's"
