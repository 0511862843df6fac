"""The forms of labels, and where they are looked for."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from yoloconv.datasets import coco, keras, labelme, spreadsheet, voc
from yoloconv.datasets.pixels import Labelled, Listing
from yoloconv.errors import LabelError, warn
from yoloconv.sources.items import Source

_LABEL_FOLDERS = ("labels", "annotations", "annots", "label", "annotation")


@dataclass(frozen=True)
class SetForm:
    """One file labels all the pictures."""

    title: str
    suffixes: tuple[str, ...]
    is_its_form: Callable[[Path], bool]
    read: Callable[[Path], Listing]


@dataclass(frozen=True)
class PictureForm:
    """Each picture has a file of its own name."""

    title: str
    suffix: str
    read: Callable[[Path], Labelled] | None  # None for YOLO's, which is not in pixels


COCO = SetForm("COCO JSON", (".json",), coco.recognises, coco.read)
SET_FORMS = (
    COCO,
    SetForm("CSV", (".csv", ".tsv"), spreadsheet.recognises, spreadsheet.read),
    SetForm("keras-yolo3's text", (".txt",), keras.recognises, keras.read),
)
VOC = PictureForm("Pascal VOC XML", ".xml", voc.read)
PICTURE_FORMS = (PictureForm("YOLO text", ".txt", None), VOC, PictureForm("LabelMe JSON", ".json", labelme.read))


def form_of_file(path: Path) -> SetForm | None:
    """Of a file that the user named. Only a .txt may be something else: a list of pictures."""
    form = next((form for form in SET_FORMS if path.suffix.lower() in form.suffixes), None)
    if form and path.suffix.lower() == ".txt" and not (path.is_file() and form.is_its_form(path)):
        return None
    return form


def set_file_for(folder: Path) -> Path | None:
    """The one that labels this folder's pictures. One that is named after the folder wins over its neighbours."""
    folder = Path(os.path.abspath(folder))  # noqa: PTH100 (it also removes "..")
    for home in (folder, folder.parent):
        paths = (path for place in (home, home / "annotations") for path in sorted(place.glob("[!.]*.*")))
        found = list(filter(_holds_labels, paths))
        found = [path for path in found if folder.name in path.stem] or found
        found = [path for path in found if path.stem.startswith("instances_")] or found
        found = [path for path in found if re.search("val|test", path.stem)] or found
        if len(found) > 1:
            raise LabelError(f"{folder}: both {found[0]} and {found[1]} hold labels. Choose one with --labels.")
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
                    f"Use --labels if other labels are meant. {folder}: its labels are taken from "
                    f"{places[found.index(best)]}, so {rival} is not used."
                )
                break
    owners: dict[str, Source] = {}
    for source, file in files.items():
        other = owners.setdefault(file, source)
        if other is not source:
            raise LabelError(f"{file}: would label both {other.path} and {source.path}. Give them different names.")
    return [files.get(source) for source in sources]


def _labels_in(place: Path, pictures: Sequence[Source], suffix: str) -> dict[Source, str]:
    """A name that differs only in case counts too, as it did on the Windows or macOS that the set came from."""
    try:
        names = {entry.name for entry in os.scandir(place) if entry.name.lower().endswith(suffix) and entry.is_file()}
    except OSError:
        return {}
    wanted = {source: f"{Path(source.path).stem}{suffix}" for source in pictures}
    spare = {name.casefold(): name for name in sorted(names.difference(wanted.values()))}
    found = ((source, name if name in names else spare.get(name.casefold())) for source, name in wanted.items())
    return {source: f"{place}{os.sep}{name}" for source, name in found if name}


def _usual_places(folder: Path) -> list[Path]:
    """Its own folder, a parallel one, and one inside or beside it."""
    parts = folder.parts
    swaps = [index for index, part in enumerate(parts) if part.lower() in ("images", "jpegimages")]
    places = [folder]
    for index in reversed(swaps):
        places += [each.joinpath(*parts[index + 1 :]) for each in _label_folders_in(Path(*parts[:index]))]
    return list(dict.fromkeys([*places, *_label_folders_in(folder), *_label_folders_in(folder.parent)]))


def _label_folders_in(parent: Path) -> list[Path]:
    spellings = (spelling for name in _LABEL_FOLDERS for spelling in (name, name.title()))
    return [parent / name for name in spellings if (parent / name).is_dir()]
