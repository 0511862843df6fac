"""Find a data set's images, labels and class names, and read them as one `Dataset`."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.choices import LabelledOn
from yoloconv.darknet.names import YAML_SUFFIXES, check_names, listed_names, plain_name
from yoloconv.errors import GapWarning, LabelError, NamesError, NoLabelsError, warn
from yoloconv.files import file_size, is_file, read_yaml
from yoloconv.images.datasets import voc
from yoloconv.images.datasets.forms import (
    PER_IMAGE_FORMS,
    VOC,
    PerImageForm,
    form_of_file,
    label_files,
    labels_without_images,
    set_file_for,
)
from yoloconv.images.datasets.image_lookup import paired
from yoloconv.images.datasets.layouts import (
    DatasetPaths,
    dataset_paths_of,
    folders_of_the_set,
    names_file_for,
    yamls_in,
)
from yoloconv.images.datasets.pixel_boxes import Labelled, truths_of
from yoloconv.images.datasets.truths import ClassLimit, Dataset, Origin
from yoloconv.images.datasets.yolo import read_yolo
from yoloconv.images.items import Source
from yoloconv.images.sources import find_sources
from yoloconv.progress import Progress, tracked
from yoloconv.words import plural


def read_dataset(
    images: Path,
    labels: Path | None,
    classes: int,
    progress: Progress | None = None,
    labelled_on: LabelledOn | None = None,
) -> Dataset:
    """`classes` is the model's count, which labels without names must stay below."""
    try:
        places = DatasetPaths((images,)) if labels and images.is_dir() else dataset_paths_of(images)
        if labels and places.labels:
            raise LabelError(f"{images} holds labels itself.", "Drop --labels, or give the images in its place.")
        dataset = _DatasetReader(
            replace(places, labels=labels or places.labels), classes, progress, labelled_on
        ).dataset()
    except NamesError as error:
        raise LabelError(*error.message) from None
    check_names(dataset.names or (), dataset.origin.names, LabelError)
    if repeats := dataset.truths.repeats:
        example = dataset.sources[dataset.truths.first_with_repeats].path
        warn(
            f"the set has {plural(repeats, 'repeated label')}, as for {example}. Each object counts once.",
            "Remove the repeats.",
        )
    return dataset


def describes_dataset(path: Path) -> bool:
    """Whether it is a file that names a data set's images, and is no plain list of them."""
    is_labels = path.suffix.lower() in YAML_SUFFIXES or form_of_file(path) is not None
    return (is_labels or _is_voc_split(path)) and is_file(path)


def images_of_dataset(path: Path) -> list[Path]:
    """Its labels are read only where they alone name the images."""
    places = dataset_paths_of(path)
    reader = _DatasetReader(places, sys.maxsize, None, "upright")
    if places.images and not form_of_file(places.images[0]):
        sources = reader.sources()
    else:
        sources = reader.dataset().sources
    return [Path(source.path) for source in sources]


def _is_voc_split(path: Path) -> bool:
    return path.parent.parent.name == "ImageSets"


