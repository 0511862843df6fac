"""`yoloconv demo`: the ordinary commands, run on the bundled model."""

import argparse
import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import yoloconv
from yoloconv.cli.commands import run_command
from yoloconv.options.declarations import Flag, Options, Scope
from yoloconv.shell import command_line
from yoloconv.terminal import say


@dataclass(frozen=True)
class DemoOptions(Options):
    output: Annotated[
        str, Flag("where the results go (default: %(default)s)", "FOLDER", "-o --output", scope=Scope.ANY)
    ] = "yoloconv-demo"


OPTIONS = (DemoOptions,)


def run(arguments: argparse.Namespace) -> int:
    bundled = yoloconv.DEMO_FOLDER
    demo = Path(os.path.relpath(bundled)) if bundled.is_relative_to(Path.cwd()) else bundled
    cfg = demo / "shapes.cfg"
    weights = demo / "shapes.weights"
    samples = demo / "samples"
    folder = Path(arguments.output)
    model = folder / ("shapes.pb" if find_spec("tensorflow") else "shapes.onnx")  # a light install has none
    for step in (
        ("convert", cfg, weights, "-o", model),
        ("verify", model, "--cfg", cfg, "--weights", weights, "--images", samples),
        ("detect", model, samples, "-o", folder),
    ):
        command = list(map(str, step))
        say(f"$ yoloconv {command_line(command)}")
        if status := run_command(command):
            return status
        say()
    say(f"Open the images in {folder / 'pictures'}.")
    say("This demonstration model knows only drawn shapes. For photographs, run: yoloconv convert yolov3")
    return 0
