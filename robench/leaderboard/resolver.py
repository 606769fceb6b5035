"""Finding the data and components that entries name.

An entry's text never runs code or reads a path.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from robench import registry
from robench.base.data import Dataset
from robench.base.errors import RobenchError
from robench.base.plugins import Plugins
from robench.base.specs import parse_spec
from robench.components.catalog import Catalog
from robench.components.chain import links_of
from robench.components.component import Configured, Kind
from robench.components.dataset_specs import dataset_with_spec, is_plain_type
from robench.leaderboard.privacy import without_folders
from robench.results.cells import unnumbered


class UnavailableError(RobenchError):
    """Something that an entry needs was neither supplied nor registered."""


class Resolver:
    """Looks among what the user supplied, and then among what the plugins register."""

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
        data, spec = dataset_with_spec(self._catalog, wanted)
        self._data.setdefault(data.fingerprint, (data, spec))

    def _names(self, kind: Kind) -> set[str]:
        return {component.name for component in self._catalog.all(kind)}

    def dataset(self, fingerprint: str, text: str) -> tuple[Dataset, str]:
        """The data with this fingerprint, and the registered text that gives it, if any does."""
        text = registry.current_name(text, fingerprint=fingerprint)
        if fingerprint not in self._data and text not in self._tried:
            self._tried.add(text)
            with suppress(RobenchError, OSError):
                self._registered("dataset", text)
                self._load(text)
        if fingerprint not in self._data:
            raise UnavailableError(
                f"no data here has the fingerprint {fingerprint[:12]}; give it with --use-dataset"
            )
        return self._data[fingerprint]

    def components(self, kind: Kind, label: str, *, custom: bool) -> list[tuple[Configured, Any]]:
        """All that have this label, each with what `robench.run` would take for it."""
        label = unnumbered(label)
        if given := self._given.get((kind, label)):
            return given
        advice = "give --plugin" + f" or --use-{kind}" * (kind != "attack")
        if custom:
            raise UnavailableError(f"the {kind} {label} is the submitter's own; {advice}")
        try:
            return [(self._registered(kind, label), label)]
        except RobenchError as error:
            raise UnavailableError(f"{error}; {advice}") from None

    def _registered(self, kind: Kind, text: str) -> Configured:
        """Only a registered name, and only options that are numbers or fixed choices."""
        for link in links_of(text, self._names(kind)) if kind == "defense" else [text]:
            name, options = parse_spec(link)
            if name not in self._names(kind):
                raise RobenchError(f"no plugin here provides the {kind} '{name}'")
            bare = self._catalog.find(kind, name)
            for key in options.keys() & bare.options.keys():
                if not is_plain_type(bare.options[key].annotation):
                    raise RobenchError(f"the {kind} {text} may name a file in '{key}'")
        return self._catalog.resolve(kind, text)


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [given]
