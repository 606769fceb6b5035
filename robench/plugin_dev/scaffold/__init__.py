"""New plugin packages. This is on the path of `--help`, so it imports little."""

from robench.base import hookspecs

_HOOKS = [name for name in vars(hookspecs) if name.startswith("robench_")]
KINDS = [hook[len("robench_") : -1] for hook in _HOOKS if hook != "robench_commands"]
