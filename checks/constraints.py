"""Write constraints.txt: the newest versions that pip would install on each of the given Pythons.

Each Python's own pip is asked, since that is what users run. uv's one answer for all Pythons has versions
that some of them cannot install.
"""

import json
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

_HEADING = "# The versions that were tested. `make constraints` renews this file.\n"
_ON_OTHER_SYSTEMS = ("appnope", "colorama")  # needed only on macOS or Windows, so pip would leave them out here


def resolved(python: str) -> tuple[str, dict[str, str]]:
    """That Python's version, and the version of each package."""
    options = ["--quiet", "--dry-run", "--ignore-installed", "--report", "-"]
    printed = subprocess.check_output([python, "-m", "pip", "install", *options, ".[dev]", *_ON_OTHER_SYSTEMS])
    report = json.loads(printed)
    versions = {}
    for package in report["install"]:
        versions[str(canonicalize_name(package["metadata"]["name"]))] = package["metadata"]["version"]
    del versions["yoloconv"]
    return report["environment"]["python_version"], versions


def lines_for(versions_by_python: dict[str, dict[str, str]]) -> Iterator[str]:
    """A line has a marker only where the Pythons differ."""
    for name in sorted(set().union(*versions_by_python.values())):
        pythons_by_version = defaultdict(list)
        for python, versions in versions_by_python.items():
            if name in versions:
                pythons_by_version[versions[name]].append(python)
        for version, pythons in pythons_by_version.items():
            if len(pythons_by_version) == 1:
                yield f"{name}=={version}\n"
            else:
                marker = " or ".join(f'python_version == "{python}"' for python in pythons)
                yield f"{name}=={version}; {marker}\n"


if __name__ == "__main__":
    lines = lines_for(dict(map(resolved, sys.argv[1:])))
    Path("constraints.txt").write_text(_HEADING + "".join(lines), "utf-8")
