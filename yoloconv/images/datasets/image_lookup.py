"""Find the images that a file of labels names."""

import os
from collections.abc import Sequence
from pathlib import Path

from yoloconv.darknet.written_paths import find_written
from yoloconv.errors import GapWarning, LabelError, YoloconvWarning, inform, warn
from yoloconv.files import is_file
from yoloconv.images.datasets.pixel_boxes import Labelled
from yoloconv.images.items import Source


def paired(
    listed: Sequence[Labelled], path: Path, given: Sequence[Source], images: Path | None
) -> list[tuple[Source, Labelled]]:
    """Each image once. `given` are the images of `images`, if the user said where they are."""
    if not listed:
        raise LabelError(f"{path} lists no images, so there is nothing to measure.", "Export the data set again.")
    by_name: dict[str, Labelled] = {}
    for image in listed:
        first = by_name.setdefault(os.path.normpath(image.file_name), image)
        if first is not image:
            first.boxes.extend(image.boxes)
    listed = list(by_name.values())
    pairs = _among(listed, path, given, images) if images else _beside(listed, path)
    owners: dict[str, Labelled] = {}
    for source, image in pairs:
        other = owners.setdefault(source.real_path, image)
        if other is not image:
            raise LabelError(
                f"{path}: its images {other.file_name!r} and {image.file_name!r} are the same file, {source.path}.",
                "List each image once.",
            )
    return pairs


def _beside(listed: Sequence[Labelled], path: Path) -> list[tuple[Source, Labelled]]:
    first = [path.parent / "images"]
    if path.absolute().parent.name == "annotations":  # annotations/instances_val2017.json
        split = path.stem.rpartition("_")[2]
        root = path.absolute().parent.parent
        first += [root / split, root / "images" / split, root / "images"]
    files = find_written([image.file_name for image in listed], path, first=first)
    pairs = []
    for image, file in zip(listed, files, strict=True):
        if not is_file(file):
            raise LabelError(
                f"{path}: its image {image.file_name[:200]!r} was not found.",
                "Give the folder of images, and this file with --labels.",
            )
        pairs.append((Source(str(file), os.path.realpath(file), image.file_name), image))
    return pairs


def _among(
    listed: Sequence[Labelled], path: Path, given: Sequence[Source], images: Path
) -> list[tuple[Source, Labelled]]:
    sources = {source.real_path: source for source in given}
    folders = list(dict.fromkeys(Path(os.path.abspath(source.path)).parent for source in sources.values()))  # noqa: PTH100
    top = Path(os.path.commonpath(folders))
    home = Path(os.path.abspath(path)).parent  # noqa: PTH100
    # The file's own place or name often tells which of several folders it is about: val/labels.json, val2017.json.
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
        inform(
            f"{path}: its images are matched with those in {images} by their file names alone, which are all different."
        )
        found = bare
    pairs = [(source, image) for source, image in zip(found, listed, strict=True) if source]
    if not pairs:
        raise LabelError(f"{path} lists none of the images in {images}.", "Check that they belong together.")
    if len(pairs) < max(len(sources), len(listed)):
        warn(
            f"only {len(pairs)} images are both in {images} ({len(sources)}) and in {path} ({len(listed)}).",
            "Check that they belong together.",
            GapWarning if len(pairs) < len(sources) else YoloconvWarning,  # a file may label more than was asked for
        )
    return pairs
