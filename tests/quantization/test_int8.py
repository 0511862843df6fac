import io
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import yoloconv
from tests.support import (
    DEMO,
    ODD_PROBES,
    PROBES,
    SAMPLES,
    SHARED,
    TINYS_MASK,
    expects_warnings,
    needs_shared,
    outputs_of,
    probe,
    trained,
)
from yoloconv.contract.description import describe
from yoloconv.engines.runner import EngineOptions
from yoloconv.engines.table import open_runner
from yoloconv.formats.file import ModelFile
from yoloconv.formats.table import FORMATS
from yoloconv.graph.lower import lower
from yoloconv.images.image_set import ImageSet
from yoloconv.importing.loader import import_model
from yoloconv.quantization import int8
from yoloconv.quantization.equalize import channel_scales, rescaled
from yoloconv.quantization.statistics import Observer
from yoloconv.quantization.stem import stem_tensors, with_twins

ALL_PROBES = sorted(path.stem for path in PROBES.glob("*.npz"))


def to_int8(cfg, weights, path, calibration=SAMPLES, **options):
    return yoloconv.convert(cfg, weights, path, quantize="int8", calibration=calibration, **options)[0]


@expects_warnings(*ODD_PROBES, "needs TFLite")
@pytest.mark.parametrize("name", ALL_PROBES)
def test_every_layer_survives_int8(name, tmp_path):
    export = to_int8(*probe(name), tmp_path / "m.tflite", verify=False)
    report = yoloconv.inspect(export.path, nodes="").details
    convolutions = [operator for operator in report["operators"] if "CONV" in operator["op"]]
    assert all(
        [report["tensors"][index]["dtype"] for index in op["inputs"]] == ["int8", "int8", "int32"]
        for op in convolutions
    )
    image = next(ImageSet.of(SAMPLES).inputs(export.description.input_shape, export.description.resize))
    exact = outputs_of(yoloconv.convert(*probe(name), tmp_path / "f.tflite")[0].path, image)[0]["detections"]
    assert np.abs(outputs_of(export.path, image)[0]["detections"] - exact)[:, 4:].mean() < 0.01


@expects_warnings(*ODD_PROBES)
@pytest.mark.parametrize("name", ALL_PROBES)
def test_twins_and_equalising_change_no_float_result(name):
    source = import_model(*probe(name))
    graph, image = (
        lower(source.network, source.weights, describe(source.network, source.names)),
        np.load(PROBES / f"{name}.npz")["image"],
    )
    widened = with_twins(graph, stem_tensors(graph))
    images = SimpleNamespace(count=1, inputs=lambda *_: [image])  # a probe may have more channels than a file can
    observer = Observer(widened, images, 1, io.BytesIO(), lambda share: None)
    scales = channel_scales(widened, observer.channels)
    runners = (
        open_runner(ModelFile.of(each, FORMATS["tflite"]), EngineOptions(1))
        for each in (graph, rescaled(widened, scales))
    )
    np.testing.assert_allclose(
        *(runner.run(image[None], ["detections"])["detections"] for runner in runners), rtol=1e-4, atol=1e-4
    )
    assert any((scale != 1).any() for scale in scales.values())


@expects_warnings("needs TFLite")
@pytest.mark.parametrize(
    "name",
    ["activations_common", "activations_rare", "scale_channels", "yolo_new_coords", "maxpool_size3", "detection"],
)
def test_raw_int8_has_no_float_tensor(name, tmp_path):
    export = to_int8(
        *probe(name),
        tmp_path / "m.tflite",
        outputs="raw",
        input_type="uint8",
        batch=2,
        verify=name != "yolo_new_coords",
    )  # which finds nothing in the samples
    assert {tensor["dtype"] for tensor in yoloconv.inspect(export.path, nodes="").details["tensors"]} == {
        "uint8",
        "int8",
        "int32",
    }


