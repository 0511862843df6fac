"""`yoloconv eval`."""

import argparse

import yoloconv
from yoloconv.choices import EVALUATION_THRESHOLD
from yoloconv.cli import options
from yoloconv.cli.terminal import ProgressBar, note, say, say_json, say_table, size_text


class Arguments(options.DetectorArguments):
    models: list[str]
    images: str
    labels: str | None
    json: bool


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "models", metavar="MODEL", nargs="+", help="any model that `detect` runs; several give one table"
    )
    parser.add_argument(
        "images", metavar="IMAGES", help="a folder, glob or list of images with YOLO labels; a .data file; or COCO JSON"
    )
    parser.add_argument(
        "--labels",
        metavar="PATH",
        help="a folder of label files or COCO JSON (default: beside the images, or in a parallel labels/)",
    )
    options.add_json(parser)
    options.add_detector(parser, EVALUATION_THRESHOLD)


def run(arguments: Arguments) -> int:
    results: dict[int, yoloconv.Evaluation] = {}
    errors: dict[int, str] = {}
    for number, model in enumerate(arguments.models):
        try:
            results[number] = _evaluate(model, arguments)
        except (yoloconv.WeightsError, yoloconv.ModelError, yoloconv.CfgError) as error:
            if len(arguments.models) == 1:
                raise
            note(f"error: {error}")
            errors[number] = str(error)
    if arguments.json:
        entries = [
            {"model": model, **(results[number].to_dict() if number in results else {"error": errors[number]})}
            for number, model in enumerate(arguments.models)
        ]
        say_json(entries if len(entries) > 1 else entries[0])
    else:
        if len(arguments.models) == 1:
            classes = [(c.name, c.objects, f"{100 * c.map50:.1f}", f"{100 * c.map:.1f}") for c in results[0].classes]
            say_table([("class", "objects", "AP50", "AP50-95"), *classes], right=(1, 2, 3))
            say()
        rows = [(model, *_cells(results.get(number))) for number, model in enumerate(arguments.models)]
        say_table([("model", "size", "images", "mAP50", "mAP50-95", "images/s"), *rows], right=range(1, 6))
    return 1 if errors or any(result.failures for result in results.values()) else 0


def _cells(r: "yoloconv.Evaluation | None") -> tuple[object, ...]:
    if r is None:
        return "-", "-", "failed", "-", "-"
    return (
        size_text(r.model_bytes),
        r.images,
        f"{100 * r.map50:.1f}",
        f"{100 * r.map:.1f}",
        f"{r.images_per_second:.1f}",
    )


def _evaluate(model: str, arguments: Arguments) -> "yoloconv.Evaluation":
    detector = options.open_detector(model, arguments, threshold=EVALUATION_THRESHOLD)
    with ProgressBar("image") as progress:
        return yoloconv.evaluate(
            detector,
            arguments.images,
            labels=arguments.labels,
            workers=arguments.workers,
            batch=arguments.batch,
            progress=progress,
        )
