"""Boxes that were labelled in pixels, on an image that may have been turned or resized since."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from yoloconv.choices import LabelledOn
from yoloconv.errors import LabelError, inform, warn
from yoloconv.images.datasets.truths import Truth, Truths
from yoloconv.images.image_files import TURNS, read_geometry
from yoloconv.images.items import Source

_MARGIN = 0.05  # of a side, by which labelling tools overshoot
_MOST_OUTSIDE = 0.02  # of the boxes. Some sets label the hidden part of an object too.


class PixelBox(NamedTuple):
    label: str | int  # its class, by name or by number
    corners: tuple[float, ...]
    where: str  # for a message
    crowd: bool = False
    difficult: bool = False


@dataclass(frozen=True)
class Labelled:
    file_name: str
    size_wh: tuple[float, float] | None  # as the labels give it
    boxes: list[PixelBox] = field(default_factory=list)
    labelled_on: LabelledOn | None = None  # where the form of the labels says so


class Listing(NamedTuple):
    """All that one file labels."""

    images: list[Labelled]
    names: tuple[str, ...] | None = None  # where it lists its classes


class _LabelledImage(NamedTuple):
    source: Source
    labelled: Labelled
    size_wh: tuple[float, float]  # upright
    orientation: int

    @property
    def stated_wh(self) -> tuple[float, float]:
        return self.labelled.size_wh or (self.size_wh[::-1] if self.orientation >= 5 else self.size_wh)

    @property
    def has_stored_size(self) -> bool:
        """Whether the labels record the image's proportions from before its EXIF rotation."""
        width, height = self.size_wh
        stated_w, stated_h = self.stated_wh
        is_turned = self.orientation >= 5 and width != height
        return is_turned and math.isclose(stated_w * width, stated_h * height, rel_tol=0.01)


def checked_corners(values: Sequence[float]) -> tuple[float, ...]:
    x0, y0, x1, y1 = values
    if not all(map(math.isfinite, values)) or x1 < x0 or y1 < y0:
        raise ValueError(f"{list(values)} are not the left, top, right and bottom of a box")
    return x0, y0, x1, y1


def stated_size(width: float, height: float) -> tuple[float, float] | None:
    """Some tools write 0 for a size that they do not know."""
    return (width, height) if 0 < width < math.inf and 0 < height < math.inf else None


def truths_of(
    pairs: Sequence[tuple[Source, Labelled]], class_ids: Mapping[str | int, int], labelled_on: LabelledOn | None
) -> Truths:
    images = []
    for source, labelled in pairs:
        # An unreadable image is reported when it is its turn.
        geometry = read_geometry(Path(source.path)) if labelled.boxes else None
        if geometry is None:
            labelled = replace(labelled, boxes=[])
        images.append(_LabelledImage(source, labelled, *(geometry or ((1, 1), 1))))
    _refuse_fractions([box for image in images for box in image.labelled.boxes])
    labelled_on = labelled_on or _shown_by_the_boxes(images)
    outside: list[str] = []
    truths = Truths(list(_upright(image, class_ids, labelled_on, outside)) for image in images)
    if len(outside) > _MOST_OUTSIDE * sum(len(image.labelled.boxes) for image in images):
        raise LabelError(f"{outside[0]} Were the images resized after labelling?", "Correct the boxes or their size.")
    return truths


def _refuse_fractions(boxes: Sequence[PixelBox]) -> None:
    if boxes and all(max(box.corners) <= 1.5 for box in boxes):
        raise LabelError(
            f"{boxes[0].where}: all the boxes lie within 0 to 1.", "Give them in pixels, not in fractions."
        )


def _shown_by_the_boxes(images: Sequence[_LabelledImage]) -> LabelledOn | None:
    """Some tools ignore the EXIF rotation. Others, such as Label Studio, apply it but record the size from before."""
    doubtful = [each for each in images if each.has_stored_size and not each.labelled.labelled_on]
    shown: set[LabelledOn] = set()
    for image in doubtful:
        width, height = image.stated_wh
        for box in image.labelled.boxes:
            _, _, right, bottom = box.corners
            fits_stored = max(right / width, bottom / height) <= 1 + _MARGIN / 2
            fits_upright = max(right / height, bottom / width) <= 1 + _MARGIN / 2
            if fits_stored != fits_upright:
                shown.add("stored" if fits_stored else "upright")
    if doubtful and len(shown) != 1:
        raise LabelError(
            f"{doubtful[0].source.path} has an EXIF rotation, and its boxes do not show whether they were drawn "
            "before or after it.",
            "Add --labelled-on upright if your labelling tool showed it upright, as Label Studio does, or else "
            "--labelled-on stored.",
        )
    if shown:
        inform(f"The boxes show that images with an EXIF rotation were labelled {'/'.join(shown)}.")
    return next(iter(shown), None)


def _upright(
    image: _LabelledImage, class_ids: Mapping[str | int, int], labelled_on: LabelledOn | None, outside: list[str]
) -> Iterator[Truth]:
    if not image.labelled.boxes:
        return
    width, height, is_turned = _frame_of(image, image.labelled.labelled_on or labelled_on)
    for box in image.labelled.boxes:
        x0, y0, x1, y1 = box.corners
        if max(abs((x0 + x1) / width - 1), abs((y0 + y1) / height - 1)) > 1 + 2 * _MARGIN:
            corners = ", ".join(f"{value:g}" for value in box.corners)
            outside.append(f"{box.where}: the box {corners} lies outside its image of {width:g}x{height:g}.")
        box_xywh: tuple[float, ...] = x0 / width, y0 / height, (x1 - x0) / width, (y1 - y0) / height
        if is_turned:
            box_xywh = _turned(box_xywh, image.orientation)
        yield Truth(class_ids[box.label], box_xywh, box.crowd, box.difficult)


def _frame_of(image: _LabelledImage, labelled_on: LabelledOn | None) -> tuple[float, float, bool]:
    """The width and height in which its boxes were drawn, and whether they have to be turned."""
    path = image.source.path
    width, height = image.stated_wh
    if image.has_stored_size:
        return (width, height, True) if labelled_on == "stored" else (height, width, False)
    if (width, height) != image.size_wh:
        if (height, width) == image.size_wh:
            raise LabelError(
                f"{path} is {height:g}x{width:g} and has no EXIF rotation, but its labels give {width:g}x{height:g}. "
                "Was it turned, or are the two numbers exchanged?",
                "Correct one of them.",
            )
        warn(
            f"{path} has another size than its labels give. Its boxes are scaled, as for a resized copy.",
            "Check its boxes.",
        )
    keeps_its_size = image.orientation in TURNS and (image.orientation < 5 or width == height)
    if keeps_its_size and not labelled_on:
        warn(f"{path} has an EXIF rotation, and its boxes are taken to be upright.", "Confirm this with --labelled-on.")
    return width, height, keeps_its_size and labelled_on == "stored"


def _turned(box_xywh: tuple[float, ...], orientation: int) -> tuple[float, ...]:
    exchange, rows, columns = TURNS[orientation]
    x, y, width, height = (box_xywh[index] for index in ((1, 0, 3, 2) if exchange else range(4)))
    return 1 - x - width if columns else x, 1 - y - height if rows else y, width, height
