"""How an option is declared, and where it applies."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass, fields
from difflib import get_close_matches
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from yoloconv.errors import UsageError

T = TypeVar("T")


class Scope(Enum):
    """Where an option applies. Each value ends the sentence "It applies only to"."""

    ANY = "every model"
    MANNER = "how a job runs, reads video or draws"  # it changes no object, so it is never refused
    MODEL = "a model, and not to recorded results"
    CFG = "a cfg"
    SOURCE_FILES = "a cfg or weights"
    DARKNET_WEIGHTS = "Darknet's weights, which `convert -o NAME.weights` writes from any other file"
    PYTORCH = "a PyTorch checkpoint, which can hold several sets of weights"
    GRAPH_WEIGHTS = "weights that are recovered from a graph"
    COLOUR_WEIGHTS = "the weights of a model with three channels"
    FOREIGN_EXPORT = "another tool's export"
    ANCHORS = "a model that has anchors, and does not have them built in"
    DETECTOR = "a detector, and not to a classifier"
    CLASSIFIER = "a classifier"
    OPEN_NMS = "a model whose NMS is not built in"
    BASELINE = "--baseline"
    RANDOM_WEIGHTS = "--random-weights"
    RUNNABLE_FILE = "a file that a program runs, and a .weights file holds only the trained values"
    NODES = "a cfg, a graph or a checkpoint"
    PIXEL_LABELS = "labels in pixels, and not to YOLO's"
    PYTHON_PROGRAM = "the Python program, which is the only one that is run"
    FLOAT_ONNX = "Darknet files, a checkpoint or a float .onnx"


# An export of ours has all of these built in.
NOT_FOR_OUR_EXPORTS = (
    Scope.SOURCE_FILES,
    Scope.PYTORCH,
    Scope.GRAPH_WEIGHTS,
    Scope.COLOUR_WEIGHTS,
    Scope.FOREIGN_EXPORT,
    Scope.ANCHORS,
)


# What other tools call our options.
_ELSEWHERE = {
    **dict.fromkeys(("conf", "confidence", "conf_thres", "thresh", "score"), "threshold"),
    **dict.fromkeys(("imgsz", "img_size"), "size"),
    "iou_thres": "iou",
    "max_det": "max_detections",
    "agnostic_nms": "agnostic",
    "source": "sources",
}


@dataclass(frozen=True)
class Flag:
    """How the command line takes an option. A field without one is for Python alone."""

    help: str
    metavar: str | None = None
    names: str = ""  # where they do not follow from the field's. One without dashes is positional.
    group: str = ""
    parse: Callable[[str], object] | None = None  # where the field's type does not say
    form: Literal[
        "one",
        "optional",  # its value may be left out
        "repeated",  # the flag may be given again
        "mapping",  # likewise, with NAME=VALUE
        "several",  # it takes all the words after it
        "any",  # likewise, and there may be none
        "commas",  # likewise, and each may hold several values
    ] = "one"
    words: tuple[str, ...] = ()  # all that a list can hold, so that it ends at any other word
    _: KW_ONLY
    scope: Scope | tuple[Scope, ...]  # with several, it applies only where all of them hold

    @property
    def scopes(self) -> tuple[Scope, ...]:
        return self.scope if isinstance(self.scope, tuple) else (self.scope,)


@dataclass(frozen=True)
class DeclaredOption:
    name: str
    types: tuple[Any, ...]  # the alternatives, without None
    default: Any
    flag: Flag | None
    help: str = ""

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    @property
    def is_switch(self) -> bool:
        return self.types == (bool,)

    @property
    def flag_names(self) -> list[str]:
        """As the command line spells it. A positional argument has only the name that stands for it in the help."""
        if self.flag and self.flag.names:
            return self.flag.names.split()
        prefix = "--no-" if self.default is True else "--"
        return [prefix + self.name.replace("_", "-")]

    @property
    def choices(self) -> tuple[Any, ...]:
        """Empty, unless it takes nothing else."""
        if any(get_origin(kind) is not Literal for kind in self.types):
            return ()
        return tuple(value for kind in self.types for value in get_args(kind))

    @property
    def meaning(self) -> str:
        return self.help % {"default": self.default, "choices": ", ".join(map(str, self.choices))}

    def offer(self, value: object) -> str:
        """For a value that is none of its choices."""
        words = list(map(str, self.choices))
        nearest = get_close_matches(str(value).lower(), words, 1)
        if nearest and nearest[0] != value:
            return f"Did you mean {nearest[0]}?"
        return f"Choose from: {', '.join(map(repr if nearest else str, self.choices))}."


def nearest_option(word: str, options: Sequence[DeclaredOption]) -> DeclaredOption | None:
    """For a keyword or a flag that there is not. It may be misspelt, or be the other interface's or Ultralytics'."""
    by_name = {}
    for option in options:
        for name in (option.name, *option.flag_names):
            by_name[name.lstrip("-").replace("-", "_")] = option
    word = word.lstrip("-").replace("-", "_").lower()
    nearest = get_close_matches(_ELSEWHERE.get(word, word), by_name, 1)
    return by_name[nearest[0]] if nearest else None


def declared(options: Any) -> Iterator[DeclaredOption]:
    """A field is annotated with its `Flag`, or with its help if it is for Python alone."""
    for field in fields(options):
        kind, about = field.type, ""
        if get_origin(kind) is Annotated:
            kind, about = get_args(kind)
        alternatives = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        types = tuple(each for each in alternatives if each is not NoneType)
        if isinstance(about, Flag):
            yield DeclaredOption(field.name, types, field.default, about, about.help)
        else:
            yield DeclaredOption(field.name, types, field.default, None, about)


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for option in declared(self):
            value = getattr(self, option.name)
            if option.choices and value is not None and value not in option.choices:
                raise UsageError(f"{option.name} is {value!r}.", option.offer(value))


def given_in(options: object, *scopes: Scope) -> list[DeclaredOption]:
    """The options of these scopes that are not at their defaults."""
    found = []
    for option in declared(options):
        if option.flag and not set(scopes).isdisjoint(option.flag.scopes):
            value = getattr(options, option.name)
            if value is not None and (option.default is None or value != option.default):
                found.append(option)
    return found


def refuse_options(options: object, model: object, *scopes: Scope) -> None:
    """The one rule for where an option applies. Call it on learning that `model` lies outside these scopes."""
    for scope in scopes:
        for option in given_in(options, scope):
            raise UsageError(f"{model}: {option.flag_names[-1]} applies only to {scope.value}.", "Drop it.")


def part_of(options: object, kind: type[T]) -> T:
    """A `kind` of the options that have its fields' names."""
    return kind(**keywords_of(options, kind))


def keywords_of(options: object, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields(kind)}


def parsed_keywords(arguments: object, kind: type[Options]) -> dict[str, Any]:
    """From what the command line parsed, for the function that takes these options. The rest keep their defaults."""
    found = {}
    for option in declared(kind):
        value = getattr(arguments, option.name, None)
        if option.flag is None or value is None:
            continue
        if option.flag.form == "mapping":
            value = dict(value)
        elif option.flag.form == "commas":
            value = [item for words in value for item in words.split(",") if item]
        found[option.name] = value
    return found
