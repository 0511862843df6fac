"""`yoloconv convert`."""

import argparse
from dataclasses import dataclass
from typing import Annotated

import yoloconv
from yoloconv.commands.convert.options import ConvertOptions
from yoloconv.options.declarations import Flag, Options, Scope, parsed_keywords
from yoloconv.shell import quoted
from yoloconv.terminal import ProgressBar, conclude, is_verbose, say, say_json, say_table, shape_text
from yoloconv.words import plural


@dataclass(frozen=True)
class _CfgFlag(Options):
    """In Python, `cfg` can be given by its name anyway."""

    named_cfg: Annotated[
        str | None, Flag("the cfg, where only WEIGHTS comes first", "CFG", "--cfg", "model", scope=Scope.ANY)
    ] = None


OPTIONS = (ConvertOptions, _CfgFlag)


def run(arguments: argparse.Namespace) -> int:
    if arguments.named_cfg is not None:
        if arguments.weights is not None:
            raise yoloconv.UsageError(
                f"both {arguments.cfg} and --cfg {arguments.named_cfg} name the cfg.", "Drop one."
            )
        arguments.weights = arguments.cfg
        arguments.cfg = arguments.named_cfg
    with ProgressBar("B") as progress:
        exports = yoloconv.convert(**parsed_keywords(arguments, ConvertOptions), progress=progress)
    if arguments.json:
        say_json([export.to_dict() for export in exports])
    else:
        for export in exports:
            _report(export, is_first=export is exports[0])
        if arguments.images and not is_verbose() and (verification := exports[0].verification):
            for ground in verification.grounds:
                if "its anchors" in ground:
                    say(f"  {ground}")
        if models := [export.path for export in exports if export.outputs]:
            say(f"Next, write a program that runs it: yoloconv example {quoted(models[0])} -o example")
    return conclude([check for export in exports for check in export.checks], arguments.json)


def _report(export: "yoloconv.Export", is_first: bool) -> None:
    """The files of one run are made from the same model, so its sources and its recipe are told once."""
    description = export.description
    weights = ", random weights" if "random_weights_seed" in description.sources else ""
    classes = plural(len(description.names), "class")
    facts = f"{export.size_bytes:,} bytes, {description.precision}, {classes}{weights}"
    if is_first:
        say(f"Read {', '.join(map(str, export.made_from))}")
    if is_first and description.recipe:
        say_table((description.recipe if is_verbose() else description.recipe.unexpected()).rows())
    say(f"Wrote {export.path} ({facts})" + "".join(f" and {path}" for path in export.companions))
    say_table((t.name, t.dtype, shape_text(t.shape), t.meaning) for t in (*export.inputs, *export.outputs))
    say("Not verified." if export.verification is None else export.verification.report(is_verbose()))
    if export.instructions:
        say(f"\n{export.instructions}\n")
