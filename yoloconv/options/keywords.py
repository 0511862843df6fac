"""Give a public function the keywords of its options: its signature, its help, and errors in the caller's terms."""

import inspect
import numbers
import textwrap
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Annotated, Any, Concatenate, Literal, ParamSpec, TypeVar, get_args, get_origin

from yoloconv.errors import KeywordError
from yoloconv.libraries import library_errors
from yoloconv.options.declarations import declared, nearest_option

P = ParamSpec("P")
T = TypeVar("T")
Owner = TypeVar("Owner")
Returned = TypeVar("Returned")

_TYPE_WORDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
_NUMBERS: dict[type, type] = {int: numbers.Integral, float: numbers.Real}


def takes(kind: Callable[P, T]) -> Callable[[Callable[[T], Returned]], Callable[P, Returned]]:
    """Give a function of one `kind` the parameters of that class."""

    def decorate(function: Callable[[T], Returned]) -> Callable[P, Returned]:
        @wraps(function)
        def public(*arguments: P.args, **keywords: P.kwargs) -> Returned:
            _check_call(function.__name__, kind, arguments, keywords)
            with library_errors():  # many libraries load only when the job gets to them
                return function(kind(*arguments, **keywords))

        _document(public, function, kind)
        return public

    return decorate


def init_takes(kind: Callable[P, T]) -> Callable[[Callable[[Owner, T], None]], Callable[Concatenate[Owner, P], None]]:
    """The same for a constructor."""

    def decorate(method: Callable[[Owner, T], None]) -> Callable[Concatenate[Owner, P], None]:
        @wraps(method)
        def public(self: Owner, /, *arguments: P.args, **keywords: P.kwargs) -> None:
            _check_call(type(self).__name__, kind, arguments, keywords)
            with library_errors():
                method(self, kind(*arguments, **keywords))

        _document(public, method, kind)
        return public

    return decorate


def _document(public: Any, function: Callable[..., object], kind: Callable[..., object]) -> None:
    own = inspect.signature(function)
    parameters = list(own.parameters.values())[:-1]
    meanings = {option.name: option.meaning for option in declared(kind)}
    lines = []
    for parameter in inspect.signature(kind).parameters.values():
        annotation = parameter.annotation
        if get_origin(annotation) is Annotated:
            annotation = get_args(annotation)[0]
        parameters.append(parameter.replace(annotation=annotation))
        lines.append(
            textwrap.fill(
                f"{parameter.name}: {meanings[parameter.name]}", 110, initial_indent=" " * 4, subsequent_indent=" " * 8
            )
        )
    public.__signature__ = own.replace(parameters=parameters)
    public.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), "", "Args:", *lines])


def _check_call(name: str, kind: Callable[..., object], arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
    options = {option.name: option for option in declared(kind)}
    for keyword in keywords.keys() - options.keys():
        nearest = nearest_option(keyword, list(options.values()))
        remedy = f"Did you mean {nearest.name}?" if nearest else f"See help(yoloconv.{name})."
        raise KeywordError(f"{name}() has no keyword {keyword!r}.", remedy)
    try:
        given = inspect.signature(kind).bind(*arguments, **keywords).arguments
    except TypeError as cause:
        raise KeywordError(f"{name}() was called wrongly: {cause}.", f"See help(yoloconv.{name}).") from None
    for keyword, value in given.items():
        types = options[keyword].types
        if value is not None and not any(_is_of(value, each) for each in types):
            wanted = " or ".join(dict.fromkeys(map(_in_words, types)))
            raise KeywordError(f"{name}() was given {keyword}={value!r:.60}.", f"Give {wanted}.")


def _is_of(value: object, kind: Any) -> bool:
    """Only its outermost type. Any collection will do for another, and NumPy's numbers for Python's."""
    outer = get_origin(kind) or kind
    if outer is Literal:
        return isinstance(value, str | numbers.Real)  # the options name the nearest choice
    if outer is Any or not isinstance(outer, type):
        return True
    if outer is bool:
        return not isinstance(value, Iterable)
    if outer in _NUMBERS:
        return isinstance(value, _NUMBERS[outer]) and not isinstance(value, bool)
    if issubclass(outer, Iterable) and not issubclass(outer, str | bytes | bytearray | memoryview | Mapping):
        return isinstance(value, Iterable) and (outer is Iterable or not isinstance(value, str))
    return isinstance(value, outer)


def _in_words(kind: Any) -> str:
    outer = get_origin(kind) or kind
    if outer is Literal:
        return " or ".join(map(repr, get_args(kind)))
    names = {"PathLike": "a path", "tuple": "a pair", "Mapping": "a dict", "Callable": "a function"}
    names |= dict.fromkeys(("Iterable", "Sequence"), "a list")
    return _TYPE_WORDS.get(outer) or names.get(outer.__name__, f"a {outer.__name__}")
