"""Looking up components by kind and name, and configuring them from a spec or a Python object."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from robench.base.crashes import running
from robench.base.data import Dataset
from robench.base.errors import RobenchError, did_you_mean
from robench.base.plugins import Plugins
from robench.base.specs import parse_model_spec, parse_spec
from robench.base.working_folder import chosen_by, importing
from robench.components.component import FROM_PYTHON, Component, Configured, Kind
from robench.components.options import REQUIRED

KINDS: tuple[Kind, ...] = get_args(Kind)


@dataclass(frozen=True)
class Use:
    """An object or a registered name, with a label and options: see `robench.use`."""

    what: Any
    name: str | None = None
    options: dict[str, Any] = field(default_factory=dict)


class Catalog:
    """All the plugins' components. The hook for a kind is called when that kind is first needed."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self._by_kind: dict[Kind, dict[str, list[Component]]] = {}

    def _named(self, kind: Kind) -> dict[str, list[Component]]:
        if kind not in self._by_kind:
            named = defaultdict(list)
            for name, function, origin in self.plugins.offers(f"robench_{kind}s"):
                folder = self.plugins.working_folder_of(origin)
                named[name].append(Component(kind, name, function, origin, folder))
            self._by_kind[kind] = dict(named)
        return self._by_kind[kind]

    def all(self, kind: Kind) -> list[Component]:
        """Every component of a kind, in the order of registration."""
        return [component for same_name in self._named(kind).values() for component in same_name]

    def find(self, kind: Kind, name: str) -> Component:
        """The one component of this kind and name."""
        named = self._named(kind)
        if name not in named:
            raise RobenchError(f"unknown {kind} '{name}' {self._hint(kind, name)}")
        if len(same_name := named[name]) > 1:
            origins = " and ".join(component.origin for component in same_name)
            raise RobenchError(f"{origins} each define the {kind} '{name}'; rename or remove one")
        return same_name[0]

    def _hint(self, kind: Kind, name: str) -> str:
        if kind == "victim" and Path(name).is_file():
            return (
                f"(weights need a network: my_model.py:Net,weights={name} or NAME:weights={name})"
            )
        if name.partition(":")[0] in self._named(kind) or "=" in name.partition(",")[2]:
            return "(options are written name:key=value,key=value)"
        if "," in name:
            return f"(name one {kind} at a time, and repeat the flag)"
        for other in KINDS:
            if name in self._named(other):
                return f"(it is among the {other}s)"
        return did_you_mean(name, self._named(kind))

    def resolve(self, kind: Kind, wanted: Any) -> Configured:
        """Configure a component from its text form, from a Python object, or from a `Use`."""
        use = wanted if isinstance(wanted, Use) else Use(wanted)
        if kind == "victim" and (own := self._own_model(use)):
            return own
        if kind == "defense" and (chain := self._chain(use)):
            return chain
        if not isinstance(use.what, str | Path):
            function = _as_function(kind, use.what)
            plain = getattr(use.what, "func", use.what)
            name = use.name or getattr(plain, "__name__", type(plain).__name__)
            return self._configure(Component(kind, name, function, FROM_PYTHON), use.options)
        name, options = (
            (str(use.what), {}) if isinstance(use.what, Path) else parse_spec(str(use.what))
        )
        if kind == "dataset" and (isinstance(use.what, Path) or name not in self._named(kind)):
            component = self._reader_of(name)
            options = _merge_options(name, options, {"path": name})
        else:
            component = self.find(kind, name)
        if use.name:
            component = replace(component, name=use.name)
        return self._configure(component, _merge_options(name, options, use.options))

    def _chain(self, use: Use) -> Configured | None:
        """Resolve `a+b` or a tuple into a chain of defenses. Return None for a single defense."""
        from robench.components.chain import Chain, links_of

        links: Sequence[Any] = use.what if isinstance(use.what, tuple) else ()
        if isinstance(use.what, str):
            links = links_of(use.what, self._named("defense"))
        if len(links) < 2:
            return None
        if use.options:
            raise RobenchError("give options to each defense of a chain, not to the chain")
        return Chain.of([self.resolve("defense", link) for link in links], use.name)

    def _own_model(self, use: Use) -> Configured | None:
        """Resolve a user's network: an `nn.Module`, or a spec such as `my_model.py:Net`."""
        from torch import nn

        from robench.models import sources
        from robench.models.victim import OwnModel

        if isinstance(use.what, nn.Module):
            name, origin, options = use.name or type(use.what).__name__, FROM_PYTHON, use.options
            model, folder = OwnModel(use.what, name, tuple(options)), None
        else:
            text = str(use.what) if isinstance(use.what, str | Path) else ""
            is_registered = text.partition(":")[0].strip() in self._named("victim")
            if is_registered or not (spec := parse_model_spec(text)):
                return None
            source, attribute, spec_options = spec
            stem = source.stem if isinstance(source, Path) else source
            name, origin = use.name or f"{stem}.{attribute}", stem
            options = _merge_options(stem, spec_options, use.options)
            place = source.resolve() if isinstance(source, Path) else source
            with importing(place), running(f"the import of {source}"):
                target = sources.find(source, attribute)
            model, folder = OwnModel(target, name, tuple(options), source), chosen_by(place)
        return Component("victim", name, model, origin, folder).configure(options)

    def _configure(self, component: Component, given: dict[str, Any]) -> Configured:
        """Apply the options. Those of type `Ranking` or `Surrogate` are resolved as components."""
        from torch import nn

        from robench.tensors.networks import frozen_copy
        from robench.toolkit.ranking import Ranking
        from robench.toolkit.surrogate import Surrogate

        function = component.function
        if isinstance(function, nn.Module):
            component = replace(component, function=frozen_copy(function))
        if isinstance(function, type) and component.kind not in ("victim", "dataset"):
            raise RobenchError(
                f"{component.name} is a class; give an instance, {function.__name__}()"
            )
        given = dict(given)
        for name, option in component.options.items():
            if option.annotation is Ranking and isinstance(given.get(name), str):
                ranking = given[name] = self.resolve("ranking", given[name])
                if ranking.component.function is option.default and not ranking.options:
                    del given[name]
            elif option.annotation is Surrogate and (name in given or option.default != REQUIRED):
                given[name] = self.resolve("victim", given.get(name, option.default))
        return component.configure(given)

    def _reader_of(self, name: str) -> Component:
        """Find the dataset component that can open this path."""
        path = Path(name).expanduser()
        if not name or not path.exists():
            if len(path.parts) <= 1 and not path.suffix:
                return self.find("dataset", name)
            close = get_close_matches(path.name, [entry.name for entry in path.parent.glob("*")])
            hint = did_you_mean(path.name, close) if close else ""
            raise RobenchError(f"dataset {path} does not exist {hint}".rstrip())
        readers = [
            each for each in self.all("dataset") if each.about.opens and each.about.opens(path)
        ]
        # A user's reader is preferred to the built-in ones, which accept almost any path.
        if len(from_users := [each for each in readers if not each.is_built_in]) > 1:
            names = " and ".join(each.name for each in from_users)
            raise RobenchError(f"{names} each read {path}; name one, as in NAME:path=...")
        if readers:
            return (from_users or readers)[0]
        raise RobenchError(f"no plugin reads {path}; `robench list datasets` shows what is read")


def _merge_options(owner: str, options: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    if repeated := sorted(options.keys() & more.keys()):
        raise RobenchError(f"{owner}: the option '{repeated[0]}' is given twice; keep one value")
    return options | more


def read_dataset(reader: Configured) -> Dataset:
    with running(f"dataset {reader.label}"):
        loaded = reader()
    if not isinstance(loaded, Dataset):
        raise RobenchError(f"{reader.label} returned {type(loaded).__name__}, not robench.Dataset")
    return loaded


def _as_function(kind: Kind, what: Any) -> Callable[..., Any]:
    """Return a callable as it is, and wrap a `Dataset` in a function that returns it."""
    if kind == "dataset" and isinstance(what, Dataset):
        return lambda: what
    if not callable(what):
        wanted = (
            "a name, a path or a robench.Dataset" if kind == "dataset" else "a name or a function"
        )
        raise RobenchError(f"a {type(what).__name__} is not a valid {kind}: give {wanted}")
    return what
