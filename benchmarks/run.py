"""Time each case and its baseline in turn, as whole processes, and print the medians as a table.

This process imports nothing large, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

Command = tuple[object, ...]
Cost = tuple[float, float]  # seconds, and peak gigabytes

ROOT = Path(__file__).resolve().parents[1]
YOLOCONV: Command = (sys.executable, "-m", "yoloconv")
BASELINE: Command = (sys.executable, "-m", "benchmarks.baselines")
# The input's side, and enough images that start-up does not decide.
DETECTORS = {
    "yolov3": (416, 96),
    "yolov3-tiny": (416, 512),
    "yolov4-tiny": (416, 512),
    "yolo-fastest-1.1-xl": (320, 2048),
}
IN_INT8 = ("yolov3", "yolov3-tiny", "yolov4-tiny")


@dataclass(frozen=True)
class Case:
    name: str
    ours: Command
    baseline_name: str
    baseline: Command
    more_rounds: int = 1  # short cases are noisier


def measure(command: Command) -> Cost:
    os.sync()  # or one process would pay for the files that the one before it wrote
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=log, stderr=log, cwd=ROOT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode(errors='replace')[-2000:]}")
    return seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def conversion_cases(work: Path, data: Path) -> Iterator[Case]:
    convert = (*YOLOCONV, "convert", "yolov3", work / "yolov3.weights", "-o")
    tensorflow = ("`import tensorflow`", (sys.executable, "-c", "import tensorflow"))
    converter = ("`TFLiteConverter`", (*BASELINE, "tflite_converter", work / "yolov3.pb", work / "theirs.tflite"))
    imports = ("`import numpy, cv2`", (sys.executable, "-c", "import numpy, cv2"))
    yield Case("YOLOv3 to .pb, `--no-verify`", (*convert, work / "out.pb", "--no-verify"), *tensorflow, 2)
    yield Case("YOLOv3 to .pb, verified", (*convert, work / "out.pb"), *tensorflow, 2)
    yield Case("`inspect` on that .pb", (*YOLOCONV, "inspect", work / "yolov3.pb"), *tensorflow, 2)
    yield Case("YOLOv3 to .tflite, `--no-verify`", (*convert, work / "out.tflite", "--no-verify"), *converter)
    yield Case("YOLOv3 to .tflite, verified", (*convert, work / "out.tflite"), *converter)
    for suffix, port in ((".h5", "keras-yolo3"), (".pt", "ultralytics")):
        answers = ("--anchors", "default", "--trained-with", port)
        command = (*YOLOCONV, "convert", work / f"yolov3{suffix}", "-o", work / "out.tflite", *answers)
        yield Case(
            f"YOLOv3 from {suffix} to .tflite, verified", command, "its .weights", (*convert, work / "out.tflite")
        )
    tiny, photos = data / "models/yolov4-tiny/yolov4-tiny.weights", data / "coco/calibration"
    quantized = {"yolov4-tiny": tiny, "YOLOv3": work / "yolov3.weights"} if tiny.exists() else {}
    for name, weights in quantized.items():
        int8 = (*YOLOCONV, "convert", weights, "-o", work / "out.tflite", "--quantize", "int8", "--calibration", photos)
        detect = (*YOLOCONV, "detect", weights, photos, "-o", work / "results", "--no-pictures", "--overwrite")
        # Seeded weights find no objects, without which int8 fails its verification.
        checked, options = ("verified", ()) if weights == tiny else ("`--no-verify`", ("--no-verify",))
        yield Case(f"{name} to int8 on 64 pictures, {checked}", (*int8, *options), "`detect` on them", detect)
    for name in ("yolov4-tiny", "yolo-fastest-1.1-xl") if tiny.exists() else ():
        weights = data / "models" / name / f"{name}.weights"
        detect = (*YOLOCONV, "detect", weights, photos, "-o", work / "results", "--no-pictures", "--overwrite")
        yield Case(f"{name}, `--anchors measure` on 64 pictures", (*detect, "--anchors", "measure"), "`detect`", detect)
    yield Case("`inspect` on YOLOv3's float .tflite", (*YOLOCONV, "inspect", work / "yolov3.tflite"), *imports, 5)
    yield Case("`inspect` on YOLOv3's cfg", (*YOLOCONV, "inspect", "yolov3"), *imports, 5)
    yield Case("`--help`", (*YOLOCONV, "--help"), *imports, 5)


def conversion_row(case: Case, rounds: int) -> list[str]:
    ours, baseline = medians([case.ours, case.baseline], rounds * case.more_rounds)
    return [case.name, shown(ours), f"{case.baseline_name}: {shown(baseline)}", f"{ours[0] / baseline[0]:.2f}x"]


def detection_rows(work: Path, data: Path, only: str, rounds: int) -> Iterator[list[str]]:
    photos = sorted(data.glob("coco/images/**/*.jpg")) or sorted(ROOT.glob("weights/samples/*.jpg"))
    for name, (side, count) in DETECTORS.items():
        weights = work / "yolov3.weights" if name == "yolov3" else data / "models" / name / f"{name}.weights"
        cfg = ROOT / "cfg" / "yolov3.cfg" if name == "yolov3" else weights.with_suffix(".cfg")
        if not re.search(only, f"detect {name}"):
            continue
        if not weights.exists():
            print(f"{name} is left out: {weights} is missing.", file=sys.stderr)
            continue
        images, exported, int8 = work / f"{name}-images", work / f"{name}.onnx", work / f"{name}-int8.onnx"
        images.mkdir()
        for number, photo in enumerate(islice(cycle(photos), count)):
            (images / f"{number}.jpg").write_bytes(photo.read_bytes())
        convert = (*YOLOCONV, "convert", cfg, weights, "--no-verify", "-o")
        measure((*convert, exported))
        detect = (*YOLOCONV, "detect", "--no-pictures", "-o", work / "results")
        ours = {"Darknet files": (*detect, weights, images, "--cfg", cfg)}
        if name in IN_INT8:  # the speed does not depend on how good the calibration is
            measure((*convert, int8, "--quantize", "int8", "--calibration", *photos[:8]))
            ours["int8 .onnx"] = (*detect, int8, images)
        loops = [
            (*BASELINE, "onnxruntime_loop", exported, images),
            (*BASELINE, "opencv_loop", cfg, weights, side, images),
        ]
        *results, loop, opencv = medians([*ours.values(), *loops], rounds)
        for label, result in zip(ours, results, strict=True):
            against = (f"{shown(other)}: {other[0] / result[0]:.2f}x" for other in (loop, opencv))
            yield [f"{name}, {label}, {count} images", shown(result), *against]


def medians(commands: Sequence[Command], rounds: int) -> list[Cost]:
    """The commands take turns, so that a slow minute of the machine hits them all."""
    runs = zip(*([measure(command) for command in commands] for _ in range(rounds)), strict=True)
    return [(statistics.median(s for s, _ in costs), statistics.median(gb for _, gb in costs)) for costs in runs]


def shown(cost: Cost) -> str:
    return "{:.2f} s, {:.2f} GB".format(*cost)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with models/ and coco/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases whose name has this regular expression")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        measure((sys.executable, "-m", "benchmarks.prepare", work))
        cases = (
            case for case in conversion_cases(work, arguments.data.resolve()) if re.search(arguments.only, case.name)
        )
        print_table(
            ("Work", "yoloconv", "Baseline", "Time, as a multiple of it"),
            (conversion_row(case, arguments.rounds) for case in cases),
        )
        print_table(
            ("`detect`", "yoloconv", "ONNX Runtime loop, and the speed-up", "OpenCV 4 loop, and the speed-up"),
            detection_rows(work, arguments.data.resolve(), arguments.only, arguments.rounds),
        )


if __name__ == "__main__":
    main()
