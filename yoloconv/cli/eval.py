"""`yoloconv eval`."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

import yoloconv
from yoloconv.choices import EVALUATION_THRESHOLD, THRESHOLD
from yoloconv.cli import options
from yoloconv.cli.accuracy import say_accuracy
from yoloconv.cli.terminal import ProgressBar, Transcript, note, say, say_json


class Arguments(options.DetectorArguments):
    models: list[str]
    images: str
    labels: str | None
    at: float | None
    report: str | None
    json: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", metavar="MODEL", nargs="+", help="any model that `detect` runs, or a training's backup folder"
    )
    parser.add_argument(
        "images", metavar="IMAGES", help="a folder, glob or list of images with YOLO labels; a .data file; or COCO JSON"
    )
    parser.add_argument(
        "--labels",
        metavar="PATH",
        help="a folder of label files or COCO JSON (default: beside the images, or in a parallel labels/)",
    )
    parser.add_argument(
        "--at",
        type=float,
        metavar="T",
        help=f"count true and false boxes at this score (default: {THRESHOLD}, or --threshold)",
    )
    parser.add_argument(
        "--report", metavar="FILE.html", help="write a page with curves, mix-ups and the worst pictures"
    )
    options.add_json(parser)
    options.add_detector(parser, EVALUATION_THRESHOLD)


def run(arguments: Arguments) -> int:
    report = yoloconv.Report(arguments.report) if arguments.report else None
    try:
        return _compare(arguments, report)
    except (yoloconv.YoloconvError, KeyboardInterrupt):
        if report and report.path.exists():
            note(f"{report.path} was not written again: it shows an earlier run.")
        raise


def _compare(arguments: Arguments, report: yoloconv.Report | None) -> int:
    folders = [
        model for model in arguments.models if Path(model).is_dir() and not any(Path(model).glob("saved_model.pb"))
    ]
    groups = (map(str, yoloconv.find_checkpoints(model)) if model in folders else [model] for model in arguments.models)
    models = [model for group in groups for model in group]
    several = len(models) > 1 or bool(folders)
    results: dict[str, yoloconv.Evaluation] = {}
    errors: dict[str, str] = {}
    for number, model in enumerate(models, 1):
        try:
            results[model] = _evaluate(
                model, f"{number}/{len(models)} {Path(model).name}" if several else "", arguments
            )
        except (yoloconv.WeightsError, yoloconv.ModelError, yoloconv.CfgError) as error:
            if not several:
                raise
            note(f"error: {error}")
            errors[model] = str(error)
    best = max(results, key=lambda model: results[model].rank) if several and results else None
    best = None if best and results[best].found_nothing else best
    converting = _convert_command(best, arguments) if best and _holds_weights(best) else ""
    if arguments.json:
        entries = [{"model": m, **(results[m].to_dict() if m in results else {"error": errors[m]})} for m in models]
        say_json([entry | {"is_best": entry["model"] == best} for entry in entries] if several else entries[0])
    else:
        say_accuracy(models, results, best)
        if converting:
            say(f"\nTo convert the best:\n  {converting}")
    if report:
        report.write(
            {model: results.get(model) or errors[model] for model in models},
            checkpoints=len(folders) == len(arguments.models) == 1,
            command=shlex.join(["yoloconv", *Transcript.words]),
            warnings=list(Transcript.warnings),
            convert_command=converting,
        )
        (note if arguments.json else say)(f"Report: {report.path}")
    return 1 if errors or any(result.failures for result in results.values()) else 0


def _evaluate(model: str, label: str, arguments: Arguments) -> yoloconv.Evaluation:
    detector = options.open_detector(model, arguments, [arguments.images], threshold=EVALUATION_THRESHOLD)
    with ProgressBar("image", label) as progress:
        return yoloconv.evaluate(
            detector,
            arguments.images,
            labels=arguments.labels,
            workers=arguments.workers,
            batch=arguments.batch,
            progress=progress,
            at=arguments.at,
            cluster=arguments.cluster,
        )


def _holds_weights(model: str) -> bool:
    return Path(model).suffix.lower() in (".weights", ".h5", ".hdf5", ".pt", ".pth", ".index")


def _convert_command(weights: str, arguments: Arguments) -> str:
    given = {
        "--names": arguments.names or (arguments.images if arguments.images.lower().endswith(".data") else None),
        "--size": arguments.size and "{}x{}".format(*arguments.size),
        "--resize": arguments.resize,
        "--trained-with": arguments.trained_with,
        "--anchors": arguments.anchors,
    }
    flags = [part for flag, value in given.items() if value for part in (flag, value)]
    return shlex.join(["yoloconv", "convert", *filter(None, [arguments.cfg]), weights, *flags])