def test_twins_lower_the_error_of_a_thin_network(tmp_path, monkeypatch):
    def error(name):
        export = to_int8(*probe("conv_stride2"), tmp_path / name, verify=False)
        images = list(ImageSet.of(SAMPLES).inputs(export.description.input_shape, export.description.resize))
        pairs = zip(outputs_of(export.path, *images), outputs_of(exact, *images), strict=True)
        return np.mean([np.abs(a["detections"] - b["detections"])[:, 4:] for a, b in pairs])

    exact = yoloconv.convert(*probe("conv_stride2"), tmp_path / "f.tflite")[0].path
    with_them = error("twins.tflite")
    monkeypatch.setattr(int8, "stem_tensors", lambda graph: set())
    assert with_them < error("plain.tflite")


def test_raw_int8_refuses_a_layer_that_needs_float(tmp_path):
    with pytest.raises(yoloconv.UsageError, match="layer 2 has no integer form"):
        to_int8(*probe("activations_channels"), tmp_path / "m.tflite", outputs="raw")


@pytest.mark.parametrize("outputs", ["boxes", "raw"])
def test_trained_weights_keep_their_detections(outputs, tmp_path, demo_detector):
    scenes = ImageSet.of(SAMPLES).paths
    export = to_int8(DEMO, None, tmp_path / "m.tflite", scenes[:5], images=scenes[5:], outputs=outputs)
    counts = export.verification.agreement
    assert counts.expected > 10
    assert counts.found >= counts.expected - 1
    assert "detections agree" in str(export.verification)
    exact, rounded = demo_detector(scenes[7]), yoloconv.Detector(export.path)(scenes[7])
    assert sorted(rounded.names) == sorted(exact.names)
    np.testing.assert_allclose(rounded.scores, exact.scores, atol=0.1)


def test_a_model_that_lost_its_detections_fails(tmp_path, monkeypatch, cli):
    quantized_conv = int8.quantized_conv

    def silenced(op, *arguments):
        result = quantized_conv(op, *arguments)
        return result.with_kernel(result.kernel_oihw * 0) if len(op.bias) == 48 else result

    monkeypatch.setattr(int8, "quantized_conv", silenced)
    outcome = cli(
        "convert", DEMO, "-o", tmp_path / "m.tflite", "--size", 224, "--quantize", "int8", "--calibration", SAMPLES
    )
    assert outcome.status == 1
    assert "has lost the reference's detections" in outcome.err
    assert not list(tmp_path.iterdir())


def test_nothing_to_compare_asks_for_other_images(tmp_path):
    Image.new("RGB", (64, 64), "gray").save(tmp_path / "blank.png")
    with pytest.raises(yoloconv.VerificationError, match="finds nothing.*Give other images with --images"):
        to_int8(DEMO, None, tmp_path / "m.tflite", tmp_path / "blank.png", size=64)


@expects_warnings("names for")
@needs_shared
def test_an_int8_classifier(tmp_path):
    export = to_int8(
        trained("tiny-darknet"), None, tmp_path / "m.tflite", ImageSet.of(SHARED / "coco" / "calibration").paths[:16]
    )
    assert yoloconv.Detector(export.path)(SHARED / "photos" / "dog.jpg").names[0] == "dogsled"


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1-xl", "yolo-fastest-1.1"])
@expects_warnings(TINYS_MASK)
def test_int8_onnx_loses_at_most_a_point_on_coco(name, tmp_path):
    export = to_int8(trained(name), None, tmp_path / "int8.onnx", SHARED / "coco" / "calibration", anchors="default")
    full, integer = (yoloconv.evaluate(model, SHARED / "coco" / "images") for model in (trained(name), export.path))
    assert full.map50 - integer.map50 <= 0.01


@needs_shared
@pytest.mark.sweep
@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny", "yolo-fastest-1.1-xl", "yolo-fastest-1.1"])
@expects_warnings(TINYS_MASK)
def test_accuracy_on_coco(name, tmp_path):
    exports = [
        yoloconv.convert(trained(name), None, tmp_path / f"{kind}.tflite", quantize=kind)[0] for kind in (None, "fp16")
    ]
    exports.append(
        to_int8(trained(name), None, tmp_path / "int8.tflite", SHARED / "coco" / "calibration", anchors="default")
    )
    full, half, integer = (yoloconv.evaluate(export.path, SHARED / "coco" / "images") for export in exports)
    assert full.map50 - half.map50 <= 0.002
    assert full.map50 - integer.map50 <= 0.015
    assert name == "yolo-fastest-1.1" or integer.model_bytes < 0.4 * full.model_bytes
