"""A hash of a defense's weights only, which does not depend on the code or the Python version."""

import hashlib

from robench import registry
from robench.components.chain import Chain
from robench.components.component import Configured


def defense_weights_of(defense: Configured) -> str | None:
    """SHA-256 of the files in its options, or else of the shipped checkpoint of its name."""
    hashes: list[object] = []
    for link in defense.links if isinstance(defense, Chain) else [defense]:
        if link.named_files:
            hashes += [contents or None for contents in link.named_files.values()]
        elif (name := link.component.name) in registry.names("checkpoints"):
            hashes.append(registry.card("checkpoints", name)["sha256"])
    return hashlib.sha256(repr(hashes).encode()).hexdigest() if hashes else None
