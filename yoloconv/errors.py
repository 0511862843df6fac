"""Errors and warnings. Every message names the cause and, where there is one, the remedy."""

import logging
import threading
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from yoloconv.passwords import without_passwords

_recordings: list["_Recording"] = []


class YoloconvError(Exception):
    """Base of every error that yoloconv raises on purpose."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_passwords(arg) if isinstance(arg, str) else arg for arg in args))


class UsageError(YoloconvError):
    """Arguments that are wrong, or that do not go together."""


@dataclass(frozen=True)
class Answer:
    option: str  # such as --anchors
    value: str
    when: str  # it is the right one
    is_example: bool = False  # its value stands for one that only the user knows

    def __str__(self) -> str:
        return f"{self.option} {self.value}"


@dataclass(frozen=True)
class Question:
    fact: str  # cfg, trainer, anchors or range
    text: str
    answers: tuple[Answer, ...]


class OpenQuestionError(UsageError):
    """The files leave open something that changes the boxes. Each of its `questions` has options that answer it."""

    def __init__(self, label: object, questions: Sequence[Question]) -> None:
        self.label = str(label)
        self.questions = tuple(questions)
        lines = [f"{label}: does not say all that decides its boxes, and yoloconv does not guess."]
        for question in questions:
            lines += ["", question.text]
            width = max(len(str(answer)) for answer in question.answers)
            lines += [f"  {answer!s:<{width}}  {answer.when}" for answer in question.answers]
        super().__init__("\n".join(lines))

    def __reduce__(self) -> tuple[Any, ...]:
        return OpenQuestionError, (self.label, self.questions)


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


class NoLabelsError(LabelError):
    """Pictures that have no labels at all."""


class DownloadError(YoloconvError):
    """No mirror delivered the expected file."""


class VerificationError(YoloconvError):
    """A model gave other numbers than its reference, so it was not written."""


class YoloconvWarning(UserWarning):
    """The job goes on, but probably not as the author of a file meant it."""


@dataclass(eq=False)
class _Recording:
    messages: dict[str, None]  # a set that keeps its order
    silenced_thread: int | None


def warn(message: str) -> None:
    message = without_passwords(message)
    recordings = list(_recordings)
    silencing = [each for each in recordings if each.silenced_thread == threading.get_ident()]
    listening = [each for each in recordings if each.silenced_thread is None]
    for recording in silencing[-1:] or listening:
        recording.messages[message] = None
    if not silencing:
        warnings.warn(message, YoloconvWarning, stacklevel=3)


def inform(message: str) -> None:
    """A fact that needs no action. The command line prints it, and a program may listen to the logger."""
    if not any(each.silenced_thread == threading.get_ident() for each in list(_recordings)):
        logging.getLogger("yoloconv").info("%s", without_passwords(message))


@contextmanager
def recording_warnings(*, silently: bool = False) -> Iterator[Collection[str]]:
    """The warnings of all threads, once each. `silently` takes only this thread's, and does not give them."""
    recording = _Recording({}, threading.get_ident() if silently else None)
    _recordings.append(recording)
    try:
        yield recording.messages
    finally:
        _recordings.remove(recording)


@contextmanager
def as_damage(label: object, title: str, error: type[YoloconvError]) -> Iterator[None]:
    """Around the reading of a model file. With damaged bytes, any library may raise nearly anything."""
    try:
        yield
    except (YoloconvError, YoloconvWarning, MemoryError):
        raise
    except Exception as cause:
        raise error(f"{label}: this {title} is damaged or cut off ({first_line(cause)}). Copy it again.") from cause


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
