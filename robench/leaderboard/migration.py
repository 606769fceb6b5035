"""What the names in entries of robench 0.3.0 and earlier mean today."""

import re
from typing import Any

from robench import registry

_RELEASES_THAT_ROTATED = re.compile(r"0\.[0-3]\.\d+")


def migrated(entry: dict[str, Any]) -> dict[str, Any]:
    """The fields of an entry that change. The file stays as it is, and so does its hash."""
    data = {"note": entry["dataset_note"], "fingerprint": entry["fingerprint"]}
    fields = {key: registry.current_name(entry[key], **data) for key in ("dataset", "dataset_spec")}
    if entry["attack"].startswith("apgd:") and "attack" not in entry["custom"]:
        fields["attack"] = re.sub(r"\bloss=rivals\b", "loss=targeted-dlr", entry["attack"])
    name, _, options = fields["dataset_spec"].partition(":")
    if (
        name == "modelnet40"
        and "maybe not the papers' copy" in entry["dataset_note"]
        and _RELEASES_THAT_ROTATED.fullmatch(entry["versions"].get("robench", ""))
        and "mirrored=" not in options
    ):
        # They read the papers' files with a quarter turn, and counted any copy for their suites.
        spec = f"{name}:{options},mirrored=false" if options else f"{name}:mirrored=false"
        return fields | {"dataset_spec": spec, "suite": None}
    return fields
