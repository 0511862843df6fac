"""The other result formats. Each is made from the finished journal, so it covers resumed runs too."""

import csv
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, cast

from yoloconv.batch.journal import Record
from yoloconv.choices import ResultFormat, listed
from yoloconv.errors import UsageError
from yoloconv.files import staged

_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
# What a spreadsheet would take for a formula, a number, a date or a truth value.
_NOT_TEXT = re.compile(
    r"\s*[=+\-@].*|[\t\r].*|[$(]?[\d.][\d\s.,:/eE%+\-)]*|true|false|[a-z]{3,9}-\d+", re.DOTALL | re.IGNORECASE
)


def _write_array(path: Path, entries: Iterable[Any]) -> None:
    with staged(path) as scratch, scratch.open("w", encoding="ascii") as file:
        file.write("[")
        for number, entry in enumerate(entries):
            file.write(f"{',' if number else ''}\n{json.dumps(entry)}")
        file.write("\n]\n")


def _darknet(folder: Path, records: Iterable[Record], names: Sequence[str]) -> None:
    def entry(number: int, record: Record) -> Record:
        objects = [
            {
                "class_id": found["class_id"],
                "name": found["name"],
                "relative_coordinates": dict(
                    zip(("center_x", "center_y", "width", "height"), found["relative_box"], strict=True)
                ),
                "confidence": found["score"],
            }
            for found in record["detections"]
        ]
        return {"frame_id": number, "filename": record["image"], "objects": objects}

    _write_array(folder / "darknet.json", (entry(*pair) for pair in enumerate(records, 1)))


def _coco(folder: Path, records: Iterable[Record], names: Sequence[str]) -> None:
    """An image's id is the number that its name ends in, as in COCO, if each has its own. Else they count from 1."""
    matches = (re.search(r"[0-9]{1,15}$", Path(record["image"]).stem) for record in records)
    numbers = [int(match[0]) if match else None for match in matches]
    image_ids = numbers if None not in numbers and len(set(numbers)) == len(numbers) else range(1, len(numbers) + 1)
    is_coco = len(names) == 80 and names[0] in ("person", "class_0")
    entries = (
        {
            "image_id": image_id,
            "file_name": record["image"],
            "category_id": _COCO_IDS[found["class_id"]] if is_coco else found["class_id"] + 1,
            "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
            "score": found["score"],
        }
        for image_id, record in zip(image_ids, records, strict=True)
        for found in record["detections"]
        for x0, y0, x1, y1 in [found["box"]]
    )
    _write_array(folder / "coco.json", entries)


def _yolo(folder: Path, records: Iterable[Record], names: Sequence[str]) -> None:
    for record in records:
        name = Path(record["output_name"]).with_suffix("")
        path = folder / "labels" / (f"{name}/{record['frame']:06d}.txt" if "frame" in record else f"{name}.txt")
        lines, width, height = [], record["width"], record["height"]
        for found in record["detections"]:
            x0, y0, x1, y1 = found["box"]
            box = ((x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height)
            lines.append(f"{found['class_id']} {' '.join(f'{value:.6f}' for value in box)}\n")
        with staged(path) as scratch:
            scratch.write_text("".join(lines), encoding="ascii")


def _csv(folder: Path, records: Iterable[Record], names: Sequence[str]) -> None:
    def as_text(value: str) -> str:
        return f"'{value}" if _NOT_TEXT.fullmatch(value) else value

    # Without the byte order mark, Excel reads UTF-8 as a legacy encoding.
    with (
        staged(folder / "detections.csv") as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        table.writerow(["image", "frame", "class_id", "name", "score", "x0", "y0", "x1", "y1"])
        for record in records:
            for found in record["detections"]:
                place = [as_text(record["image"]), record.get("frame", "")]
                table.writerow([*place, found["class_id"], as_text(found["name"]), found["score"], *found["box"]])


Writer = Callable[[Path, Iterable[Record], Sequence[str]], None]  # the folder, the records and the class names

_WRITERS: dict[ResultFormat, Writer] = {"darknet": _darknet, "coco": _coco, "yolo": _yolo, "csv": _csv}


def writers_for(formats: Iterable[str]) -> list[Writer]:
    wanted = [name for name in dict.fromkeys([formats] if isinstance(formats, str) else formats) if name != "jsonl"]
    for name in wanted:
        if name not in _WRITERS:
            raise UsageError(f"{name!r} is not a result format. Choose from: jsonl, {listed(ResultFormat)}.")
    return [_WRITERS[cast(ResultFormat, name)] for name in wanted]
