"""Tell which form a data set has, and read it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from yoloconv.darknet.names import YAML_SUFFIXES, file_named_in, find_names, listed_names, read_data
from yoloconv.datasets import voc
from yoloconv.datasets.coco import read_coco
from yoloconv.datasets.keras import is_annotation_text, read_keras
from yoloconv.datasets.splits import listed_in_yaml, names_file_near, validation_split
from yoloconv.datasets.truths import Dataset
from yoloconv.datasets.yolo import label_files, read_yolo
from yoloconv.errors import LabelError, NamesError, NoLabelsError, warn
from yoloconv.pictures.reading import IMAGE_SUFFIXES
from yoloconv.progress import Progress
from yoloconv.sources.finding import find_sources


def read_dataset(images: Path, labels: Path | None, classes: int, progress: Progress | None = None) -> Dataset:
    """`classes` is the model's count, which labels without names must stay below."""
    try:
        dataset = _read(
            validation_split(images) if images.is_dir() and not labels else images, labels, classes, progress
        )
    except NamesError as error:
        raise LabelError(str(error)) from None
    if repeats := dataset.truths.repeats:
        example = dataset.sources[dataset.truths.first_with_repeats].path
        warn(f"{repeats} labels repeat another of their picture exactly, as for {example}. Each object counts once.")
    return dataset


def _read(images: Path, labels: Path | None, classes: int, progress: Progress | None) -> Dataset:
    places, names_file = _places(images)
    labels = labels or _one_file_for(images)
    if images.suffix.lower() == ".json":
        return read_coco(images, None)
    if labels and labels.suffix.lower() == ".json":
        return read_coco(labels, places[0], progress)
    text = labels or places[0]
    if is_annotation_text(text):
        names_file = names_file or names_file_near(text.parent)
        names = _names(names_file)
        return replace(read_keras(text, *_limit(names, names_file, classes)), names=names, named_by=names_file)
    if images.is_dir() and (apart := _xml_without_pictures(images)):
        return voc.read_voc(
            list(voc.pictures_named_in(apart)), list(map(str, apart)), _names(names_file_near(images)) or (), progress
        )
    is_split = images.parent.parent.name == "ImageSets"
    sources = voc.pictures_of_split(images) if is_split else find_sources(places, videos=False, progress=progress)
    texts, xmls = (label_files(sources, labels, suffix) for suffix in (".txt", ".xml"))
    is_xml = xmls.count(None) < texts.count(None) or (is_split and any(xmls))
    if not (first := next(filter(None, xmls if is_xml else texts), None)):
        raise NoLabelsError(
            f"{labels or images}: no label files were found. Each image needs a .txt or .xml of the same name, beside "
            "it or in a parallel labels/ or Annotations/ folder. Use --labels for another folder or for COCO JSON."
        )
    near = Path(first).parent, Path(sources[0].path).parent, *filter(Path.is_dir, [labels or images])
    names_file = names_file or names_file_near(*near)
    names = _names(names_file)
    if is_xml:
        return voc.read_voc(sources, xmls, names or (), progress)
    return Dataset(sources, read_yolo(sources, texts, *_limit(names, names_file, classes), progress), names, names_file)


def _places(images: Path) -> tuple[list[Path], Path | None]:
    """Where the pictures are, and the file with the class names if `images` says which that is."""
    if images.suffix.lower() in YAML_SUFFIXES:
        return listed_in_yaml(images), images
    if images.suffix.lower() != ".data":
        return [images], None
    places = [file_named_in(images, "valid")]
    try:
        return places, find_names(images) if {"names", "labels"}.intersection(read_data(images)) else None
    except NamesError as error:
        warn(f"{error} The model's own names are used.")
        return places, None


def _one_file_for(folder: Path) -> Path | None:
    """That labels all its pictures, as Roboflow and COCO keep it."""
    own = folder.absolute()
    name = f"annotations/instances_{folder.absolute().name}.json"
    places = folder / "_annotations.coco.json", folder / "_annotations.txt", own.parent / name
    return next((place for place in places if place.is_file()), None) if folder.is_dir() else None


def _xml_without_pictures(folder: Path) -> list[Path]:
    has_pictures = any(path.suffix.lower() in IMAGE_SUFFIXES for path in folder.rglob("*"))
    return [] if has_pictures else sorted(folder.rglob("*.xml"))


def _names(path: Path | None) -> tuple[str, ...] | None:
    return tuple(listed_names(path)) if path else None


def _limit(names: Sequence[str] | None, path: Path | None, classes: int) -> tuple[int, str]:
    return (len(names), f"by {path}, the") if names else (classes, "the model's")
