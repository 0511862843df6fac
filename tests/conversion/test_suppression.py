"""Suppression that is built into an export."""

import yoloconv
from tests.support import DEMO, SAMPLES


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
