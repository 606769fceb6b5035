"""The data and components that entries name. An entry's text never runs code or reads a path."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from robench import registry
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.plugins import Plugins
from robench.base.specs import parse_spec
from robench.components.catalog import Catalog, read_dataset
from robench.components.chain import links_of
from robench.components.component import Configured, Kind
from robench.leaderboard.privacy import without_folders
from robench.reports.defenses import unnumbered


class NotAtHandError(RobenchError):
    """Something that an entry needs was neither supplied nor registered."""


class Supplies:
    """What the user handed in, and then what the plugins register."""

    def __init__(
        self,
        datasets: Sequence[Any] = (),
        victims: Sequence[Any] = (),
        defenses: Sequence[Any] = (),
        plugins: Iterable[str | Path] = (),
    ) -> None:
        self.plugins = [plugins] if isinstance(plugins, str | Path) else list(plugins)
        self._catalog = Catalog(Plugins(self.plugins))
        self._data: dict[str, tuple[Dataset, str]] = {}
        self._tried: set[str] = set()
        self._given: dict[tuple[Kind, str], list[tuple[Configured, Any]]] = {}
        for each in _several(datasets):
            self._load(each)
        kinds: dict[Kind, Sequence[Any]] = {"victim": victims, "defense": defenses}
        for kind, items in kinds.items():
            for each in _several(items):
                self._add(kind, each)

    def _add(self, kind: Kind, wanted: Any) -> None:
        configured = self._catalog.resolve(kind, wanted)
        label = without_folders(configured.label)
        self._given.setdefault((kind, label), []).append((configured, wanted))

    def _load(self, wanted: Any) -> None:
        reader = self._catalog.resolve("dataset", wanted)
        data = read_dataset(reader)
        name, shown = parse_spec(without_folders(reader.label))
        options = [f"{key}={text}" for key, text in shown.items() if _is_plain(reader, key)]
        # A plain path to a copy of a registered dataset stands for that dataset.
        if not isinstance(wanted, str) or parse_spec(wanted)[0] != name:
            name, options = data.name, []
        spec = ":".join([name, ",".join(options)]).removesuffix(":")
        spec = registry.current_name(spec, note=data.note) * (name in self._names("dataset"))
        self._data.setdefault(data.fingerprint, (data, spec))

    def _names(self, kind: Kind) -> set[str]:
        return {component.name for component in self._catalog.all(kind)}

    def add_files_of(self, command: Sequence[str], fingerprint: str) -> None:
        """The data and weights files that a run's own command names. Its model files are code."""
        for flag, text in pairwise(command):
            with suppress(RobenchError, OSError):
                if flag in ("-d", "--dataset") and fingerprint not in self._data:
                    # Under its old name, other data would be downloaded.
                    is_a_path = "path=" in text or Path(text).exists()
                    renamed = registry.current_name(text, fingerprint=fingerprint)
                    self._load_once(text if is_a_path else renamed)
                elif flag in ("-v", "--victim") and parse_spec(text)[0] in self._names("victim"):
                    self._add("victim", text)
                elif flag in ("-f", "--defense"):
                    self._add("defense", text)

    def _load_once(self, text: str) -> None:
        if text not in self._tried:
            self._tried.add(text)
            self._load(text)

    def dataset(self, fingerprint: str, text: str) -> tuple[Dataset, str]:
        """The data with this fingerprint, and the registered text that gives it, if any does."""
        if fingerprint not in self._data:
            text = registry.current_name(text, fingerprint=fingerprint)
            with suppress(RobenchError, OSError):
                self._registered("dataset", text)
                self._load_once(text)
        if fingerprint not in self._data:
            raise NotAtHandError(
                f"no data here has the fingerprint {fingerprint[:12]}; give it with --use-dataset"
            )
        return self._data[fingerprint]

    def components(self, kind: Kind, label: str, *, custom: bool) -> list[tuple[Configured, Any]]:
        """All that go by this label, each with what `robench.run` would take for it."""
        label = unnumbered(label)
        if given := self._given.get((kind, label)):
            return given
        advice = "give --plugin" + f" or --use-{kind}" * (kind != "attack")
        if custom:
            raise NotAtHandError(f"the {kind} {label} is the submitter's own; {advice}")
        try:
            return [(self._registered(kind, label), label)]
        except RobenchError as error:
            raise NotAtHandError(f"{error}; {advice}") from None

    def _registered(self, kind: Kind, text: str) -> Configured:
        """Only a registered name, and only options that are numbers or fixed choices."""
        for link in links_of(text, self._names(kind)) if kind == "defense" else [text]:
            name, options = parse_spec(link)
            if name not in self._names(kind):
                raise RobenchError(f"no plugin here brings the {kind} '{name}'")
            bare = self._catalog.find(kind, name)
            for key in options.keys() & bare.options.keys():
                if not _is_plain_type(bare.options[key].annotation):
                    raise RobenchError(f"the {kind} {text} may name a file in '{key}'")
        return self._catalog.resolve(kind, text)


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]


def _is_plain(configured: Configured, option: str) -> bool:
    return _is_plain_type(configured.component.options[option].annotation)


def _is_plain_type(annotation: Any) -> bool:
    if get_origin(annotation) is Literal:
        return True
    if hasattr(annotation, "__metadata__"):
        return _is_plain_type(annotation.__origin__)
    if parts := get_args(annotation):
        return all(map(_is_plain_type, parts))
    return isinstance(annotation, type) and issubclass(annotation, int | float | Enum | None)
