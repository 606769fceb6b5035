"""The `robench` program. It runs the command in a child process, to outlive a plugin's crash."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from robench.base import crashes

_VARIABLE = "ROBENCH_WATCHED"
_ONLY_PRINTING = {"--help", "-h", "--version"}
_SECONDS_OF_ONE_INTERRUPT = 0.5


def main() -> None:
    """Run the command line in `sys.argv`, and exit."""
    # Removed, so that a program that a plugin starts does not take it for its own.
    if settings := os.environ.pop(_VARIABLE, ""):
        path, parent, earlier = json.loads(settings)
        crashes.be_watched(path, parent)
        crashes.earlier.update(earlier)
        _merge_interrupts()
    elif sys.argv[1:] and sys.argv[-1] not in _ONLY_PRINTING:
        sys.exit(_supervise())

    from robench.cli import main as commands

    try:
        commands(prog_name="robench")
    except SystemExit as error:
        crashes.finish(error.code if isinstance(error.code, int) else int(bool(error.code)))
        raise
    except BaseException:
        crashes.finish(1)
        raise


def _supervise() -> int:
    """The command's exit status. After a component's crash, the command is started again."""
    crashed: dict[str, str] = {}
    while True:
        ended = _run_once(crashed)
        if not ended.finished:
            during = f" while running {ended.activity}" if ended.activity else ""
            if ended.skippable and not ended.was_stopped and ended.activity not in crashed:
                _say(f"The process {ended.cause}{during}. Starting again without it.")
                crashed[ended.activity] = ended.cause
                continue
            _say(f"Error: the process {ended.cause}{during}.")
        if ended.status < 0:
            return 128 - ended.status
        return ended.status if ended.finished else 1


def _run_once(crashed: dict[str, str]) -> crashes.Exit:
    watch = crashes.Watch()
    variables = os.environ | {_VARIABLE: json.dumps([watch.path, os.getpid(), crashed])}
    # Open files stay open, for an argument such as the shell's <(...).
    child = subprocess.Popen([sys.executable, *sys.orig_argv[1:]], env=variables, close_fds=False)

    def forward(number: int, _: object) -> None:
        with suppress(ValueError):  # Windows cannot send Ctrl-C, but its console does.
            child.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, forward)
    return watch.exit_of(child.wait())


def _merge_interrupts() -> None:
    """Ctrl-C arrives twice, from the terminal and from the parent, and should interrupt once."""
    last = -_SECONDS_OF_ONE_INTERRUPT

    def interrupt(*_: object) -> None:
        nonlocal last
        if time.monotonic() - last >= _SECONDS_OF_ONE_INTERRUPT:
            last = time.monotonic()
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)


def _say(text: str) -> None:
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
