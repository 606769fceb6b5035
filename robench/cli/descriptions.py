"""Components and suites, laid out for the terminal."""

from collections import Counter
from collections.abc import Iterable, Sequence

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table

from robench import registry
from robench.components.component import Component
from robench.components.options import REQUIRED, show_value
from robench.render import plain
from robench.suites import load_suite


def _grid(rows: Iterable[Sequence[str]], styles: Sequence[str]) -> RenderableType:
    table = Table.grid(padding=(0, 2))
    for style in styles:
        table.add_column(style=style, overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return Padding(table, (0, 0, 1, 2), expand=False)


def components_table(kind: str, components: Sequence[Component]) -> RenderableType:
    counts = Counter(each.name for each in components)
    clash = "Cannot be run: several plugins bring this name. Rename or remove one."
    rows = [
        (each.name, clash if counts[each.name] > 1 else each.summary, each.origin)
        for each in components
    ]
    return Group(plain(f"{kind.title()}s", "bold"), _grid(rows, ("cyan", "", "dim")))


def suites_table() -> RenderableType:
    rows = [(name, load_suite(name).description) for name in registry.names("suites")]
    return Group(plain("Suites", "bold"), _grid(rows, ("cyan", "")))


def component_page(component: Component) -> RenderableType:
    title = f"{component.name} ({component.kind}, from {component.origin})"
    parts: list[RenderableType] = [plain(title, "bold"), ""]
    for paragraph in component.paragraphs:
        parts += [plain(paragraph), ""]
    if component.facts:
        parts.append(_grid(component.facts.items(), ("cyan", "")))
    if component.options:
        rows = [
            (
                name if option.default is REQUIRED else f"{name}={show_value(option.default)}",
                f"{option.help} ({option.type_name})".strip(),
            )
            for name, option in component.options.items()
        ]
        parts += [plain("Options", "bold"), _grid(rows, ("cyan", ""))]
    return Group(*parts)


def suite_page(name: str) -> RenderableType:
    path = registry.folder("suites") / f"{name}.toml"
    lines = path.read_text(encoding="utf-8").splitlines()
    return Group(plain(f"{name} (suite)", "bold"), "", *map(plain, lines), "")
