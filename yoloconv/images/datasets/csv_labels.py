"""CSV with a row for each object, as TensorFlow's tutorials, Roboflow, makesense.ai and keras-retinanet keep it."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from yoloconv.errors import LabelError, first_line
from yoloconv.files import decode_syntax, read_bytes, read_text
from yoloconv.images.datasets.pixel_boxes import Labelled, Listing, PixelBox, checked_corners, stated_size
from yoloconv.images.image_files import IMAGE_SUFFIXES

_CSV_BYTES = 2**30
_TITLE_ROWS = 20  # that may stand above the header
_SPELLINGS = {
    "image": "filename file image imagename imagepath imageid path",
    "class": "class label classname labelname name category classid",
    "x0": "xmin x0 x1 left bboxx",
    "y0": "ymin y0 y1 top bboxy",
    "x1": "xmax x2 x1 right",
    "y1": "ymax y2 y1 bottom",
    "box_width": "bboxwidth",
    "box_height": "bboxheight",
    "width": "width imagewidth",
    "height": "height imageheight",
    "score": "score confidence",
}
_RETINANET = ("image", "x0", "y0", "x1", "y1", "class")  # which has no header


class _Header(NamedTuple):
    delimiter: str
    columns: dict[str, int]
    rows: int  # down to and with itself


def recognises(path: Path) -> bool:
    """A table with scores holds a model's results."""
    header = _header_of(decode_syntax(read_bytes(path, LabelError, 2**16)))
    return header is not None and "score" not in header.columns


def read(path: Path) -> Listing:
    text = read_text(path, LabelError, _CSV_BYTES).rstrip("\x1a")
    header = _header_of(text)
    if header is None:
        raise LabelError(
            f"{path} has no header with the columns filename, class, xmin, ymin, xmax and ymax.", "Add one."
        )
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=header.delimiter, skipinitialspace=True)
    images = []
    try:
        top = list(islice(rows, header.rows))
        for row in rows:
            if any(map(str.strip, row)) and row not in top[-1:]:  # joined files repeat their header
                if top and any(map(str.strip, row[len(top[-1]) :])):
                    raise ValueError("it has more cells than the header")
                images.append(_image(row, header, f"{path}:{rows.line_num}"))
    except (ValueError, csv.Error) as cause:
        raise LabelError(
            f"{path}:{rows.line_num} is not an image with a class and a box in pixels ({first_line(cause)}).",
            "Correct or delete that row.",
        ) from None
    if all(re.fullmatch(r"\d{1,6}", str(box.label)) for image in images for box in image.boxes):
        for image in images:
            image.boxes[:] = [box._replace(label=int(box.label)) for box in image.boxes]
    return Listing(images)


def _header_of(text: str) -> _Header | None:
    for delimiter in ",;\t|":
        rows = csv.reader(io.StringIO(text[: 2**16], newline=""), delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            for count, row in enumerate(islice(rows, _TITLE_ROWS), 1):
                columns = _columns_in(row)
                has_box = {"x1", "y1"} <= columns.keys() or {"box_width", "box_height"} <= columns.keys()
                if has_box and {"image", "class", "x0", "y0"} <= columns.keys():
                    return _Header(delimiter, columns, count)
                if count == 1 and len(row) == len(_RETINANET) and Path(row[0]).suffix.lower() in IMAGE_SUFFIXES:
                    return _Header(delimiter, {key: place for place, key in enumerate(_RETINANET)}, 0)
    return None


def _columns_in(row: list[str]) -> dict[str, int]:
    titles = [re.sub(r"[\W_]", "", cell.lower()) for cell in row]
    columns: dict[str, int] = {}
    for key, spellings in _SPELLINGS.items():
        places = (titles.index(each) for each in spellings.split() if titles.count(each) == 1)
        place = next((place for place in places if place not in columns.values()), None)
        if place is not None:
            columns[key] = place
    return columns


def _image(row: list[str], header: _Header, where: str) -> Labelled:
    cells = {key: row[place].strip() if place < len(row) else "" for key, place in header.columns.items()}
    if not cells["image"]:
        raise ValueError("it names no image")
    size_wh = stated_size(*(_number(cells.get(side) or "0", header) for side in ("width", "height")))
    if not any(cells.get(key) for key in ("class", "x0", "y0", "x1", "y1")):  # an image without objects
        return Labelled(cells["image"], size_wh)
    if not cells["class"]:
        raise ValueError("it has no class")
    x0, y0 = (_number(cells[key], header) for key in ("x0", "y0"))
    if "x1" in cells and "y1" in cells:
        x1, y1 = (_number(cells[key], header) for key in ("x1", "y1"))
    else:
        x1 = x0 + _number(cells["box_width"], header)
        y1 = y0 + _number(cells["box_height"], header)
    return Labelled(cells["image"], size_wh, [PixelBox(cells["class"], checked_corners([x0, y0, x1, y1]), where)])


def _number(cell: str, header: _Header) -> float:
    """A spreadsheet that writes semicolons also writes decimal commas."""
    marks = "[.,]" if header.delimiter == ";" else ","
    if re.fullmatch(rf"[1-9]{marks}\d{{3}}", cell):
        raise ValueError(f"{cell} could be in thousands or have decimals")
    return float(cell.replace(",", "."))
