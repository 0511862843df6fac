"""The other result formats. Each is made from the finished records, so it covers resumed runs too."""

import calendar
import csv
import io
import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, cast
from xml.etree.ElementTree import Element, indent, tostring

from yoloconv.choices import ResultFormat, listed
from yoloconv.darknet.names import are_cocos, numbered_names
from yoloconv.detection.results.journal import Record
from yoloconv.errors import UsageError, inform, warn
from yoloconv.result_names import DATASET_FOLDER, LABELS_FOLDER, NAMES_FILE, VOC_FOLDER, flat_stem

Files = Iterator[tuple[str, Iterable[bytes]]]  # each one's name in the folder, and its content
_MARK = re.compile("[ap]m?|[etz年月日년월일時时分]")  # of times and numbers
_SPECIAL = re.compile(r"\s*[=+\-@].*|[\t\r].*|#[\w/]+[!?]?|\s*(true|false|wahr|falsch|vrai|faux)\s*", re.DOTALL | re.I)


class Results(NamedTuple):
    records: Iterable[Record]  # may be read several times
    names: Sequence[str]
    folder: Path


class Writer(NamedTuple):
    place: str  # its file or folder
    files: Callable[[Results], Files]


_VALIDATION_PART = 5  # one image in this many
_NOT_IN_XML = re.compile("[\\x00-\\x08\\x0b-\\x1f\\ud800-\\udfff\\ufffe\\uffff]")
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def _array(entries: Iterable[Any]) -> Iterator[bytes]:
    yield b"["
    for number, entry in enumerate(entries):
        yield f"{',' if number else ''}\n{json.dumps(entry)}".encode()
    yield b"\n]\n"


def _darknet(results: Results) -> Files:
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

    yield "darknet.json", _array(entry(*pair) for pair in enumerate(results.records, 1))


def _coco(results: Results) -> Files:
    def entries() -> Iterator[Record]:
        if tuple(results.names) == numbered_names(80):
            warn(
                "coco.json: the classes are unnamed, so category_id is class_id + 1.",
                "Add --names coco if they are COCO's.",
            )
        category_ids = _COCO_IDS if are_cocos(results.names) else range(1, len(results.names) + 1)
        for image_id, record in zip(_image_ids(results.records), results.records, strict=True):
            for found in record["detections"]:
                x0, y0, x1, y1 = found["box"]
                yield {
                    "image_id": image_id,
                    "file_name": record["image"],
                    "category_id": category_ids[found["class_id"]],
                    "bbox": [x0, y0, round(x1 - x0, 2), round(y1 - y0, 2)],
                    "score": found["score"],
                }

    yield "coco.json", _array(entries())


def _image_ids(records: Iterable[Record]) -> Sequence[int]:
    """The number that each name ends in, as in COCO, where most have one of their own. Else they count from 1."""
    images = [record["image"] for record in records]
    matches = [re.search(r"[0-9]{1,15}$", Path(name).stem) for name in images]
    numbers = [int(match[0]) if match else None for match in matches]
    counts = Counter(numbers)
    odd = [index for index, number in enumerate(numbers) if number is None or counts[number] > 1]
    if 2 * len(odd) >= len(numbers):
        if len(odd) < len(numbers) or (len(set(images)) > 1 and set(numbers) != {None}):
            inform(f"coco.json: image_id counts from 1, since names like {images[odd[0]]} have no number of their own.")
        return range(1, len(numbers) + 1)
    ids = [number or 0 for number in numbers]
    for spare, index in enumerate(odd, max(ids) + 1):
        ids[index] = spare
    if odd:
        inform(
            f"coco.json: {len(odd)} of the names, such as {images[odd[0]]}, end in no number of their own, and get an "
            f"image_id from {ids[odd[0]]} up. The others keep their numbers."
        )
    return ids


