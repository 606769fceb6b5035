"""Components by kind and name."""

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
    """Everything that the plugins bring. A kind's hook is called when that kind is first needed."""

    def __init__(self, plugins: Plugins) -> None:
        self.plugins = plugins
        self._by_kind: dict[Kind, dict[str, list[Component]]] = {}

    def _named(self, kind: Kind) -> dict[str, list[Component]]:
        if kind not in self._by_kind:
            named = defaultdict(list)
            for name, function, origin in self.plugins.offers(f"robench_{kind}s"):
                named[name].append(Component(kind, name, function, origin, chosen_by(origin)))
            self._by_kind[kind] = dict(named)
        return self._by_kind[kind]

    def all(self, kind: Kind) -> list[Component]:
        """Every component of a kind, in the order of registration."""
        return [component for namesakes in self._named(kind).values() for component in namesakes]

    def find(self, kind: Kind, name: str) -> Component:
        """The one component of this kind and name."""
        named = self._named(kind)
        if name not in named:
            raise RobenchError(f"unknown {kind} '{name}' {self._hint(kind, name)}")
        if len(namesakes := named[name]) > 1:
            origins = " and ".join(component.origin for component in namesakes)
            raise RobenchError(f"{origins} each bring the {kind} '{name}'; rename or remove one")
        return namesakes[0]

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
            component, options = self._reader_of(name), _joined(name, options, {"path": name})
        else:
            component = self.find(kind, name)
        if use.name:
            component = replace(component, name=use.name)
        return self._configure(component, _joined(name, options, use.options))

    def _chain(self, use: Use) -> Configured | None:
        """Defenses in a row, from `a+b` or from a tuple. A plus in a name or a path is no link."""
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
        """A user's network: the module itself, or its place in a file or in a package."""
        from torch import nn

        from robench.models import sources
        from robench.models.victim import OwnModel

        if isinstance(use.what, nn.Module):
            name, origin, options = use.name or type(use.what).__name__, FROM_PYTHON, use.options
            model, folder = OwnModel(use.what, name, tuple(options)), None
        else:
            text = str(use.what) if isinstance(use.what, str | Path) else ""
            spec = text.partition(":")[0].strip() not in self._named("victim") and parse_model_spec(
                text
            )
            if not spec:
                return None
            source, attribute, typed = spec
            stem = source.stem if isinstance(source, Path) else source
            name, origin, options = (
                use.name or f"{stem}.{attribute}",
                stem,
                _joined(stem, typed, use.options),
            )
            place = str(source.resolve() if isinstance(source, Path) else source)
            with importing(place), running(f"the import of {source}"):
                target = sources.find(source, attribute)
            model, folder = OwnModel(target, name, tuple(options), source), chosen_by(place)
        return Component("victim", name, model, origin, folder).configure(options)

    def _configure(self, component: Component, given: dict[str, Any]) -> Configured:
        """An option that is a ranking or a surrogate names a component of its own."""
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
        path = Path(name).expanduser()
        if not name or not path.exists():
            if len(path.parts) <= 1 and not path.suffix:
                return self.find("dataset", name)
            close = get_close_matches(path.name, [entry.name for entry in path.parent.glob("*")])
            hint = did_you_mean(path.name, close) if close else ""
            raise RobenchError(f"dataset {path} does not exist {hint}".rstrip())
        able = [each for each in self.all("dataset") if each.about.opens and each.about.opens(path)]
        # A reader that a user brought is meant before robench's own, which take almost any path.
        if len(brought := [each for each in able if not each.is_built_in]) > 1:
            names = " and ".join(each.name for each in brought)
            raise RobenchError(f"{names} each read {path}; name one, as in NAME:path=...")
        if able:
            return (brought or able)[0]
        raise RobenchError(f"no plugin reads {path}; `robench list datasets` shows what is read")


def _joined(owner: str, options: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    if twice := sorted(options.keys() & more.keys()):
        raise RobenchError(f"{owner}: the option '{twice[0]}' is given twice; keep one value")
    return options | more


def read_dataset(reader: Configured) -> Dataset:
    with running(f"dataset {reader.label}"):
        loaded = reader()
    if not isinstance(loaded, Dataset):
        raise RobenchError(f"{reader.label} returned {type(loaded).__name__}, not robench.Dataset")
    return loaded


def _as_function(kind: Kind, what: Any) -> Callable[..., Any]:
    """A dataset stands for the function that returns it."""
    if kind == "dataset" and isinstance(what, Dataset):
        return lambda: what
    if not callable(what):
        wanted = (
            "a name, a path or a robench.Dataset" if kind == "dataset" else "a name or a function"
        )
        raise RobenchError(f"a {type(what).__name__} is no {kind}: give {wanted}")
    return what
