"""A chain of defenses that are applied one after another, such as `sor+srs`."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from robench.base.errors import RobenchError
from robench.components.component import Component, Configured
from robench.components.fingerprint import fingerprint
from robench.tensors.clouds import Clouds
from robench.tensors.draws import Draws


def links_of(text: str, names: Collection[str]) -> list[str]:
    """Split `a+b` into one spec for each defense.

    A plus sign among a defense's options, as in a path, splits only if a defense's name follows.
    """
    if text.strip() in names:
        return [text]
    first, *parts = text.split("+")
    links = [first]
    for part in parts:
        name = part.partition(":")[0].strip()
        if name in names or (":" not in links[-1] and f"{links[-1]}+{name}" not in names):
            links.append(part)
        else:
            links[-1] += f"+{part}"
    return links


@dataclass(frozen=True, eq=False)
class Chain(Configured):
    """Each defense gets the output of the previous one. Only the last may call the victim."""

    links: Sequence[Configured]

    @classmethod
    def of(cls, links: Sequence[Configured], name: str | None) -> "Chain":
        for link in links[:-1]:
            if link.takes("model"):
                raise RobenchError(f"{link.label} calls the victim, so it can only end a chain")
        label = name or "+".join(link.label for link in links)
        return cls(
            Component("defense", label, _apply_in_order, links[0].component.origin), {}, links
        )

    @property
    def shown_options(self) -> dict[str, str]:
        return {name: text for link in self.links for name, text in link.shown_options.items()}

    @cached_property
    def label(self) -> str:
        return self.component.name

    @property
    def parts(self) -> list[Configured]:
        return [part for link in self.links for part in link.parts]

    @property
    def fingerprint(self) -> str:
        return fingerprint([link.fingerprint for link in self.links])

    @cached_property
    def source(self) -> str:
        return fingerprint([link.source for link in self.links])

    def takes(self, parameter: str) -> bool:
        return any(link.takes(parameter) for link in self.links)

    def __call__(self, *arguments: Any, **injected: Any) -> Any:
        return _apply_in_order(self.links, *arguments, **injected)


def _apply_in_order(
    links: Sequence[Configured], points: Tensor, draws: Draws | None = None, model: Any = None
) -> Tensor | list[Tensor]:
    """Apply the defenses to one cloud at a time, as they may leave clouds of different sizes."""
    results = []
    for row, cloud in enumerate(points):
        offered = {"draws": draws and draws[[row]], "model": model}
        for link in links:
            result = link(cloud[None], **{k: v for k, v in offered.items() if link.takes(k)})
            cloud = result if link.takes("model") else Clouds.of(result).unbind()[0]
        results.append(cloud)
    return results if model is None else torch.cat(results)