@dataclass(frozen=True)
class _DatasetReader:
    places: DatasetPaths
    classes: int
    progress: Progress | None
    labelled_on: LabelledOn | None

    def dataset(self) -> Dataset:
        images = self.places.images
        labels = self.places.labels
        if images and not labels and form_of_file(images[0]):  # as the `val` of a YAML may be
            return self._from_one_file(images[0], [])
        sources = self.sources()
        if labels and not labels.is_dir():
            return self._from_one_file(labels, sources)
        if labels and not sources:
            files = sorted(labels.rglob("*.xml"))
            return self._from_each(list(voc.images_named_in(files)), list(map(str, files)), VOC)
        found = {form: label_files(sources, labels, form.suffix) for form in PER_IMAGE_FORMS}
        form = min(found, key=lambda form: found[form].count(None))
        are_mostly_bare = 2 * found[form].count(None) >= len(sources)
        if are_mostly_bare and not labels and images[0].is_dir() and (one_file := set_file_for(images[0])):
            return self._from_one_file(one_file, sources)
        if not any(found[form]):
            raise NoLabelsError(
                f"{labels or images[0]}: no label files were found. Each image needs a .txt, .xml or LabelMe .json of "
                "the same name, beside it or in a parallel labels/ or Annotations/ folder.",
                "Use --labels for another folder, or for a COCO JSON or CSV file.",
            )
        are_whole_folders = not labels and all(map(Path.is_dir, images))
        if are_whole_folders and (spare := labels_without_images(sources, found[form], form)):
            warn(
                f"the set has {plural(len(spare), 'label file')} whose image is missing, such as {spare[0]}.",
                "Restore the images, or remove those files.",
                GapWarning,
            )
        return self._from_each(sources, found[form], form)

    def sources(self) -> list[Source]:
        images = self.places.images
        if not images:
            return []
        if _is_voc_split(images[0]):
            return voc.images_of_split(images[0])
        return find_sources(images, videos=False, progress=self.progress)

    def _from_one_file(self, path: Path, sources: Sequence[Source]) -> Dataset:
        file_size(path, LabelError)
        form = form_of_file(path)
        if form is None:
            raise LabelError(f"{path} is not COCO JSON, CSV or keras-yolo3's text.", "Give such a file, or a folder.")
        listing = form.read(path)
        pairs = paired(listing.images, path, sources, self.places.images[0] if sources else None)
        listed = {source for source, _ in pairs}
        pairs += [(source, Labelled("", None)) for source in sources if source.problem and source not in listed]
        if listing.names is None:
            return self._in_pixels(pairs, f"{form.title} in {path}", path, [path.parent])
        class_ids: dict[str | int, int] = {number: number for number in range(len(listing.names))}
        origin = Origin(str(self.places), f"{form.title} in {path}", path)
        truths = truths_of(pairs, class_ids, self.labelled_on)
        return Dataset([source for source, _ in pairs], truths, listing.names, origin)

    def _from_each(self, sources: list[Source], files: Sequence[str | None], form: PerImageForm) -> Dataset:
        if None in files:
            example = sources[files.index(None)].path
            warn(
                f"there is no label file for {files.count(None)} of {plural(len(files), 'image')}, such as {example}. "
                "Such an image counts as empty.",
                "Check for missing labels.",
            )
        folder = Path(next(filter(None, files))).parent
        given = filter(Path.is_dir, [self.places.labels] if self.places.labels else self.places.images)
        near = [folder, Path(sources[0].path).parent, *given]
        words = f"{form.title} in {folder}"
        if form.read:
            listed = tracked(zip(sources, files, strict=True), self.progress, "labels", "file", len(files))
            pairs = [(source, form.read(Path(file)) if file else Labelled("", None)) for source, file in listed]
            return self._in_pixels(pairs, words, folder, near)
        names_file = names_file_for(self.places.description, near)
        names = tuple(listed_names(names_file)) if names_file else None
        truths = read_yolo(files, self._limit(names, names_file), self._is_pose(near), self.progress)
        return Dataset(sources, truths, names, Origin(str(self.places), words, names_file), is_in_pixels=False)

    def _in_pixels(self, pairs: list[tuple[Source, Labelled]], words: str, home: Path, near: list[Path]) -> Dataset:
        """Classes by name are those of the set's names file, and then any others in alphabetical order."""
        names_file = names_file_for(self.places.description, near)
        declared = tuple(listed_names(names_file)) if names_file else ()
        boxes = [box for _, labelled in pairs for box in labelled.boxes]
        spellings = sorted({box.label for box in boxes if isinstance(box.label, str)} - set(declared))
        by_plain_name = {plain_name(name): name for name in reversed([*declared, *spellings])}
        others = [name for name in spellings if by_plain_name[plain_name(name)] == name]
        names = (*declared, *others) or None
        class_ids: dict[str | int, int] = {name: number for number, name in enumerate(names or ())}
        class_ids |= {name: class_ids[by_plain_name[plain_name(name)]] for name in spellings}
        limit = self._limit(names, names_file)
        for box in boxes:
            if isinstance(box.label, int):
                limit.check(float(box.label), f"{box.where}:")
                class_ids[box.label] = box.label
        origin = Origin(str(self.places), words, home if others else names_file)
        truths = truths_of(pairs, class_ids, self.labelled_on)
        return Dataset([source for source, _ in pairs], truths, names, origin, has_order=not others)

    def _limit(self, names: Sequence[str] | None, path: Path | None) -> ClassLimit:
        return ClassLimit(len(names), f"by {path}, the") if names else ClassLimit(self.classes, "the model's")

    def _is_pose(self, near: Sequence[Path]) -> bool:
        own = self.places.description
        yamls = [own] if own else [path for folder in folders_of_the_set(near) for path in yamls_in(folder)]
        return any(path.suffix in YAML_SUFFIXES and "kpt_shape" in read_yaml(path, LabelError) for path in yamls)
