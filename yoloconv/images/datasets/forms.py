"""The forms of labels, and where they are looked for."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from yoloconv.errors import GapWarning, LabelError, warn
from yoloconv.files import read_bytes
from yoloconv.images.datasets import coco, csv_labels, keras_labels, labelme, voc
from yoloconv.images.datasets.pixel_boxes import Labelled, Listing
from yoloconv.images.items import Source

_LABEL_FOLDERS = ("labels", "annotations", "annots", "label", "annotation")


@dataclass(frozen=True)
class SetForm:
    """One file labels all the images."""

    title: str
    suffixes: tuple[str, ...]
    is_its_form: Callable[[Path], bool]
    read: Callable[[Path], Listing]


@dataclass(frozen=True)
class PerImageForm:
    """Each image has a file of its own name."""

    title: str
    suffix: str
    read: Callable[[Path], Labelled] | None  # None for YOLO's, which is not in pixels


COCO = SetForm("COCO JSON", (".json",), coco.recognises, coco.read)
SET_FORMS = (
    COCO,
    SetForm("CSV", (".csv", ".tsv"), csv_labels.recognises, csv_labels.read),
    SetForm("keras-yolo3's text", (".txt",), keras_labels.recognises, keras_labels.read),
)
VOC = PerImageForm("Pascal VOC XML", ".xml", voc.read)
PER_IMAGE_FORMS = (PerImageForm("YOLO text", ".txt", None), VOC, PerImageForm("LabelMe JSON", ".json", labelme.read))


def form_of_file(path: Path) -> SetForm | None:
    """The form of a label file that the user named. A .txt may also be a mere list of images."""
    form = next((form for form in SET_FORMS if path.suffix.lower() in form.suffixes), None)
    if form and path.suffix.lower() == ".txt" and not (path.is_file() and form.is_its_form(path)):
        return None
    return form


def set_file_for(folder: Path) -> Path | None:
    """The file that labels this folder's images. One that is named after the folder wins."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (it also removes "..")
    for home in (folder, folder.parent):
        paths = (path for place in (home, home / "annotations") for path in sorted(place.glob("[!.]*.*")))
        found = list(filter(_holds_labels, paths))
        found = [path for path in found if folder.name in path.stem] or found
        found = [path for path in found if path.stem.startswith("instances_")] or found
        found = [path for path in found if re.search("val|test", path.stem)] or found
        if len(found) > 1:
            raise LabelError(f"{folder}: both {found[0]} and {found[1]} hold labels.", "Choose one with --labels.")
        if found:
            return found[0]
    return None


def _holds_labels(path: Path) -> bool:
    with suppress(LabelError):  # it cannot be read
        return any(path.suffix.lower() in form.suffixes and form.is_its_form(path) for form in SET_FORMS)
    return False


def label_files(sources: Sequence[Source], given: Path | None, suffix: str) -> list[str | None]:
    """All the images of one folder have their labels in one folder. Paths are text here, which takes less memory."""
    by_folder = defaultdict(list)
    for source in sources:
        by_folder[os.path.dirname(os.path.abspath(source.path))].append(source)  # noqa: PTH100, PTH120 (links keep their place)
    files: dict[Source, str] = {}
    for folder, members in by_folder.items():
        places = [given / Path(members[0].name).parent] if given else _usual_places(Path(folder))
        found = [_labels_in(place, members, suffix) for place in places]
        best = max(found, key=len)
        files |= best
        for source, rival in ((source, path) for other in found if other is not best for source, path in other.items()):
            if source not in best or Path(rival).read_bytes() != Path(best[source]).read_bytes():
                warn(
                    f"{folder}: its labels are taken from {places[found.index(best)]}, so {rival} is not used.",
                    "Use --labels if other labels are meant.",
                    GapWarning,
                )
                break
    owners: dict[str, Source] = {}
    for source, file in files.items():
        other = owners.setdefault(file, source)
        if other is not source:
            raise LabelError(f"{file} would label both {other.path} and {source.path}.", "Give them different names.")
    return [files.get(source) for source in sources]


def labels_without_images(sources: Sequence[Source], files: Sequence[str | None], form: PerImageForm) -> list[Path]:
    """Those in a folder that serves one folder of images. Any other may hold the labels of further splits too."""
    folders = {
        (Path(source.path).parent, Path(file).parent) for source, file in zip(sources, files, strict=True) if file
    }
    used = {os.path.abspath(file) for file in files if file}  # noqa: PTH100 (links keep their place)
    spare = []
    for images, labels in folders:
        is_parallel = labels.name == images.name or (images.name.lower(), labels.name.lower()) == ("images", "labels")
        if is_parallel or labels.samefile(images):
            paths = (path for path in labels.glob(f"[!.]*{form.suffix}") if os.path.abspath(path) not in used)  # noqa: PTH100
            spare += [path for path in paths if _holds_objects(path, form)]
    return sorted(spare)


def _holds_objects(path: Path, form: PerImageForm) -> bool:
    """Lists of images and of class names have the same suffix as labels."""
    with suppress(LabelError):
        if form.read:
            return bool(form.read(path).boxes)
        return bool(re.match(rb"\W*\d+(\s+[\d.eE-]+){4}", read_bytes(path, LabelError, 256)))
    return False


def _labels_in(place: Path, images: Sequence[Source], suffix: str) -> dict[Source, str]:
    """A name that differs only in case counts too, as it did on the Windows or macOS that the set came from."""
    try:
        names = {entry.name for entry in os.scandir(place) if entry.name.lower().endswith(suffix) and entry.is_file()}
    except OSError:
        return {}
    wanted = {source: f"{Path(source.path).stem}{suffix}" for source in images}
    spare = {name.casefold(): name for name in sorted(names.difference(wanted.values()))}
    found = ((source, name if name in names else spare.get(name.casefold())) for source, name in wanted.items())
    return {source: f"{place}{os.sep}{name}" for source, name in found if name}


def _usual_places(folder: Path) -> list[Path]:
    """Where an image's labels may be: its own folder, a parallel one, or one inside or beside it."""
    parts = folder.parts
    swaps = [index for index, part in enumerate(parts) if part.lower() in ("images", "jpegimages")]
    places = [folder]
    for index in reversed(swaps):
        places += [each.joinpath(*parts[index + 1 :]) for each in _label_folders_in(Path(*parts[:index]))]
    return list(dict.fromkeys([*places, *_label_folders_in(folder), *_label_folders_in(folder.parent)]))


def _label_folders_in(parent: Path) -> list[Path]:
    spellings = (spelling for name in _LABEL_FOLDERS for spelling in (name, name.title()))
    return [parent / name for name in spellings if (parent / name).is_dir()]
