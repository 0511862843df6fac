"""detections.jsonl: the results of a run, and the record from which an interrupted run continues."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from yoloconv.batch.sources import RUN_FILE
from yoloconv.batch.stream import Item
from yoloconv.detection.detections import Detections
from yoloconv.errors import UsageError
from yoloconv.files import staged

JOURNAL_FILE = "detections.jsonl"
FORMAT_VERSION = 1

Record = dict[str, Any]


def to_line(item: Item, detections: Detections) -> str:
    record: Record = {"image": item.source.path, "width": detections.image_wh[0], "height": detections.image_wh[1]}
    if item.frame is not None:
        record |= {"frame": item.frame, "last_frame": item.last}
    record["detections"] = [
        {
            "class_id": found.class_id,
            "name": found.name,
            "score": round(found.score, 6),
            "box": [round(value, 2) for value in found.box],
            "relative_box": relative,
        }
        for found, relative in zip(detections, detections.relative_boxes.round(6).tolist(), strict=True)
    ]
    record |= {"real_path": item.source.real_path, "output_name": item.source.name}
    return json.dumps(record) + "\n"


class Records:
    """A folder's records, read anew for each pass over them."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL_FILE

    def __iter__(self) -> Iterator[Record]:
        with self._path.open("rb") as file:
            yield from map(json.loads, file)


def start(folder: Path, settings: dict[str, Any], resume: bool) -> dict[str, str]:
    """Make the folder ready. Returns the output name of each real path that is already done."""
    run = json.loads(json.dumps({"format_version": FORMAT_VERSION, "settings": settings}))
    if resume and (folder / JOURNAL_FILE).exists():
        _check_same_run(folder, run)
        return _recover(folder / JOURNAL_FILE)
    # The old results go first: new settings must never be found beside them.
    with staged(folder / JOURNAL_FILE) as scratch:
        scratch.touch()
    with staged(folder / RUN_FILE) as scratch:
        scratch.write_text(json.dumps(run), encoding="ascii")
    return {}


def _check_same_run(folder: Path, run: Record) -> None:
    try:
        earlier = json.loads((folder / RUN_FILE).read_bytes())
        changed = [key for key, value in run["settings"].items() if earlier["settings"].get(key, value) != value]
        later = earlier["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise UsageError(f"{folder}: cannot resume without a readable {RUN_FILE}. Run without --resume.") from None
    if later:
        raise UsageError(f"{folder}: was written by a later yoloconv. Upgrade it to resume.")
    if changed:
        listed = ", ".join("model" if key == "sources" else key for key in changed)
        raise UsageError(
            f"{folder}: cannot resume, because the earlier run differed in: {listed}. "
            "Use the same model and options, or another folder."
        )


def _recover(path: Path) -> dict[str, str]:
    """Cut off what an interruption left unfinished: half a line, or some of a video's frames."""
    done, end, position = {}, 0, 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            position += len(line)
            try:
                record = json.loads(line)
                if record.get("last_frame", True):
                    done[record["real_path"]], end = record["output_name"], position
            except (ValueError, KeyError, AttributeError):
                raise UsageError(f"{path}:{number}: is damaged. Delete that line, or run without --resume.") from None
    os.truncate(path, end)
    return done
