"""detections.jsonl: the results of a run, and the record from which an interrupted run continues."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from yoloconv.boxes.detections import Detections
from yoloconv.errors import UsageError
from yoloconv.files import FileStamp
from yoloconv.images.items import Item

Record = dict[str, Any]


def to_record(item: Item, detections: Detections) -> Record:
    record: Record = {"image": item.source.path, "width": detections.image_wh[0], "height": detections.image_wh[1]}
    if item.frame is not None:
        record |= {"frame": item.frame, "last_frame": item.last}
    if item.timing:
        record["seconds"] = round(item.timing.seconds, 4)
        if item.timing.received is not None:
            time = datetime.fromtimestamp(item.timing.received, UTC).isoformat(timespec="milliseconds")
            record |= {"time": time, "dropped": item.dropped}
    record["detections"] = detections.to_dict()["detections"]
    record |= {"real_path": item.source.real_path, "output_name": item.source.name}
    return record | {"file_bytes": item.stamp.size_bytes, "file_time": file_time(item.stamp)}


def file_time(stamp: FileStamp) -> float:
    """In seconds, since JavaScript and spreadsheets would round the nanoseconds."""
    return stamp.modified_ns // 1000 / 1e6


@dataclass(slots=True)
class Entry:
    """The lines of one source."""

    output_name: str
    file_bytes: int | None  # the first release did not record it
    file_time: float | None  # nor did those up to 0.3 record this
    start: int
    end: int
    finished: bool = False
    is_live: bool = False  # then its lines may lie among those of others


class Journal:
    """Iterate over it for the records, which are read anew for each pass."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def __iter__(self) -> Iterator[Record]:
        with self.path.open("rb") as file:
            yield from (json.loads(line) for line in file if _is_whole(line))

    def entries(self) -> dict[str, Entry]:
        """By real path. Half a line at the end, which an interruption can leave, belongs to none."""
        found: dict[str, Entry] = {}
        position = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not _is_whole(line):
                    break
                try:
                    record = json.loads(line)
                    entry = found.get(record["real_path"])
                    if entry is None or entry.end != position or not record.get("frame"):
                        entry = Entry(
                            record["output_name"], record.get("file_bytes"), record.get("file_time"), position, 0
                        )
                    found[record["real_path"]] = entry
                except (ValueError, KeyError, TypeError, RecursionError):
                    raise UsageError(
                        f"{self.path}:{number} is damaged.", "Delete that line, or run without --resume."
                    ) from None
                entry.end = position = position + len(line)
                entry.finished = record.get("last_frame", True)
                entry.is_live = "time" in record
        return found

    def keep(self, entries: Iterable[Entry], scratch: Path) -> None:
        """Only these lines, in this order."""
        spans = [(entry.start, entry.end) for entry in entries]
        ends = [0, *(end for _, end in spans)]
        if [start for start, _ in spans] == ends[:-1] and self._byte_before(ends[-1]) == b"\n":
            os.truncate(self.path, ends[-1])
            return
        with self.path.open("rb") as old, scratch.open("wb") as new:
            for start, end in spans:
                old.seek(start)
                while old.tell() < end:
                    new.write(old.readline().removesuffix(b"\n") + b"\n")
        os.replace(scratch, self.path)

    def would_lose(self, entries: Iterable[Entry]) -> bool:
        """Whether keeping only these drops more than the half line that an interruption can leave."""
        whole_bytes = max((entry.end for entry in self.entries().values()), default=0)
        size = self.path.stat().st_size
        has_broken_line = size > whole_bytes and self._byte_before(size) == b"}"
        return has_broken_line or sum(entry.end - entry.start for entry in entries) < whole_bytes

    def _byte_before(self, position: int) -> bytes:
        if position == 0:
            return b"\n"
        with self.path.open("rb") as file:
            file.seek(position - 1)
            return file.read(1)


def _is_whole(line: bytes) -> bool:
    """Many editors save the last line without a line break."""
    if line.endswith(b"\n"):
        return True
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True
