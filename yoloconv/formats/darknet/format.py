"""The cfg and the weights."""

import re
from pathlib import Path

from yoloconv.darknet.sections import looks_like_weights
from yoloconv.files import decode_syntax
from yoloconv.formats.darknet.summary import summarize_cfg, summarize_weights
from yoloconv.formats.format import Format
from yoloconv.formats.summary import Summary


class _Cfg(Format):
    name, title = "cfg", "Darknet cfg"

    def recognises(self, start: bytes) -> bool:
        first_section = r"(^|\r)\ufeff?\s*\[\s*(net|network|convolutional)\s*\]"
        return bool(re.search(first_section, decode_syntax(start), re.MULTILINE | re.IGNORECASE))

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        return summarize_cfg(path, None)


class _Weights(Format):
    name, title = "weights", "Darknet weights"

    def recognises(self, start: bytes) -> bool:
        return looks_like_weights(start)

    def summarize(self, path: Path, list_nodes: bool) -> Summary:
        return summarize_weights(path)


CFG, WEIGHTS = _Cfg(), _Weights()
