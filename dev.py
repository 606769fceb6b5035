"""Work from a clone with no set-up. The first call installs robench into `.venv`.

python dev.py run [...]    any robench command
python dev.py test [...]   the tests
python dev.py lint         ruff, mypy and the import rules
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


def install() -> None:
    """Install, unless that was done for these very requirements."""
    wanted = b"".join((ROOT / name).read_bytes() for name in ("pyproject.toml", "constraints.txt"))
    stamp = ENVIRONMENT / f"installed-{hashlib.sha256(wanted + bytes(ROOT)).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}, which takes a few minutes once.", file=sys.stderr)
    venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet"]
    requirements = ["--constraint", "constraints.txt", "--editable", ".[dev]"]
    if subprocess.call([*pip, *requirements], cwd=ROOT, stdout=sys.stderr):
        sys.exit("The installation failed.")
    for outdated in ENVIRONMENT.glob("installed-*"):
        outdated.unlink()
    stamp.touch()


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
    install()
    if arguments[:1] == ["test"]:
        return call("pytest", *arguments[1:], cwd=ROOT)
    if arguments == ["lint"]:
        return max(call(*linter, cwd=ROOT) for linter in LINTERS)
    return call("robench", *arguments)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
