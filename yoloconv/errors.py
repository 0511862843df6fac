"""Errors and warnings. Every message names the cause and, where there is one, the remedy."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Up to the last @, since people paste passwords unescaped. A URL that was taken for a path has lost a slash.
_PASSWORD = re.compile(r"(?i)(\b[a-z][a-z0-9+]+:[/\\]{1,2}[^\s:/\\]*:)(?:(?!\s\w+:/).)*@")
_URL = re.compile(r"(?i)\b[a-z][a-z0-9+]+:[/\\]\S+")
_SECRET_PARAMETER = re.compile(r"(?i)((?:pass|pwd|pw|token|secret|key|sig|auth|credential)[a-z]*=|[?&]p=)[^&;]*")
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)
_listeners: dict[int, dict[str, None]] = {}


def without_passwords(text: str) -> str:
    """The text with *** for the passwords and tokens of any URLs in it."""

    def hidden(url: re.Match[str]) -> str:
        body = url[0].rstrip(":,.'")  # the sentence's own
        return _SECRET_PARAMETER.sub(r"\1***", body) + url[0][len(body) :]

    return _URL.sub(hidden, _PASSWORD.sub(r"\1***@", text))


class YoloconvError(Exception):
    """Base of every error that yoloconv raises on purpose."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_passwords(arg) if isinstance(arg, str) else arg for arg in args))


class UsageError(YoloconvError):
    """Arguments that are wrong, or that do not go together."""


class CfgError(YoloconvError):
    """A .cfg file that does not describe a network."""


class UnsupportedError(CfgError):
    """A .cfg file that uses something yoloconv refuses to convert."""


class WeightsError(YoloconvError):
    """A .weights file that is damaged or belongs to another network."""


class NamesError(YoloconvError):
    """A .names or .data file that cannot be used."""


class ModelError(YoloconvError):
    """An exported model that cannot be read, written or run."""


class ImageError(YoloconvError):
    """An image or video that cannot be decoded."""


class LabelError(YoloconvError):
    """Ground-truth labels that cannot be read."""


class DownloadError(YoloconvError):
    """No mirror delivered the expected file."""


class VerificationError(YoloconvError):
    """A model gave other numbers than its reference, so it was not written."""


class YoloconvWarning(UserWarning):
    """The job goes on, but probably not as the author of a file meant it."""


def warn(message: str) -> None:
    for heard in list(_listeners.values()):
        heard[without_passwords(message)] = None
    if (collected := _collected.get()) is None:
        warnings.warn(without_passwords(message), YoloconvWarning, stacklevel=3)
    else:
        collected.append(message)


@contextmanager
def collecting_warnings() -> Iterator[list[str]]:
    """This thread's warnings, for a user who sits at another machine."""
    token = _collected.set(collected := list[str]())
    try:
        yield collected
    finally:
        _collected.reset(token)


@contextmanager
def hearing_warnings() -> Iterator[Collection[str]]:
    """The warnings of all threads, once each, for a reader who sees no terminal. They are still given."""
    heard: dict[str, None] = {}
    _listeners[id(heard)] = heard
    try:
        yield heard
    finally:
        del _listeners[id(heard)]


def missing_package(package: str, purpose: str, cause: ImportError, extra: str | None = None) -> UsageError:
    """`package` is its name for pip, and `extra` is the one of ours that brings it."""
    state = "is not installed" if isinstance(cause, ModuleNotFoundError) else "does not load"
    other_way = f", or install yoloconv with its [{extra}] extra" if extra else ""
    return UsageError(
        f"{purpose} needs the package {package}, which {state} ({first_line(cause)}). "
        f"Run `pip install {package}`{other_way}."
    )


def first_line(error: BaseException) -> str:
    """The gist of another library's error, short enough to quote in one of ours."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[0][:300] if lines else type(error).__name__
