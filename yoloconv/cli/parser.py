"""Make a command's parser and its short help from its declared options."""

import textwrap
from argparse import Action, ArgumentError, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Iterator, Sequence
from difflib import get_close_matches
from functools import partial
from typing import Any, NoReturn, cast

from yoloconv.errors import UsageError
from yoloconv.options.declarations import DeclaredOption, Flag, nearest_option
from yoloconv.terminal import flush, write_line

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


class Parser(ArgumentParser):
    """`words` are those that it knows beside the options, such as the names of commands."""

    def __init__(
        self, prog: str, summary: str, epilog: str, options: Sequence[DeclaredOption] = (), words: Sequence[str] = ()
    ) -> None:
        # No abbreviations: a script that used one would break when a later option made it ambiguous.
        super().__init__(prog, None, summary, epilog, formatter_class=RawDescriptionHelpFormatter, allow_abbrev=False)
        self._words = words
        self._given: Sequence[str] = ()
        self._by_flag: dict[str, tuple[DeclaredOption, Flag]] = {}
        groups: dict[str, Any] = {"": self}
        for option in options:
            if flag := option.flag:
                if flag.group not in groups:
                    groups[flag.group] = self.add_argument_group(flag.group)
                _add(groups[flag.group], option, flag)
                self._by_flag |= dict.fromkeys(option.flag_names, (option, flag))

    def parse(self, words: Sequence[str]) -> Namespace:
        self._given = list(self._with_lists_ended(words))
        if self._words:
            return self.parse_args(self._given)
        return self.parse_intermixed_args(self._given)

    def short_help(self, common_flags: Sequence[str]) -> str:
        lines = [str(self.description), "", str(self.epilog), "", "common options:"]
        for name in common_flags:
            option, flag = self._by_flag[name]
            usage = option.flag_names[0]
            if option.choices:
                usage += f" {flag.metavar or 'NAME'}"
            elif not option.is_switch:
                usage += f" {flag.metavar or option.name.upper()}"
            lines.append(
                textwrap.fill(option.meaning, 100, initial_indent=f"  {usage:<22}", subsequent_indent=" " * 24)
            )
        return "\n".join([*lines, "", f"`{self.prog} --help` has every option."])

    def print_help(self, file: Any = None) -> None:
        if file is None:
            write_line(self.format_help().rstrip("\n"))
            flush()
        else:
            super().print_help(file)

    def error(self, message: str) -> NoReturn:
        """One line, with the nearest word that would have been valid."""
        if "are required" in message:
            for name, (_, flag) in self._by_flag.items():
                if name in self._given and flag.form in ("several", "commas"):
                    message += f". {name} takes all the words after it, so put it last"
                    break
        options = [option for name, (option, _) in self._by_flag.items() if name.startswith("--")]
        for word in self._given:
            name = word.partition("=")[0]
            if name in (*self._words, *self._by_flag, "--help"):
                continue
            nearest = get_close_matches(name, self._words, 1)
            if name.startswith("--") and (option := nearest_option(name, options)):
                nearest = option.flag_names[-1:]
            if nearest:
                raise UsageError(f"{message}.", f"Did you mean {nearest[0]}?")
        raise UsageError(f"{message}.", f"See `{self.prog} -h`.")

    def _with_lists_ended(self, words: Sequence[str]) -> Iterator[str]:
        """An option that takes several of some known words ends at the first other one."""
        lists = {name: flag.words for name, (_, flag) in self._by_flag.items() if flag.words}
        name = ""
        for before, word, after in zip(["", *words], words, [*words[1:], "-"], strict=False):
            if word in lists and not after.startswith("-"):
                name = word
            elif name and (before == name or set(word.split(",")) <= {"", *lists[name]}):
                yield f"{name}={word}"
            else:
                name = ""
                yield word


def _add(group: Any, option: DeclaredOption, flag: Flag) -> None:
    names = option.flag_names
    if not names[0].startswith("-"):
        nargs = _ACTIONS[flag.form].get("nargs")
        argument = group.add_argument(option.name, metavar=names[0], nargs=nargs, help=flag.help)
        if nargs == "*":
            argument.required = False  # or Python 3.11 lists it among the missing arguments
        return
    if option.is_switch:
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


def _plain_type(option: DeclaredOption) -> Callable[[str], object]:
    if option.choices:
        return partial(_choice, option)
    if option.types in ((int,), (float,)):
        return cast(type, option.types[0])
    return str


def _choice(option: DeclaredOption, text: str) -> object:
    for choice in option.choices:
        if str(choice) == text:
            return choice
    raise UsageError(f"{option.flag_names[-1]} has no choice {text!r}.", option.offer(text))
