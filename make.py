"""Set up an environment with the tested versions, and run the demo or the portable tests in it.

    py make.py demo
    py make.py test

Windows has no make, so it starts here. The Makefile calls this too. An old Python must be able to parse it.
"""

import argparse
import hashlib
import os
import subprocess
import sys
from pathlib import Path

OLDEST = (3, 11)
NEWEST = (3, 14)
ROOT = Path(__file__).resolve().parent
PORTABLE_TESTS = ("tests/platforms", "-m", "portable")  # other folders import what Windows lacks
ON_WINDOWS = os.name == "nt"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("target", choices=["demo", "test", "install", "install-dev", "check-python"])
    parser.add_argument("--venv", type=Path, default=ROOT / ".venv", help="the environment's folder")
    arguments, passed_on = parser.parse_known_args()
    if passed_on and arguments.target not in ("demo", "test"):
        parser.error(f"unrecognized arguments: {' '.join(passed_on)}")
    check_python()
    if arguments.target == "check-python":
        return
    python = install(arguments.venv.absolute(), dev=arguments.target in ("test", "install-dev"))
    if arguments.target == "demo":
        run(python, "-m", "yoloconv", "demo", *passed_on)
    elif arguments.target == "test":
        run(python, "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4", *PORTABLE_TESTS, *passed_on)


def check_python() -> None:
    if OLDEST <= sys.version_info[:2] <= NEWEST:
        return
    newest = dotted(NEWEST)
    command = f"py -{newest} make.py demo" if ON_WINDOWS else f"make demo PYTHON=python{newest}"
    sys.exit(
        f"error: yoloconv needs Python {dotted(OLDEST)} to {newest}, and this is {dotted(sys.version_info[:2])}. "
        f"Install one of those and name it, as in: {command}"
    )


def dotted(version: "tuple[int, int]") -> str:
    return f"{version[0]}.{version[1]}"


def install(venv: Path, dev: bool) -> Path:
    """The environment's Python. Its stamps tell make, and the next call, what is installed."""
    python = venv / "Scripts" / "python.exe" if ON_WINDOWS else venv / "bin" / "python"
    stamps = [venv / "installed", venv / "installed-dev"] if dev else [venv / "installed"]
    version = dotted(sys.version_info[:2])
    requirements = (ROOT / "pyproject.toml").read_bytes() + (ROOT / "constraints.txt").read_bytes()
    wanted = f"{version} {hashlib.sha256(requirements).hexdigest()}"
    if stamps[-1].exists() and stamps[-1].read_text() == wanted:
        return python
    if not python.exists():
        run(sys.executable, "-m", "venv", venv)
    elif version_of(python) != version:
        sys.exit(f"error: {venv} has Python {version_of(python)}, and this is {version}. Delete that folder first.")
    print(f"Installing into {venv}. This takes a few minutes.", flush=True)
    project = ".[dev]" if dev else "."
    # Most of TensorFlow is never imported, so compiling it all would only take time.
    run(
        python,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-compile",
        "--constraint",
        "constraints.txt",
        "--editable",
        project,
    )
    for stamp in stamps:
        stamp.write_text(wanted)
    return python


def version_of(python: Path) -> str:
    code = "import sys; print(*sys.version_info[:2], sep='.')"
    return subprocess.check_output([str(python), "-c", code], text=True).strip()


def run(*words: object) -> None:
    status = subprocess.call([str(word) for word in words], cwd=ROOT)
    if status:
        sys.exit(status)


if __name__ == "__main__":
    main()
