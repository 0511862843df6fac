"""Suppression that is built into an export."""

import configparser

import cv2
import numpy as np
import pytest
import yaml

import yoloconv
from tests.support import DEMO, SAMPLES
from yoloconv.detection.detector import pipeline_of
from yoloconv.images.image_set import ImageSet


def test_a_full_nms_export_says_so_once(cli, tmp_path):
    for limit, said in ((3, 1), (50, 0)):
        yoloconv.convert(
            DEMO, None, tmp_path / "m.tflite", outputs="nms", suppression=yoloconv.Suppression(0.25, 0.45, limit)
        )
        assert (
            cli("detect", tmp_path / "m.tflite", SAMPLES, "-o", tmp_path / "out").err.count("--max-detections") == said
        )


def test_python_and_the_command_fill_in_the_same_suppression(cli, tmp_path):
    cli("convert", DEMO, "--for", "opencv-model", "--iou", 0.5, "-o", tmp_path / "a.onnx", "--no-verify")
    asked = yoloconv.Suppression(iou_threshold=0.5)
    yoloconv.convert(DEMO, None, tmp_path / "b.onnx", target="opencv-model", suppression=asked, verify=False)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


def kept_by_the_file(path):
    """The lowest score of each class that the file itself gives, with no filter of ours."""
    model = pipeline_of(yoloconv.Detector(path)).model
    lowest = {}
    for image in ImageSet.of(SAMPLES).inputs(model.description.input_shape, "stretch"):
        ((prediction,),) = model.read([image])
        for score, class_id in zip(prediction.found.scores, prediction.found.class_ids, strict=True):
            lowest[class_id] = min(score, lowest.get(class_id, 1))
    return lowest


@pytest.mark.parametrize("suffix", [".onnx", ".tflite", ".pb"])
def test_built_in_nms_applies_each_classes_threshold(suffix, tmp_path):
    paths = tmp_path / f"plain{suffix}", tmp_path / f"own{suffix}"
    yoloconv.convert(DEMO, None, paths[0], outputs="nms", threshold=0.3, verify=False)
    (export,) = yoloconv.convert(DEMO, None, paths[1], outputs="nms", threshold="0.3,triangle=0.8", images=SAMPLES)
    plain, own = map(kept_by_the_file, paths)
    triangle = export.description.names.index("triangle")
    assert plain.pop(triangle) < 0.8 < own.pop(triangle)
    assert plain == own


def test_a_configuration_applies_each_classes_threshold(tmp_path):
    def convert(target):
        return yoloconv.convert(DEMO, None, tmp_path / "m.onnx", target=target, threshold="0.3,triangle=0.8")[0]

    export = convert("deepstream")
    sections = configparser.ConfigParser()
    sections.read_string(export.instructions)
    assert sections["class-attrs-all"]["pre-cluster-threshold"] == "0.3"
    assert sections[f"class-attrs-{export.description.names.index('triangle')}"]["pre-cluster-threshold"] == "0.8"
    filters = yaml.safe_load(convert("frigate").instructions)["objects"]["filters"]
    assert (filters["triangle"]["min_score"], filters["circle"]["min_score"]) == (0.8, 0.3)
    text = convert("opencv-model").instructions
    assert "best class" in text
    assert "plain IoU" in text
    assert kept_by_the_file(tmp_path / "m.onnx")[export.description.names.index("triangle")] > 0.8
    with pytest.raises(yoloconv.UsageError, match="take only one"):
        convert("yolov8")


def test_an_exports_thresholds_go_with_its_weights(tmp_path):
    def again(**options):
        (export,) = yoloconv.convert(DEMO.with_suffix(".cfg"), first.path, tmp_path / "second.onnx", **options)
        return export.description.thresholds.in_words(export.description.names)

    (first,) = yoloconv.convert(DEMO, None, tmp_path / "first.onnx", threshold="0.3,triangle=0.8")
    assert again() == again(outputs="nms") == again(classes="triangle,circle") == "0.3,triangle=0.8"
    assert again(classes="circle") == "0.3"
    assert again(threshold=0.5) == "0.5"


@pytest.mark.parametrize("size", [832, 320])
def test_opencv_gives_no_wrong_boxes_at_another_size(size, tmp_path):
    (export,) = yoloconv.convert(DEMO, None, tmp_path / "m.onnx", target="opencv", verify=False)
    assert "fixed at 416x416" in export.instructions
    assert "needs OpenCV 5" in export.instructions
    net = cv2.dnn.readNet(str(export.path))
    with pytest.raises(cv2.error):
        net.setInput(np.zeros((1, 3, size, size), np.float32))
        net.forward()
