"""Find and read the labels of a set of images: YOLO label files, or COCO JSON."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from yoloconv.darknet.names import file_named_in, numbered_names, read_data, read_names
from yoloconv.detection.items import Source
from yoloconv.errors import LabelError, NamesError, warn
from yoloconv.evaluation.coco_json import read_coco
from yoloconv.evaluation.truths import Dataset, Truth, Truths
from yoloconv.files import read_lines
from yoloconv.progress import Progress, counted
from yoloconv.sources.finding import find_sources

_LABEL_BYTES = 2**24


def names_for(images: Path, own: tuple[str, ...]) -> tuple[str, ...]:
    """The class names of a .data file, which are those of its labels, or else the model's `own`."""
    if images.suffix.lower() != ".data" or not {"names", "labels"}.intersection(read_data(images)):
        return own
    try:
        path = file_named_in(images, "names", "labels")
    except NamesError as error:
        warn(f"{error} The model's own names are used.")
        return own
    names = read_names(path, len(own))
    if own != numbered_names(len(own)) and (
        other := [pair for pair in zip(names, own, strict=True) if pair[0] != pair[1]]
    ):
        warn(
            f"{path}: differs from the model's names in {len(other)} classes, as in {other[0][0]!r} for "
            f"{other[0][1]!r}. Its names are used, and classes are matched by number. Do the two belong together?"
        )
    return names


def read_dataset(images: Path, labels: Path | None, names: Sequence[str], progress: Progress | None = None) -> Dataset:
    dataset = _read(images, labels, names, progress)
    if repeats := dataset.truths.repeats:
        example = dataset.sources[dataset.truths.first_with_repeats].path
        warn(f"{repeats} labels repeat another of their picture exactly, as for {example}. Each object counts once.")
    return dataset


def _read(images: Path, labels: Path | None, names: Sequence[str], progress: Progress | None) -> Dataset:
    if images.suffix.lower() == ".json":
        return read_coco(images, None, names)
    if images.suffix.lower() == ".data":
        try:
            images = file_named_in(images, "valid")
        except NamesError as error:
            raise LabelError(str(error)) from None
    if labels and labels.suffix.lower() == ".json":
        return read_coco(labels, images, names, progress)
    sources = find_sources(images, videos=False, progress=progress)
    files = _label_files(sources, labels)
    if not any(files):
        raise LabelError(
            f"{labels or images}: no label files were found. Each image needs a .txt of the same name, beside "
            "it or in a parallel labels/ folder. Use --labels for another folder or for COCO JSON."
        )
    if None in files:
        example = sources[files.index(None)].path
        warn(f"{files.count(None)} of {len(files)} images have no label file and count as empty, such as {example}.")
    listed = counted(files, progress, "labels", len(files))
    return Dataset(sources, Truths(_read_yolo(Path(file), len(names)) if file else [] for file in listed))


def _label_files(sources: Sequence[Source], given: Path | None) -> list[str | None]:
    """All the images of one folder have their labels in one folder. Paths are text here, which takes less memory."""
    by_folder = defaultdict(list)
    for source in sources:
        by_folder[os.path.dirname(os.path.abspath(source.path))].append(source)  # noqa: PTH100, PTH120 (links keep their place)
    files: dict[Source, str] = {}
    for folder, members in by_folder.items():
        places = [given / Path(members[0].name).parent] if given else _usual_places(Path(folder))
        found = [_labels_in(place, members) for place in places]
        files |= (best := max(found, key=len))
        for source, rival in ((source, path) for other in found if other is not best for source, path in other.items()):
            if source not in best or Path(rival).read_bytes() != Path(best[source]).read_bytes():
                warn(f"{folder}: its labels are taken from {places[found.index(best)]}, so {rival} is not used.")
                break
    owners: dict[str, Source] = {}
    for source, file in files.items():
        if (other := owners.setdefault(file, source)) is not source:
            raise LabelError(f"{file}: would label both {other.path} and {source.path}. Give them different names.")
    return [files.get(source) for source in sources]


def _labels_in(place: Path, pictures: Sequence[Source]) -> dict[Source, str]:
    """A name that differs only in case counts too, as it did on the Windows or macOS that the set came from."""
    try:
        names = {entry.name for entry in os.scandir(place) if entry.name.lower().endswith(".txt") and entry.is_file()}
    except OSError:
        return {}
    wanted = {source: f"{Path(source.path).stem}.txt" for source in pictures}
    spare = {name.casefold(): name for name in sorted(names.difference(wanted.values()))}
    found = ((source, name if name in names else spare.get(name.casefold())) for source, name in wanted.items())
    return {source: f"{place}{os.sep}{name}" for source, name in found if name}


def _usual_places(folder: Path) -> list[Path]:
    parts = folder.parts
    swaps = [index for index, part in enumerate(parts) if part.lower() in ("images", "jpegimages")]
    parallel = [Path(*parts[:index], "labels", *parts[index + 1 :]) for index in reversed(swaps)]
    return list(dict.fromkeys([folder, *parallel, folder / "labels", folder.parent / "labels"]))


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
