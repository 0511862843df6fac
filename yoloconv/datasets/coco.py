"""Read ground truth from COCO JSON."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from yoloconv.darknet.written_paths import find_written
from yoloconv.datasets.pixels import Labelled, upright
from yoloconv.datasets.truths import Dataset, Truth, Truths
from yoloconv.errors import LabelError, first_line, warn
from yoloconv.files import is_file, read_text
from yoloconv.progress import Progress
from yoloconv.sources.finding import find_sources
from yoloconv.sources.items import Source

_JSON_BYTES = 2**32


def read_coco(path: Path, images: Path | None, progress: Progress | None = None) -> Dataset:
    """`images` is where the pictures are, if the user said so."""
    listed, names = _read(path)
    pairs = _beside(listed, path) if images is None else _among(listed, path, images, progress)
    owners: dict[str, Labelled] = {}
    for source, image in pairs:
        other = owners.setdefault(source.real_path, image)
        if other is not image:
            raise LabelError(
                f"{path}: its images {other.file_name!r} and {image.file_name!r} are the same file, {source.path}. "
                "List each picture once."
            )
    return Dataset(
        [source for source, _ in pairs], Truths(upright(image, source, path) for source, image in pairs), names, path
    )


def _read(path: Path) -> tuple[list[Labelled], tuple[str, ...]]:
    place = "the top level"
    try:
        stored = json.loads(read_text(path, LabelError, _JSON_BYTES))
        for part in ("images", "categories"):
            _check_ids(stored[part], part, path)
        categories = sorted(stored["categories"], key=lambda entry: (len(str(entry["id"])), entry["id"]))
        class_ids = {entry["id"]: number for number, entry in enumerate(categories)}
        names = tuple(str(entry["name"]).strip() for entry in categories)
        place = "the list of images"
        images = {
            entry["id"]: Labelled(str(entry["file_name"]), (float(entry["width"]), float(entry["height"])), [])
            for entry in stored["images"]
        }
        for number, annotation in enumerate(stored["annotations"]):
            place = f"annotation {number}"
            image = images[annotation["image_id"]]
            box = tuple(float(value) / side for value, side in zip(annotation["bbox"], image.size_wh * 2, strict=True))
            if not all(map(math.isfinite, box)) or min(box[2:]) < 0:
                raise ValueError(f"bbox {annotation['bbox']}")
            image.truths.append(
                Truth(class_ids[annotation["category_id"]], box, bool(int(annotation.get("iscrowd") or 0)))
            )
    except json.JSONDecodeError as cause:
        raise LabelError(f"{path}:{cause.lineno}: is not valid JSON ({cause.msg}).") from None
    except (KeyError, TypeError, ValueError, ZeroDivisionError, RecursionError, OverflowError) as cause:
        raise LabelError(
            f"{path}: is not COCO ground truth: {place} has a missing or bad value ({first_line(cause)}). It needs "
            "images (id, file_name, width, height), categories, and annotations (image_id, category_id, bbox)."
        ) from None
    if not images:
        raise LabelError(f"{path}: lists no images, so there is nothing to measure. Export the data set again.")
    if stored["annotations"] and all(float(value) <= 1 for entry in stored["annotations"] for value in entry["bbox"]):
        raise LabelError(f"{path}: all its boxes lie within 0 to 1. COCO's bbox is left, top, width, height in pixels.")
    return list(images.values()), names


def _check_ids(entries: Iterable[dict[str, Any]], part: str, path: Path) -> None:
    for key, count in Counter(entry["id"] for entry in entries).most_common(1):
        if count > 1:
            raise LabelError(
                f"{path}: {count} of its {part} have the id {key!r}, so an annotation could mean any of them. "
                "Were two files joined? Give each an id of its own."
            )


def _beside(listed: Sequence[Labelled], path: Path) -> list[tuple[Source, Labelled]]:
    split = path.stem.rpartition("_")[2]
    root = path.absolute().parent.parent  # annotations/instances_val2017.json
    first = [
        path.parent / "images",
    ]
    if path.absolute().parent.name == "annotations":
        first += [root / split, root / "images" / split]
    files = find_written([image.file_name for image in listed], path, first=first)
    for image, file in zip(listed, files, strict=True):
        if not is_file(file):
            raise LabelError(
                f"{path}: its image {image.file_name!r} was not found. Give the folder of images, and this file "
                "with --labels."
            )
    return [
        (Source(str(f), os.path.realpath(f), image.file_name), image) for image, f in zip(listed, files, strict=True)
    ]


def _among(
    listed: Sequence[Labelled], path: Path, images: Path, progress: Progress | None
) -> list[tuple[Source, Labelled]]:
    sources = {source.real_path: source for source in find_sources(images, videos=False, progress=progress)}
    folders = list(dict.fromkeys(Path(os.path.abspath(source.path)).parent for source in sources.values()))  # noqa: PTH100
    top = Path(os.path.commonpath(folders))
    home = Path(os.path.abspath(path)).parent  # noqa: PTH100
    # The JSON's own place or name often tells which of several folders it is about: val/labels.json, val2017.json.
    inside = [folder for folder in folders if top in home.parents and folder.is_relative_to(home)]
    likely = inside or [folder for folder in folders if folder.name in path.stem]
    first = [*([images] if images.is_dir() else []), top, *likely]
    others = [folder for folder in folders if folder not in first]
    names = [image.file_name for image in listed]
    files = find_written(names, path, first=first, alike=others, among=sources)
    found = [sources.get(os.path.realpath(file)) for file in files]
    by_name = {Path(source.path).name: source for source in sources.values()}
    bare = [by_name.get(name.replace("\\", "/").rpartition("/")[2]) for name in names]
    matched = [source for source in bare if source]
    are_unique = len(by_name) == len(sources) and len(set(matched)) == len(matched)
    if are_unique and len(matched) > sum(map(bool, found)):
        warn(
            f"{path}: its images are matched with those in {images} by their file names alone, which are all different."
        )
        found = bare
    pairs = [(source, image) for source, image in zip(found, listed, strict=True) if source]
    if not pairs:
        raise LabelError(f"{path}: lists none of the images in {images}. Do they belong together?")
    if len(pairs) < max(len(sources), len(listed)):
        warn(f"only {len(pairs)} images are both in {images} ({len(sources)}) and in {path} ({len(listed)}).")
    return pairs
