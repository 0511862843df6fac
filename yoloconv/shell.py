"""Spell a command so that it can be pasted into the user's shell."""

import re
import shlex
import subprocess
import sys
from collections.abc import Iterable

_PLAIN_ON_WINDOWS = re.compile(r"[\w+:./\\-]+")


def command_line(words: Iterable[object]) -> str:
    return " ".join(map(quoted, words))


def quoted(word: object) -> str:
    """On Windows it has double quotes, which cmd.exe and PowerShell both take."""
    text = str(word)
    if sys.platform != "win32":
        return shlex.quote(text)
    if _PLAIN_ON_WINDOWS.fullmatch(text):
        return text
    # Python quotes only a word that has a space, and the shells also split at & , ; and others.
    with_space = subprocess.list2cmdline([f" {text}"])
    return '"' + with_space.removeprefix('" ')


def change_folder(folder: object) -> str:
    command = "pushd" if sys.platform == "win32" else "cd"  # the cd of cmd.exe stays on its drive
    return command_line([command, folder])
