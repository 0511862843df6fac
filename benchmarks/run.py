"""Time each case and its baseline in turn, as whole processes, and print the medians as a table.

This process imports nothing large, because a child's peak memory starts from its parent's.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

Command = tuple[object, ...]

ROOT = Path(__file__).resolve().parents[1]
YOLOCONV: Command = (sys.executable, "-m", "yoloconv")
BASELINE: Command = (sys.executable, "-m", "benchmarks.baselines")
# Input side, enough images that start-up does not decide, and the speed-up to reach.
DETECTORS = {
    "yolov3": (416, 96, 1.2),
    "yolov3-tiny": (416, 512, 1.2),
    "yolov4-tiny": (416, 512, 1.2),
    "yolo-fastest-1.1-xl": (320, 1024, 2.2),
}


@dataclass(frozen=True)
class Case:
    name: str
    ours: Command
    baseline_name: str
    baseline: Command
    most_time: float  # as a multiple of the baseline's
    most_gb: float | None = None
    more_rounds: int = 1  # short cases are noisier


def measure(command: Command) -> tuple[float, float]:
    """Seconds and peak gigabytes."""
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


def conversion_cases(work: Path) -> Iterator[Case]:
    convert = (*YOLOCONV, "convert", "yolov3", work / "yolov3.weights", "-o")
    tensorflow = ("`import tensorflow`", (sys.executable, "-c", "import tensorflow"))
    converter = ("`TFLiteConverter`", (*BASELINE, "tflite_converter", work / "yolov3.pb", work / "theirs.tflite"))
    yield Case("YOLOv3 to .pb, `--no-verify`", (*convert, work / "out.pb", "--no-verify"), *tensorflow, 1.4, 1.3, 2)
    yield Case("YOLOv3 to .pb, verified", (*convert, work / "out.pb"), *tensorflow, 2.5, 2.5, 2)
    yield Case(
        "YOLOv3 to .tflite, `--no-verify`", (*convert, work / "out.tflite", "--no-verify"), *converter, 1 / 8, 1.0
    )
    yield Case("YOLOv3 to .tflite, verified", (*convert, work / "out.tflite"), *converter, 1 / 3)
    imports = ("`import numpy, cv2`", (sys.executable, "-c", "import numpy, cv2"))
    yield Case("`inspect` on YOLOv3's cfg", (*YOLOCONV, "inspect", "yolov3"), *imports, 2, None, 5)
    yield Case("`inspect` on YOLOv3's .tflite", (*YOLOCONV, "inspect", work / "yolov3.tflite"), *imports, 2, None, 5)
    yield Case("`--help`", (*YOLOCONV, "--help"), *imports, 2, None, 5)


def detection_cases(work: Path, data: Path, only: str) -> Iterator[Case]:
    photos = sorted(data.glob("coco/images/**/*.jpg")) or sorted(ROOT.glob("weights/samples/*.jpg"))
    for name, (side, count, speed_up) in DETECTORS.items():
        label = f"`detect`, {name}, {count} images"
        weights = work / "yolov3.weights" if name == "yolov3" else data / "models" / name / f"{name}.weights"
        cfg = ROOT / "cfg" / "yolov3.cfg" if name == "yolov3" else weights.with_suffix(".cfg")
        if only not in label:
            continue
        if not weights.exists():
            print(f"{name} is left out: {weights} is missing.", file=sys.stderr)
            continue
        model, images = work / f"{name}.tflite", work / f"{name}-images"
        measure((*YOLOCONV, "convert", cfg, weights, "-o", model))
        images.mkdir()
        for number, photo in enumerate(islice(cycle(photos), count)):
            (images / f"{number}.jpg").write_bytes(photo.read_bytes())
        ours = (*YOLOCONV, "detect", model, images, "-o", work / "results", "--no-pictures")
        yield Case(label, ours, "OpenCV 4 loop", (*BASELINE, "opencv_loop", cfg, weights, side, images), 1 / speed_up)


def report(case: Case, rounds: int) -> str:
    pairs = [(measure(case.ours), measure(case.baseline)) for _ in range(rounds * case.more_rounds)]
    (seconds, gb), (base_seconds, base_gb) = (
        map(statistics.median, zip(*side, strict=True)) for side in zip(*pairs, strict=True)
    )

    def ratio(value: float, digits: str) -> str:
        return f"{value:{digits}}x the time" if case.most_time > 1 else f"{1 / value:{digits}}x faster"

    met = seconds / base_seconds <= case.most_time and gb <= (case.most_gb or gb)
    target = (
        ratio(case.most_time, "g") + (f", {case.most_gb:g} GB" if case.most_gb else "") + ("" if met else " (missed)")
    )
    cells = (
        case.name,
        f"{seconds:.2f} s, {gb:.2f} GB",
        f"{case.baseline_name}: {base_seconds:.2f} s, {base_gb:.2f} GB",
    )
    return f"| {' | '.join(cells)} | {ratio(seconds / base_seconds, '.2f')} | {target} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder with models/ and coco/")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        measure((sys.executable, "-m", "benchmarks.prepare", work))
        print("| Work | yoloconv | Baseline | Ratio | Target |\n|---|---|---|---|---|")
        for case in (*conversion_cases(work), *detection_cases(work, arguments.data.resolve(), arguments.only)):
            if arguments.only in case.name:
                print(report(case, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()
