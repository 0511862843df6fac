# `make stub` writes this file from the declared options. Do not edit it.

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray
from PIL.Image import Image

from yoloconv.boxes.detections import Detection, Detections
from yoloconv.commands.compare.result import Comparison
from yoloconv.commands.convert.export import Export
from yoloconv.commands.convert.options import Suppression
from yoloconv.commands.detect.job import DetectionRun
from yoloconv.commands.eval.checkpoints import find_checkpoints
from yoloconv.commands.eval.figures import Evaluation
from yoloconv.commands.eval.ranking import Ranking
from yoloconv.commands.eval.report import Report
from yoloconv.commands.example.job import Example
from yoloconv.commands.optimize.job import Optimization
from yoloconv.commands.verify.result import Verification
from yoloconv.detection.detector import Detector as _Detector
from yoloconv.detection.stream import Result
from yoloconv.errors import (
    CfgError,
    DownloadError,
    ImageError,
    LabelError,
    ModelError,
    NamesError,
    OpenQuestionError,
    UnsupportedError,
    UsageError,
    VerificationError,
    WeightsError,
    YoloconvError,
    YoloconvWarning,
)
from yoloconv.formats.summary import Summary
from yoloconv.images.image_set import some_pictures

__all__ = [
    "DEMO_FOLDER",
    "CfgError",
    "Comparison",
    "Detection",
    "DetectionRun",
    "Detections",
    "Detector",
    "DownloadError",
    "Evaluation",
    "Example",
    "Export",
    "ImageError",
    "LabelError",
    "ModelError",
    "NamesError",
    "OpenQuestionError",
    "Optimization",
    "Ranking",
    "Report",
    "Result",
    "Summary",
    "Suppression",
    "UnsupportedError",
    "UsageError",
    "Verification",
    "VerificationError",
    "WeightsError",
    "YoloconvError",
    "YoloconvWarning",
    "__version__",
    "compare",
    "convert",
    "detect",
    "download",
    "draw",
    "evaluate",
    "example",
    "find_checkpoints",
    "inspect",
    "optimize",
    "rank",
    "some_pictures",
    "stream",
    "verify",
]

DEMO_FOLDER: Path

class Detector(_Detector):
    """Finds objects with an exported model, or with Darknet files converted in memory.

    `model` is a .pb, SavedModel, .tflite, .onnx, .keras or .weights file, a checkpoint, or a bundled name such as
    "yolov3". It may also be a cfg, with its weights after it. Call the detector on an image for its `Detections`.

    A detector may be shared between threads, and pickled for other processes or machines.
    """

    def __init__(
        self,
        model: PathLike[str] | str,
        weights: PathLike[str] | str | None = None,
        *,
        trained_with: Literal[
            "darknet",
            "pytorch-yolov4",
            "keras-yolo3",
            "ultralytics",
            "ultralytics-2019",
            "eriklindernoren",
            "yolov3-tf2",
            "hunglc007",
            "hunglc007-nearest",
            "bubbliiiing",
            "yunyang1994",
            "yunyang1994-ema",
            "mystic123",
            "david8862",
            "experiencor",
            "experiencor-one-file",
            "imageai",
            "tianxiaomo",
            "pythonlessons",
        ]
        | None = None,
        anchors: PathLike[str] | Sequence[Sequence[float]] | Sequence[float] | str | None = None,
        source_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
        source_order: Literal["rgb", "bgr"] | None = None,
        weights_key: str | None = None,
        cfg: PathLike[str] | str | None = None,
        names: PathLike[str] | Sequence[str] | str | None = None,
        resize: Literal["stretch", "letterbox", "crop", "top-left"] | None = None,
        threshold: Mapping[int | str, float] | float | str | None = None,
        iou_threshold: float | None = None,
        nms_kind: Literal["default", "greedynms", "diounms"] | None = None,
        classes: Iterable[int | str] | int | str | None = None,
        agnostic: bool = False,
        tile: bool = False,
        tile_size: int | tuple[int, int] | None = None,
        tile_overlap: float | None = None,
        max_pixels: int = 80000000,
        input_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
        input_mean: Sequence[float] | None = None,
        input_std: Sequence[float] | None = None,
        channel_order: Literal["rgb", "bgr"] | None = None,
        engine: Literal["litert", "onnxruntime", "openvino", "tensorflow", "opencv", "keras"] | None = None,
        precision: Literal["float32", "bf16"] = "float32",
        size: int | tuple[int, int] | None = None,
        top: int = 5,
        threads: int | None = None,
        progress: Callable[[int, int], None] | None = None,
        images: Iterable[Any] | PathLike[str] | str = (),
    ) -> None:
        """Size, names, resize mode and thresholds are the model's own, unless they are given.

        Args:
            model: an exported model, a .weights file, or a bundled name such as yolov3
            weights: the weights of a cfg, or those of another tool's file, which show how it is fed
            trained_with: compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the
                weights. One of: darknet, pytorch-yolov4, keras-yolo3, ultralytics, ultralytics-2019, eriklindernoren,
                yolov3-tf2, hunglc007, hunglc007-nearest, bubbliiiing, yunyang1994, yunyang1994-ema, mystic123,
                david8862, experiencor, experiencor-one-file, imageai, tianxiaomo, pythonlessons
            anchors: those of the training: widths and heights, smallest first, in its own units; or `default`; or
                `measure`, from the images
            source_range: the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) /
                255, or with ImageNet's mean and deviation
            source_order: the order of the channels in its training; the result takes RGB
            weights_key: which weights to take from a PyTorch file that holds several, as in ema
            cfg: the cfg of weights or of another tool's file: a path, or a bundled name such as yolov3
            names: class names: a .names, .data or data.yaml file, or `coco`
            resize: how images are fitted to the input; top-left is YOLOX's (default: the model's own mode)
            threshold: keep scores above this, as in 0.3 or 0.3,person=0.5 (default: the model's own, or 0.25; in eval
                0.005)
            iou_threshold: the suppression threshold (default 0.45)
            nms_kind: Darknet's measure of overlap
            classes: keep only these classes, by name or number, with commas
            agnostic: let a box suppress those of other classes too
            tile: also look at overlapping tiles, to find small objects
            tile_size: in the image's pixels (default: the model's input, or 3 times it if free)
            tile_overlap: as a fraction of a tile (default 0.4, or 0.25 if large)
            max_pixels: refuse larger images (default 80000000)
            input_range: its pixels run from 0 to 255, from 0 to 1, or from -1 to 1; -128 is (pixel - 128) / 255, and
                imagenet has that data set's mean and deviation
            input_mean: it takes (pixel - mean) / std
            input_std: that deviation; both are in its own order of channels
            channel_order: of its input
            engine: what runs the model (default: the file's own, or for Darknet files the one that suits the network)
            precision: bf16 is quicker and less exact; it needs OpenVINO and a processor that has it
            size: the input size, for Darknet files or a graph that records none
            top: how many classes a classifier reports (default 5)
            threads: how many the engine may use (default: the usable cores)
            progress: a function that is called with the amount done and the total
            images: some images, which settle what the model's file leaves open
        """

