"""The `example` job."""

import os
import zlib
from dataclasses import dataclass, replace
from pathlib import Path

from yoloconv.bundled import EXAMPLES_FOLDER
from yoloconv.commands.example.constants import constants_of, micro_constants, traits_of, traits_of_head
from yoloconv.commands.example.languages import LANGUAGES
from yoloconv.commands.example.options import ExampleOptions
from yoloconv.commands.example.program_check import check_program
from yoloconv.commands.example.templates import Code, filled
from yoloconv.errors import UsageError
from yoloconv.formats.format import ExportFormat
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.identify import identify, open_export
from yoloconv.options.declarations import Scope, refuse_options
from yoloconv.options.keywords import takes
from yoloconv.parallel import uninterrupted
from yoloconv.scratch import scratch_beside
from yoloconv.shell import quoted
from yoloconv.verdict import Check, Checked
from yoloconv.words import brief

_NAMES_FILE = "names.txt"


@dataclass(frozen=True)
class Example(Checked):
    """A project that `example` wrote."""

    folder: Path
    files: tuple[Path, ...]
    commands: str  # that run it, in that folder
    checked: str  # what was run, and what was not
    checks: tuple[Check, ...] = ()  # only a Python program is run

    def __repr__(self) -> str:
        return brief(self, "passed", "folder")


@takes(ExampleOptions)
def example(options: ExampleOptions) -> Example:
    """Write a project into the folder `output` that runs one of our exports, and needs nothing from yoloconv.

    The Python program is first compared with `detect` on `images`, or on a bundled image. No file is overwritten.
    """
    language = options.language
    row = LANGUAGES[language]
    path = Path(options.model)
    folder = Path(options.output)
    file = open_export(path) if identify(path).known().kind == "export" else None
    own = file.description if file else None
    if file and not own and file.format.name != "keras":
        raise UsageError(
            f"{path} is another tool's export, and `example` takes only yoloconv's own.",
            "`yoloconv detect` runs it as it is.",
        )
    if not (file and own and isinstance(file.format, ExportFormat)):
        command = f"yoloconv convert {quoted(path)} {row.options}"
        raise UsageError(f"{path} is no export of yoloconv.", f"Make one first: {command}")
    if own.is_classifier:
        refuse_options(options, path, Scope.DETECTOR)
    if row.not_run:
        refuse_options(options, f"--language {language}", Scope.PYTHON_PROGRAM)
    own = replace(own, thresholds=own.default_thresholds.with_given(options.threshold, own.names))
    if own.suppression:
        own.suppression.refuse_lower(own.default_thresholds, own.names, path)
    traits = traits_of(own, file.format.name)
    if not row.suits(traits) or (
        own.outputs == "raw" and any(traits_of_head(h) != traits_of_head(own.heads[0]) for h in own.heads)
    ):
        raise UsageError(
            f"{path} does not suit --language {language}, which takes {row.takes}.",
            f"Make one from its weights, with these options of convert: {row.options}",
        )
    name = f"model{file.format.suffix}"
    constants = constants_of(own, name) | (micro_constants(file) if language == "micro" else {})
    if language == "web":
        constants["checksum"] = Code(zlib.adler32(file.format.contents(path)))
    if constants.get("is_arena_measured"):
        traits.add("measured_arena")
    sources = [source for source in sorted((EXAMPLES_FOLDER / language).iterdir()) if source.is_file()]
    texts = {source.name: filled(source.read_text("utf-8"), traits, constants, source.suffix) for source in sources}
    own_threshold = "" if options.threshold is None else own.default_thresholds.in_words(own.names)
    checking = f"compare {name}" + (f" --threshold {quoted(own_threshold)}" if own_threshold else "")
    texts["README.md"] = texts["README.md"].replace("compare MODEL", checking)
    texts[_NAMES_FILE] = "".join(f"{each}\n" for each in own.names)
    taken = [folder / each for each in (*texts, name) if os.path.lexists(folder / each)]
    if taken:
        raise _in_the_way(taken[0])
    with scratch_beside(folder / name) as scratch:
        for each, text in texts.items():
            (scratch / each).write_bytes(text.encode())
        copy = file.format.main_file(scratch / name)
        copy.parent.mkdir(exist_ok=True)
        copy.write_bytes(file.format.contents(path) if file.format.suffix else file.format.main_file(path).read_bytes())
        checks: tuple[Check, ...] = ()
        if not row.not_run:
            checks = (check_program(path, scratch, ImageSet.of(options.images).paths, options.threshold),)
        made = [each.relative_to(scratch) for each in sorted(scratch.rglob("*")) if each.is_file()]
        _move_all(scratch, folder)
    checked = checks[0].text if checks else row.not_run
    if language == "micro":
        checked += f" Its arena is {constants['arena']:,} bytes."
    return Example(folder, tuple(folder / each for each in made), row.commands, checked, checks)


def _move_all(scratch: Path, folder: Path) -> None:
    """Every project has a names file, so of two runs only the one that creates it goes on."""
    try:
        (folder / _NAMES_FILE).touch(exist_ok=False)
    except FileExistsError:
        raise _in_the_way(folder / _NAMES_FILE) from None
    with uninterrupted():
        for entry in list(scratch.iterdir()):
            entry.replace(folder / entry.name)


def _in_the_way(path: Path) -> UsageError:
    return UsageError(f"{path} is there already, and is not overwritten.", "Choose a new folder.")
