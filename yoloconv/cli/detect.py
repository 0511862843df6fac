"""`yoloconv detect`."""

import argparse
import json
import re
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, get_args

import yoloconv
from yoloconv import choices
from yoloconv.cli import options
from yoloconv.cli.terminal import ProgressBar, note, one_line, say, say_table

WORD_LISTS = {"--format": ("jsonl", *get_args(choices.ResultFormat))}
_MOST_BOXES, _MOST_CLASSES = 30, 10
_FILE_NAME = re.compile(r"(?i).+\.(jpe?g|png|bmp|webp|tiff?|gif|mp4|avi|mov|mkv|csv|jsonl?|txt|xml)")


class Arguments(options.DetectorArguments):
    model: str
    sources: list[str]
    output: str
    format: list[str] | None
    no_pictures: bool
    resume: bool
    top: int
    size: tuple[int, int] | None
    crops: bool
    skip_empty: bool
    json: bool
    no_labels: bool
    no_scores: bool
    line_width: int | None
    font: str | None
    font_size: int | None
    stride: int
    max_frames: int | None
    reconnect: float


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="an exported model, a .weights file, or a bundled name such as yolov3"
    )
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="pictures, videos, folders, globs, a .txt list, a .data file, rtsp or http URLs, or a camera's number",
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
    parser.add_argument("--crops", action="store_true", help="save each object as a picture of its own")
    parser.add_argument("--skip-empty", action="store_true", help="write pictures only where something was found")
    parser.add_argument("--resume", action="store_true", help="continue an interrupted run in FOLDER")
    parser.add_argument(
        "--top",
        type=int,
        default=choices.TOP_CLASSES,
        metavar="N",
        help="how many classes a classifier reports (default %(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="also print each record as a line of JSON, as it comes")
    group = parser.add_argument_group("annotated pictures")
    group.add_argument("--no-labels", action="store_true", help="draw boxes alone")
    group.add_argument("--no-scores", action="store_true", help="label boxes with their names alone")
    group.add_argument("--line-width", type=int, metavar="PIXELS", help="(default: by the size of the box)")
    group.add_argument("--font", metavar="FILE", help="a .ttf or .otf file for the labels")
    group.add_argument("--font-size", type=int, metavar="PIXELS", help="(default: by the size of the box)")
    group = parser.add_argument_group("video and live sources")
    group.add_argument("--stride", type=int, default=1, metavar="N", help="take every Nth frame")
    group.add_argument("--max-frames", type=int, metavar="N", help="stop each source after N results")
    group.add_argument(
        "--reconnect",
        type=float,
        default=choices.RECONNECT_SECONDS,
        metavar="SECONDS",
        help="how long a lost live source is retried; inf for ever (default %(default)s)",
    )
    options.add_detector(parser, choices.THRESHOLD)


def run(arguments: Arguments) -> int:
    if _FILE_NAME.fullmatch(arguments.output) and not Path(arguments.output).is_dir():
        raise yoloconv.UsageError(
            f"-o takes a folder, and {arguments.output} is named like a file. Use -o {Path(arguments.output).stem}: "
            "the annotated copies go to pictures/ in it. For a folder of that very name, end it with a slash."
        )
    detector = options.open_detector(arguments.model, arguments, arguments.sources, arguments.size, top=arguments.top)
    live, first = False, list[dict[str, Any]]()

    def on_record(record: dict[str, Any]) -> None:
        nonlocal live
        live, first[:] = live or "time" in record, first or record["detections"]
        if arguments.json:
            print(json.dumps(record), flush=True)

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
                labels=not arguments.no_labels,
                scores=not arguments.no_scores,
                line_width=arguments.line_width,
                font=arguments.font,
                font_size=arguments.font_size,
                stride=arguments.stride,
                max_frames=arguments.max_frames,
                reconnect=arguments.reconnect,
                on_record=on_record,
                cluster=arguments.cluster,
                crops=arguments.crops,
                skip_empty=arguments.skip_empty,
            )
    except KeyboardInterrupt:
        if not live:
            note("Run the same command with --resume to continue.")
        raise
    with redirect_stdout(sys.stderr) if arguments.json else nullcontext():
        _say_summary(result, detector, first, arguments)
    return 1 if result.failures else 0


def _say_summary(
    result: "yoloconv.DetectionRun", detector: "yoloconv.Detector", first: list[dict[str, Any]], arguments: Arguments
) -> None:
    classifier = detector.description.is_classifier
    if classifier and not arguments.json:
        _say_top_classes(result.folder)
    speed = f" ({result.images / result.seconds:.1f} images a second, {detector.engine})" if result.images else ""
    found = "" if classifier else f": {sum(result.objects.values())} objects"
    say(f"{result.images} image{'s' if result.images != 1 else ''} in {result.seconds:.1f} s{speed}{found}")
    if not classifier and result.images == 1 and first:
        rows = [(found["name"], f"{found['score']:.2f}", *map(round, found["box"])) for found in first]
        say_table([("", "score", "x0", "y0", "x1", "y1"), *rows[:_MOST_BOXES]], right=range(1, 6))
        if rows[_MOST_BOXES:]:
            say(f"  and {len(rows) - _MOST_BOXES} more")
    elif not classifier:
        counts = list(result.objects.items())
        rest = counts[_MOST_CLASSES:]
        say_table(
            [*counts[:_MOST_CLASSES], *[(f"{len(rest)} other classes", sum(n for _, n in rest))] * bool(rest)],
            right=[1],
        )
    if result.dropped:
        say(f"{result.dropped} frames were dropped, because the model could not keep up.")
    if result.already_done:
        say(f"{result.already_done} were already done.")
    if result.failures:
        say(f"{len(result.failures)} could not be read: see the warnings above.")
    say(f"Results:  {result.folder / 'detections.jsonl'}")
    for label, name in (("Pictures:", "pictures"), ("Crops:   ", "crops"), ("Data set:", "dataset/data.yaml")):
        if (result.folder / name).exists():
            say(f"{label} {result.folder / name}")


def _say_top_classes(folder: Path) -> None:
    with (folder / "detections.jsonl").open("rb") as lines:
        for record in map(json.loads, lines):
            classes = ", ".join(f"{found['name']} {found['score']:.1%}" for found in record["detections"])
            say(one_line(f"{record['image']}: {classes}"))