__version__: str

def compare(
    first: Any,
    second: Any,
    pictures: Iterable[PathLike[str] | str] | PathLike[str] | str | None = None,
    *,
    trained_with: Literal[
        "darknet",
        "pytorch-yolov4",
        "keras-yolo3",
        "ultralytics",
        "ultralytics-2019",
        "eriklindernoren",
        "yolov3-tf2",
        "hunglc007",
        "hunglc007-nearest",
        "bubbliiiing",
        "yunyang1994",
        "yunyang1994-ema",
        "mystic123",
        "david8862",
        "experiencor",
        "experiencor-one-file",
        "imageai",
        "tianxiaomo",
        "pythonlessons",
    ]
    | None = None,
    anchors: PathLike[str] | Sequence[Sequence[float]] | Sequence[float] | str | None = None,
    source_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    source_order: Literal["rgb", "bgr"] | None = None,
    weights_key: str | None = None,
    cfg: PathLike[str] | str | None = None,
    names: PathLike[str] | Sequence[str] | str | None = None,
    resize: Literal["stretch", "letterbox", "crop", "top-left"] | None = None,
    threshold: Mapping[int | str, float] | float | str | None = None,
    iou_threshold: float | None = None,
    nms_kind: Literal["default", "greedynms", "diounms"] | None = None,
    classes: Iterable[int | str] | int | str | None = None,
    agnostic: bool = False,
    tile: bool = False,
    tile_size: int | tuple[int, int] | None = None,
    tile_overlap: float | None = None,
    max_pixels: int = 80000000,
    weights: PathLike[str] | str | None = None,
    input_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    input_mean: Sequence[float] | None = None,
    input_std: Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] | None = None,
    engine: Literal["litert", "onnxruntime", "openvino", "tensorflow", "opencv", "keras"] | None = None,
    precision: Literal["float32", "bf16"] = "float32",
    workers: int | None = None,
    batch: int | None = None,
    output: PathLike[str] | str | None = None,
    report: PathLike[str] | str | None = None,
    score_tolerance: float = 0.01,
    pixel_tolerance: float = 1.5,
    allow: float = 0,
    size: int | tuple[int, int] | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Comparison:
    """Whether two sides find the same objects in `pictures`.

    A side is a model, a `Detector`, a result folder, a file with a line of JSON for each image, or Darknet's JSON.
    Where a model and a program's output differ, the result has the `cause`. A difference gives `passed=False`, and
    no error. `output` is a folder for the worst images, side by side, and `report` an HTML file to write.

    Args:
        first: a model, a result folder, a detections.jsonl or Darknet's JSON
        second: likewise, such as what your own program printed
        pictures: files, folders, globs or lists (default: those that A or B lists)
        trained_with: compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the
            weights. One of: darknet, pytorch-yolov4, keras-yolo3, ultralytics, ultralytics-2019, eriklindernoren,
            yolov3-tf2, hunglc007, hunglc007-nearest, bubbliiiing, yunyang1994, yunyang1994-ema, mystic123,
            david8862, experiencor, experiencor-one-file, imageai, tianxiaomo, pythonlessons
        anchors: those of the training: widths and heights, smallest first, in its own units; or `default`; or
            `measure`, from the images
        source_range: the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) /
            255, or with ImageNet's mean and deviation
        source_order: the order of the channels in its training; the result takes RGB
        weights_key: which weights to take from a PyTorch file that holds several, as in ema
        cfg: the cfg of weights or of another tool's file: a path, or a bundled name such as yolov3
        names: class names: a .names, .data or data.yaml file, or `coco`
        resize: how images are fitted to the input; top-left is YOLOX's (default: the model's own mode)
        threshold: keep scores above this, as in 0.3 or 0.3,person=0.5 (default: the model's own, or 0.25; in eval
            0.005)
        iou_threshold: the suppression threshold (default 0.45)
        nms_kind: Darknet's measure of overlap
        classes: keep only these classes, by name or number, with commas
        agnostic: let a box suppress those of other classes too
        tile: also look at overlapping tiles, to find small objects
        tile_size: in the image's pixels (default: the model's input, or 3 times it if free)
        tile_overlap: as a fraction of a tile (default 0.4, or 0.25 if large)
        max_pixels: refuse larger images (default 80000000)
        weights: the weights of a cfg, or those of another tool's file, which show how it is fed
        input_range: its pixels run from 0 to 255, from 0 to 1, or from -1 to 1; -128 is (pixel - 128) / 255, and
            imagenet has that data set's mean and deviation
        input_mean: it takes (pixel - mean) / std
        input_std: that deviation; both are in its own order of channels
        channel_order: of its input
        engine: what runs the model (default: the file's own, or for Darknet files the one that suits the network)
        precision: bf16 is quicker and less exact; it needs OpenVINO and a processor that has it
        workers: images in work at once (default: the usable cores, up to 8)
        batch: images for each run, where the model's batch is free (default 1)
        output: draw the worst images side by side
        report: write a page with the verdict, the cause and the worst images
        score_tolerance: of a score (default 0.01)
        pixel_tolerance: of each side of a box (default 1.5)
        allow: let this share of the objects differ, as int8 needs
        size: the input size, for Darknet files or a graph that records none
        progress: a function that is called with the amount done and the total
    """

