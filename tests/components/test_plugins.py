import pytest
from click.testing import CliRunner

import robench
from robench.base.plugins import Plugins
from robench.cli import main
from robench.components.catalog import Catalog
from tests import toys

WORKING = """
import robench

@robench.hookimpl
def robench_attacks():
    return {"installed": lambda model, batch, threat: batch.points}
"""
FAILING_HOOK = """
@robench.hookimpl
def robench_defenses():
    raise OSError("no weights")
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(name, source):
        (tmp_path / f"{name}.py").write_text(source)
        (metadata := tmp_path / f"{name}-1.0.dist-info").mkdir()
        (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (metadata / "entry_points.txt").write_text(f"[robench]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def robench_cli(*arguments):
    return CliRunner().invoke(main, [str(each) for each in arguments], env={"COLUMNS": "200"})


def test_installed_plugins_are_found_and_a_broken_one_costs_one_line(install, caplog):
    install("working_plugin", WORKING + FAILING_HOOK)
    install("broken_plugin", "import missing_package")
    install("exiting_plugin", "import sys\nsys.exit('needs\\na GPU')")
    install("garbled_plugin", "def (")
    for _ in range(2):
        catalog = Catalog(Plugins())
        assert catalog.find("attack", "installed").origin == "working_plugin"
        assert catalog.find("defense", "sor").origin == "robench"
    assert sorted(caplog.messages) == [
        "plugin broken_plugin (broken_plugin) failed: "
        "ModuleNotFoundError: No module named 'missing_package' (broken_plugin.py, line 1)",
        "plugin exiting_plugin (exiting_plugin) failed: "
        "SystemExit: needs a GPU (exiting_plugin.py, line 2)",
        "plugin garbled_plugin (garbled_plugin) failed: "
        "SyntaxError: invalid syntax (garbled_plugin.py, line 1)",
        "robench_defenses of working_plugin failed: "
        "OSError: no weights (working_plugin.py, line 10)",
    ]


def test_what_an_installed_plugin_prints_stays_out_of_the_result(install):
    install("talking_plugin", f"print('loading weights')\n{WORKING}")
    result = robench_cli("list", "attacks")
    assert "loading weights" in result.stderr and "loading weights" not in result.stdout


def test_two_plugins_with_one_name_are_shown_and_refused(install):
    install("first_rival", WORKING)
    install("second_rival", WORKING)
    listed = [
        line for line in robench_cli("list", "attacks").stdout.splitlines() if "rival" in line
    ]
    assert ["Cannot be run" in line for line in listed] == [True, True]
    with pytest.raises(robench.RobenchError, match=r"_rival and \w+_rival each define the attack"):
        robench.component("attack", "installed")
    assert robench.component("attack", "pgd").label == "pgd"


def test_a_command_that_a_built_in_one_hides_is_reported(install, caplog):
    source = WORKING.replace("attacks", "commands").replace("installed", "export")
    install("hidden_plugin", source)
    assert robench_cli("--help").exit_code == 0
    assert "'export' of hidden_plugin is passed over" in caplog.text


@pytest.mark.parametrize(
    ("source", "frame"),
    [
        ("raise SystemExit(0)", "line 1, in <module>"),
        (WORKING + FAILING_HOOK, "line 10, in robench_defenses"),
    ],
)
def test_a_file_that_fails_shows_its_own_frames_only(tmp_path, source, frame):
    (file := tmp_path / "mine.py").write_text(source)
    result = robench_cli("--plugin", file, "list", "defenses")
    assert result.exit_code == 2
    assert result.stderr.count("File ") == 1 and f'mine.py", {frame}' in result.stderr


def test_an_error_inside_an_attack_shows_its_own_frames_and_its_cause(caplog):
    def look_up():
        return {}["radius"]

    def faulty(model, batch, threat):
        try:
            look_up()
        except KeyError as error:
            raise ValueError("bad settings") from error

    assert toys.run(attacks=[faulty], limit=1).failures == [
        "attack faulty: ValueError: bad settings"
    ]
    files = [line.split('"')[1] for line in caplog.text.splitlines() if "File " in line]
    assert set(files) == {__file__}
    assert "in look_up" in caplog.text and "KeyError: 'radius'" in caplog.text
