"""A victim, attack, defense or other component, with or without its options."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import docstring_parser

from robench.base.about import About, declared_about
from robench.base.errors import RobenchError
from robench.components.file_hashes import contents_of
from robench.components.file_reads import FileHashes, files_read_by, pass_on, recording_reads
from robench.components.fingerprint import Reach, fingerprint
from robench.components.options import Option, convert_all, options_of, show_value

Kind = Literal["victim", "attack", "defense", "metric", "dataset", "ranking"]

FROM_PYTHON = "python"

# The referee shuffles the points, so every victim has this option without declaring it.
SHUFFLE = Option(
    "shuffle",
    bool | None,
    None,
    "Shuffle the points before each call. By default, on if their order matters to the victim.",
)


@dataclass(frozen=True, eq=False)
class Component:
    """A named function, the plugin that defines it, and any working folder that it needs."""

    kind: Kind
    name: str
    function: Callable[..., Any]
    origin: str
    folder: Path | None = None

    @property
    def is_built_in(self) -> bool:
        return self.origin == "robench"

    @property
    def about(self) -> About:
        return declared_about(getattr(self.function, "func", self.function))

    @property
    def signature_owner(self) -> Callable[..., Any]:
        """The callable whose signature gives the options. For a torch module, this is `forward`."""
        return getattr(self.function, "forward", self.function)

    @cached_property
    def parameters(self) -> frozenset[str]:
        return frozenset(inspect.signature(self.signature_owner).parameters)

    @cached_property
    def options(self) -> dict[str, Option]:
        try:
            own = options_of(self.signature_owner)
        except RobenchError as error:
            raise RobenchError(f"{self.name}: {error}") from None
        return own | {SHUFFLE.name: SHUFFLE} if self.kind == "victim" else own

    @cached_property
    def paragraphs(self) -> list[str]:
        """Its docstring, without the part about the options."""
        text = docstring_parser.parse(inspect.getdoc(self.function) or "").description or ""
        return [" ".join(paragraph.split()) for paragraph in text.split("\n\n")]

    @property
    def summary(self) -> str:
        return self.paragraphs[0]

    @property
    def facts(self) -> dict[str, str]:
        """The facts from `robench.about` that apply to its kind, as text to display."""
        about = self.about
        facts = {"citation": about.citation}
        if self.kind == "attack":
            facts |= {
                "access": about.access,
                "changes": ", ".join(about.changes),
                "goal": about.goal,
                "aims": "untargeted, targeted" if about.targeted else "untargeted",
            }
        if self.kind == "metric":
            facts["summary"] = about.summary
        return {name: text for name, text in facts.items() if text}

    def configure(self, given: Mapping[str, Any]) -> "Configured":
        return Configured(self, convert_all(self.options, given, self.name))


@dataclass(frozen=True, eq=False)
class Configured:
    """A component with a valid value for every option."""

    component: Component
    options: dict[str, Any]

    @property
    def about(self) -> About:
        return self.component.about

    @property
    def shown_options(self) -> dict[str, str]:
        """Every option's value, written as on the command line."""
        return {
            name: value.label if isinstance(value, Configured) else show_value(value)
            for name, value in self.options.items()
        }

    @cached_property
    def label(self) -> str:
        """The name, and the options that are not at their defaults."""
        changed = [
            f"{name}={text}"
            for name, text in self.shown_options.items()
            if isinstance(value := self.options[name], Configured)
            or fingerprint(value) != fingerprint(self.component.options[name].default)
        ]
        return ":".join([self.component.name, ",".join(changed)]).removesuffix(":")

    @property
    def parts(self) -> list["Configured"]:
        """This component, and recursively the components that are values of its options."""
        inner = (value for value in self.options.values() if isinstance(value, Configured))
        return [self, *(part for each in inner for part in each.parts)]

    @cached_property
    def named_files(self) -> dict[str, str | list[tuple[str, str]]]:
        """The hashes of the files that its path options name, computed on first use."""
        paths = {name: value for name, value in self.options.items() if isinstance(value, Path)}
        return {name: contents_of(path) for name, path in paths.items()}

    @cached_property
    def reach(self) -> Reach:
        """The fingerprint and dependencies of its code, its declared facts and its options."""
        options = {
            name: value.fingerprint if isinstance(value, Configured) else value
            for name, value in self.options.items()
        }
        function, about = self.component.function, self.about
        facts = function, options | self.named_files, about.access, about.stops_early
        return Reach((*facts, about.certifies), maker=function)

    @property
    def fingerprint(self) -> str:
        return self.reach.fingerprint

    @cached_property
    def source(self) -> str:
        """A hash of its label and paths. Editing a plugin's code or files does not change it."""
        if self.component.origin == FROM_PYTHON:
            return self.fingerprint
        paths = [value.resolve() for value in self.options.values() if isinstance(value, Path)]
        return fingerprint(self.label, paths)

    def takes(self, parameter: str) -> bool:
        """Whether it has a parameter of this name, other than an option."""
        return parameter in self.component.parameters and parameter not in self.options

    def __call__(self, *arguments: Any, **injected: Any) -> Any:
        options = dict(self.options)
        if self.component.kind == "victim":
            del options[SHUFFLE.name]
        folder = self.component.folder
        if folder and folder.is_dir():
            options = {k: v.absolute() if isinstance(v, Path) else v for k, v in options.items()}
        else:
            folder = Path()
        with self._recording_reads(), chdir(folder):
            return self.component.function(*arguments, **injected, **options)

    @contextmanager
    def _recording_reads(self) -> Iterator[None]:
        """Record the files that it opens, other than those that its options name.

        Datasets are skipped, because their fingerprint is computed from the clouds.
        """
        if self.component.kind == "dataset":
            yield
            return
        has_own_record = self.component.kind in ("attack", "defense", "metric")
        # Compute the hashes before the first call, which may change the component's state.
        named, owner = self.named_files, has_own_record and self.fingerprint
        with recording_reads() as reads:
            yield
        for name, contents in named.items() if reads.hashes else ():
            _remove_option_files(reads.hashes, self.options[name], contents)
        if not owner:
            pass_on(reads.hashes)
        for reader in (owner, *reads.source_files) if owner else ():
            files_read_by[reader].update(reads.hashes)


def _remove_option_files(
    read: FileHashes, path: Path, contents: str | list[tuple[str, str]]
) -> None:
    """Remove an option's file or folder from `read`. Raise an error if a file has changed."""
    expected = {".": contents} if isinstance(contents, str) else dict(contents)
    for name in list(read):
        if (file := Path(name).absolute()).is_relative_to(path.absolute()):
            digest = read.pop(name)
            if expected.get(file.relative_to(path.absolute()).as_posix()) not in (digest, None, ""):
                raise RobenchError(f"{name} has changed during the run; run the command again")