def convert(
    cfg: PathLike[str] | str,
    weights: PathLike[str] | str | None = None,
    output: Iterable[PathLike[str] | str] | PathLike[str] | str | None = None,
    *,
    trained_with: Literal[
        "darknet",
        "pytorch-yolov4",
        "keras-yolo3",
        "ultralytics",
        "ultralytics-2019",
        "eriklindernoren",
        "yolov3-tf2",
        "hunglc007",
        "hunglc007-nearest",
        "bubbliiiing",
        "yunyang1994",
        "yunyang1994-ema",
        "mystic123",
        "david8862",
        "experiencor",
        "experiencor-one-file",
        "imageai",
        "tianxiaomo",
        "pythonlessons",
    ]
    | None = None,
    anchors: PathLike[str] | Sequence[Sequence[float]] | Sequence[float] | str | None = None,
    source_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    source_order: Literal["rgb", "bgr"] | None = None,
    weights_key: str | None = None,
    random_weights: bool = False,
    seed: int = 0,
    images: Iterable[PathLike[str] | str] | PathLike[str] | str | None = None,
    tolerance: float | None = None,
    format: Literal["pb", "savedmodel", "tflite", "onnx", "keras"] | None = None,
    target: Literal["opencv", "opencv-model", "yolov5", "yolov8", "frigate", "deepstream"] | None = None,
    names: PathLike[str] | Sequence[str] | str | None = None,
    size: Literal["any"] | int | tuple[int, int] | None = None,
    batch: int | None = None,
    outputs: Literal["boxes", "raw", "nms"] = "boxes",
    rename: Mapping[str, str] | None = None,
    input_type: Literal["float32", "uint8", "int8", "encoded"] | None = None,
    layout: Literal["nhwc", "nchw"] | None = None,
    input_range: Literal[255, 1] | None = None,
    resize: Literal["stretch", "letterbox", "crop"] | None = None,
    classes: Iterable[int | str] | int | str | None = None,
    partial: bool = False,
    quantize: Literal["fp16", "int8"] | None = None,
    calibration: Iterable[PathLike[str] | str] | PathLike[str] | str | None = None,
    max_ram: int | str | None = None,
    max_bytes: int | str | None = None,
    leaky_as_prelu: bool = False,
    threshold: Mapping[int | str, float] | float | str | None = None,
    iou_threshold: float | None = None,
    max_detections: int | None = None,
    suppression: Suppression | None = None,
    verify: bool = True,
    progress: Callable[[int, int], None] | None = None,
) -> list[Export]:
    """Convert a Darknet model to each path in `output`, whose suffix picks the format.

    `cfg` is a path, a bundled name such as "yolov3", or weights alone, which may be a trainer's checkpoint or
    another tool's export. The other arguments
    are the options of `yoloconv convert`, with `target` for --for. `progress` follows a download, and
    then int8 in hundredths. Either every file is written or none is: one that differs from the reference
    raises `VerificationError`.

    Args:
        cfg: a .cfg file; or yolov3, yolov3-tiny, yolov3-spp, yolov4, yolov4-tiny, yolov4-tiny-3l, yolov7-tiny,
            yolo-fastest-1.1 or yolo-fastest-1.1-xl; or WEIGHTS alone
        weights: a .weights, a trainer's checkpoint or an export (default: the file beside the cfg, or official
            weights)
        output: a .pb, .tflite, .onnx, .keras or .weights; may be repeated (default: a .pb named after the
            weights)
        trained_with: compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the
            weights. One of: darknet, pytorch-yolov4, keras-yolo3, ultralytics, ultralytics-2019, eriklindernoren,
            yolov3-tf2, hunglc007, hunglc007-nearest, bubbliiiing, yunyang1994, yunyang1994-ema, mystic123,
            david8862, experiencor, experiencor-one-file, imageai, tianxiaomo, pythonlessons
        anchors: those of the training: widths and heights, smallest first, in its own units; or `default`; or
            `measure`, from the images
        source_range: the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) /
            255, or with ImageNet's mean and deviation
        source_order: the order of the channels in its training; the result takes RGB
        weights_key: which weights to take from a PyTorch file that holds several, as in ema
        random_weights: use seeded weights, to try an architecture before training it
        seed: the seed of the random weights (default 0)
        images: files, folders, globs or a data set's file to verify on (default: a built-in image)
        tolerance: the limit on scores (default 0.0005); boxes get 10 T x (1 + |value|)
        format: for an OUT without such a suffix; savedmodel writes a folder
        target: write ONNX for a program that you have: opencv, opencv-model, yolov5, yolov8, frigate, deepstream
        names: class names: a .names, .data or data.yaml file, or `coco`
        size: the input size (default: the cfg's); any leaves it free
        batch: fix the batch size (default: free, and 1 in TFLite)
        outputs: decoded boxes (default), undecoded heads, or the objects that suppression leaves
        rename: rename the input or an output; may be repeated
        input_type: default: float32; uint8 for nms; int8 for a raw int8 .tflite. encoded takes JPEG or PNG files
        layout: of the input and of raw heads (default: nhwc)
        input_range: the value of white (default: 255)
        resize: how images are fitted to the input (default: the model's own mode)
        classes: keep only these, numbered from 0 in this order
        partial: take the layers that fit and start the rest afresh, for training
        quantize: fp16 stores weights in half precision, and int8 runs all convolutions in integers
        calibration: for int8: files, folders or globs of 50 or so typical images
        max_ram: take the largest input size that runs in this much RAM in TFLite Micro, as in 512kB
        max_bytes: refuse to write a larger file
        leaky_as_prelu: write leaky as PRELU, for the Edge TPU
        threshold: the file's own score threshold, as in 0.3 or 0.3,person=0.5, which detect and example then use
        iou_threshold: the suppression threshold (default 0.45)
        max_detections: the number of rows (default 100; for OpenCV 1000)
        suppression: threshold, iou_threshold and max_detections as one value
        verify: write the file without checking it
        progress: a function that is called with the amount done and the total
    """

