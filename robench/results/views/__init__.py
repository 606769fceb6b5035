"""The views: each lays results out as a table, for runs and leaderboards alike.

To add one, add a module to this package with a function `table`, decorated with `view`. It is then
`robench report --view MODULE_NAME` in every format. With a `position`, it is also on a run's HTML
page, on a leaderboard's site and among the files that the site offers.
"""

import inspect
import pkgutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from robench.base.errors import RobenchError, did_you_mean
from robench.results.result_set import ResultSet
from robench.results.table import Table

MakeTables = Callable[..., Iterator[Table]]


@dataclass(frozen=True)
class View:
    """A way to lay out results. `view` explains the fields."""

    make: MakeTables
    position: int | None
    per_setting: bool
    by_class: bool

    @property
    def name(self) -> str:
        return self.make.__module__.rpartition(".")[2]

    def tables(self, results: ResultSet, **options: Any) -> list[Table]:
        """Its tables, without those that have no rows."""
        parameters = inspect.signature(self.make).parameters
        for option in options.keys() - parameters.keys():
            flag = "column" if option == "columns" else option
            raise RobenchError(f"the view '{self.name}' does not take --{flag}")
        for option, parameter in list(parameters.items())[1:]:
            if parameter.default is parameter.empty and option not in options:
                raise RobenchError(f"the view '{self.name}' needs --{option}")
        if not self.by_class and results.is_split:
            raise RobenchError(f"the view '{self.name}' does not take --by-class")
        parts = results.by_setting() if self.per_setting else [results]
        tables = (table for part in parts for table in self.make(part, **options))
        return [replace(table, name=self.name) for table in tables if table.rows]


def view(
    *, position: int | None = None, per_setting: bool = True, by_class: bool = False
) -> Callable[[MakeTables], View]:
    """Declare a view: a function that takes a `ResultSet` and any options, and yields tables.

    Args:
        position: Its place on pages, lowest first. Without one, it is shown only on request.
        per_setting: Call it once for each setting, so that it sees only comparable results.
        by_class: It can show results that `--by-class` has split.
    """
    return lambda make: View(make, position, per_setting, by_class)


def view_names() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(__path__)]


def find_view(name: str) -> View:
    if name not in (names := view_names()):
        raise RobenchError(f"unknown view '{name}' {did_you_mean(name, names)}")
    return import_module(f"{__name__}.{name}").table
