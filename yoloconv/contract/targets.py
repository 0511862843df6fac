"""A row for each program of `--for`. The texts are templates, which `formats/onnx/programs.py` fills in."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from yoloconv.choices import OPENCV_MAX_DETECTIONS, OPENCV_THRESHOLD, Target
from yoloconv.contract.outputs.deepstream import DeepStream
from yoloconv.contract.outputs.kind import OutputKind
from yoloconv.contract.outputs.opencv import OpenCv, OpenCvModel
from yoloconv.contract.outputs.ultralytics import YoloV5, YoloV8
from yoloconv.contract.suppression import BuiltInSuppression


@dataclass(frozen=True)
class Program:
    kind: type[OutputKind]
    configuration: str = ""
    label_line: str = ""  # of its label file, if it needs one
    respelt: Mapping[str, str] = field(default_factory=dict)  # the class names that it knows in another spelling
    reads_metadata: bool = False  # as Ultralytics writes it
    channels: tuple[int, ...] = ()  # that it can feed, if not any
    suppression: BuiltInSuppression | None = None  # the usual settings, where it is built in
    one_image: bool = False  # of one size
    takes_int8: bool = True
    has_one_threshold: bool = False  # for all classes
    guesses_axes: bool = False  # it takes the longer axis of the output for the boxes


_OPENCV = """\
In your program, give cv2.dnn.readNet this file alone, with no cfg.
Three things differ from OpenCV 4's Darknet reader:
- {opencv_size}
- It set scores under 0.2 to 0, and this file keeps them. For the same objects at a lower threshold, change your test
  to: confidence > max(threshold, 0.2)
- The last layer is no longer of the type Region. Change a test such as `lastLayer.type == 'Region'` to: True"""
_OPENCV_MODEL = """\
In your program, give cv2.dnn_DetectionModel this file alone, with no cfg. That needs OpenCV 5.
Its size is fixed at {width}x{height}. If your program uses another, convert again with that --size.
Like OpenCV 4's Darknet reader, it can give fewer objects than `yoloconv detect` does with the weights:
- It keeps only the best class of each box.
- It suppresses by plain IoU, whatever nms_kind the cfg has."""

_FRIGATE = """\
# For the config.yml of Frigate 0.16 or later. Copy both files to /config/model_cache.
detectors:
  onnx:
    type: onnx
model:
  model_type: yolo-generic
  width: {width}
  height: {height}
  input_tensor: nchw
  input_dtype: float
  input_pixel_format: rgb
  path: "/config/model_cache/{file:escaped}"
  labelmap_path: "/config/model_cache/{labels:escaped}"
objects:
  track: {first_names}{frigate_filters}"""

_DEEPSTREAM = """\
# nvinfer's configuration, for the folder of DeepStream-Yolo (November 2024 or later). Copy both files there.
[property]
gie-unique-id=1
onnx-file={file}
# DeepStream-Yolo writes this at the first start. Delete it when the model changes.
model-engine-file=model_b{batch}_gpu0_{engine_precision}.engine
labelfile-path={labels}
num-detected-classes={classes}
infer-dims={channels};{height};{width}
batch-size={batch}
net-scale-factor=0.00392156862745098
model-color-format={colour_format}
maintain-aspect-ratio={letterbox:d}
symmetric-padding={letterbox:d}
network-mode={network_mode}
network-type=0
cluster-mode=2
parse-bbox-func-name=NvDsInferParseYolo
custom-lib-path=nvdsinfer_custom_impl_Yolo/libnvdsinfer_custom_impl_Yolo.so
engine-create-func-name=NvDsInferYoloCudaEngineGet
[class-attrs-all]
pre-cluster-threshold={threshold}
nms-iou-threshold={iou}{deepstream_classes}"""

_ANYLABELING = """\
# A custom model for X-AnyLabeling. Other programs find the size and the classes in the file.
# Most of them letterbox the image to {width}x{height}, {fitting}.
type: {target}
name: "{stem:plain}"
display_name: "{stem:escaped}"
model_path: "{path:escaped}"
input_width: {width}
input_height: {height}
conf_threshold: {threshold}
iou_threshold: {iou}
classes: {names}"""

TARGETS: dict[Target, Program] = {
    "opencv": Program(OpenCv, _OPENCV),
    "opencv-model": Program(
        OpenCvModel,
        _OPENCV_MODEL,
        suppression=BuiltInSuppression(OPENCV_THRESHOLD, max_detections=OPENCV_MAX_DETECTIONS),
        one_image=True,
        takes_int8=False,
    ),
    "yolov5": Program(YoloV5, _ANYLABELING, reads_metadata=True, has_one_threshold=True),
    "yolov8": Program(YoloV8, _ANYLABELING, reads_metadata=True, has_one_threshold=True),
    # Frigate takes a leading number for the class's, so each line gets one. DeepStream splits lines at semicolons.
    "frigate": Program(
        YoloV8,
        _FRIGATE,
        "{number} {name}",
        {"motorbike": "motorcycle"},
        reads_metadata=True,
        channels=(3,),
        guesses_axes=True,
    ),
    "deepstream": Program(DeepStream, _DEEPSTREAM, "{name:no_semicolons}", channels=(1, 3)),
}
