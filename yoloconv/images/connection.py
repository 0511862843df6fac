"""Open a URL or a camera."""

import errno
import sys
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Any

import cv2

from yoloconv.errors import ImageError
from yoloconv.images.items import Frame, Source, Timing
from yoloconv.images.playlists import EncryptedStreamError, PartFetcher
from yoloconv.images.sources import SCHEMES, is_url
from yoloconv.images.video import VideoReader, open_container
from yoloconv.tls import check_certificate, trusted_certificates

_OPEN_SECONDS = 15
_SILENCE_SECONDS = 10
_OPTIONS = {
    # Without "file", so that no server's playlist can name this machine's files.
    "protocol_whitelist": ",".join((*SCHEMES, "tls", "rtp", "crypto", "httpproxy")),
    "rtsp_flags": "prefer_tcp",  # lost UDP packets smear the image
    "analyzeduration": "500000",  # microseconds; the usual five seconds would all be dropped frames
    # Reusing a connection, FFmpeg aborts on a playlist of several servers, or on parts that it did not open itself.
    "http_persistent": "0",
    "http_multiple": "0",
}
_UNTIMED = ("mpjpeg", "mjpeg", "image2")  # FFmpeg makes up 25 frames a second for these
_SEGMENTED = ("hls", "dash")
_LISTS_OF_FILES = ("concat", "imf")  # FFmpeg opens their entries itself, unchecked


@dataclass
class Connection:
    frames: Generator[Frame, None, None]  # closing it hangs up
    is_live: bool
    has_clock: bool = False  # whether the frames' times mean anything
    in_bursts: bool = False
    image: bytes | None = None  # the file, if the URL leads to one image
    reader: VideoReader | None = None


def connect(source: Source, max_pixels: int, insecure: bool) -> Connection:
    assert source.address is not None
    if not is_url(source.address):
        return _to_camera(source.address)
    if not insecure:
        check_certificate(source.address, source.path, _OPEN_SECONDS)
    return _to_url(source.address, source.path, max_pixels, insecure)


def _opened(url: str, shown: str, insecure: bool) -> tuple[Any, PartFetcher | None]:
    """FFmpeg checks only the connection that it opens first as it is told to, so it may open no other."""
    import av

    options = _OPTIONS | {"tls_verify": "0" if insecure else "1", "ca_file": trusted_certificates()}

    def opened(refused: Sequence[str], fetcher: PartFetcher | None = None) -> Any:
        formats = ",".join(av.formats_available.difference(_LISTS_OF_FILES, refused))
        return open_container(url, options | {"format_whitelist": formats}, (_OPEN_SECONDS, _SILENCE_SECONDS), fetcher)

    try:
        return opened(refused=_SEGMENTED), None
    except av.FFmpegError as cause:
        if cause.errno != errno.EINVAL or not url.startswith("http"):  # that is the answer to a format off the list
            raise
    fetcher = PartFetcher(shown, _SILENCE_SECONDS, insecure)
    try:
        return opened((), fetcher), fetcher
    except av.FFmpegError:
        if insecure and isinstance(fetcher.fault, EncryptedStreamError):
            return opened(()), None
        fetcher.check()
        raise


def _to_url(url: str, shown: str, max_pixels: int, insecure: bool) -> Connection:
    import av

    (scheme, _, rest) = url.partition("://")
    started = time.monotonic()
    try:
        container, fetcher = _opened(f"{scheme.lower()}://{rest}", shown, insecure)
        kind = container.format.name
        is_pipe = kind.endswith("_pipe")
        has_end = (
            bool(container.duration)
            if kind in (*_SEGMENTED, "rtsp")
            else (container.size or 0) > 0 and kind != "mpjpeg"
        )
        is_jpegs = PurePosixPath(rest.partition("?")[0]).suffix.lower() in (".mjpg", ".mjpeg")
        image = None
        if has_end and (is_pipe or kind == "image2") and not is_jpegs:
            with closing(container):  # its packets are the file, which is then decoded like any other image
                image = b"".join(map(bytes, container.demux()))
    except av.FFmpegError as cause:  # its own text holds the whole URL
        reason = "no answer in time" if time.monotonic() - started >= _OPEN_SECONDS else cause.strerror
        remedy = "Check the address, and that the camera or server is running."
        if "@" in rest or isinstance(cause, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
            remedy = "Check the address, the user and the password, in which / ? # are written %2F %3F %23."
        raise ImageError(f"{shown} cannot be opened ({reason}).", remedy) from None
    reader = VideoReader(shown, closing(container), max_pixels, _SILENCE_SECONDS)
    is_live = not has_end and not (kind.startswith("mov") and container.duration)
    frames = fetcher.checked(iter(reader)) if fetcher else iter(reader)
    return Connection(frames, is_live, not is_pipe and kind not in _UNTIMED, kind in _SEGMENTED, image, reader)


def _to_camera(address: str) -> Connection:
    """OpenCV, because it knows each system's cameras by number."""
    camera = cv2.VideoCapture(int(address) if address.isdecimal() else address)
    if not camera.isOpened():
        allowed = "that you are in the group `video`" if sys.platform == "linux" else "that this program may use it"
        raise ImageError(
            f"{address} is no file, and no camera that can be opened.",
            f"Check that the camera is plugged in, that no other program has it, and {allowed}.",
        )

    def frames() -> Generator[Frame, None, None]:
        rate = camera.get(cv2.CAP_PROP_FPS)
        timing = Timing(0, 1 / rate if rate > 0 else 1 / 30)
        try:
            while True:
                has_frame, pixels_bgr = camera.read()
                if not has_frame:
                    break
                yield Frame(timing, partial(cv2.cvtColor, pixels_bgr, cv2.COLOR_BGR2RGB))
        finally:
            camera.release()

    return Connection(frames(), is_live=True)
