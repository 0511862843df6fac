"""Read ground truth: YOLO label files, a Darknet .data file, or COCO JSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from yoloconv.batch.sources import Source, find_sources
from yoloconv.darknet.names import find_written, read_data
from yoloconv.errors import LabelError, first_line, warn
from yoloconv.files import read_bytes, read_lines

_LABEL_BYTES = 2**24


class Truth(NamedTuple):
    class_id: int
    box_xywh: tuple[float, ...]  # left, top, width and height, in fractions of the image
    crowd: bool = False


@dataclass(frozen=True)
class Dataset:
    sources: list[Source]
    truths: list[list[Truth]]  # for each source


def read_dataset(images: Path, labels: Path | None, names: Sequence[str]) -> Dataset:
    if images.suffix.lower() == ".json":
        return _read_coco(images, None, names)
    if images.suffix.lower() == ".data":
        written = read_data(images).get("valid")
        listed = find_written(written, images) if written else None
        if listed is None:
            raise LabelError(f"{images}: has no valid= line that names an existing list of images. Correct it.")
        images = listed
    if labels and labels.suffix.lower() == ".json":
        return _read_coco(labels, images, names)
    sources = find_sources(images, videos=False)
    files = [_label_file(source, labels) for source in sources]
    if not any(files):
        raise LabelError(
            f"{labels or images}: no label files were found. Each image needs a .txt of the same name, beside "
            "it or in a parallel labels/ folder. Use --labels for another folder or for COCO JSON."
        )
    if None in files:
        example = sources[files.index(None)].path
        warn(f"{files.count(None)} of {len(files)} images have no label file and count as empty, such as {example}.")
    return Dataset(sources, [_read_yolo(file, len(names)) if file else [] for file in files])


def _label_file(source: Source, folder: Path | None) -> Path | None:
    path = Path(source.path).absolute().with_suffix(".txt")
    if folder:
        candidates = [folder / Path(source.name).parent / path.name]
    else:
        parts = path.parts
        swaps = [index for index, part in enumerate(parts[:-1]) if part.lower() in ("images", "jpegimages")]
        candidates = [path, *(Path(*parts[:index], "labels", *parts[index + 1 :]) for index in reversed(swaps))]
        candidates += [path.parent / "labels" / path.name, path.parent.parent / "labels" / path.name]
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _read_yolo(path: Path, classes: int) -> list[Truth]:
    truths = []
    for number, line in enumerate(read_lines(path, LabelError, _LABEL_BYTES), 1):
        if not line.strip():
            continue
        where = f"{path}:{number}: {line.strip()[:80]!r}"
        try:
            class_id, x, y, width, height = map(float, line.split())
        except ValueError:
            raise LabelError(
                f"{where} is not a label. Write five numbers with decimal points and spaces between them: "
                "class, centre x, centre y, width, height."
            ) from None
        if not class_id.is_integer() or not 0 <= class_id < classes:
            raise LabelError(f"{where} has class {class_id:g}, but the model's classes are 0 to {classes - 1}.")
        if not all(0 <= value <= 1.05 for value in (x, y, width, height)):  # labelling tools overshoot a little
            raise LabelError(f"{where} has values outside 0 to 1. Give the box in fractions of the image, not pixels.")
        truths.append(Truth(int(class_id), (x - width / 2, y - height / 2, width, height)))
    return truths


def _read_coco(path: Path, images: Path | None, names: Sequence[str]) -> Dataset:
    place = "the top level"
    try:
        stored = json.loads(read_bytes(path, LabelError))
        entries = {entry["id"]: entry for entry in stored["images"]}
        class_ids = _match_categories(stored, names, path)
        truths: dict[Any, list[Truth]] = {key: [] for key in entries}
        for number, annotation in enumerate(stored["annotations"]):
            place = f"annotation {number}"
            entry = entries[annotation["image_id"]]
            sides = (entry["width"], entry["height"]) * 2
            box = tuple(value / side for value, side in zip(annotation["bbox"], sides, strict=True))
            if not all(map(math.isfinite, box)) or min(box[2:]) < 0:
                raise ValueError(f"bbox {annotation['bbox']}")
            truths[entry["id"]].append(
                Truth(class_ids[annotation["category_id"]], box, bool(annotation.get("iscrowd")))
            )
        place = "the list of images"
        by_file = {str(entry["file_name"]).replace("\\", "/"): truths[key] for key, entry in entries.items()}
    except json.JSONDecodeError as cause:
        raise LabelError(f"{path}:{cause.lineno}: is not valid JSON ({cause.msg}).") from None
    except (KeyError, TypeError, ValueError, ZeroDivisionError) as cause:
        raise LabelError(
            f"{path}: is not COCO ground truth: {place} has a missing or bad value ({first_line(cause)}). It needs "
            "images (id, file_name, width, height), categories, and annotations (image_id, category_id, bbox)."
        ) from None
    return _pair_with_files(by_file, path, images)


def _pair_with_files(by_file: dict[str, list[Truth]], path: Path, images: Path | None) -> Dataset:
    dataset = Dataset([], [])
    if images is None:
        for name, truths in by_file.items():
            found = find_written(name, path) or find_written(f"images/{name}", path)
            if found is None:
                raise LabelError(
                    f"{path}: its image {name!r} was not found. Give the folder of images, and this file with --labels."
                )
            dataset.sources.append(Source(str(found), str(found.resolve()), name))
            dataset.truths.append(truths)
        return dataset
    bare = [name.rpartition("/")[2] for name in by_file]
    by_name = dict(zip(bare, by_file.values(), strict=True)) if len(set(bare)) == len(bare) else {}
    sources = find_sources(images, videos=False)
    for source in sources:
        if (listed := by_file.get(source.name, by_name.get(Path(source.path).name))) is not None:
            dataset.sources.append(source)
            dataset.truths.append(listed)
    if not dataset.sources:
        raise LabelError(f"{path}: lists none of the images in {images}. Do they belong together?")
    if len(dataset.sources) < max(len(sources), len(by_file)):
        warn(
            f"only {len(dataset.sources)} images are both in {images} ({len(sources)}) and in {path} ({len(by_file)})."
        )
    return dataset


def _match_categories(stored: dict[str, Any], names: Sequence[str], path: Path) -> dict[Any, int]:
    """By name where that works, and else by order: COCO's "motorcycle" is Darknet's "motorbike"."""
    categories = {entry["id"]: str(entry["name"]).casefold() for entry in stored["categories"]}
    by_name = {name.casefold(): index for index, name in enumerate(names)}
    used = {annotation["category_id"] for annotation in stored["annotations"]}
    unknown = [name for key, name in categories.items() if key in used and name not in by_name]
    if not unknown:
        return {key: by_name[name] for key, name in categories.items() if name in by_name}
    ordered = {key: index for index, key in enumerate(sorted(categories))}
    if len(ordered) == len(names) and all(
        by_name.get(categories[key], index) == index for key, index in ordered.items()
    ):
        return ordered
    raise LabelError(
        f"{path}: its category {unknown[0]!r} is not a class of the model, and the two lists do not match "
        "by order either. Give names that match with --names."
    )
