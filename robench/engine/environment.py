"""The code that a process computes with. A worker must have the same as the command."""

import platform
import sys
from functools import cache
from importlib.metadata import entry_points, version
from importlib.util import find_spec
from pathlib import Path

from robench.components.fingerprint import contents_of, core_fingerprint
from robench.components.plugins import GROUP
from robench.store.blocks import key_of

Environment = dict[str, str]


@cache
def remember_code() -> None:
    """Call it early: a process keeps the code that it has imported, whatever is edited later."""
    for package in plugin_packages():
        _code_of(package)


def environment() -> Environment:
    found = {
        "Python": _minor(platform.python_version()),
        "torch": _minor(version("torch")),
        "numpy": _minor(version("numpy")),
        # By their code: the version of an editable install says little, and may be stale.
        "robench": f"code {core_fingerprint()[:8]}",
    }
    return found | {
        f"the plugin {each}": f"code {_code_of(each)[:8]}" for each in plugin_packages()
    }


def plugin_packages() -> list[str]:
    """The top-level package of each installed plugin."""
    return sorted({entry.module.partition(".")[0] for entry in entry_points(group=GROUP)})


def differences(theirs: Environment, ours: Environment) -> str:
    """How a worker differs from the command, if it does."""
    return "; ".join(
        f"{name} is {theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here"
        for name in ours | theirs
        if theirs.get(name) != ours.get(name)
    )


def _minor(release: str) -> str:
    return ".".join(release.split(".")[:2])


@cache
def _code_of(package: str) -> str:
    spec = sys.modules[package].__spec__ if package in sys.modules else find_spec(package)
    if spec is None:
        return ""
    folders = map(Path, spec.submodule_search_locations or ())
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
    return key_of(*map(contents_of, files or [Path(spec.origin or package)]))
