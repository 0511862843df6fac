"""`yoloconv detect`."""

import argparse
import json
import re
import sys
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import yoloconv
from yoloconv.commands.detect.options import DetectOptions
from yoloconv.options.declarations import parsed_keywords
from yoloconv.options.models import DetectorOptions
from yoloconv.terminal import ProgressBar, conclude, flush, note, one_line, say, say_table, write_line
from yoloconv.words import plural

_MOST_BOXES = 30
_MOST_CLASSES = 10
_FILE_NAME = re.compile(r"(?i).+\.(jpe?g|png|bmp|webp|tiff?|gif|mp4|avi|mov|mkv|csv|jsonl?|txt|xml)")
OPTIONS = (DetectorOptions, DetectOptions)


def run(arguments: argparse.Namespace) -> int:
    if _FILE_NAME.fullmatch(arguments.output) and not Path(arguments.output).is_dir():
        raise yoloconv.UsageError(
            f"-o takes a folder, and {arguments.output} is named like a file.",
            f"Use -o {Path(arguments.output).stem}: the annotated copies go to pictures/ in it. For a folder of that "
            "very name, end it with a slash.",
        )
    is_cfg_first = Path(arguments.model).suffix.lower() == ".cfg" and arguments.cfg is None
    if is_cfg_first and arguments.sources[1:] and Path(arguments.sources[0]).suffix.lower() == ".weights":
        arguments.cfg = arguments.model  # as `convert` takes them
        arguments.model = arguments.sources.pop(0)
    with ProgressBar("B") as progress:
        images = yoloconv.some_pictures(arguments.sources)
        detector = yoloconv.Detector(**parsed_keywords(arguments, DetectorOptions), progress=progress, images=images)
    live = False
    first: list[dict[str, Any]] = []

    def on_record(record: dict[str, Any]) -> None:
        nonlocal live
        if "time" in record:
            live = True
        if not first:
            first.extend(record["detections"])
        if arguments.json:
            write_line(json.dumps(record))
            flush()

    try:
        with ProgressBar("image") as progress:
            result = yoloconv.detect(
                detector, **parsed_keywords(arguments, DetectOptions), progress=progress, on_record=on_record
            )
    except KeyboardInterrupt:
        if not live:
            note("Run the same command with --resume to continue.")
        raise
    with redirect_stdout(sys.stderr) if arguments.json else nullcontext():
        _say_summary(result, detector, first, arguments)
    return 0 if result.passed else conclude(result.checks, arguments.json)


def _say_summary(
    result: "yoloconv.DetectionRun",
    detector: "yoloconv.Detector",
    first: list[dict[str, Any]],
    arguments: argparse.Namespace,
) -> None:
    classifier = detector.description.is_classifier
    if classifier and not arguments.json:
        _say_top_classes(result.folder)
    speed = f" ({result.images / result.seconds:.1f} images a second, {detector.engine})" if result.images else ""
    found = "" if classifier else f": {plural(sum(result.objects.values()), 'object')}"
    say(f"{plural(result.images, 'image')} in {result.seconds:.1f} s{speed}{found}")
    if not classifier and result.images == 1 and first:
        rows = [(found["name"], f"{found['score']:.2f}", *map(round, found["box"])) for found in first]
        say_table([("", "score", "x0", "y0", "x1", "y1"), *rows[:_MOST_BOXES]], right=range(1, 6))
        if rows[_MOST_BOXES:]:
            say(f"  and {len(rows) - _MOST_BOXES} more")
    elif not classifier:
        counts = list(result.objects.items())
        if rest := counts[_MOST_CLASSES:]:
            counts[_MOST_CLASSES:] = [(plural(len(rest), "other class"), sum(count for _, count in rest))]
        say_table(counts, right=[1])
    if result.dropped:
        say(f"Dropped {plural(result.dropped, 'frame')}, because the model could not keep up.")
    if result.already_done:
        say(f"Skipped {plural(result.already_done, 'source')}, already done.")
    if result.failures:
        say(f"{plural(len(result.failures), 'source')} could not be read: see the warnings above.")
    say(f"Results:  {result.folder / 'detections.jsonl'}")
    for label, name in (("Images:  ", "pictures"), ("Crops:   ", "crops"), ("Data set:", "dataset/data.yaml")):
        if (result.folder / name).exists():
            say(f"{label} {result.folder / name}")


def _say_top_classes(folder: Path) -> None:
    with (folder / "detections.jsonl").open("rb") as lines:
        for record in map(json.loads, lines):
            classes = ", ".join(f"{found['name']} {found['score']:.1%}" for found in record["detections"])
            say(one_line(f"{record['image']}: {classes}"))
