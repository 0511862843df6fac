"""Sources that are no files: URLs and cameras."""

import os
import re
from pathlib import PurePosixPath

from yoloconv.errors import UsageError
from yoloconv.files import StrPath
from yoloconv.pictures.reading import IMAGE_SUFFIXES

SCHEMES = ("rtsp", "rtsps", "http", "https", "rtmp", "rtmps", "udp", "tcp")


def is_url(text: str) -> bool:
    if not (match := re.match("([a-zA-Z][a-zA-Z0-9+]+)://", text)):
        return False
    if match[1].lower() not in SCHEMES:
        raise UsageError(f"{text}: is a kind of URL that cannot be read. Give a path, or use: {', '.join(SCHEMES)}.")
    return True


def as_address(given: StrPath | int) -> str | None:
    """A number is a camera, unless a file or folder has that name."""
    if isinstance(given, int):
        return str(given)
    text = os.fspath(given)
    if isinstance(given, str) and (is_url(text) or (re.fullmatch("[0-9]{1,2}", text) and not os.path.lexists(text))):
        return text
    return text if re.fullmatch("/dev/(video[0-9]+|v4l/.+)", text) else None


def file_name_for(shown_address: str) -> PurePosixPath:
    if not is_url(shown_address):
        return PurePosixPath(f"camera-{_plain(shown_address.rpartition('/')[2].removeprefix('video'))}.mp4")
    place = PurePosixPath(shown_address.partition("://")[2].rpartition("@")[2].partition("?")[0])
    if place.suffix.lower() in IMAGE_SUFFIXES:
        return PurePosixPath(_plain(str(place.with_suffix(""))) + place.suffix)
    return PurePosixPath(f"{_plain(str(place))}.mp4")


def _plain(text: str) -> str:
    return re.sub(r"[^\w.]+", "-", text).strip("-.")[-120:] or "stream"
