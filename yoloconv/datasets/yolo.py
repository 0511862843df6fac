"""Find each picture's label file, and read those in YOLO's form."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from yoloconv.datasets.truths import Truth, Truths
from yoloconv.errors import LabelError, warn
from yoloconv.files import read_lines
from yoloconv.progress import Progress, counted
from yoloconv.sources.items import Source

_LABEL_BYTES = 2**24


def read_yolo(
    sources: list[Source], files: Sequence[str | None], classes: int, whose: str, progress: Progress | None
) -> Truths:
    """`whose` says where the count of `classes` comes from."""
    warn_of_unlabelled(sources, files)
    listed = counted(files, progress, "labels", len(files))
    with_sixth = list[Path]()
    truths = Truths(_read_file(Path(file), classes, whose, with_sixth) if file else [] for file in listed)
    if with_sixth:
        warn(f"{with_sixth[0]}: has a sixth column, which is taken for a score or a track's number and left out.")
    return truths


def warn_of_unlabelled(sources: Sequence[Source], files: Sequence[str | None]) -> None:
    if None in files:
        example = sources[files.index(None)].path
        warn(f"{files.count(None)} of {len(files)} images have no label file and count as empty, such as {example}.")


def label_files(sources: Sequence[Source], given: Path | None, suffix: str) -> list[str | None]:
    """All the images of one folder have their labels in one folder. Paths are text here, which takes less memory."""
    by_folder = defaultdict(list)
    for source in sources:
        by_folder[os.path.dirname(os.path.abspath(source.path))].append(source)  # noqa: PTH100, PTH120 (links keep their place)
    files: dict[Source, str] = {}
    for folder, members in by_folder.items():
        places = [given / Path(members[0].name).parent] if given else _usual_places(Path(folder), suffix)
        found = [_labels_in(place, members, suffix) for place in places]
        best = max(found, key=len)
        files |= best
        for source, rival in ((source, path) for other in found if other is not best for source, path in other.items()):
            if source not in best or Path(rival).read_bytes() != Path(best[source]).read_bytes():
                warn(f"{folder}: its labels are taken from {places[found.index(best)]}, so {rival} is not used.")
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


def _usual_places(folder: Path, suffix: str) -> list[Path]:
    parts = folder.parts
    places = [folder]
    swaps = [index for index, part in enumerate(parts) if part.lower() in ("images", "jpegimages")]
    for name in ("labels",) if suffix == ".txt" else ("Annotations", "annotations", "labels"):
        places += [Path(*parts[:index], name, *parts[index + 1 :]) for index in reversed(swaps)]
        places += [folder / name, folder.parent / name]
    return list(dict.fromkeys(places))


def _read_file(path: Path, classes: int, whose: str, with_sixth: list[Path]) -> list[Truth]:
    truths = []
    for number, line in enumerate(read_lines(path, LabelError, _LABEL_BYTES), 1):
        if not line.strip():
            continue
        where = f"{path}:{number}: {line.strip()[:80]!r}"
        try:
            class_id, *values = map(float, line.split())
        except ValueError:
            values = []
        if len(values) < 4 or (len(values) > 5 and len(values) % 2):
            raise LabelError(
                f"{where} is not a label. Write five numbers with decimal points and spaces between them: "
                "class, centre x, centre y, width, height. Or the class, and then x and y of each corner of a polygon."
            )
        if not class_id.is_integer() or not 0 <= class_id < classes:
            raise LabelError(f"{where} has class {class_id:g}, but {whose} classes are 0 to {classes - 1}.")
        if len(values) == 5:
            if _overshoots(values[:4]) and not _overshoots(values[1:]):
                raise LabelError(f"{where} seems to have its score before its box. Put the score last, or drop it.")
            if not with_sixth:
                with_sixth.append(path)
            values = values[:4]
        lowest = -0.05 if len(values) > 4 else 0  # labelling tools overshoot a little
        if not all(lowest <= value <= 1.05 for value in values):
            raise LabelError(f"{where} has values outside 0 to 1. Give the box in fractions of the image, not pixels.")
        if len(values) == 4:
            x, y, width, height = values
            truths.append(Truth(int(class_id), (x - width / 2, y - height / 2, width, height)))
        else:
            left = min(values[::2])
            top = min(values[1::2])
            truths.append(Truth(int(class_id), (left, top, max(values[::2]) - left, max(values[1::2]) - top)))
    return truths


def _overshoots(box_cxcywh: Sequence[float]) -> bool:
    return any(abs(centre - 0.5) + side / 2 > 0.6 for centre, side in zip(box_cxcywh[:2], box_cxcywh[2:], strict=True))