def detect(
    model: Any,
    sources: Iterable[PathLike[str] | int | str] | PathLike[str] | int | str,
    output: PathLike[str] | str = "detections",
    *,
    labels: bool = True,
    scores: bool = True,
    line_width: int | None = None,
    font: PathLike[str] | str | None = None,
    font_size: int | None = None,
    stride: int = 1,
    max_frames: int | None = None,
    reconnect: float = 60,
    insecure: bool = False,
    workers: int | None = None,
    batch: int | None = None,
    formats: Iterable[str] = (),
    pictures: bool = True,
    crops: bool = False,
    skip_empty: bool = False,
    resume: bool = False,
    overwrite: bool = False,
    cluster: Any | None = None,
    progress: Callable[[int, int], None] | None = None,
    on_record: Callable[[dict[str, Any]], None] | None = None,
) -> DetectionRun:
    """Detect in files, folders, globs, list files, videos, URLs and cameras, and write the results into `output`.

    Pass a `Detector` as `model` to set thresholds and the like. `formats` adds any of "darknet",
    "coco", "yolo", "csv", "voc" and "dataset" to detections.jsonl, and `on_record` gets each of its records as it
    is written.
    An unreadable source is skipped and listed in the result. Ctrl-C is the normal end of live sources.
    `crops` saves each object, and `skip_empty` writes images only where there is one.
    Earlier results in `output` move to earlier/N, unless `resume` continues them or `overwrite` deletes
    those that were not edited.
    `cluster` is a Dask scheduler's address, or a client.

    Args:
        model: a Detector, or a file that one opens
        sources: images, videos, folders, globs, a .txt list, a .data file, rtsp or http URLs, or a camera's
            number
        output: where the results go (default: detections)
        labels: draw boxes alone
        scores: label boxes with their names alone
        line_width: (default: by the size of the box)
        font: a .ttf or .otf file for the labels
        font_size: (default: by the size of the box)
        stride: take every Nth frame
        max_frames: stop each source after N results
        reconnect: how long a lost live source is retried; inf for ever (default 60)
        insecure: accept any TLS certificate, such as a camera's own
        workers: images in work at once (default: the usable cores, up to 8)
        batch: images for each run, where the model's batch is free (default 1)
        formats: beside detections.jsonl, also write: darknet, coco, yolo, csv, voc, dataset
        pictures: write no annotated images or video
        crops: save each object as an image of its own
        skip_empty: write images only where something was found
        resume: continue an interrupted run in FOLDER
        overwrite: delete the unedited results in FOLDER, which otherwise move to earlier/
        cluster: run on the workers of this Dask scheduler
        progress: a function that is called with the amount done and the total
        on_record: a function that is called with each record
    """

