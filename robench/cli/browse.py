"""`robench list` and `robench describe`."""

import click

from robench.base.errors import RobenchError, did_you_mean
from robench.base.plugins import Plugins


@click.command("list")
@click.argument("kind", required=False)
def list_components(kind: str | None) -> None:
    """List what can be run, and where it came from.

    KIND is victims, attacks, defenses, metrics, datasets, rankings or suites.
    """
    from rich.console import Console

    from robench.cli.descriptions import components_table, suites_table
    from robench.components.catalog import KINDS, Catalog

    plurals = [*(f"{each}s" for each in KINDS), "suites"]
    wanted = f"{kind.lower().removesuffix('s')}s" if kind else None
    if kind and wanted not in plurals:
        raise RobenchError(f"unknown kind '{kind}' {did_you_mean(kind, plurals)}")
    catalog, console = Catalog(Plugins()), Console()
    for each in KINDS:
        if wanted in (None, f"{each}s"):
            console.print(components_table(each, catalog.all(each)))
    if wanted in (None, "suites"):
        console.print(suites_table())


@click.command()
@click.argument("name")
def describe(name: str) -> None:
    """Explain a component or a suite, with its options."""
    from rich.console import Console

    from robench import registry
    from robench.cli.descriptions import component_page, suite_page
    from robench.components.catalog import KINDS, Catalog

    catalog = Catalog(Plugins())
    components = [component for kind in KINDS for component in catalog.all(kind)]
    suites = registry.names("suites")
    pages = [component_page(component) for component in components if component.name == name]
    if name in suites:
        pages.append(suite_page(name))
    if not pages:
        known = {*suites, *(component.name for component in components)}
        raise RobenchError(f"nothing is called '{name}' {did_you_mean(name, known)}")
    for page in pages:
        Console().print(page)
