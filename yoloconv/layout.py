"""The names in a result folder."""

import hashlib
import os
import re
from pathlib import PurePath, PurePosixPath

JOURNAL_FILE = "detections.jsonl"
RUN_FILE = "yoloconv-run.json"  # marks a folder of results
PICTURES_FOLDER = "pictures"
LABELS_FOLDER = "labels"
VOC_FOLDER = "voc"
DATASET_FOLDER = "dataset"
CROPS_FOLDER = "crops"
SET_ASIDE_FOLDER = "set-aside"
RECORDINGS_FOLDER = "earlier-recordings"
PICTURE_FOLDERS = PICTURES_FOLDER, DATASET_FOLDER, CROPS_FOLDER, SET_ASIDE_FOLDER, RECORDINGS_FOLDER  # never sources

_STEM_BYTES = 250  # file systems allow 255, and a suffix of up to four letters follows


def name_key(name: str) -> str:
    """Equal for two names whose result files would collide, even on a case-blind file system."""
    return os.path.splitext(name)[0].casefold()  # noqa: PTH122 (pathlib is slow, and this runs for every file)


def unique_name(wanted: PurePath, taken: set[str]) -> str:
    """`wanted`, with a number and cut short if need be. Its key is added to `taken`."""
    name = wanted.as_posix()
    count = 1
    too_long = len(os.fsencode(wanted.stem)) > _STEM_BYTES + 1
    while name_key(name) in taken or (too_long and count == 1):
        count += 1
        stem = wanted.stem
        ending = f"-{count}"
        while len(os.fsencode(stem + ending)) > _STEM_BYTES:
            stem = stem[:-1]
        name = wanted.with_name(stem + ending + wanted.suffix).as_posix()
    taken.add(name_key(name))
    return name


def picture_name(output_name: str, is_video: bool) -> str:
    """Of a source's annotated copy."""
    path = PurePosixPath(PICTURES_FOLDER, output_name)
    if is_video:
        return str(path.with_suffix(".mp4"))
    return str(path if path.suffix.lower() in (".jpg", ".jpeg", ".png") else path.with_suffix(".png"))


def flat_stem(output_name: str, frame: int | None) -> str:
    """For tools that want all their files in one folder. A checksum keeps apart what a slash or a frame did."""
    stem = str(PurePosixPath(output_name).with_suffix(""))
    if "/" not in stem and frame is None and len(os.fsencode(stem)) < 200:
        return stem
    mark = hashlib.sha256(os.fsencode(stem)).hexdigest()[:8]
    return f"{stem.replace('/', '-')[-48:].lstrip('.')}-{mark}" + ("" if frame is None else f"-{frame:06d}")


def crop_name(stem: str, number: int, class_name: str) -> str:
    folder = re.sub(r"[^\w -]", "_", class_name)[:48].strip() or "_"
    return f"{CROPS_FOLDER}/{folder}/{stem}-{number}.jpg"
