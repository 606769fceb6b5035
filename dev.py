"""Work from a clone with no set-up. Each command installs what it needs into `.venv`, once.

python dev.py run [...]    any robench command
python dev.py test [...]   the tests
python dev.py lint         ruff, mypy and the import rules
python dev.py lowest       print the oldest supported release of each dependency, for pip
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
LINTERS = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]]
IN_PARALLEL = ["--numprocesses=auto", "--maxprocesses=8", "--dist=loadfile"]


def install(extra: str = "") -> None:
    """Install robench, perhaps with an extra, unless that is done for these requirements."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = f"installed-{hashlib.sha256(wanted + bytes(ROOT)).hexdigest()[:16]}-"
    # With no extra, any of the stamps will do.
    if any(ENVIRONMENT.glob(stamp + (extra or "*"))):
        return
    print(f"Installing into {ENVIRONMENT}, which takes a few minutes once.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet"]
    requirements = [
        "--constraint",
        "constraints.txt",
        "--editable",
        f".[{extra}]" if extra else ".",
    ]
    if subprocess.call([*pip, *requirements], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed.")
    for earlier in ENVIRONMENT.glob("installed-*"):
        if not earlier.name.startswith(stamp):
            earlier.unlink()
    (ENVIRONMENT / (stamp + extra)).touch()


def lowest() -> list[str]:
    """The requirements of robench and of its extra `cluster`, each pinned to its lower bound."""
    import tomllib  # After the check of Python's version.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = project["dependencies"] + project["optional-dependencies"]["cluster"]
    return [each.replace(">=", "==") for each in requirements]


def call(program: str, *arguments: str, cwd: Path | None = None) -> int:
    process = subprocess.Popen([str(PROGRAMS / program), *arguments], cwd=cwd)
    while True:
        try:
            return process.wait()
        except KeyboardInterrupt:
            continue  # The program got the same signal, and stops in its own way.


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("robench needs Python 3.11 or later.")
    if arguments == ["lowest"]:
        print(*lowest(), sep="\n")
        return 0
    if arguments[:1] == ["test"]:
        install("test")
        return call("pytest", *IN_PARALLEL, *arguments[1:], cwd=ROOT)
    if arguments == ["lint"]:
        install("lint")
        return max(call(*linter, cwd=ROOT) for linter in LINTERS)
    install("cluster" if any(each.startswith("--scheduler") for each in arguments) else "")
    return call("robench", *arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
