"""Write yoloconv/__init__.pyi, in which editors and type checkers find every keyword. Usage: make stub"""

import inspect
import os
import textwrap
from collections.abc import Callable, Generator
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import yoloconv

PATH = Path(yoloconv.__file__).with_suffix(".pyi")


class _Stub:
    def __init__(self) -> None:
        self.imports: set[str] = set()

    def name_of(self, kind: Any) -> str:
        if kind.__module__ != "builtins" and getattr(yoloconv, kind.__name__, None) is not kind:
            module = kind.__module__.partition("._")[0]  # pathlib._local is pathlib
            self.imports.add(f"from {module} import {kind.__name__}")
        return str(kind.__name__)

    def type_text(self, kind: Any) -> str:
        origin = get_origin(kind)
        if kind in (None, NoneType):
            return "None"
        if isinstance(kind, list):
            return f"[{', '.join(map(self.type_text, kind))}]"
        if origin in (Union, UnionType):
            choices = [value for each in get_args(kind) if get_origin(each) is Literal for value in get_args(each)]
            others = [self.type_text(each) for each in get_args(kind) if get_origin(each) is not Literal]
            literals = [f"{self.name_of(Literal)}{choices}"] if choices else []
            return " | ".join(sorted([*literals, *others], key=lambda text: (text == "None", text)))
        if origin is Literal:
            return f"{self.name_of(Literal)}{list(get_args(kind))}"
        if origin and origin.__name__ in ("ndarray", "NDArray"):  # NumPy's releases spell its parameters differently
            self.imports.add("from numpy.typing import NDArray")
            return f"NDArray[{self.name_of(Any)}]"
        if origin is Generator:  # its other parameters have defaults
            return f"{self.name_of(origin)}[{self.type_text(get_args(kind)[0])}]"
        if origin:
            return f"{self.name_of(origin)}[{', '.join(map(self.type_text, get_args(kind)))}]"
        return self.name_of(kind)

    def function(self, name: str, function: Callable[..., object]) -> str:
        signature = inspect.signature(function)
        words = []
        for parameter in signature.parameters.values():
            if parameter.kind is parameter.KEYWORD_ONLY and "*" not in words:
                words.append("*")
            word = parameter.name
            if word != "self":
                word += f": {self.type_text(parameter.annotation)}"
            if parameter.default is not parameter.empty:
                word += f" = {parameter.default!r}"
            words.append(word)
        help_text = textwrap.indent(f'"""{function.__doc__}\n"""', "    ")
        returned = self.type_text(get_type_hints(inspect.unwrap(function))["return"])
        return f"def {name}({', '.join(words)}) -> {returned}:\n{help_text}\n"


def stub_text() -> str:
    stub = _Stub()
    definitions = []
    for name in yoloconv.__all__:
        value = getattr(yoloconv, name)
        if hasattr(value, "__wrapped__"):
            definitions.append(stub.function(name, value))
        elif name == "Detector":
            stub.imports.add(f"from {value.__module__} import Detector as _Detector")
            body = f'"""{inspect.getdoc(value)}\n"""\n\n' + stub.function("__init__", value.__init__)
            definitions.append(f"class Detector(_Detector):\n{textwrap.indent(body, '    ')}")
        elif callable(value):
            stub.imports.add(f"from {value.__module__} import {name}")
        else:
            definitions.append(f"{name}: {stub.name_of(Path if isinstance(value, os.PathLike) else type(value))}")
    header = "# `make stub` writes this file from the declared options. Do not edit it.\n"
    return "\n".join([header, *sorted(stub.imports), "", f"__all__ = {yoloconv.__all__}", "", *definitions])


if __name__ == "__main__":
    PATH.write_text(stub_text(), "utf-8")
