"""The cfg and names beside a .weights file. The three always belong together, and no edit is lost."""

import filecmp
import hashlib
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yoloconv.darknet.layers import Network
from yoloconv.darknet.names import listed_names
from yoloconv.darknet.parser import try_parse
from yoloconv.darknet.sections import read_cfg
from yoloconv.errors import UsageError
from yoloconv.files import decode_syntax, read_bytes, refuse_overwriting
from yoloconv.importing.imported import ImportedModel
from yoloconv.importing.stock import with_size

# The checksums are of the rest of the cfg and of the names, and show whether they were edited.
_HEADING = "# Written by yoloconv, for the weights of the same name. Checksums: {} {}\n\n"


def companions_of(imported: ImportedModel, weights: Path) -> dict[Path, str]:
    """The text of each that has to be written."""
    cfg_path = weights.with_suffix(".cfg")
    names_path = weights.with_suffix(".names")
    cfg = with_size(imported.cfg, imported.network.input_shape.size_wh)
    if imported.recorded:
        cfg = replace(cfg, net=cfg.net.with_value("letter_box", int(imported.recorded.resize == "letterbox")))
    names = _listed(imported.names)
    old_cfg = decode_syntax(read_bytes(cfg_path, UsageError)) if cfg_path.exists() else ""
    old_names = _listed(listed_names(names_path)) if names_path.exists() else ""
    heading = re.match(_HEADING.format(r"(\w+)", r"(\w+)").replace("\n", r"\r?\n"), old_cfg)
    files = {}
    if not (old_cfg and _is_the_given_cfg(cfg_path, imported)):
        if old_cfg and not (heading and heading[1] == _checksum(old_cfg[heading.end() :])):
            raise _in_the_way(cfg_path, weights)
        files[cfg_path] = _HEADING.format(_checksum(cfg.text()), _checksum(names)) + cfg.text()
    if old_names != names:
        if old_names and not (heading and heading[2] == _checksum(old_names)):
            raise _in_the_way(names_path, weights)
        files[names_path] = names
    for path in files:
        refuse_overwriting(path, imported.files)
    return files


def _is_the_given_cfg(path: Path, imported: ImportedModel) -> bool:
    """Or a copy of it, and still that of the result, but for its size and how pictures are fitted."""

    def facts(network: Network | None) -> object:
        return network and ([layer.shape for layer in network.layers], [head.decoding for head in network.heads])

    given = Path(imported.cfg.path)
    if imported.whole or not filecmp.cmp(path, given, shallow=False):
        return False
    as_given = replace(read_cfg(given), trained_with=imported.cfg.trained_with, dialect=imported.cfg.dialect)
    return facts(try_parse(as_given, imported.network.input_shape.size_wh)) == facts(imported.network)


def _listed(names: Sequence[str]) -> str:
    return "".join(f"{name}\n" for name in names)


def _checksum(text: str) -> str:
    """Windows and git may change the line ends."""
    return hashlib.sha256(text.replace("\r", "").encode()).hexdigest()[:12]


def _in_the_way(path: Path, weights: Path) -> UsageError:
    return UsageError(
        f"{path}: is needed for {weights.name}, but is there already, and was edited or is not yoloconv's. Move it "
        "away, or choose another output."
    )
