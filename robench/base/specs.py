"""Parsing a spec, the text that names a component: `name` or `name:key=value,key=value`."""

import re
from itertools import product
from math import prod
from pathlib import Path

from robench.base.errors import RobenchError

# A comma or colon separates only where a key follows, so paths may hold both.
_KEY = r"\s*[\w-]+\s*="
_BEFORE_OPTIONS = re.compile(f":(?={_KEY})")
_BETWEEN_OPTIONS = re.compile(f",(?={_KEY})")
_NAME = r"[A-Za-z_][\w.]*"
_OPTIONS = r"(?:[,:](?P<options>.*))?"
_MODEL_FILE = re.compile(rf"(?P<file>.+?\.py)(?::(?P<name>{_NAME}))?{_OPTIONS}", re.IGNORECASE)
_MODEL_MODULE = re.compile(rf"(?P<module>{_NAME}):(?P<name>{_NAME}){_OPTIONS}")
_SWEEP = re.compile(r"(?<==)([^,=|]*\|[^,=]*)")
_MAX_COMBINATIONS = 1000


def expand_sweeps(text: str) -> list[str]:
    """Expand a sweep such as `a:x=1|2,y=3|4` into one spec for each combination of values."""
    parts = _SWEEP.split(text)
    choices = [part.split("|") if position % 2 else [part] for position, part in enumerate(parts)]
    if (count := prod(map(len, choices))) > _MAX_COMBINATIONS:
        raise RobenchError(f"a sweep of {count:,} combinations; the limit is {_MAX_COMBINATIONS:,}")
    return ["".join(combination) for combination in product(*choices)]


def parse_spec(text: str) -> tuple[str, dict[str, str]]:
    """Split a spec into the component's name and its options."""
    name, *options = _BEFORE_OPTIONS.split(text.strip(), maxsplit=1)
    return name.strip(), parse_options(options[0], name) if options else {}


def parse_model_spec(text: str) -> tuple[Path | str, str | None, dict[str, str]] | None:
    """Split `my_model.py:Net,key=value` into file or module, name and options; else return None."""
    text = text.strip()
    if found := _MODEL_MODULE.fullmatch(text) or _MODEL_FILE.fullmatch(text):
        source = found.groupdict().get("module") or found["file"]
        options = parse_options(found["options"], source) if found["options"] else {}
        is_file = source.lower().endswith(".py")
        return Path(source).expanduser() if is_file else source, found["name"], options
    return None


def parse_options(text: str, owner: str) -> dict[str, str]:
    """Read `key=value,key=value`. A dash in a key stands for an underscore."""
    options: dict[str, str] = {}
    for pair in _BETWEEN_OPTIONS.split(text.strip().removesuffix(",")):
        key, equals, value = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if not (key and equals and value):
            raise RobenchError(f"{owner}: write '{pair}' as key=value")
        if key in options:
            raise RobenchError(f"{owner}: '{key}' is given twice")
        options[key] = value
    return options
