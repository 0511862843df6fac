"""`yoloconv detect`."""

import argparse
import json
from pathlib import Path

import yoloconv
from yoloconv import choices
from yoloconv.cli import options
from yoloconv.cli.terminal import ProgressBar, note, one_line, say, say_table


class Arguments(options.DetectorArguments):
    model: str
    sources: list[str]
    output: str
    format: list[str] | None
    no_pictures: bool
    resume: bool
    top: int


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="an exported model, a .weights file, or a bundled name such as yolov3"
    )
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="pictures, videos, folders, globs, a .txt list of files, or a .data file",
    )
    parser.add_argument(
        "-o", "--output", default="detections", metavar="FOLDER", help="where the results go (default: detections)"
    )
    parser.add_argument(
        "--format",
        nargs="+",
        action="extend",
        metavar="FORMAT",
        help=f"beside detections.jsonl, also write: {choices.listed(choices.ResultFormat)}",
    )
    parser.add_argument("--no-pictures", action="store_true", help="write no annotated pictures or video")
    parser.add_argument("--resume", action="store_true", help="continue an interrupted run in FOLDER")
    parser.add_argument(
        "--top",
        type=int,
        default=choices.TOP_CLASSES,
        metavar="N",
        help="how many classes a classifier reports (default %(default)s)",
    )
    options.add_detector(parser, choices.THRESHOLD)


def run(arguments: Arguments) -> int:
    detector = options.open_detector(arguments.model, arguments, top=arguments.top)
    classifier = detector.description.is_classifier
    try:
        with ProgressBar("image") as progress:
            result = yoloconv.detect(
                detector,
                arguments.sources,
                arguments.output,
                formats=options.comma_separated(arguments.format),
                pictures=not arguments.no_pictures,
                resume=arguments.resume,
                workers=arguments.workers,
                batch=arguments.batch,
                progress=progress,
            )
    except KeyboardInterrupt:
        note("Run the same command with --resume to continue.")
        raise
    if classifier:
        _say_top_classes(result.folder)
    speed = f" ({result.images / result.seconds:.1f} images a second, {detector.engine})" if result.images else ""
    found = "" if classifier else f": {sum(result.objects.values())} objects"
    say(f"{result.images} image{'s' if result.images != 1 else ''} in {result.seconds:.1f} s{speed}{found}")
    if not classifier:
        say_table(result.objects.items(), right=[1])
    if result.already_done:
        say(f"{result.already_done} were already done.")
    if result.failures:
        say(f"{len(result.failures)} could not be read: see the warnings above.")
    say(f"Results:  {result.folder / 'detections.jsonl'}")
    if not arguments.no_pictures and result.images + result.already_done:
        say(f"Pictures: {result.folder / 'pictures'}")
    return 1 if result.failures else 0


def _say_top_classes(folder: Path) -> None:
    with (folder / "detections.jsonl").open("rb") as lines:
        for record in map(json.loads, lines):
            classes = ", ".join(f"{found['name']} {found['score']:.1%}" for found in record["detections"])
            say(one_line(f"{record['image']}: {classes}"))
