"""The code that a process computes with. A worker must have the same as the command."""

import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points, version

from robench.base.plugins import GROUP
from robench.components.file_hashes import hash_of
from robench.components.fingerprint import core_fingerprint
from robench.components.libraries import NUMERIC_LIBRARIES, package_of, release_of, source_files
from robench.store.blocks import key_of

Environment = dict[str, str]


def remember_code() -> None:
    """Call it early: a process keeps the code that it has imported, whatever is edited later."""
    environment()


@cache
def framework() -> Environment:
    """What every result depends on. Machines that share a run may differ in patch releases."""
    releases = {"Python": platform.python_version(), **{n: version(n) for n in NUMERIC_LIBRARIES}}
    minor = {name: ".".join(release.split(".")[:2]) for name, release in releases.items()}
    # The version of an editable install says little, so the code counts too.
    return minor | {"robench": f"{version('robench')}, code {core_fingerprint()[:12]}"}


def environment(libraries: Iterable[str] = ()) -> Environment:
    """The framework, the installed plugins, and these further packages."""
    plugins = {f"the plugin {each}": _code_of(each) for each in plugin_packages()}
    return framework() | plugins | {each: release_of(each) for each in libraries}


def plugin_packages() -> list[str]:
    """The top-level package of each installed plugin."""
    return sorted({package_of(entry.module) for entry in entry_points(group=GROUP)})


def differences(theirs: Environment, ours: Environment) -> str:
    """How a worker differs from the command, if it does."""
    return "; ".join(
        f"{name} is {theirs.get(name, 'absent')} there and {ours.get(name, 'absent')} here"
        for name in ours | theirs
        if theirs.get(name) != ours.get(name)
    )


@cache
def _code_of(package: str) -> str:
    """By its source alone, which is the same whether it is installed from a wheel or editable."""
    return f"code {key_of(*map(hash_of, source_files(package)))[:12]}"
