"""`yoloconv eval`."""

from __future__ import annotations

import argparse
import shlex
import warnings
from contextlib import suppress
from pathlib import Path

import yoloconv
from yoloconv.choices import EVALUATION_THRESHOLD, THRESHOLD
from yoloconv.cli import options
from yoloconv.cli.accuracy import say_accuracy
from yoloconv.cli.terminal import ProgressBar, Transcript, note, say, say_json

Size = tuple[int, int] | None


class Arguments(options.DetectorArguments):
    models: list[str]
    images: str
    labels: str | None
    at: float | None
    report: str | None
    json: bool
    size: list[tuple[int, int]] | None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", metavar="MODEL", nargs="+", help="any model that `detect` runs, or a training's backup folder"
    )
    parser.add_argument(
        "images",
        metavar="IMAGES",
        help="pictures with labels; or a data set's root, data.yaml, .data file or COCO JSON",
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
    options.add_detector(parser, EVALUATION_THRESHOLD, several_sizes=True)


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
    sizes: list[Size] = list(dict.fromkeys(arguments.size)) if arguments.size else [None]
    trials = {_label(model, size, len(sizes) > 1): (model, size) for model in models for size in sizes}
    several = len(trials) > 1 or bool(folders)
    results, errors = _measure(trials, several, len(sizes) > 1, arguments)
    labels = [label for label in trials if label in results or label in errors]
    best = max(results, key=lambda label: results[label].rank) if several and results else None
    best = None if best and results[best].found_nothing else best
    converting = _convert_command(*trials[best], arguments) if best and _holds_weights(trials[best][0]) else ""
    if len({tuple(each.name for each in result.classes) for result in results.values()}) > 1:
        warnings.warn(
            "the models know different classes, and each is scored on its own. --classes compares them on the same.",
            yoloconv.YoloconvWarning,
            stacklevel=1,
        )
    if arguments.json:
        entries = [
            {"model": trials[label][0], **({"size": trials[label][1]} if len(sizes) > 1 else {})}
            | (results[label].to_dict() if label in results else {"error": errors[label]})
            | ({"is_best": label == best} if several else {})
            for label in labels
        ]
        say_json(entries if several else entries[0])
    else:
        say_accuracy(labels, results, best)
        if converting:
            say(f"\nTo convert the best:\n  {converting}")
    if report:
        report.write(
            {label: results.get(label) or errors[label] for label in labels},
            checkpoints=len(folders) == len(arguments.models) == len(sizes) == 1,
            command=shlex.join(["yoloconv", *Transcript.words]),
            warnings=list(Transcript.warnings),
            convert_command=converting,
        )
        (note if arguments.json else say)(f"Report: {report.path}")
    return 1 if errors or any(result.failures for result in results.values()) else 0


def _label(model: str, size: Size, with_size: bool) -> str:
    return f"{model} at {size[0]}x{size[1]}" if size and with_size else model


def _measure(
    trials: dict[str, tuple[str, Size]], several: bool, several_sizes: bool, arguments: Arguments
) -> tuple[dict[str, yoloconv.Evaluation], dict[str, str]]:
    """Among several sizes, an export whose own is fixed is measured once at that, and joins `trials` so."""
    results, errors = {}, {}
    for number, (label, (model, size)) in enumerate(list(trials.items()), 1):
        if several_sizes and _has_one_size(model):
            label, size = model, None
            trials[label] = model, size
        try:
            if label not in results:
                results[label] = _evaluate(
                    model, size, f"{number}/{len(trials)} {Path(label).name}" * several, arguments
                )
        except (yoloconv.WeightsError, yoloconv.ModelError, yoloconv.CfgError) as error:
            if not several:
                raise
            note(f"error: {error}")
            errors[label] = str(error)
    return results, errors


def _has_one_size(model: str) -> bool:
    with suppress(yoloconv.YoloconvError):
        summary = yoloconv.inspect(model)
        shapes = [tensor.shape for tensor in summary.inputs if summary.format != "cfg"]
        return (
            not summary.description.size_step
            if summary.description
            else any(s and all(s[1:]) and len(s) == 4 for s in shapes)
        )
    return False


def _evaluate(model: str, size: Size, label: str, arguments: Arguments) -> yoloconv.Evaluation:
    detector = options.open_detector(model, arguments, [arguments.images], size, threshold=EVALUATION_THRESHOLD)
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


def _convert_command(weights: str, size: Size, arguments: Arguments) -> str:
    given = {
        "--names": arguments.names or (arguments.images if arguments.images.lower().endswith(".data") else None),
        "--size": size and "{}x{}".format(*size),
        "--resize": arguments.resize,
        "--trained-with": arguments.trained_with,
        "--anchors": arguments.anchors,
    }
    flags = [part for flag, value in given.items() if value for part in (flag, value)]
    return shlex.join(["yoloconv", "convert", *filter(None, [arguments.cfg]), weights, *flags])
