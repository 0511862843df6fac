"""How an option is declared, and how it reaches its function by name."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import MISSING, dataclass, fields
from functools import wraps
from types import NoneType, UnionType
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from yoloconv.errors import UsageError

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner")
Returned = TypeVar("Returned")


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


@dataclass(frozen=True)
class DeclaredOption:
    name: str
    types: tuple[Any, ...]  # the alternatives, without None
    default: Any
    flag: Flag | None

    @property
    def is_required(self) -> bool:
        return self.default is MISSING

    @property
    def choices(self) -> tuple[Any, ...]:
        """Empty, unless it takes nothing else."""
        if any(get_origin(kind) is not Literal for kind in self.types):
            return ()
        return tuple(value for kind in self.types for value in get_args(kind))


def declared(options: Any) -> Iterator[DeclaredOption]:
    for field in fields(options):
        kind, flag = _without_flag(field.type)
        alternatives = get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)
        yield DeclaredOption(
            field.name, tuple(each for each in alternatives if each is not NoneType), field.default, flag
        )


def _without_flag(annotation: Any) -> tuple[Any, Flag | None]:
    if get_origin(annotation) is Annotated:
        return annotation.__origin__, annotation.__metadata__[0]
    return annotation, None


@dataclass(frozen=True)
class Options:
    def __post_init__(self) -> None:
        for option in declared(self):
            value = getattr(self, option.name)
            if option.choices and value is not None and value not in option.choices:
                raise UsageError(f"{option.name} is {value!r}. Choose from: {', '.join(map(str, option.choices))}.")


def part_of(options: object, kind: type[T]) -> T:
    """A `kind` of the options that have its fields' names."""
    return kind(**keywords_of(options, kind))


def keywords_of(options: object, kind: Any) -> dict[str, Any]:
    return {field.name: getattr(options, field.name) for field in fields(kind)}


def takes(kind: Callable[P, T]) -> Callable[[Callable[[T], Returned]], Callable[P, Returned]]:
    """Give a function of one `kind` the parameters of that class."""

    def decorate(function: Callable[[T], Returned]) -> Callable[P, Returned]:
        @wraps(function)
        def public(*arguments: P.args, **keywords: P.kwargs) -> Returned:
            return function(kind(*arguments, **keywords))

        public.__signature__ = _signature(function, kind)  # type: ignore[attr-defined]
        return public

    return decorate


def init_takes(kind: Callable[P, T]) -> Callable[[Callable[[Owner, T], None]], Callable[Concatenate[Owner, P], None]]:
    """The same for a constructor."""

    def decorate(method: Callable[[Owner, T], None]) -> Callable[Concatenate[Owner, P], None]:
        @wraps(method)
        def public(self: Owner, /, *arguments: P.args, **keywords: P.kwargs) -> None:
            method(self, kind(*arguments, **keywords))

        public.__signature__ = _signature(method, kind)  # type: ignore[attr-defined]
        return public

    return decorate


def _signature(function: Callable[..., object], kind: Callable[..., object]) -> inspect.Signature:
    """For `help` and for editors."""
    own = inspect.signature(function)
    parameters = list(own.parameters.values())[:-1]
    for parameter in inspect.signature(kind).parameters.values():
        annotation, _ = _without_flag(parameter.annotation)
        parameters.append(parameter.replace(annotation=annotation))
    return own.replace(parameters=parameters)