def download(
    name: str,
    *,
    folder: PathLike[str] | str | None = None,
    mirror: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Path:
    """The path of the official weights `name`, which are fetched unless a checked copy is already there.

    `folder` replaces the cache folder. `mirror`, or the variable YOLOCONV_MIRROR, is the URL of a
    folder to use in place of the public ones.

    Args:
        name: yolov3, yolov3-tiny, yolov3-spp, yolov4, yolov4-tiny
        folder: default: $YOLOCONV_CACHE, or the user's cache folder
        mirror: a folder to fetch from in place of the public ones (or set $YOLOCONV_MIRROR)
        progress: a function that is called with the amount done and the total
    """

def draw(
    image: Image | NDArray[Any] | PathLike[str] | bytearray | bytes | memoryview | str,
    detections: Detections,
    *,
    labels: bool = True,
    scores: bool = True,
    line_width: int | None = None,
    font: PathLike[str] | str | None = None,
    font_size: int | None = None,
) -> NDArray[Any]:
    """A copy of an image file or RGB array, as RGB bytes, with labelled boxes.

    Lines and lettering are sized by their boxes, unless given in pixels. A label with no room is left out.

    Args:
        image: a path, the bytes of a file, a Pillow image or an RGB array
        detections: what a Detector found in it
        labels: draw boxes alone
        scores: label boxes with their names alone
        line_width: (default: by the size of the box)
        font: a .ttf or .otf file for the labels
        font_size: (default: by the size of the box)
    """

def evaluate(
    model: Any,
    images: PathLike[str] | str,
    *,
    workers: int | None = None,
    batch: int | None = None,
    labels: PathLike[str] | str | None = None,
    labelled_on: Literal["upright", "stored"] | None = None,
    at: float | None = None,
    report: PathLike[str] | str | None = None,
    min_map50: Mapping[int | str, float] | float | str | None = None,
    baseline: Any | None = None,
    max_drop: float | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
    cluster: Any | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Evaluation:
    """Measure accuracy on a folder, glob or list of images with YOLO labels, or on a data set: its root, a
    data.yaml, a .data file, Pascal VOC, LabelMe, CSV, keras-yolo3's annotation text, or COCO JSON.

    `labels` is a folder of label files or a COCO JSON file, where they are not in the usual places.
    `at` is the threshold at which true and false boxes are counted, and `report` an HTML file to write.
    The result is false if an image was not read, if the anchors are wrong, or if a limit such as `min_map50` is missed.
    `baseline` is the model to stay level with. `min_recall` and `min_precision` give `thresholds` by class.
    `cluster` is a Dask scheduler's address, or a client.

    Args:
        model: a Detector, or a file that one opens
        images: images with labels; or a data set's root, data.yaml, .data file or COCO JSON
        workers: images in work at once (default: the usable cores, up to 8)
        batch: images for each run, where the model's batch is free (default 1)
        labels: a folder of label files, COCO JSON or CSV (default: beside the images, or in a parallel labels/)
        labelled_on: whether boxes in pixels were drawn after an image's EXIF rotation, or before it
        at: count true and false boxes at this score (default: --threshold, or the model's own)
        report: write a page with curves, mix-ups and the worst images
        min_map50: the least COCO mAP50, and floors by class, as in 40 or 40,person=60
        baseline: the model that you ship, which the others must not fall behind
        max_drop: by how much the mAP50 may be lower (default 1)
        min_recall: find thresholds at which each class has this recall
        min_precision: likewise, for the precision or for both
        cluster: run on the workers of this Dask scheduler
        progress: a function that is called with the amount done and the total
    """

def example(
    model: PathLike[str] | str,
    output: PathLike[str] | str,
    *,
    language: Literal["python", "cpp", "web", "micro"] = "python",
    images: Iterable[PathLike[str] | str] | PathLike[str] | str | None = None,
    threshold: Mapping[int | str, float] | float | str | None = None,
) -> Example:
    """Write a project into the folder `output` that runs one of our exports, and needs nothing from yoloconv.

    The Python program is first compared with `detect` on `images`, or on a bundled image. No file is overwritten.

    Args:
        model: a file that `yoloconv convert` wrote
        output: where the project goes
        language: python (default) takes any export; cpp and web take ONNX; micro takes raw int8 TFLite
        images: on which the Python program is compared with `detect`
        threshold: the program's, as in 0.3 or 0.3,person=0.5 (default: the model's own)
    """

def inspect(
    file: PathLike[str] | str,
    *,
    trained_with: Literal[
        "darknet",
        "pytorch-yolov4",
        "keras-yolo3",
        "ultralytics",
        "ultralytics-2019",
        "eriklindernoren",
        "yolov3-tf2",
        "hunglc007",
        "hunglc007-nearest",
        "bubbliiiing",
        "yunyang1994",
        "yunyang1994-ema",
        "mystic123",
        "david8862",
        "experiencor",
        "experiencor-one-file",
        "imageai",
        "tianxiaomo",
        "pythonlessons",
    ]
    | None = None,
    anchors: PathLike[str] | Sequence[Sequence[float]] | Sequence[float] | str | None = None,
    source_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    source_order: Literal["rgb", "bgr"] | None = None,
    weights_key: str | None = None,
    nodes: str | None = None,
    size: int | tuple[int, int] | None = None,
) -> Summary:
    """What is in a model file from any tool, recognised by its content.

    `nodes` also lists the nodes, tensors or layers whose name or op contains it ("" for all; * and ?
    are wildcards). `size` applies to a cfg, and the options on reading to a cfg or weights.
    `to_dict()` on the result gives the JSON of the command.

    Args:
        file: a .pb, .pbtxt, SavedModel, .tflite, .onnx, .keras, .cfg or .weights, or a bundled name
        trained_with: compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the
            weights. One of: darknet, pytorch-yolov4, keras-yolo3, ultralytics, ultralytics-2019, eriklindernoren,
            yolov3-tf2, hunglc007, hunglc007-nearest, bubbliiiing, yunyang1994, yunyang1994-ema, mystic123,
            david8862, experiencor, experiencor-one-file, imageai, tianxiaomo, pythonlessons
        anchors: those of the training: widths and heights, smallest first, in its own units; or `default`; or
            `measure`, from the images
        source_range: the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) /
            255, or with ImageNet's mean and deviation
        source_order: the order of the channels in its training; the result takes RGB
        weights_key: which weights to take from a PyTorch file that holds several, as in ema
        nodes: list the nodes, or those whose name or op contains PATTERN (* and ? are wildcards)
        size: for a cfg: the input size (default: its own)
    """

def optimize(
    model: PathLike[str] | str,
    output: PathLike[str] | str,
    *,
    outputs: Sequence[str] = (),
    inputs: Sequence[str] = (),
    values: Mapping[str, object] | None = None,
    input_shapes: Mapping[str, Sequence[int | None]] | None = None,
    samples: Mapping[str, PathLike[str] | str] | None = None,
    verify: bool = True,
    tolerance: float = 0.0001,
) -> Optimization:
    """Strip a frozen graph for inference and fold its constants and batch norms.

    `outputs` are found automatically unless named. `inputs` cuts the graph at inner nodes. `values`
    fixes inputs such as a training switch, `input_shapes` restores lost shapes, and `samples` gives
    files to test on. If the two graphs disagree, nothing is written and `VerificationError` is raised.

    Args:
        model: a frozen graph from any tool (.pb or .pbtxt)
        output: the .pb to write
        outputs: the nodes to keep (default: all that nothing reads)
        inputs: inner nodes to turn into inputs
        values: fix an input, as in training=false; may be repeated
        input_shapes: restore an input's shape; ? is a free size
        samples: the input to test on: a .npy, or any file for a string input (default: made up)
        verify: write the result without running either graph
        tolerance: how far the two graphs may differ (default 0.0001)
    """

def rank(
    models: Iterable[PathLike[str] | str] | PathLike[str] | str,
    images: PathLike[str] | str,
    *,
    trained_with: Literal[
        "darknet",
        "pytorch-yolov4",
        "keras-yolo3",
        "ultralytics",
        "ultralytics-2019",
        "eriklindernoren",
        "yolov3-tf2",
        "hunglc007",
        "hunglc007-nearest",
        "bubbliiiing",
        "yunyang1994",
        "yunyang1994-ema",
        "mystic123",
        "david8862",
        "experiencor",
        "experiencor-one-file",
        "imageai",
        "tianxiaomo",
        "pythonlessons",
    ]
    | None = None,
    anchors: PathLike[str] | Sequence[Sequence[float]] | Sequence[float] | str | None = None,
    source_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    source_order: Literal["rgb", "bgr"] | None = None,
    weights_key: str | None = None,
    cfg: PathLike[str] | str | None = None,
    names: PathLike[str] | Sequence[str] | str | None = None,
    resize: Literal["stretch", "letterbox", "crop", "top-left"] | None = None,
    threshold: Mapping[int | str, float] | float | str | None = None,
    iou_threshold: float | None = None,
    nms_kind: Literal["default", "greedynms", "diounms"] | None = None,
    classes: Iterable[int | str] | int | str | None = None,
    agnostic: bool = False,
    tile: bool = False,
    tile_size: int | tuple[int, int] | None = None,
    tile_overlap: float | None = None,
    max_pixels: int = 80000000,
    weights: PathLike[str] | str | None = None,
    input_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    input_mean: Sequence[float] | None = None,
    input_std: Sequence[float] | None = None,
    channel_order: Literal["rgb", "bgr"] | None = None,
    engine: Literal["litert", "onnxruntime", "openvino", "tensorflow", "opencv", "keras"] | None = None,
    precision: Literal["float32", "bf16"] = "float32",
    workers: int | None = None,
    batch: int | None = None,
    labels: PathLike[str] | str | None = None,
    labelled_on: Literal["upright", "stored"] | None = None,
    at: float | None = None,
    report: PathLike[str] | str | None = None,
    min_map50: Mapping[int | str, float] | float | str | None = None,
    baseline: Any | None = None,
    max_drop: float | None = None,
    min_recall: float | None = None,
    min_precision: float | None = None,
    cluster: Any | None = None,
    progress: Callable[[int, int], None] | None = None,
    sizes: Iterable[int | tuple[int, int]] = (),
    command: str = "",
) -> Ranking:
    """Measure each of `models` at each of `sizes`, as `evaluate` measures one. A training's folder stands for its
    checkpoints. The keywords of a `Detector` apply to all of them.

    Among several, a model that cannot be read gets an `error`, and the others are still scored.

    Args:
        models: any model that `detect` runs, a glob, or a training's backup folder
        images: images with labels; or a data set's root, data.yaml, .data file or COCO JSON
        trained_with: compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the
            weights. One of: darknet, pytorch-yolov4, keras-yolo3, ultralytics, ultralytics-2019, eriklindernoren,
            yolov3-tf2, hunglc007, hunglc007-nearest, bubbliiiing, yunyang1994, yunyang1994-ema, mystic123,
            david8862, experiencor, experiencor-one-file, imageai, tianxiaomo, pythonlessons
        anchors: those of the training: widths and heights, smallest first, in its own units; or `default`; or
            `measure`, from the images
        source_range: the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) /
            255, or with ImageNet's mean and deviation
        source_order: the order of the channels in its training; the result takes RGB
        weights_key: which weights to take from a PyTorch file that holds several, as in ema
        cfg: the cfg of weights or of another tool's file: a path, or a bundled name such as yolov3
        names: class names: a .names, .data or data.yaml file, or `coco`
        resize: how images are fitted to the input; top-left is YOLOX's (default: the model's own mode)
        threshold: keep scores above this, as in 0.3 or 0.3,person=0.5 (default: the model's own, or 0.25; in eval
            0.005)
        iou_threshold: the suppression threshold (default 0.45)
        nms_kind: Darknet's measure of overlap
        classes: keep only these classes, by name or number, with commas
        agnostic: let a box suppress those of other classes too
        tile: also look at overlapping tiles, to find small objects
        tile_size: in the image's pixels (default: the model's input, or 3 times it if free)
        tile_overlap: as a fraction of a tile (default 0.4, or 0.25 if large)
        max_pixels: refuse larger images (default 80000000)
        weights: the weights of a cfg, or those of another tool's file, which show how it is fed
        input_range: its pixels run from 0 to 255, from 0 to 1, or from -1 to 1; -128 is (pixel - 128) / 255, and
            imagenet has that data set's mean and deviation
        input_mean: it takes (pixel - mean) / std
        input_std: that deviation; both are in its own order of channels
        channel_order: of its input
        engine: what runs the model (default: the file's own, or for Darknet files the one that suits the network)
        precision: bf16 is quicker and less exact; it needs OpenVINO and a processor that has it
        workers: images in work at once (default: the usable cores, up to 8)
        batch: images for each run, where the model's batch is free (default 1)
        labels: a folder of label files, COCO JSON or CSV (default: beside the images, or in a parallel labels/)
        labelled_on: whether boxes in pixels were drawn after an image's EXIF rotation, or before it
        at: count true and false boxes at this score (default: --threshold, or the model's own)
        report: write a page with curves, mix-ups and the worst images
        min_map50: the least COCO mAP50, and floors by class, as in 40 or 40,person=60
        baseline: the model that you ship, which the others must not fall behind
        max_drop: by how much the mAP50 may be lower (default 1)
        min_recall: find thresholds at which each class has this recall
        min_precision: likewise, for the precision or for both
        cluster: run on the workers of this Dask scheduler
        progress: a function that is called with the amount done and the total
        sizes: the input size, for Darknet files or a graph that records none; may be repeated
        command: the command line that the report shows
    """

def stream(
    model: Any,
    sources: Iterable[PathLike[str] | int | str] | PathLike[str] | int | str,
    *,
    stride: int = 1,
    max_frames: int | None = None,
    reconnect: float = 60,
    insecure: bool = False,
    workers: int | None = None,
    batch: int | None = None,
    skip_unreadable: bool = False,
) -> Generator[Result]:
    """A `Result` for each image or frame of any sources that `detect` takes. Nothing is written.

    A source that cannot be read raises `ImageError`, or with `skip_unreadable` gives a warning.
    Closing the generator lets go of cameras and connections.

    Args:
        model: a Detector, or a file that one opens
        sources: images, videos, folders, globs, list files, URLs and cameras
        stride: take every Nth frame
        max_frames: stop each source after N results
        reconnect: how long a lost live source is retried; inf for ever (default 60)
        insecure: accept any TLS certificate, such as a camera's own
        workers: images in work at once (default: the usable cores, up to 8)
        batch: images for each run, where the model's batch is free (default 1)
        skip_unreadable: warn of a source that cannot be read, and go on
    """

def verify(
    model: PathLike[str] | str,
    cfg: PathLike[str] | str | None = None,
    weights: PathLike[str] | str | None = None,
    *,
    trained_with: Literal[
        "darknet",
        "pytorch-yolov4",
        "keras-yolo3",
        "ultralytics",
        "ultralytics-2019",
        "eriklindernoren",
        "yolov3-tf2",
        "hunglc007",
        "hunglc007-nearest",
        "bubbliiiing",
        "yunyang1994",
        "yunyang1994-ema",
        "mystic123",
        "david8862",
        "experiencor",
        "experiencor-one-file",
        "imageai",
        "tianxiaomo",
        "pythonlessons",
    ]
    | None = None,
    anchors: PathLike[str] | Sequence[Sequence[float]] | Sequence[float] | str | None = None,
    source_range: Literal[255, 1, -1, -128, "imagenet"] | None = None,
    source_order: Literal["rgb", "bgr"] | None = None,
    weights_key: str | None = None,
    random_weights: bool = False,
    seed: int = 0,
    images: Iterable[PathLike[str] | str] | PathLike[str] | str | None = None,
    tolerance: float | None = None,
    reference: PathLike[str] | str = "numpy",
    size: int | tuple[int, int] | None = None,
) -> Verification:
    """Compare every row and column of an exported model's outputs with a reference.

    `reference` is "numpy", "opencv" or an .npz file, which needs no `cfg` and `weights`. `tolerance`
    is the limit on scores; ten times it applies to boxes. `size` is only for a graph that does not
    record its own. A model that differs gives a result with `passed` false, not an exception.

    Args:
        model: an exported model, by yoloconv or by another tool
        cfg: the model's cfg: a path, or yolov3, yolov3-tiny, yolov3-spp, yolov4, yolov4-tiny, yolov4-tiny-3l,
            yolov7-tiny, yolo-fastest-1.1 or yolo-fastest-1.1-xl
        weights: the model's Darknet weights, or its trainer's checkpoint
        trained_with: compute as this trainer did; darknet reads the cfg as it stands, whatever file holds the
            weights. One of: darknet, pytorch-yolov4, keras-yolo3, ultralytics, ultralytics-2019, eriklindernoren,
            yolov3-tf2, hunglc007, hunglc007-nearest, bubbliiiing, yunyang1994, yunyang1994-ema, mystic123,
            david8862, experiencor, experiencor-one-file, imageai, tianxiaomo, pythonlessons
        anchors: those of the training: widths and heights, smallest first, in its own units; or `default`; or
            `measure`, from the images
        source_range: the range that a graph's program feeds it: up to 255 or 1, from -1 to 1, (pixel - 128) /
            255, or with ImageNet's mean and deviation
        source_order: the order of the channels in its training; the result takes RGB
        weights_key: which weights to take from a PyTorch file that holds several, as in ema
        random_weights: use seeded weights, to try an architecture before training it
        seed: the seed of the random weights (default 0)
        images: files, folders, globs or a data set's file to verify on (default: a built-in image)
        tolerance: the limit on scores (default 0.0005); boxes get 10 T x (1 + |value|)
        reference: what to compare with (default numpy); opencv needs OpenCV 4
        size: the input size, for a graph that records none
    """
