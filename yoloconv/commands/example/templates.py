"""Keep the lines of a program that a model needs, and put its constants in. examples/README.md has the markers."""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

_BLOCK = re.compile(r"\s*(?:#|//) @(?:if (.*)|end)")
_LINE = re.compile(r"(.*)  (?:#|//) @ (.*)")
_CONSTANT = re.compile(r"(.*? = ).*?([;,]?)  (#|//) @= (\w+) ?(.*)")
_COLUMNS = 116


class Code(str):
    """Source text that is put into a program without quoting."""


def filled(source: str, traits: Collection[str], constants: Mapping[str, Any], suffix: str) -> str:
    def holds(condition: str) -> bool:
        terms = (term.split("|") for term in condition.split())
        return all(any((word.lstrip("!") in traits) != word.startswith("!") for word in words) for words in terms)

    lines = []
    open_blocks = []
    for line in source.splitlines():
        if block := _BLOCK.fullmatch(line):
            open_blocks.append(holds(block[1])) if block[1] else open_blocks.pop()
        elif not all(open_blocks):
            continue
        elif constant := _CONSTANT.fullmatch(line):
            start, end, mark, name, comment = constant.groups()
            if comment:
                indent = line.removesuffix(line.lstrip())
                lines.append(f"{indent}{mark} {comment}")
            lines.append(start + _literal(constants[name], suffix, _COLUMNS - len(start)) + end)
        elif not (own := _LINE.fullmatch(line)) or holds(own[2]):
            lines.append(own[1] if own else line)
    return "\n".join(lines) + "\n"


def _literal(value: Any, suffix: str, room: int = _COLUMNS) -> str:
    is_c = suffix in (".c", ".cpp", ".h")
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        if is_c:
            return _c_string(value)
        return repr(value) if suffix == ".py" else json.dumps(value)
    if not isinstance(value, list | tuple):
        return f"{value:.9g}"
    items = [_literal(item, suffix) for item in value]
    (start, end) = "{}" if is_c else "[]"
    text = ", ".join(items)
    if len(text) < room:
        return start + text + end
    rows = [""]
    for item in items:
        if rows[-1] and len(rows[-1]) + len(item) > _COLUMNS - 4:
            rows.append("")
        rows[-1] += f" {item},"
    return "\n".join([start, *(f"   {row}" for row in rows), end])


def _c_string(text: str) -> str:
    """Octal escapes end after three digits, unlike hexadecimal ones. Two question marks could start a trigraph."""
    plain = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'
