"""`yoloconv convert`."""

import argparse
import shlex

import yoloconv
from yoloconv.cli.flags import add_flags, add_json, keywords
from yoloconv.cli.summaries import say_recipe
from yoloconv.cli.terminal import ProgressBar, say, say_json, say_table, shape_text
from yoloconv.options.converting import ConvertOptions
from yoloconv.words import plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, ConvertOptions)
    add_json(parser, "print a list with an entry for each file, as JSON")


def run(arguments: argparse.Namespace) -> int:
    with ProgressBar("B") as progress:
        exports = yoloconv.convert(**keywords(arguments, ConvertOptions), progress=progress)
    if arguments.json:
        say_json([export.to_dict() for export in exports])
        return 0
    for number, export in enumerate(exports):
        if number:
            say()
        _report(export)
    if models := [export.path for export in exports if export.outputs]:
        say(f"\nNext, write a program that runs it: yoloconv example {shlex.quote(str(models[0]))} -o example")
    return 0


def _report(export: "yoloconv.Export") -> None:
    description = export.description
    weights = ", random weights" if "random_weights_seed" in description.sources else ""
    classes = plural(len(description.names), "class")
    facts = f"{export.size_bytes:,} bytes, {description.precision}, {classes}{weights}"
    say(f"Wrote {export.path} ({facts})" + "".join(f" and {path}" for path in export.companions))
    say(f" from {', '.join(map(str, export.made_from))}\n")
    say_table((t.name, t.dtype, shape_text(t.shape), t.meaning) for t in (*export.inputs, *export.outputs))
    say_recipe(description.recipe)
    say(f"\n{export.verification or 'Not verified.'}")
    if export.instructions:
        say(f"\n{export.instructions}")
