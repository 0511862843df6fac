"""The rows of `make bench`."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

Command = tuple[object, ...]
ROOT = Path(__file__).resolve().parents[1]
YOLOCONV: Command = (sys.executable, "-m", "yoloconv")
BASELINE: Command = (sys.executable, "-m", "benchmarks.baselines")
PREPARE: Command = (sys.executable, "-m", "benchmarks.prepare")
OPENVINO = ROOT / ".envs/openvino-engine/packages"
# The input's side, and enough images that start-up does not decide.
DETECTORS = {
    "yolov3": (416, 96),
    "yolov4-tiny": (416, 512),
    "yolo-fastest-1.1-xl": (320, 2048),
}


@dataclass(frozen=True)
class Case:
    name: str
    ours: Command
    baselines: Mapping[str, Sequence[Command]]  # the times of one baseline's commands are added up
    preparation: Sequence[Command] = ()
    more_rounds: int = 1  # short cases are noisier
    is_about_speed: bool = False


def cases(work: Path, data: Path) -> Iterator[Case]:
    yield from _converting(work)
    yield from _comparing_journals(work)
    if (data / "models").is_dir():
        yield from _with_images(work, data)
        yield from _detecting(work, data)
    else:
        print(f"The rows that need {data} are left out.", file=sys.stderr)


def _detect(work: Path, *arguments: object) -> Command:
    return *YOLOCONV, "detect", *arguments, "-o", work / "results", "--no-pictures", "--overwrite"


def _converting(work: Path) -> Iterator[Case]:
    ready = [(*PREPARE, "yolov3", work)]
    convert = *YOLOCONV, "convert", "yolov3", work / "yolov3.weights", "-o"
    to_tflite = *convert, work / "out.tflite"
    tensorflow = {"`import tensorflow`": [(sys.executable, "-c", "import tensorflow")]}
    converter = {"`TFLiteConverter`": [(*BASELINE, "tflite_converter", work / "yolov3.pb", work / "theirs.tflite")]}
    imports = {"`import numpy, cv2`": [(sys.executable, "-c", "import numpy, cv2")]}
    yield Case("YOLOv3 to .pb, `--no-verify`", (*convert, work / "out.pb", "--no-verify"), tensorflow, ready)
    yield Case("YOLOv3 to .pb, verified", (*convert, work / "out.pb"), tensorflow, ready, 2)
    yield Case("YOLOv3 to .tflite, verified", to_tflite, converter, ready)
    for suffix, port in ((".h5", "keras-yolo3"), (".pt", "ultralytics")):
        answers = "--anchors", "default", "--trained-with", port
        command = *YOLOCONV, "convert", "yolov3", work / f"yolov3{suffix}", "-o", work / "out.tflite", *answers
        yield Case(f"YOLOv3 from {suffix} to .tflite, verified", command, {"its .weights": [to_tflite]}, ready)
    yield Case("`inspect` on YOLOv3's .pb", (*YOLOCONV, "inspect", work / "yolov3.pb"), tensorflow, ready)
    yield Case("`inspect` on its .tflite", (*YOLOCONV, "inspect", work / "yolov3.tflite"), imports, ready, 3)
    yield Case("`inspect` on its cfg", (*YOLOCONV, "inspect", "yolov3"), imports, (), 3)
    yield Case("`--help`", (*YOLOCONV, "--help"), imports, (), 3)


def _comparing_journals(work: Path) -> Iterator[Case]:
    journals = work / "a.jsonl", work / "b.jsonl"
    parsing = {"parsing their JSON": [(*BASELINE, "parse_lines", *journals)]}
    command = *YOLOCONV, "compare", *journals
    yield Case("`compare`, two journals of 100,000 images", command, parsing, [(*PREPARE, "journals", work)])


def _with_images(work: Path, data: Path) -> Iterator[Case]:
    photos = data / "coco/calibration"
    tiny, fastest = (data / "models" / name / f"{name}.weights" for name in ("yolov4-tiny", "yolo-fastest-1.1-xl"))
    int8 = *YOLOCONV, "convert", tiny, "-o", work / "out.tflite", "--quantize", "int8", "--calibration", photos
    yield Case("yolov4-tiny to int8 on 64 images, verified", int8, {"`detect` on them": [_detect(work, tiny, photos)]})
    for weights in (tiny, fastest):
        plain = _detect(work, weights, photos)
        name = f"{weights.stem}, `--anchors measure` on 64 images"
        yield Case(name, (*plain, "--anchors", "measure"), {"`detect` on them": [plain]})
    exports = [work / "tiny.onnx", work / "tiny.tflite"]
    ready = [(*YOLOCONV, "convert", tiny, "--no-verify", "-o", exports[0], "-o", exports[1])]
    both = {"`detect` with each": [_detect(work, export, data / "coco/images") for export in exports]}
    command = *YOLOCONV, "compare", *exports, data / "coco/images"
    yield Case("`compare`, yolov4-tiny's .onnx and .tflite on 128 images", command, both, ready)


def _detecting(work: Path, data: Path) -> Iterator[Case]:
    for name, (side, count) in DETECTORS.items():
        weights = work / "yolov3.weights" if name == "yolov3" else data / "models" / name / f"{name}.weights"
        cfg = ROOT / "cfg" / "yolov3.cfg" if name == "yolov3" else weights.with_suffix(".cfg")
        images = work / f"{count}-images"
        convert = *YOLOCONV, "convert", cfg, weights, "--no-verify", "-o"
        ready = [(*PREPARE, "yolov3", work), (*PREPARE, "images", images, data, count), (*convert, work / "m.onnx")]
        ours = _detect(work, weights, images, "--cfg", cfg)
        loop = {"ONNX Runtime loop": [(*BASELINE, "onnxruntime_loop", work / "m.onnx", images)]}
        others: dict[str, list[Command]] = {}
        if name == "yolov4-tiny":
            others["OpenCV 4 loop"] = [(*BASELINE, "opencv_loop", cfg, weights, side, images)]
        if name != "yolo-fastest-1.1-xl":
            others["without Winograd"] = [(*BASELINE, "without_winograd", *ours[len(YOLOCONV) :])]
        title = f"`detect`, {name}, {count} images"
        yield Case(title, ours, loop | others, ready, is_about_speed=True)
        if name == "yolov4-tiny":
            int8 = *convert, work / "int8.onnx", "--quantize", "int8", "--calibration", data / "coco/calibration"
            yield Case(f"{title}, int8 .onnx", _detect(work, work / "int8.onnx", images), loop, [*ready, int8], 1, True)
            if OPENVINO.is_dir() and "bf16" in Path("/proc/cpuinfo").read_text():
                bf16 = "env", f"PYTHONPATH={os.fspath(OPENVINO)}", *ours, "--precision", "bf16"
                yield Case(f"{title}, `--precision bf16`", bf16, loop, ready, is_about_speed=True)
