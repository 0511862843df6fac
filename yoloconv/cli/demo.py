"""`yoloconv demo`: the ordinary commands, run on the bundled model."""

import argparse
import os
import shlex
from importlib.util import find_spec
from pathlib import Path

import yoloconv
from yoloconv.cli.commands import run_command
from yoloconv.cli.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        default="yoloconv-demo",
        metavar="FOLDER",
        help="where the results go (default: yoloconv-demo)",
    )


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
        say(f"$ yoloconv {shlex.join(command)}")
        if status := run_command(command):
            return status
        say()
    say(f"Open the images in {folder / 'pictures'}.")
    say("This demonstration model knows only drawn shapes. For photographs, run: yoloconv convert yolov3")
    return 0
