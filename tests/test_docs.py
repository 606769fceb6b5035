"""The docs are complete, and their examples run."""

import re
import runpy
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from robench.base.plugins import Plugins
from robench.cli import main
from robench.components.catalog import KINDS, Catalog
from tests import toys

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_reference_is_current():
    maker = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert maker["PAGE"].read_text() == maker["reference"](), "run docs/make_reference.py"


@pytest.mark.parametrize("kind", KINDS)
def test_every_component_and_option_is_explained(kind):
    for component in Catalog(Plugins()).all(kind):
        assert component.summary, component.name
        assert [name for name, option in component.options.items() if not option.help] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / file if file else page).exists(), file
        assert not heading or heading in anchors_of(target), f"{file}#{heading}"


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def examples_of(name):
    """Each block's language and code."""
    return re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / name).read_text(), re.S)


def test_the_wrapped_foolbox_attack_reaches_the_known_optimum(tmp_path):
    (code,) = [code for _, code in examples_of("reference/plugins.md") if "import foolbox" in code]
    (file := tmp_path / "wrapped.py").write_text(code)
    results = toys.run(plugins=[file], attacks=["foolbox-bim"], threats=["linf=0.1", "l2=1"])
    assert results.table().status.tolist() == ["ok", "not applicable"]
    # The toy victim reads x alone: the optimum moves each of the 16 points by 0.1 along it.
    samples = results.samples()
    assert samples.success.sum() == 4
    assert samples.l2[samples.success].tolist() == pytest.approx([0.4] * 4, rel=1e-4)
    assert set(samples.backward_passes) == {10}


@pytest.mark.parametrize(
    "name", ["tutorial.md", "experiments.md", "plugins.md", "reference/plugins.md", "judge.md"]
)
@pytest.mark.slow
def test_the_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    commands = []
    for language, code in examples_of(name):
        if language == "sh":
            commands += code.splitlines()
        elif file := re.match(r"# (\w+\.py)", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, {"__name__": "__main__"})
        elif "[[matrix]]" in code:
            Path("suite.toml").write_text(code)
            commands.append("robench run suite.toml")
    assert commands
    for command in commands:
        small = re.sub(r"--limit \d+", "--limit 2", command)
        result = CliRunner().invoke(main, shlex.split(small)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
