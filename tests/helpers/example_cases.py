"""Models and images on which the example programs are compared with `detect`."""

import cv2

import yoloconv
from tests.support import CONV, DEMO, NET, SAMPLES, SHARED, head, make_model, trained
from yoloconv.boxes.detections import in_pixels
from yoloconv.boxes.geometry import Candidates
from yoloconv.boxes.matching import Tolerance, match
from yoloconv.boxes.thresholds import Thresholds

BODY = NET + CONV * 3
REGION = "[convolutional]\nfilters=16\nactivation=linear\n[region]\nclasses=3\nnum=2\nanchors=1,2,3,2.5\nsoftmax=1\n"
CFGS = {
    "gray": BODY.replace("channels=3", "channels=1") + head(),
    "yolov2": BODY + REGION,
    "new_coords": BODY
    + head(extra="new_coords=1\nscale_x_y=2\nnms_kind=diounms\nbeta_nms=0.8\n").replace("linear", "logistic"),
    "scale_x_y": BODY + head(extra="scale_x_y=1.2\nnms_kind=greedynms\n"),
    "gaussian": BODY
    + head(classes=7, extra="yolo_point=left_top\n").replace("[yolo]\nclasses=7", "[Gaussian_yolo]\nclasses=3"),
    "yolov1": BODY
    + "[connected]\noutput=52\nactivation=logistic\n[detection]\nclasses=3\ncoords=4\nside=2\nnum=2\nsqrt=1\n",
    "classifier": BODY + "[avgpool]\n[softmax]\n",
}
CASES = {  # a model and the options of `convert`
    "stretch": ("trained", {}),
    "letterbox, not square": (
        "trained",
        {"resize": "letterbox", "size": (320, 224), "outputs": "raw", "layout": "nchw"},
    ),
    "thresholds by class": ("scale_x_y", {"outputs": "raw", "threshold": "0.3,1=0.2,2=0.4"}),
    **{name: (name, {"outputs": "raw"}) for name in ("gray", "yolov2", "new_coords", "scale_x_y")},
}
ONNX_CASES = {
    "nms": ("scale_x_y", {"outputs": "nms", "resize": "letterbox", "batch": 2}),
    "crop": ("scale_x_y", {"resize": "crop", "size": "any", "rename": {"inputs": "x", "detections": "y/z"}}),
    **{name: ("scale_x_y", {"target": name, "batch": 2}) for name in ("opencv", "yolov5", "yolov8", "deepstream")},
}
NAMES = ['a "b" \\ ??/', "猫 </script>\u2028", "{0} %s # @ raw"]


def images(folder):
    """The 64 photographs of the outside data, or else the samples in other proportions."""
    if SHARED.is_dir():
        return sorted((SHARED / "coco/calibration").glob("*.jpg"))
    for number, path in enumerate(sorted(SAMPLES.glob("*.jpg"))):
        cv2.imwrite(str(folder / path.name), cv2.imread(str(path))[: 200 + 27 * number])
    return sorted(folder.glob("*.jpg"))


def exported(case, path):
    name, options = case
    if name == "trained":
        files = trained("yolo-fastest-1.1") if SHARED.is_dir() else DEMO, None
    else:
        files = make_model(path.parent, CFGS[name])
        (path.parent / "model.names").write_text("\n".join(NAMES * 3 if name == "classifier" else NAMES), "utf-8")
    return yoloconv.convert(*files, path, verify=False, **options)[0].path


def assert_same_as_detect(records, model, paths):
    """On all images but one in 64."""
    wanted = list(map(yoloconv.Detector(model), paths))
    same = 0
    for record, own in zip(records, wanted, strict=True):
        found = record["detections"]
        matching = match(Candidates.from_json(found), in_pixels(own), Tolerance(), Thresholds())
        are_named = all(each["name"] == own.class_names[each["class_id"]] for each in found)
        same += are_named and len(matching.same) == len(found) == len(own)
    print(f"{same} of {len(paths)} images agree, with {sum(map(len, wanted))} objects")
    assert same >= len(paths) - len(paths) // 64
    assert sum(map(len, wanted)) >= len(paths)
