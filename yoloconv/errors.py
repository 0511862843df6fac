"""Errors and warnings. Every message names the cause and, where there is one, the remedy."""

import warnings


class YoloconvError(Exception):
    """Base of every error that yoloconv raises on purpose."""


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
    warnings.warn(message, YoloconvWarning, stacklevel=3)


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
