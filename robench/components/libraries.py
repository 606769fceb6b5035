"""Telling installed libraries from the user's own code, and one release from another."""

import hashlib
import importlib.util
import re
import site
import sys
import sysconfig
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.metadata import Distribution
from pathlib import Path

from robench.components.file_hashes import hash_of

# Every result depends on these, so their versions are part of every key.
NUMERIC_LIBRARIES = ("torch", "numpy", "numba", "scipy")

_FRAMEWORK = {*NUMERIC_LIBRARIES, "robench", "pydantic", "annotated_types"}
_LIBRARY_FOLDERS = tuple(
    {sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()}
)
_releases: dict[str, tuple[ModuleSpec, str]] = {}


def package_of(module_name: str) -> str:
    return module_name.partition(".")[0]


def is_framework(package: str) -> bool:
    """Whether it is part of Python, or of what robench itself computes with."""
    return package in sys.stdlib_module_names or package in _FRAMEWORK


def is_library(module_name: str) -> bool:
    """Whether pip installed a module: in site-packages, or in a folder on `PYTHONPATH`."""
    package = package_of(module_name)
    if is_framework(package):
        return True
    if package == "__main__":
        return False
    if not (spec := _spec_of(package)):
        return package not in sys.modules
    return any(
        str(place).startswith(_LIBRARY_FOLDERS) or package in _installed_in(place.parent)
        for place in _places_of(spec)
    )


def release_of(package: str) -> str:
    """A package's version, and a hash of its source and of the versions of all that it requires.

    The answer is cached until the package is imported again, as the process runs the old code.
    """
    with suppress(Exception):  # The code that uses the package will report the error.
        importlib.import_module(package)
    if not (spec := _spec_of(package)):
        return "absent"
    if package not in _releases or _releases[package][0] is not spec:
        installed = _distributions_of(package, spec)
        facts = [hash_of(file) for file in source_files(package)], _requirements(installed)
        code = f"code {hashlib.sha256(repr(facts).encode()).hexdigest()[:12]}"
        _releases[package] = spec, f"{installed[0].version}, {code}" if installed else code
    return _releases[package][1]


def source_files(package: str) -> list[Path]:
    places = _places_of(spec) if (spec := _spec_of(package)) else []
    return [
        file
        for place in places
        for file in (sorted(place.rglob("*.py")) if place.is_dir() else [place])
    ]


def _spec_of(package: str) -> ModuleSpec | None:
    if package in sys.modules:
        return getattr(sys.modules[package], "__spec__", None)
    return importlib.util.find_spec(package) if package else None


def _places_of(spec: ModuleSpec) -> list[Path]:
    """A package's folders, or a module's file."""
    return [Path(each) for each in spec.submodule_search_locations or [spec.origin or ""] if each]


def _distributions_of(package: str, spec: ModuleSpec) -> list[Distribution]:
    folders = (_installed_in(place.parent).get(package, ()) for place in _places_of(spec))
    return [Distribution.at(folder) for several in folders for folder in several]


def _installed_in(folder: Path) -> dict[str, list[Path]]:
    """The `.dist-info` folders that list each top-level module of a folder."""
    return _read_records(folder, folder.stat().st_mtime_ns) if folder.is_dir() else {}


@cache
def _read_records(folder: Path, _modified_time: int) -> dict[str, list[Path]]:
    owners: dict[str, list[Path]] = {}
    for record in sorted(folder.glob("*.dist-info/RECORD")):
        for name in set(re.findall(rb"^\w+", record.read_bytes(), flags=re.MULTILINE)):
            owners.setdefault(name.decode(), []).append(record.parent)
    return owners


def _requirements(installed: list[Distribution]) -> dict[str, str]:
    """The version of each distribution that these need, directly or not."""
    versions: dict[str, str] = {}
    waiting = list(installed)
    # Importing setuptools adds its private copies of packages to the path of that process alone.
    folders = [each for each in sys.path if Path(each).name != "_vendor"]
    while waiting:
        for requirement in waiting.pop().requires or ():
            name = re.split(r"[^\w.-]", requirement)[0].lower()
            if name in versions or is_framework(name) or re.search(r"\bextra *==", requirement):
                continue
            # A requirement for another platform is not installed.
            if required := next(iter(Distribution.discover(name=name, path=folders)), None):
                waiting.append(required)
                versions[name] = required.version
    return versions
