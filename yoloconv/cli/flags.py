"""Give a parser the flags of a class of options, and turn what it parsed into keywords."""

from argparse import Action, ArgumentError, ArgumentParser, Namespace
from typing import Any, cast

from yoloconv.options.declaring import DeclaredOption, Flag, Options, declared

_ACTIONS: dict[str, dict[str, str]] = {
    "one": {},
    "optional": {"nargs": "?"},
    "repeated": {"action": "append"},
    "mapping": {"action": "append"},
    "several": {"nargs": "+", "action": "extend"},
    "any": {"nargs": "*"},
    "commas": {"nargs": "+", "action": "extend"},
}


class _Once(Action):
    """Left to argparse, the last of two values would count, in silence."""

    def __call__(self, parser: ArgumentParser, given: Namespace, value: Any, flag: str | None = None) -> None:
        seen = vars(given).setdefault("given_once", {})
        if self.dest in seen and seen[self.dest] != value:
            raise ArgumentError(self, f"is given twice, as {seen[self.dest]} and as {value}. It takes one value")
        seen[self.dest] = value
        setattr(given, self.dest, value)


def add_flags(parser: ArgumentParser, *kinds: type[Options]) -> None:
    groups: dict[str, Any] = {"": parser}
    for kind in kinds:
        for option in declared(kind):
            if flag := option.flag:
                if flag.group not in groups:
                    groups[flag.group] = parser.add_argument_group(flag.group)
                _add(groups[flag.group], option, flag)


def add_json(parser: ArgumentParser, help: str = "print JSON for scripts") -> None:
    parser.add_argument("--json", action="store_true", help=help)


def keywords(arguments: Namespace, kind: type[Options]) -> dict[str, Any]:
    """For the function that takes these options. What was not given is left to its default."""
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


def _add(group: Any, option: DeclaredOption, flag: Flag) -> None:
    if flag.names and not flag.names.startswith("-"):
        nargs = _ACTIONS[flag.form].get("nargs")
        group.add_argument(option.name, metavar=flag.names, nargs=nargs, help=flag.help)
        return
    prefix = "--no-" if option.default is True else "--"
    names = flag.names.split() or [prefix + option.name.replace("_", "-")]
    if option.types == (bool,):
        action = "store_false" if option.default else "store_true"
        group.add_argument(*names, dest=option.name, action=action, help=flag.help)
        return
    settings: dict[str, Any] = dict(_ACTIONS[flag.form])
    if flag.form == "optional":
        settings["const"] = ""
    if option.is_required:
        settings["required"] = True
    elif flag.form == "one":
        settings["default"] = option.default
    settings.setdefault("action", _Once)
    parse = flag.parse or _plain_type(option)
    choices = option.choices or None
    group.add_argument(
        *names, dest=option.name, type=parse, choices=choices, metavar=flag.metavar, help=flag.help, **settings
    )


def _plain_type(option: DeclaredOption) -> type:
    if option.choices:
        return type(option.choices[0])
    if option.types in ((int,), (float,)):
        return cast(type, option.types[0])
    return str
