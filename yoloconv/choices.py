"""The lists of choices, and the defaults that several packages share. It imports no library."""

from typing import Any, Final, Literal, get_args

Official = Literal["yolov3", "yolov3-tiny", "yolov3-spp", "yolov4", "yolov4-tiny"]  # whose weights can be downloaded
Architecture = Literal[Official, "yolov4-tiny-3l", "yolov7-tiny", "yolo-fastest-1.1", "yolo-fastest-1.1-xl"]
FormatName = Literal["pb", "savedmodel", "tflite", "onnx", "keras"]
Trainer = Literal[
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
Outputs = Literal["boxes", "raw", "nms"]
Target = Literal["opencv", "opencv-model", "yolov5", "yolov8", "frigate", "deepstream"]
InputType = Literal["float32", "uint8", "int8", "encoded"]
Layout = Literal["nhwc", "nchw"]
InputRange = Literal[255, 1]
# -1 stands for -1 to 1, -128 for (pixel - 128) / 255, and "imagenet" for that data set's mean and deviation.
ForeignRange = Literal[InputRange, -1, -128, "imagenet"]
ChannelOrder = Literal["rgb", "bgr"]
AnySize = Literal["any"]
Quantize = Literal["fp16", "int8"]
Precision = Literal["float32", Quantize]
Arithmetic = Literal["float32", "bf16"]
ResizeMode = Literal["stretch", "letterbox", "crop"]  # that an export can record
ImageFit = Literal[ResizeMode, "top-left"]  # with YOLOX's
NmsKind = Literal["default", "greedynms", "diounms"]
EngineName = Literal["litert", "onnxruntime", "openvino", "tensorflow", "opencv", "keras"]
ResultFormat = Literal["darknet", "coco", "yolo", "csv", "voc", "dataset"]
LabelledOn = Literal["upright", "stored"]
LanguageName = Literal["python", "cpp", "web", "micro"]

THRESHOLD: Final = 0.25  # this and the next are those of Darknet's `detector test`
IOU_THRESHOLD: Final = 0.45
EVALUATION_THRESHOLD: Final = 0.005  # that of its `detector map`
MAX_DETECTIONS: Final = 100
# `--for opencv-model` keeps whatever OpenCV 4 let through, so that the program's own threshold decides.
OPENCV_THRESHOLD: Final = 0.2
OPENCV_MAX_DETECTIONS: Final = 1000
TILE_OVERLAP: Final = 0.4
LARGE_TILE_OVERLAP: Final = 0.25  # for a model whose size is free, and whose tiles are this many times its input:
LARGE_TILE_FACTOR: Final = 3
MAX_PIXELS: Final = 80_000_000
RECONNECT_SECONDS: Final = 60
CALIBRATION_IMAGES: Final = 50
TOP_CLASSES: Final = 5
MOST_WORKERS: Final = 8  # each LiteRT worker holds a copy of the weights; further cores go to its threads
SCORE_TOLERANCE: Final = 5e-4
SAME_SCORE_TOLERANCE: Final = 0.01  # within this and the next, two objects are the same
PIXEL_TOLERANCE: Final = 1.5
OPTIMIZE_TOLERANCE: Final = 1e-4


def listed(choices: Any) -> str:
    return ", ".join(map(str, get_args(choices)))
