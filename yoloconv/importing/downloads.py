"""Download the official weights of the bundled architectures."""

import hashlib
import http.client
import os
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from yoloconv.errors import DownloadError, UsageError, first_line, inform
from yoloconv.files import sha256_of
from yoloconv.options.keywords import takes
from yoloconv.options.weights import DownloadOptions
from yoloconv.progress import Progress
from yoloconv.scratch import staged
from yoloconv.signatures import identify_impostor
from yoloconv.tls import tls_context
from yoloconv.version import __version__

_PJREDDIE = ("https://data.pjreddie.com/files/", "https://pjreddie.com/media/files/")
_ALEXEY = "https://github.com/AlexeyAB/darknet/releases/download/"
_HANK = "https://github.com/hank-ai/darknet/releases/download/v2.0/"
_TIMEOUT_SECONDS = 20
_ELSEWHERE = "Try another --mirror."


@dataclass(frozen=True)
class OfficialFile:
    size_bytes: int
    sha256: str
    folders: tuple[str, ...]  # URLs, to which the file's name is appended


OFFICIAL = {
    "yolov3": OfficialFile(
        248007048, "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297", (_HANK, *_PJREDDIE)
    ),
    "yolov3-tiny": OfficialFile(
        35434956, "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c", (_HANK, *_PJREDDIE)
    ),
    "yolov3-spp": OfficialFile(
        252209544, "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4", _PJREDDIE
    ),
    "yolov4": OfficialFile(
        257717640,
        "e8a4f6c62188738d86dc6898d82724ec0964d0eb9d2ae0f0a9d53d65d108d562",
        (f"{_ALEXEY}darknet_yolo_v3_optimal/",),
    ),
    "yolov4-tiny": OfficialFile(
        24251276,
        "cf9fbfd0f6d4869b35762f56100f50ed05268084078805f0e7989efe5bb8ca87",
        (f"{_ALEXEY}darknet_yolo_v4_pre/", _HANK),
    ),
}


def official_name(sha256: str | None) -> str | None:
    return next((name for name, official in OFFICIAL.items() if official.sha256 == sha256), None)


def cache_folder() -> Path:
    import platformdirs

    return Path(os.environ.get("YOLOCONV_CACHE") or platformdirs.user_cache_dir("yoloconv"))


@takes(DownloadOptions)
def download(options: DownloadOptions) -> Path:
    """The path of the official weights `name`, which are fetched unless a checked copy is already there.

    `folder` replaces the cache folder. `mirror`, or the variable YOLOCONV_MIRROR, is the URL of a
    folder to use in place of the public ones.
    """
    name = options.name
    if name not in OFFICIAL:
        raise UsageError(f"there are no official weights named {name!r}.", f"Choose from: {', '.join(OFFICIAL)}.")
    official = OFFICIAL[name]
    target = Path(options.folder or cache_folder()) / f"{name}.weights"
    if target.is_file():
        if target.stat().st_size == official.size_bytes and sha256_of(target) == official.sha256:
            return target
        if options.folder:  # it may be the user's own training
            raise UsageError(f"{target} exists and is not the official file.", "Move it, or choose another folder.")
        inform(f"{target} is not the official file (its checksum differs), so it is downloaded again.")
    mirror = options.mirror or os.environ.get("YOLOCONV_MIRROR")
    failures = []
    for base in [f"{mirror.rstrip('/')}/"] if mirror else official.folders:
        try:
            with staged(target) as scratch:
                _fetch(base + target.name, official, scratch, options.progress)
            return target
        except (DownloadError, OSError, ValueError, http.client.HTTPException) as cause:
            failures.append(f"  {base}{target.name}: {first_line(cause)}")
    raise DownloadError(
        "\n".join([f"{target.name} could not be downloaded:", *failures]),
        f"Get {target.name} ({official.size_bytes:,} bytes, sha256 {official.sha256}) another way, and save it as "
        f"{target}",
    )


def _fetch(url: str, official: OfficialFile, path: Path, progress: Progress | None) -> None:
    # pjreddie.com refuses Python's default user agent.
    request = urllib.request.Request(url, headers={"User-Agent": f"yoloconv/{__version__}"})
    digest = hashlib.sha256()
    received = 0
    response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=tls_context())
    with response, path.open("wb") as file:
        while chunk := response.read(2**18):
            if received == 0 and (impostor := identify_impostor(chunk[:512])):
                raise DownloadError(f"what it sent {impostor.problem}", _ELSEWHERE)
            received += len(chunk)
            if received > official.size_bytes:
                raise DownloadError(f"it sent more than the expected {official.size_bytes:,} bytes", _ELSEWHERE)
            digest.update(chunk)
            file.write(chunk)
            if progress:
                progress(received, official.size_bytes)
    if received < official.size_bytes:
        raise DownloadError(f"the transfer was cut off at {received:,} of {official.size_bytes:,} bytes", _ELSEWHERE)
    if digest.hexdigest() != official.sha256:
        raise DownloadError("the file has another sha256 checksum", _ELSEWHERE)
