"""The cfgs, class names and demonstration model that ship with yoloconv."""

from pathlib import Path
from typing import get_args

from yoloconv.choices import Architecture

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds the folders in the package; a checkout has them at its top level.
_ROOT = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent

CFG_FOLDER = _ROOT / "cfg"
DEMO_FOLDER = _ROOT / "weights"
EXAMPLES_FOLDER = _ROOT / "examples"
CONSTRAINTS = _ROOT / "constraints.txt"
COCO_NAMES = CFG_FOLDER / "coco.names"
ARCHITECTURES: tuple[str, ...] = get_args(Architecture)


def bundled_cfg(name: str) -> Path:
    return CFG_FOLDER / f"{name}.cfg"
