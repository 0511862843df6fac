"""Errors and warnings. Each says what is wrong, and then what to do."""

import logging
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from yoloconv.passwords import without_passwords

_recordings: list["_Recording"] = []


class Message(NamedTuple):
    problem: str  # what is wrong, in a whole sentence
    help: str  # what to do about it

    @property
    def kind(self) -> tuple[str, ...]:
        """The same for messages that differ only in their file, which stands near the start."""
        return *self.problem.split()[-4:], self.help

    def __str__(self) -> str:
        return f"{self.problem}\n  help: " + self.help.replace("\n", "\n      ")


class _WithHelp(Exception):
    def __init__(self, problem: str, help: str) -> None:
        self.problem = without_passwords(problem)
        self.help = without_passwords(help)
        super().__init__(self.problem, self.help)

    @property
    def message(self) -> Message:
        return Message(self.problem, self.help)

    def __str__(self) -> str:
        return str(self.message)


class YoloconvError(_WithHelp):
    """Base of every error that yoloconv raises on purpose. `problem` says what is wrong, and `help` what to do."""


class UsageError(YoloconvError):
    """Arguments that are wrong, or that do not go together."""


class KeywordError(UsageError, TypeError):
    """A keyword that a function does not have, or a value of the wrong type."""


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
        lines = [f"{label} does not say all that decides its boxes, and yoloconv does not guess."]
        for question in questions:
            lines += ["", question.text]
            width = min(max(len(str(answer)) for answer in question.answers), 40)
            lines += [f"  {answer!s:<{width}}  {answer.when}" for answer in question.answers]
        super().__init__("\n".join([*lines, ""]), "Run it again with the answers that are true.")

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
    """Images that have no labels at all."""


class DownloadError(YoloconvError):
    """No mirror delivered the expected file."""


class VerificationError(YoloconvError):
    """A model gave other numbers than its reference, so it was not written."""


class YoloconvWarning(_WithHelp, UserWarning):
    """The job goes on, but probably not as the author of a file meant it."""


class GapWarning(YoloconvWarning):
    """Some labels were left out, or their meaning was guessed. No limit of `eval` passes on such a set."""


class FaultWarning(YoloconvWarning):
    """Some results are missing or wrong. The job goes on, and fails its checks."""


class NanWarning(FaultWarning):
    """A model gave NaN for some boxes."""


Warnings = dict[Message, type[YoloconvWarning]]  # the category of each message


@dataclass(eq=False)
class _Recording:
    messages: Warnings
    silenced_thread: int | None


def warn(problem: str, help: str, category: type[YoloconvWarning] = YoloconvWarning) -> None:
    warning = category(problem, help)
    recordings = list(_recordings)
    silencing = [each for each in recordings if each.silenced_thread == threading.get_ident()]
    listening = [each for each in recordings if each.silenced_thread is None]
    for recording in silencing[-1:] or listening:
        recording.messages[warning.message] = category
    if not silencing:
        warnings.warn(warning, stacklevel=3)


def inform(message: str, *, is_routine: bool = False) -> None:
    """A fact that needs no action. The command line prints it, and a program may listen to the logger.

    A routine one is printed only with --verbose.
    """
    if not any(each.silenced_thread == threading.get_ident() for each in list(_recordings)):
        logger = logging.getLogger("yoloconv")
        log = logger.debug if is_routine else logger.info
        log("%s", without_passwords(message))


@contextmanager
def recording_warnings(*, silently: bool = False) -> Iterator[Warnings]:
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
        raise error(f"{label}: this {title} is damaged or cut off ({first_line(cause)}).", "Copy it again.") from cause


def first_line(error: BaseException) -> str:
    """The gist of another library's error, short enough to quote in one of ours."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return lines[0][:300] if lines else type(error).__name__
