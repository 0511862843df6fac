"""Which TLS certificates are trusted, for downloads and for streams."""

import socket
import ssl
from urllib.parse import urlsplit

import certifi

from yoloconv.errors import ImageError

_PORTS = {"https": 443, "rtsps": 322, "rtmps": 443}


def trusted_certificates() -> str:
    """The system's file, or that of $SSL_CERT_FILE. Python has none on Windows and macOS."""
    return ssl.get_default_verify_paths().cafile or certifi.where()


def tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()  # on Windows it has the system's store, with any company's own authority
    context.load_verify_locations(trusted_certificates())
    return context


def check_certificate(url: str, shown: str, seconds: float) -> None:
    """FFmpeg checks its own connection too. But it gives no reason, and takes any trusted one for an IP address."""
    scheme, _, rest = url.partition("://")
    if scheme.lower() not in _PORTS:
        return
    context = tls_context()
    try:
        place = urlsplit("//" + rest.partition("/")[0].rpartition("@")[2])
        with socket.create_connection((place.hostname, place.port or _PORTS[scheme.lower()]), seconds) as connection:
            context.wrap_socket(connection, server_hostname=place.hostname).close()
    except ssl.SSLCertVerificationError as cause:
        raise untrusted(f"{shown}: its server", cause) from None
    except (OSError, ValueError):  # FFmpeg may reach it through a proxy, and otherwise reports that
        return


def untrusted(server: str, cause: ssl.SSLCertVerificationError) -> ImageError:
    return ImageError(
        f"{server} has a certificate that is not trusted ({cause.verify_message}), so nothing was sent to it.",
        "If it is your own camera's, name it in $SSL_CERT_FILE, or add --insecure.",
    )
