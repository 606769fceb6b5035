"""Naming a dataset by its registered name and options, so that another machine can load it."""

from enum import Enum
from typing import Any, Literal, get_args, get_origin

from robench import registry
from robench.base.data import Dataset
from robench.base.specs import parse_spec
from robench.components.catalog import Catalog, read_dataset


def dataset_with_spec(catalog: Catalog, wanted: Any) -> tuple[Dataset, str]:
    """Read a dataset, and return it with its spec. The spec is empty if it is not registered."""
    reader = catalog.resolve("dataset", wanted)
    data, name, declared = read_dataset(reader), reader.component.name, reader.component.options
    options = [
        f"{key}={text}"
        for key, text in reader.shown_options.items()
        if is_plain_type(declared[key].annotation) and reader.options[key] != declared[key].default
    ]
    # A path to a copy of a registered dataset gets the name of that dataset.
    if not isinstance(wanted, str) or parse_spec(wanted)[0] != name:
        name, options = data.name, []
    if name not in {each.name for each in catalog.all("dataset")}:
        return data, ""
    spec = f"{name}:{','.join(options)}" if options else name
    return data, registry.current_name(spec, note=data.note)


def is_plain_type(annotation: Any) -> bool:
    """Whether an option of this type is a number or a fixed choice, and so cannot name a file."""
    if get_origin(annotation) is Literal:
        return True
    if hasattr(annotation, "__metadata__"):
        return is_plain_type(annotation.__origin__)
    if parts := get_args(annotation):
        return all(map(is_plain_type, parts))
    return isinstance(annotation, type) and issubclass(annotation, int | float | Enum | None)
