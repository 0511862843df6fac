"""Split the text of a cfg into sections, as Darknet's `read_cfg` does."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.choices import Trainer
from yoloconv.darknet import limits
from yoloconv.darknet.layers import BATCH_NORM_EPSILON
from yoloconv.errors import CfgError, Message
from yoloconv.files import decode_syntax, file_size, read_bytes, split_lines
from yoloconv.signatures import identify_impostor

_BLANKS = str.maketrans("", "", " \t\r\n")
_ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "max": "maxpool",
    "conn": "connected",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "soft": "softmax",
    "lrn": "normalization",
    "silence": "empty",
}


@dataclass(frozen=True)
class Option:
    key: str
    value: str | None  # None for a line without "="
    line: int


@dataclass(frozen=True)
class Section:
    name: str  # lower case, aliases resolved
    line: int
    options: tuple[Option, ...]

    def with_value(self, key: str, value: object) -> "Section":
        others = tuple(option for option in self.options if option.key != key)
        return replace(self, options=(Option(key, str(value), self.line), *others))


@dataclass(frozen=True)
class Dialect:
    """What a trainer computes otherwise than Darknet, and no cfg can say."""

    epsilon: float = BATCH_NORM_EPSILON
    zero_border: bool = False  # around a pool of size 2 and stride 1
    bilinear: bool = False  # upsampling
    same_padding: bool = False  # TensorFlow's, in a convolution with a stride


@dataclass(frozen=True)
class Cfg:
    path: str
    net: Section
    layers: tuple[Section, ...]
    warnings: tuple[Message, ...] = ()
    trained_with: Trainer | None = None  # whose reading of the sections counts; None if nobody has said
    dialect: Dialect = Dialect()

    def text(self) -> str:
        def lines(section: Section) -> list[str]:
            options = (f"{option.key}={option.value}" for option in section.options if option.value is not None)
            return [f"[{section.name.replace('gaussian', 'Gaussian')}]", *options, ""]

        return "\n".join(line for section in (self.net, *self.layers) for line in lines(section))


def read_cfg(path: Path) -> Cfg:
    data = read_bytes(path, CfgError, limits.CFG_BYTES + 1)
    if impostor := identify_impostor(data[:512]):
        raise CfgError(f"{path} {impostor.problem}", impostor.help)
    if looks_like_weights(data):
        raise CfgError(
            f"{path} is a weights file, where a cfg was expected.",
            "Check whether the two are swapped: the cfg comes first.",
        )
    if len(data) > limits.CFG_BYTES:
        raise CfgError(
            f"{path} has {file_size(path, CfgError):,} bytes, over the limit of {limits.CFG_BYTES:,} for a cfg.",
            "Check that it is the right file.",
        )
    return split_sections(decode_syntax(data), str(path))


def looks_like_weights(start: bytes) -> bool:
    """Whether a file starts with three small int32 values, which no text does."""
    return len(start) >= 16 and start[0] < 8 and start[1:4] == start[5:8] == start[9:12] == bytes(3)


def split_sections(text: str, path: str) -> Cfg:
    found: list[tuple[str, int, list[Option]]] = []
    warnings: list[Message] = []
    for number, raw in enumerate(split_lines(text), 1):
        line = raw.translate(_BLANKS)
        if not line.strip() or line[0] in "#;":
            continue
        where = f"{path}:{number}"
        if line[0] == "[":
            found.append((_section_name(line, where), number, []))
        elif found:
            key, equals, value = line.partition("=")
            found[-1][2].append(Option(key, value if equals else None, number))
        elif "=" in line:
            raise CfgError(
                f"{where}: {raw.strip()[:60]!r} stands before any section.",
                "Give a cfg, which starts with [net]. This may be a .data file.",
            )
        else:
            warnings.append(Message(f"{where}: stray text {raw.strip()[:60]!r} before [net] is ignored.", "Delete it."))
    sections = [Section(name, line, tuple(options)) for name, line, options in found]
    if not sections:
        raise CfgError(f"{path} has no [net] section, so it is not a Darknet cfg.", "Check that it is the right file.")
    if sections[0].name != "net":
        raise CfgError(
            f"{path}:{sections[0].line}: the first section must be [net], not [{sections[0].name}].",
            "Add the [net] section of the training.",
        )
    if len(sections) == 1:
        raise CfgError(f"{path} has no layers after [net].", "Check whether the file is cut off.")
    if len(sections) - 1 > limits.LAYERS:
        raise CfgError(
            f"{path} has {len(sections) - 1:,} layers, over the limit of {limits.LAYERS:,}.",
            "Check that it is the right file.",
        )
    return Cfg(path, sections[0], tuple(sections[1:]), tuple(warnings))


def _section_name(line: str, where: str) -> str:
    # Darknet crashes on "[Convolutional]" and "[maxpool] # note", but their meaning is plain.
    match = re.fullmatch(r"\[([^\]]*)\]\s*([#;].*)?", line)
    if not match:
        raise CfgError(
            f"{where}: {line[:60]!r} is not a section header.",
            "Write the name in brackets, alone on its line, as in [convolutional].",
        )
    name = match[1].lower()[:60]
    return _ALIASES.get(name, name)
