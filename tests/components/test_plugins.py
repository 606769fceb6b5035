from robench.components.catalog import Catalog
from robench.components.plugins import Plugins

WORKING = """
import robench

@robench.hookimpl
def robench_attacks():
    return {"installed": lambda model, batch, threat: batch.points}

@robench.hookimpl
def robench_defenses():
    raise OSError("no weights")
"""


def install(folder, name, source):
    (folder / f"{name}.py").write_text(source)
    (metadata := folder / f"{name}-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(f"[robench]\n{name} = {name}\n")


def test_installed_plugins_are_found_and_a_broken_one_costs_one_line(tmp_path, monkeypatch, caplog):
    install(tmp_path, "working_plugin", WORKING)
    install(tmp_path, "broken_plugin", "import missing_package")
    monkeypatch.syspath_prepend(tmp_path)
    for _ in range(2):
        catalog = Catalog(Plugins())
        assert catalog.find("attack", "installed").origin == "working_plugin"
        assert catalog.find("defense", "sor").origin == "robench"
    assert caplog.messages == [
        "plugin broken_plugin (broken_plugin) failed: "
        "ModuleNotFoundError: No module named 'missing_package'",
        "robench_defenses of working_plugin failed: OSError: no weights",
    ]
