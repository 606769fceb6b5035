"""Writing a plugin package from the templates."""

import re
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from jinja2 import Environment, PackageLoader, StrictUndefined

from robench.base.errors import RobenchError
from robench.base.files import atomically
from robench.base.plugins import Plugins
from robench.components.catalog import Catalog
from robench.components.component import Kind
from robench.results.result import RESERVED_COLUMNS

# Such a name means nothing else in Python, TOML, Markdown, a shell or a path.
_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*", re.IGNORECASE | re.ASCII)
_LONGEST_NAME = 60


def write_package(name: str, kind: str, folder: Path) -> Path:
    """Make the folder, and return the file that holds the component."""
    module = f"robench_{name.lower().replace('-', '_')}"
    _check_name(name, kind, module)
    source = folder / module / f"{kind}.py"
    files = {
        "pyproject.toml": folder / "pyproject.toml",
        "README.md": folder / "README.md",
        "hook.py": folder / module / "__init__.py",
        f"{kind}.py": source,
        "test.py": folder / "tests" / f"test_{module}.py",
    }
    templates = Environment(
        loader=PackageLoader(__package__),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
        trim_blocks=True,
    )
    try:
        folder.mkdir(parents=True)
    except FileExistsError:
        raise RobenchError(f"{folder} exists; choose another name, or a folder with --to") from None
    try:
        for template, path in files.items():
            text = templates.get_template(f"{template}.jinja").render(
                name=name, kind=kind, module=module
            )
            with atomically(path) as partial:
                partial.write_text(text, encoding="utf-8")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    return source


def _check_name(name: str, kind: str, module: str) -> None:
    if len(name) > _LONGEST_NAME or not _NAME.fullmatch(name):
        raise RobenchError(
            f"{name!r} is no name for a plugin: use up to {_LONGEST_NAME} letters and digits, with "
            "- or _ between them and a letter first. The folder is chosen with --to"
        )
    for component in Catalog(Plugins()).all(cast(Kind, kind)):
        if component.name == name:
            raise RobenchError(f"{component.origin} has the {kind} '{name}'; choose another name")
    if kind == "metric" and name in RESERVED_COLUMNS:
        raise RobenchError(f"a column of the results is called '{name}'; choose another name")
    if find_spec(module):
        raise RobenchError(f"a package {module} is installed already; choose another name")
