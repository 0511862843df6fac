"""Windows neither renames nor deletes a file that is open or mapped. On Linux, this notes each attempt."""

import os
import sys
from pathlib import Path

_CHANGES = {"os.remove": (0,), "os.rename": (0, 1), "shutil.rmtree": (0,)}  # with the arguments that are paths


def files_in_use():
    mapped = {line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text(errors="replace").splitlines()}
    return mapped | {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}


def watch(report):
    """For the rest of the process."""

    def hook(event, arguments):
        for index in _CHANGES.get(event, ()):
            path = os.path.realpath(os.fsdecode(arguments[index]))
            for used in files_in_use():
                if (used == path or used.startswith(f"{path}/")) and not used.endswith("lock"):
                    report(f"{event} while in use: {used}")

    sys.addaudithook(hook)