def _label_lines(record: Record) -> Iterator[bytes]:
    width, height = record["width"], record["height"]
    for found in record["detections"]:
        x0, y0, x1, y1 = found["box"]
        box = ((x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height)
        yield f"{found['class_id']} {' '.join(f'{value:.6f}' for value in box)}\n".encode()


def _stem(folder: str, record: Record) -> str:
    stem = PurePosixPath(folder, record["output_name"]).with_suffix("")
    return f"{stem}/{record['frame']:06d}" if "frame" in record else str(stem)


def _listed(names: Sequence[str]) -> list[bytes]:
    return [f"{name}\n".encode(errors="backslashreplace") for name in names]


def _yolo(results: Results) -> Files:
    """labelImg looks for the names beside each label file."""
    folders = {LABELS_FOLDER}
    taken = set()
    for record in results.records:
        name = f"{_stem(LABELS_FOLDER, record)}.txt"
        yield name, list(_label_lines(record))
        folder, _, file = name.rpartition("/")
        folders.add(folder)
        if file.casefold() == NAMES_FILE:  # an image has taken its place
            taken.add(folder)
    for folder in sorted(folders - taken):
        yield f"{folder}/{NAMES_FILE}", _listed(results.names)
    if LABELS_FOLDER in taken:
        yield NAMES_FILE, _listed(results.names)


def _dataset(results: Results) -> Files:
    """Its images were written during the run. Label Studio and labelImg each look for the names in another place."""
    import yaml

    stems: dict[str | None, list[str]] = defaultdict(list)  # by video
    for record in results.records:
        stem = flat_stem(record["output_name"], record.get("frame"))
        yield f"{DATASET_FOLDER}/labels/{stem}.txt", _label_lines(record)
        stems[record["output_name"] if "frame" in record else None].append(stem)
    for folder in (DATASET_FOLDER, f"{DATASET_FOLDER}/labels"):
        yield f"{folder}/{NAMES_FILE}", _listed(results.names)
    held_out = set(stems.pop(None, [])[1::_VALIDATION_PART])
    for frames in stems.values():  # its end, since neighbouring frames are nearly the same image
        held_out.update(frames[math.floor(len(frames) * (1 - 1 / _VALIDATION_PART)) :])
    images = sorted((results.folder / DATASET_FOLDER / "images").glob("*"))
    for split, is_held_out in (("train", False), ("val", True)):
        own = (path.name for path in images if (path.stem in held_out) == is_held_out)
        yield f"{DATASET_FOLDER}/{split}.txt", [os.fsencode(f"./images/{name}\n") for name in own]
    stored = {"train": "train.txt", "val": "val.txt", "names": list(results.names)}
    text = yaml.safe_dump(stored, allow_unicode=True, sort_keys=False)
    yield f"{DATASET_FOLDER}/data.yaml", [f"# Model-labelled: correct the labels before training.\n{text}".encode()]


def _voc(results: Results) -> Files:
    def element(tag: str, content: object) -> Element:
        made = Element(tag)
        if isinstance(content, list):
            made.extend(element(*pair) for pair in content)
        else:
            made.text = _NOT_IN_XML.sub("?", str(content))
        return made

    def entry(found: Record) -> tuple[str, object]:
        box = list(zip(("xmin", "ymin", "xmax", "ymax"), map(round, found["box"]), strict=True))
        return "object", [("name", found["name"]), ("truncated", 0), ("difficult", 0), ("bndbox", box)]

    for record in results.records:
        size = [("width", record["width"]), ("height", record["height"]), ("depth", 3)]
        image = [
            ("filename", PurePosixPath(record["output_name"]).name),
            ("path", record["real_path"]),
            ("size", size),
        ]
        root = element("annotation", [*image, *map(entry, record["detections"])])
        indent(root)
        yield f"{_stem(VOC_FOLDER, record)}.xml", [tostring(root, "utf-8"), b"\n"]
    yield f"{VOC_FOLDER}/{NAMES_FILE}", _listed(results.names)


def _csv(results: Results) -> Files:
    def encoded(rows: Iterable[Sequence[object]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
        return text.getvalue().encode(errors="backslashreplace")

    def chunks() -> Iterator[bytes]:
        yield "\ufeff".encode()  # without the byte order mark, Excel reads UTF-8 as a legacy encoding
        yield encoded([["image", "frame", "class_id", "name", "score", "x0", "y0", "x1", "y1", "seconds"]])
        for record in results.records:
            place = [as_text(record["image"]), record.get("frame", "")]
            yield encoded(
                [
                    *place,
                    found["class_id"],
                    as_text(found["name"]),
                    found["score"],
                    *found["box"],
                    record.get("seconds", ""),
                ]
                for found in record["detections"]
            )

    yield "detections.csv", chunks()


WRITERS: dict[ResultFormat, Writer] = {
    "darknet": Writer("darknet.json", _darknet),
    "coco": Writer("coco.json", _coco),
    "yolo": Writer(LABELS_FOLDER, _yolo),
    "csv": Writer("detections.csv", _csv),
    "voc": Writer(VOC_FOLDER, _voc),
    "dataset": Writer(DATASET_FOLDER, _dataset),
}


def check_formats(formats: Iterable[str]) -> list[ResultFormat]:
    wanted = [name for name in dict.fromkeys([formats] if isinstance(formats, str) else formats) if name != "jsonl"]
    for name in wanted:
        if name not in WRITERS:
            raise UsageError(f"{name!r} is not a result format.", f"Choose from: jsonl, {listed(ResultFormat)}.")
    return cast(list[ResultFormat], wanted)


@lru_cache(maxsize=4096)
def as_text(value: str) -> str:
    """With a leading apostrophe if it could be taken for a formula, an error, a truth value, a number or a date."""
    numeric = any(map(str.isdigit, value)) and all(map(_goes_with_digits, re.findall(r"[^\W\d_]+", value.casefold())))
    return f"'{value}" if numeric or _SPECIAL.fullmatch(value) else value


def _goes_with_digits(word: str) -> bool:
    is_month = len(word) >= 3 and any(month.casefold().startswith(word) for month in calendar.month_name)
    return is_month or bool(_MARK.fullmatch(word))
