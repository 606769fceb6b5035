"""Write docs/reference/commands.md from the code: `python docs/make_reference.py`."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

import robench
from robench import registry, toolkit
from robench.base import hookspecs
from robench.base.plugins import Plugins
from robench.cli import main
from robench.components.catalog import KINDS, Catalog
from robench.components.component import Component
from robench.components.options import REQUIRED, show_value
from robench.suites import load_suite

PAGE = Path(__file__).parent / "reference" / "commands.md"


def _row(*entries: str) -> str:
    return "| " + " | ".join(entry.replace("|", "\\|") for entry in entries) + " |"


def _first_paragraph(thing: object) -> str:
    return " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())


def _commands(group: click.Context) -> Iterator[str]:
    for name in group.command.list_commands(group):
        context = click.Context(group.command.get_command(group, name), group, name)
        if isinstance(context.command, click.Group):
            yield from _commands(context)
        else:
            yield from (f"### {context.command_path}", "", "```text", context.get_help(), "```", "")


def _component(component: Component) -> Iterator[str]:
    yield from (f"### {component.name}", "")
    for paragraph in component.paragraphs:
        yield from (paragraph, "")
    if facts := component.facts:
        yield from (" ".join(f"{name.title()}: {text}." for name, text in facts.items()), "")
    if component.options:
        yield from (_row("option", "type", "default", "meaning"), _row(*["---"] * 4))
        for name, option in component.options.items():
            default = "required" if option.default is REQUIRED else show_value(option.default)
            yield _row(f"`{name}`", option.type_name, default, option.help)
        yield ""


def _lines() -> Iterator[str]:
    yield from (
        "# Commands and components",
        "",
        "Made from the code by `docs/make_reference.py`.",
        "",
    )
    root = click.Context(main, info_name="robench", terminal_width=100, **main.context_settings)
    yield from ("## Commands", "", *_commands(root))
    catalog = Catalog(Plugins())
    for kind in KINDS:
        yield from (f"## {kind.title()} components", "")
        for component in catalog.all(kind):
            if component.origin == "robench":
                yield from _component(component)
    yield from ("## Suites", "")
    yield from (f"- `{name}`: {load_suite(name).description}" for name in registry.names("suites"))
    yield from ("", "## Hooks", "")
    for name, hook in vars(hookspecs).items():
        if name.startswith("robench_"):
            yield from (f"### {name}", "", inspect.getdoc(hook) or "", "")
    for module in (robench, toolkit):
        yield from (f"## {module.__name__}", "", "`help()` on each name says more.", "")
        yield from (f"- `{n}`: {_first_paragraph(getattr(module, n))}" for n in _documented(module))
        yield ""


def _documented(module: object) -> list[str]:
    names = (name for name in vars(module)["__all__"] if name != "hookimpl")
    return [name for name in names if not inspect.ismodule(getattr(module, name))]


def reference() -> str:
    return "\n".join(_lines())


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
