import errno
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from robench.base.plugins import Plugins
from robench.cli import main
from robench.components.catalog import KINDS


@pytest.fixture
def new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, ["plugin", "new", *words])


@pytest.mark.slow
def test_every_kind_is_offered_by_its_entry_point_and_passes_its_own_tests(new, monkeypatch):
    for kind in KINDS:
        assert new(f"my-{kind}", "--kind", kind).exit_code == 0
        project = tomllib.loads(Path(f"my-{kind}/pyproject.toml").read_text())["project"]
        (module,) = project["entry-points"]["robench"].values()
        monkeypatch.syspath_prepend(Path(f"my-{kind}").resolve())
        offers = Plugins([f"my-{kind}/{module}/__init__.py"]).offers(f"robench_{kind}s")
        assert f"my-{kind}" in [name for name, *_ in offers]
    folders = os.pathsep.join(f"my-{kind}" for kind in KINDS)
    tested = subprocess.run(
        [sys.executable, "-m", "pytest", "-q"],
        env=os.environ | {"PYTHONPATH": folders},
        capture_output=True,
        text=True,
    )
    assert "\n42 passed" in tested.stdout, tested.stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../up", "no name for a plugin"),
        ('a"b', "no name for a plugin"),
        ("{{kind}}", "no name for a plugin"),
        ("line\n", "no name for a plugin"),
        ("x" * 300, "no name for a plugin"),
        ("pgd", "robench has the attack 'pgd'"),
        ("victims", "robench_victims is installed already"),
    ],
)
def test_a_name_that_would_not_work_is_refused(new, name, message):
    result = new(name)
    assert result.exit_code == 2 and message in result.stderr
    assert not any(Path().iterdir())


def test_it_never_overwrites(new):
    new("mine")
    (source := Path("mine/robench_mine/attack.py")).write_text("a week's work")
    assert "mine exists" in new("mine").stderr
    assert "exists" in new("other", "--to", str(source)).stderr
    assert source.read_text() == "a week's work"


def test_a_full_disk_leaves_no_half_package(new, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", full)
    expected = f"Error: {Path('mine/pyproject.toml')}: {os.strerror(errno.ENOSPC)}\n"
    assert new("mine").stderr == expected
    assert not any(Path().iterdir())
