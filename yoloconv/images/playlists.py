"""Fetch the parts of an HLS or DASH stream. FFmpeg would not check the certificates of their servers."""

import http.client
import io
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Generator
from contextlib import closing
from typing import BinaryIO
from urllib.parse import quote, unquote, urljoin, urlsplit

from yoloconv.errors import ImageError, first_line
from yoloconv.images.items import Frame
from yoloconv.tls import tls_context, untrusted

_PART_BYTES = 2**30
_LINK = re.compile(r'(?m)^[^#\s].*?(?=\s*$)|(?<=URI=")[^"]+')


class EncryptedStreamError(ImageError):
    """Only FFmpeg can decrypt it, and then it fetches the parts itself."""


class PartFetcher:
    """It serves as PyAV's `io_open`. FFmpeg skips a part that fails, so the fault is kept for `check`."""

    def __init__(self, shown: str, seconds: float, insecure: bool) -> None:
        self._shown = shown
        self._seconds = seconds
        self.fault: ImageError | None = None
        self._context = tls_context()
        if insecure:
            self._context.check_hostname = False
            self._context.verify_mode = ssl.CERT_NONE
        self._passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()

    def __call__(self, url: str, flags: int, options: dict[str, str]) -> BinaryIO:
        if self.fault is None:
            try:
                return io.BytesIO(self._fetched(url, options))
            except ImageError as error:
                self.fault = error
            except (OSError, ValueError, http.client.HTTPException) as cause:
                self.fault = self._explained(cause)
        return io.BytesIO()

    def check(self) -> None:
        if self.fault:
            raise self.fault from None

    def checked(self, frames: Generator[Frame, None, None]) -> Generator[Frame, None, None]:
        try:
            with closing(frames):
                for frame in frames:
                    self.check()
                    yield frame
        except ImageError:
            self.check()
            raise
        self.check()

    def _fetched(self, url: str, options: dict[str, str]) -> bytes:
        request = urllib.request.Request(self._without_login(url))
        start = int(options.get("offset", 0))
        if end := int(options.get("end_offset", 0)):
            request.add_header("Range", f"bytes={start}-{end - 1}")
        with self._opener().open(request, timeout=self._seconds) as response:
            data: bytes = response.read(_PART_BYTES)
            if response.length or response.read(1):
                raise ValueError("it is cut off, or too large")
            if end and response.status != http.HTTPStatus.PARTIAL_CONTENT:
                return data[start:end]
            if data.startswith(b"#EXTM3U") and response.url != request.full_url:  # FFmpeg cannot know of the redirect
                return _LINK.sub(lambda link: urljoin(response.url, link[0]), data.decode()).encode()
            return data

    def _without_login(self, url: str) -> str:
        """A login is kept for its own server, and is sent only when that asks for it."""
        parts = urlsplit(url)
        if parts.scheme.startswith("crypto"):
            raise EncryptedStreamError(
                f"{self._shown} is encrypted with a key of its own, so its servers' certificates cannot be checked.",
                "If you trust the network, add --insecure.",
            )
        if parts.scheme not in ("http", "https"):
            raise ValueError("it is no http or https address")
        host = parts.netloc.rpartition("@")[2]
        if parts.username:
            login = unquote(parts.username), unquote(parts.password or "")
            self._passwords.add_password(None, f"{parts.scheme}://{host}", *login)
        return quote(parts._replace(netloc=host).geturl(), safe="%/:=&?~+!$,;'@()*[]")

    def _opener(self) -> urllib.request.OpenerDirector:
        """Not `build_opener`, whose handlers would follow a redirect to FTP."""
        opener = urllib.request.OpenerDirector()
        for handler in (
            urllib.request.ProxyHandler(),
            urllib.request.UnknownHandler(),
            urllib.request.HTTPHandler(),
            urllib.request.HTTPSHandler(context=self._context),
            urllib.request.HTTPBasicAuthHandler(self._passwords),
            urllib.request.HTTPDigestAuthHandler(self._passwords),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPDefaultErrorHandler(),
            urllib.request.HTTPErrorProcessor(),
        ):
            opener.add_handler(handler)
        return opener

    def _explained(self, cause: Exception) -> ImageError:
        if isinstance(cause, urllib.error.HTTPError):
            cause.close()
        elif isinstance(cause, urllib.error.URLError) and isinstance(cause.reason, ssl.SSLCertVerificationError):
            return untrusted(f"{self._shown}: a server of its segments", cause.reason)
        return ImageError(f"{self._shown}: a part of it cannot be fetched ({first_line(cause)}).", "Check the server.")
