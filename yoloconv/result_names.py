"""The names of the files and folders in a result folder."""

import hashlib
import os
import re
import unicodedata
from functools import lru_cache
from pathlib import PurePath, PurePosixPath

JOURNAL_FILE = "detections.jsonl"
RUN_FILE = "yoloconv-run.json"  # marks a folder of results
WRITTEN_FILE = ".yoloconv.written"  # the checksum of each file that was put into the folder
PICTURES_FOLDER = "pictures"
LABELS_FOLDER = "labels"
VOC_FOLDER = "voc"
DATASET_FOLDER = "dataset"
CROPS_FOLDER = "crops"
DIFFERENCES_FOLDER = "differences"  # of `compare`
EARLIER_FOLDER = "earlier"
# Never sources, in a folder that holds that file. Release 0.3 had the last two of a run in place of `earlier`.
GENERATED_FOLDERS = {
    RUN_FILE: (PICTURES_FOLDER, DATASET_FOLDER, CROPS_FOLDER, EARLIER_FOLDER, "set-aside", "earlier-recordings"),
    WRITTEN_FILE: (DIFFERENCES_FOLDER, EARLIER_FOLDER),
}
NAMES_FILE = "classes.txt"
_ILLEGAL_ON_WINDOWS = re.compile(r'[<>:"/\\|?*\x00-\x1f]')
_DEVICE_ON_WINDOWS = re.compile(r"(?i)(con|prn|aux|nul|conin\$|conout\$|com\d|lpt\d|(com|lpt)[¹²³]) *(\..*)?")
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


def annotated_name(output_name: str, is_video: bool) -> str:
    """The name of a source's annotated copy."""
    path = PurePosixPath(PICTURES_FOLDER, output_name)
    if is_video:
        return str(path.with_suffix(".mp4"))
    return str(path if path.suffix.lower() in (".jpg", ".jpeg", ".png") else path.with_suffix(".png"))


def flat_stem(output_name: str, frame: int | None) -> str:
    """For tools that want all their files in one folder. A checksum keeps apart what a slash or a frame did."""
    stem = str(PurePosixPath(output_name).with_suffix(""))
    is_free = f"{stem.casefold()}.txt" != NAMES_FILE
    if is_free and "/" not in stem and frame is None and len(os.fsencode(stem)) < 200:
        return stem
    mark = hashlib.sha256(os.fsencode(stem)).hexdigest()[:8]
    return f"{stem.replace('/', '-')[-48:].lstrip('.')}-{mark}" + ("" if frame is None else f"-{frame:06d}")


def crop_name(stem: str, number: int, class_id: int, class_names: tuple[str, ...]) -> str:
    return f"{CROPS_FOLDER}/{_class_folders(class_names)[class_id]}/{stem}-{number}.jpg"


@lru_cache(maxsize=4)
def _class_folders(names: tuple[str, ...]) -> list[str]:
    """One for each class, also where the file system ignores case and the form of accents."""
    folders = []
    taken = set()
    for class_id, name in enumerate(names):
        folder = _ILLEGAL_ON_WINDOWS.sub("_", name)[:48].strip(". ") or "_"
        if _DEVICE_ON_WINDOWS.fullmatch(folder):
            folder = f"_{folder}"
        while unicodedata.normalize("NFC", folder.casefold()) in taken:
            folder += f"-{class_id}"
        taken.add(unicodedata.normalize("NFC", folder.casefold()))
        folders.append(folder)
    return folders
