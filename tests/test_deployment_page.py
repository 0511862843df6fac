"""The code on docs/deployment.md runs as printed."""

import re

import numpy as np

import yoloconv
from tests.support import DEMO, ROOT, SAMPLES, outputs_of
from yoloconv.detection.images import read_image
from yoloconv.reference.heads import to_corners


def test_every_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yoloconv.convert(DEMO, None, ["model.pb", "model.tflite", "model.onnx", "model_savedmodel"], format="savedmodel")
    yoloconv.convert(DEMO, None, "model-nms.tflite", outputs="nms")
    (raw,) = yoloconv.convert(DEMO, None, "model-raw.tflite", outputs="raw", quantize="int8", calibration=SAMPLES)
    image = read_image(SAMPLES / "scene-1.jpg")
    rows = outputs_of(tmp_path / "model.pb", image)[0]["output_boxes"]
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / "deployment.md").read_text("utf-8"), re.DOTALL)
    assert len(examples) == 8
    for code in examples:
        scope = {"image": image, "anchors": raw.description.heads[0].anchors_wh}
        scope |= {"rows": rows} if "NMSBoxes" in code else {}
        exec(code, scope)
        if "objects" in scope:
            assert sorted(class_id for class_id, _ in scope["objects"]) == [2, 2, 3, 3, 4, 4, 5]
        elif "head_0" in code:
            decoded = raw.description.output_kind.read(outputs_of(raw.path, image)[0])[0].values
            np.testing.assert_allclose(scope["rows"], to_corners(decoded[:507]), rtol=1e-4, atol=1e-3)
        else:
            np.testing.assert_allclose(scope["rows"], rows, rtol=1e-3, atol=1e-2)
