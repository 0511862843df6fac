"""Read what a program printed: lines of JSON as in detections.jsonl, or Darknet's JSON."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from yoloconv.boxes.thresholds import Thresholds
from yoloconv.commands.compare.sides import ImageKey, Label, Side
from yoloconv.detection.results.run import read_run_file
from yoloconv.errors import UsageError, first_line
from yoloconv.files import decode_syntax, is_file, open_text, read_bytes, read_text
from yoloconv.progress import Progress, tracked
from yoloconv.result_names import JOURNAL_FILE

_LINE_LETTERS = 2**26
_JSON_BYTES = 2**31
_FORM = (
    'Print a line for each image, as in {"image": "a.jpg", "detections": [{"class_id": 0, "score": 0.9, "box": '
    "[x0, y0, x1, y1]}]}."
)
_DARKNET_FILENAME = re.compile(r'(?m)^ "filename":".*')


def is_journal(given: object) -> bool:
    if not isinstance(given, str | os.PathLike):
        return False
    path = Path(given)
    if is_file(path / JOURNAL_FILE) or path.suffix.lower() in (".jsonl", ".json", ".ndjson"):
        return True
    return is_file(path) and bool(re.match(r'\s*(\[\s*)?\{\s*"', decode_syntax(read_bytes(path, UsageError, 256))))


def read_journal(given: Path, progress: Progress | None) -> Side:
    path = given / JOURNAL_FILE if given.is_dir() else given
    side = _with_settings(str(given), path)
    if decode_syntax(read_bytes(path, UsageError, 256)).lstrip().startswith("["):
        _read_list(path, side)
        return side
    with open_text(path, UsageError) as file:
        lines = iter(lambda: file.readline(_LINE_LETTERS), "")
        for number, line in tracked(enumerate(lines, 1), progress, "reading", "file"):
            if line.strip():
                with _placed(f"{path}:{number}"):
                    _add(side, json.loads(line.lstrip("\ufeff")))
    return side


def _with_settings(title: str, journal: Path) -> Side:
    """A result folder also knows all its names, and its thresholds."""
    if journal.name == JOURNAL_FILE and (stored := read_run_file(journal.parent)):
        settings = stored["settings"]
        with suppress(KeyError, TypeError, ValueError):
            thresholds = Thresholds(float(settings["threshold"]), dict(settings.get("class_thresholds") or ()))
            side = Side(title, list(map(str, settings["names"])), thresholds)
            side.input_wh = int(settings["width"]), int(settings["height"])
            return side
    return Side(title)


def _read_list(path: Path, side: Side) -> None:
    """An entry at a time, so that a fault has its line and the whole is never in memory as objects."""
    text = read_text(path, UsageError, _JSON_BYTES)
    text = _DARKNET_FILENAME.sub(lambda line: line[0].replace("\\", "/"), text)  # Darknet does not escape them
    between = re.compile(r"\s*,?\s*")
    decoder = json.JSONDecoder()
    position = text.index("[") + 1
    line = 1 + text.count("\n", 0, position)
    while (gap := between.match(text, position)) and not text.startswith("]", gap.end()):
        line += gap[0].count("\n")
        with _placed(f"{path}:{line}"):
            entry, position = decoder.raw_decode(text, gap.end())
            if "objects" in entry:
                side.is_relative = True
                entry = {"image": entry["filename"], "detections": list(map(_from_darknet, entry["objects"]))}
            _add(side, entry)
        line += text.count("\n", gap.end(), position)


def _from_darknet(found: dict[str, Any]) -> dict[str, Any]:
    x, y, width, height = (found["relative_coordinates"][key] for key in ("center_x", "center_y", "width", "height"))
    return found | {"score": found["confidence"], "box": [x - width / 2, y - height / 2, x + width / 2, y + height / 2]}


def _add(side: Side, record: dict[str, Any]) -> None:
    if not isinstance(record["image"], str):
        raise ValueError("its image is no text")
    image_key = ImageKey(record["image"], None if record.get("frame") is None else int(record["frame"]))
    if image_key in side.image_keys:
        raise ValueError(f"{image_key} is listed a second time")
    size_wh = int(record.get("width") or 0), int(record.get("height") or 0)
    side.add(image_key, size_wh, map(_object, record["detections"] or ()))  # Go prints an empty list as null


def _object(found: dict[str, Any]) -> tuple[Label, float, list[float]]:
    class_id = found.get("class_id")
    name = found.get("name")
    if class_id is None and name is None:
        raise ValueError("an object has neither a class_id nor a name")
    if class_id is not None and not (float(class_id).is_integer() and abs(float(class_id)) < 2**31):
        raise ValueError(f"the class_id {class_id} is no whole number")
    score = float(found["score"])
    if not -1 <= score <= 2:  # YOLOv1 leaves 0 to 1 a little
        raise ValueError(f"the score {score:g} is not from 0 to 1")
    box = found["box"]
    if not (isinstance(box, list) and len(box) == 4) or any(map(math.isnan, box)):
        raise ValueError("a box is not a list of four numbers")
    return (None if class_id is None else int(float(class_id)), None if name is None else str(name)), score, box


@contextmanager
def _placed(where: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as cause:
        raise UsageError(f"{where} is cut off, or is not JSON ({cause.msg}).", _FORM) from None
    except KeyError as cause:
        raise UsageError(f"{where} lacks the key {cause}.", _FORM) from None
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as cause:
        raise UsageError(f"{where} cannot be compared ({first_line(cause)}).", _FORM) from None
