"""List the API that the manual shows. For a release: python -m tests.helpers.api > tests/data/released-api.json"""

import argparse
import dataclasses
import inspect
import json
import re
from pathlib import Path

import yoloconv
from yoloconv.cli.commands import COMMANDS, parser_for

MANUAL = " ".join(path.read_text() for path in Path(yoloconv.__file__).parents[1].glob("docs/*.md"))
SHOWN = set(re.findall(r"[`.]([a-z]\w*)", MANUAL))
MADE_BY_CALLERS = ("Detector", "Report")


def parameters(function):
    """Name, kind and default, in order."""
    listed = inspect.signature(function).parameters.values()
    return [[p.name, p.kind.name, None if p.default is p.empty else repr(p.default)] for p in listed]


def members(kind, shown):
    names = {name for name in dir(kind) if name in shown or name in ("__call__", "__iter__", "__len__", "__getitem__")}
    if dataclasses.is_dataclass(kind):
        names |= {field.name for field in dataclasses.fields(kind)} & shown
    found = {name: getattr(kind, name, None) for name in sorted(names)}
    return {name: parameters(value) if inspect.isfunction(value) else None for name, value in found.items()}


def entry(value, shown):
    if isinstance(value, type) and issubclass(value, BaseException):
        return {"bases": [base.__name__ for base in value.__mro__]}
    if value is yoloconv.Suppression:  # the manual gives the order of its fields, and not their defaults
        return {"fields": [field.name for field in dataclasses.fields(value)]}
    if isinstance(value, type) and value.__name__ in MADE_BY_CALLERS:
        return {"parameters": parameters(value), "members": members(value, shown)}
    if isinstance(value, type):
        return {"members": members(value, shown)}
    return {"parameters": parameters(value)} if callable(value) else {}


def flags(command):
    parser = parser_for(command)
    return {
        flag: {
            "repeats": isinstance(action, argparse._AppendAction),
            "nargs": action.nargs,
            "required": action.required,
            "default": None if action.nargs == 0 else action.default,
            "choices": action.choices and list(action.choices),
        }
        for number, action in enumerate(sorted(parser._actions, key=lambda action: bool(action.option_strings)))
        for flag in action.option_strings or [f"argument {number}"]
    }


def listing(shown=SHOWN):
    """Of each class, only the members named in `shown` are listed."""
    names = {name: entry(getattr(yoloconv, name), shown) for name in yoloconv.__all__}
    # Callers meet these two through the results of the functions.
    export = yoloconv.Export.__annotations__
    names["Description"] = entry(export["description"], shown)
    names["TensorInfo"] = entry(export["inputs"].__args__[0], shown)
    return {"names": names, "commands": {command: flags(command) for command in COMMANDS}}


if __name__ == "__main__":
    parts = [
        f"{json.dumps(part)}: {{\n"
        + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries.items())
        + "\n}"
        for part, entries in listing().items()
    ]
    print("{" + ",\n".join(parts) + "}")
