"""The other result formats. Each is made from the finished records, so it covers resumed runs too."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, cast
from xml.etree.ElementTree import Element, indent, tostring

from yoloconv.choices import ResultFormat, listed
from yoloconv.darknet.names import are_cocos, numbered_names
from yoloconv.errors import UsageError, warn
from yoloconv.layout import DATASET_FOLDER, LABELS_FOLDER, VOC_FOLDER, flat_stem
from yoloconv.results.journal import Record
from yoloconv.results.spreadsheets import as_text

Files = Iterator[tuple[str, Iterable[bytes]]]  # each one's name in the folder, and its content
Writer = Callable[[Iterable[Record], Sequence[str]], Files]  # from the records and the class names

_NOT_IN_XML = re.compile("[\\x00-\\x08\\x0b-\\x1f\\ud800-\\udfff\\ufffe\\uffff]")
_COCO_IDS = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]


def _array(entries: Iterable[Any]) -> Iterator[bytes]:
    yield b"["
    for number, entry in enumerate(entries):
        yield f"{',' if number else ''}\n{json.dumps(entry)}".encode()
    yield b"\n]\n"


def _darknet(records: Iterable[Record], names: Sequence[str]) -> Files:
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

    yield "darknet.json", _array(entry(*pair) for pair in enumerate(records, 1))


def _coco(records: Iterable[Record], names: Sequence[str]) -> Files:
    def entries() -> Iterator[Record]:
        if tuple(names) == numbered_names(80):
            warn("coco.json: the classes are unnamed, so category_id is class_id + 1. For COCO's, add --names coco.")
        category_ids = _COCO_IDS if are_cocos(names) else range(1, len(names) + 1)
        for image_id, record in zip(_image_ids(records), records, strict=True):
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
            warn(f"coco.json: image_id counts from 1, since names like {images[odd[0]]} have no number of their own.")
        return range(1, len(numbers) + 1)
    ids = [number or 0 for number in numbers]
    for spare, index in enumerate(odd, max(ids) + 1):
        ids[index] = spare
    if odd:
        warn(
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


def _yolo(records: Iterable[Record], names: Sequence[str]) -> Files:
    names_file = f"{LABELS_FOLDER}/classes.txt"
    for record in records:
        name = f"{_stem(LABELS_FOLDER, record)}.txt"
        yield name, list(_label_lines(record))
        names_file = "classes.txt" if name.casefold() == names_file else names_file  # a picture has taken its place
    yield names_file, _listed(names)


def _dataset(records: Iterable[Record], names: Sequence[str]) -> Files:
    """Its pictures were written during the run."""
    import yaml

    for record in records:
        yield (
            f"{DATASET_FOLDER}/labels/{flat_stem(record['output_name'], record.get('frame'))}.txt",
            _label_lines(record),
        )
    listed = yaml.safe_dump(
        {"train": "images", "val": "images", "nc": len(names), "names": list(names)},
        allow_unicode=True,
        sort_keys=False,
    )
    yield (
        f"{DATASET_FOLDER}/data.yaml",
        [f"# Model-labelled: correct the labels before you train on them.\n{listed}".encode()],
    )


def _voc(records: Iterable[Record], names: Sequence[str]) -> Files:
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

    for record in records:
        size = [("width", record["width"]), ("height", record["height"]), ("depth", 3)]
        picture = [
            ("filename", PurePosixPath(record["output_name"]).name),
            ("path", record["real_path"]),
            ("size", size),
        ]
        root = element("annotation", [*picture, *map(entry, record["detections"])])
        indent(root)
        yield f"{_stem(VOC_FOLDER, record)}.xml", [tostring(root, "utf-8"), b"\n"]
    yield f"{VOC_FOLDER}/classes.txt", _listed(names)


def csv_file(records: Iterable[Record], names: Sequence[str], end: int | None = None) -> Files:
    def encoded(rows: Iterable[Sequence[object]]) -> bytes:
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(row[:end] for row in rows)
        return text.getvalue().encode(errors="backslashreplace")

    def chunks() -> Iterator[bytes]:
        yield "\ufeff".encode()  # without the byte order mark, Excel reads UTF-8 as a legacy encoding
        yield encoded([["image", "frame", "class_id", "name", "score", "x0", "y0", "x1", "y1", "seconds"]])
        for record in records:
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
    "darknet": _darknet,
    "coco": _coco,
    "yolo": _yolo,
    "csv": csv_file,
    "voc": _voc,
    "dataset": _dataset,
}


def check_formats(formats: Iterable[str]) -> list[ResultFormat]:
    wanted = [name for name in dict.fromkeys([formats] if isinstance(formats, str) else formats) if name != "jsonl"]
    for name in wanted:
        if name not in WRITERS:
            raise UsageError(f"{name!r} is not a result format. Choose from: jsonl, {listed(ResultFormat)}.")
    return cast(list[ResultFormat], wanted)
